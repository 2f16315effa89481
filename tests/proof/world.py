"""One chat, the workers that come and go on it, and the promise that they are held to."""

import asyncio
from contextlib import contextmanager
from itertools import combinations

from lastword_shared import codec
from lastword_shared.model.address import Address
from lastword_shared.model.receipts import Receipts
from lastword_shared.model.turn import TRANSITIONS, TurnRecord
from lastword_shared.redis.link import as_dict
from lastword_shared.tasks import cancel
from lastword_shared.text.body import is_blank
from lastword_workers.delivery.fold import Transcript
from lastword_workers.delivery.owner import Owner
from lastword_workers.delivery.render import Renderer
from lastword_workers.delivery.screen import Rules
from lastword_workers.watchdog import Watchdog
from tests.proof.author import Author, words_in
from tests.proof.clockwork import Process
from tests.proof.platform import BUDGET, LASTING, Client, Platform

CHAT = Address("some", "chat")
CURSOR = "▉"


class World:
    def __init__(self, server, settings, can):
        self.server, self.settings = server, settings
        self.platform = Platform(can, self._check_call)
        self.producer = Process(server, settings)
        self._name, link = self.producer.store.link.worker, self.producer.store.shards.of_chat(CHAT)
        self.key, self._shard = link.key, link.shard
        self.authors, self.origins = [], {}
        self.workers = []
        self.worker = self._new_worker()
        self.lost_stream = False
        self.broken = []
        """What the checks found inside a worker, which would swallow an exception."""
        self._spent, self._spent_at, self._blocked = 0, 0, (0, None)

    # What happens

    async def begin_turn(self):
        attempt = await self.producer.store.turns.open(CHAT, f"turn{len(self.authors)}", "token")
        self.authors.append(Author(self.producer.store, self.settings, attempt, self.origins))

    async def publish(self, author, twice=False):
        if twice:  # as when the reply is lost
            await self.producer.store.turns.publish([author.writer.batch()])
        if not author.ended:
            await author.writer.save({})

    async def pass_time(self, seconds):
        """The worker takes the chat when it is due, and hears its bell."""
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        while (left := end - loop.time()) > 0:
            if self.worker.halted:
                self.worker = self._new_worker()
            worker = self.worker
            if worker.task and not worker.task.done():
                if self.server("DEL", worker.store.link.key("bell", self._name)):
                    worker.owner.bell.set()
                await asyncio.wait([worker.task], timeout=min(left, 6))
                continue
            claim = await self.producer.store.chats.claim(1, 0, shard=self._shard)
            for lease in claim.leases:
                self._own(worker, lease)
            if not claim.leases:
                await asyncio.sleep(min(left, max(claim.next_in, 0) + 0.001))

    def _new_worker(self):
        worker = Process(self.server, self.settings)
        worker.task, worker.dies = None, False
        for link in worker.store.shards:  # It runs the producer's claims, which never halt.
            link.worker = self._name
        worker.after_script = self._check_ack
        self.workers.append(worker)
        return worker

    def _own(self, worker, lease):
        worker.owner = Owner(worker.store, self.settings, Client(self.platform, worker), lease)
        worker.task = asyncio.create_task(worker.owner.run())
        worker.task.add_done_callback(
            lambda task: (
                task.cancelled() or not task.exception() or self.broken.append(task.exception())
            )
        )

    async def wake_the_frozen(self):
        for worker in self.workers:
            if worker.halted and not worker.dies:
                worker.resume()
        await asyncio.sleep(0.001)

    async def sweep(self, judge):
        await Watchdog(self.producer.store, self.settings).sweep(judge)

    async def calm_down(self):
        """The turns end, and soon the faults do. Everything must then settle."""
        for author in self.authors:
            if not author.ended:
                await author.finish("done")
        await self.pass_time(2)
        self.platform.fates, self.worker.halts_in = (), None
        for _ in range(100):
            await self.wake_the_frozen()
            await self.sweep(judge=True)
            if not (self.server("ZCARD", self.key("unacked")) or self._calls_may_land()):
                return
            await self.pass_time(6)
        raise AssertionError("a turn ended neither acked nor dead")

    async def close(self):
        await cancel(*(w.task for w in self.workers if w.task), *self.platform.in_flight)

    # What must hold

    def _calls_may_land(self):
        others = (w for w in self.workers if w.was_halted and w.task and not w.dies)
        return self.platform.in_flight or any(not worker.task.done() for worker in others)

    def _record(self, turn):
        return TurnRecord.of(turn, as_dict(self.server("HGETALL", self.key("turn", turn))))

    def _check_ack(self, script, arguments):
        # A frozen worker may yet spoil a message; it then reopens the turn.
        frozen = any(w.was_halted and not w.dies for w in self.workers)
        if script == "ack" and "turn" in arguments and not frozen:
            with self._noting():
                self.check_turn(next(a for a in self.authors if a.id == arguments["turn"]))

    def _check_call(self, worker, call, body, fate):
        with self._noting():
            if call != "typing" and not worker.was_halted:
                self._check_pace(worker, fate)
            if body:
                self._check_body(worker, call, body, fate)

    @contextmanager
    def _noting(self):
        try:
            yield
        except Exception as error:
            self.broken.append(error)

    def _check_pace(self, worker, fate):
        now = asyncio.get_running_loop().time()
        self._spent = max(0, self._spent - (now - self._spent_at) * BUDGET.per_second) + 1
        self._spent_at = now
        assert self._spent <= BUDGET.burst + 0.01, "a call broke the rate limit"
        until, told = self._blocked
        assert now >= until - 0.002 or told.was_halted, "called again during a flood wait"
        if fate == "throttled":
            self._blocked = now + 4, worker

    def _check_body(self, worker, call, body, fate):
        layouts = self.platform.can.layouts
        layout = next((each for each in layouts if each.markup == body.markup), layouts[0])
        assert layout.measure(body.text) <= max(each.limit for each in layouts), "too long"
        assert len(body.spans) <= layout.max_spans, "too many spans"
        assert all(0 <= s.start < s.end <= len(body.text) for s in body.spans), "a bad span"
        assert not is_blank(body.text), "a blank message"
        assert call != "send" or CURSOR not in body.text, "a send that may be repeated has a cursor"

        words = words_in(body.text)
        passages = {}
        for author, segment, passage in map(self.origins.get, words):
            if self.platform.can.edits:
                assert passages.setdefault(segment, passage) is passage, "withdrawn text stayed"
            told = author.edits_refused_for
            streams = self.platform.can.edits and (told is None or told.was_halted)
            is_open = not author.ended and segment == len(author.writer.closed_segments)
            assert streams or not is_open, "a partial message where it cannot be edited"
        if words and (call, fate) == ("edit", "refused"):
            self.origins[words[0]][0].edits_refused_for = worker

    def check_transitions(self):
        allowed = {f"{row.before or ''}>{row.after}" for row in TRANSITIONS}
        assert set(self.server("SMEMBERS", "moves")) <= allowed, "a turn broke the transitions"

    def check_turn(self, author):
        turn = self._record(author.id)
        receipts = codec.load(Receipts, turn.delivery.receipts or "{}")
        assert not receipts.crashes, f"delivery raised: {receipts.error}"
        if turn.state == "dead":
            assert turn.final and turn.delivery.reason in ("permanent", "rejected", "refused")
        if turn.state != "delivered":
            return []

        chat = Address.parse(receipts.moved_to) if receipts.moved_to else CHAT
        messages = {
            number: message
            for number, message in self.platform.messages.items()
            if (message.turn, message.chat) == (author.id, chat) and not message.undeletable
        }
        shown = {receipt.message_id for receipt in receipts.pages}
        leftovers = [messages.pop(number) for number in set(messages) - shown]
        assert len(leftovers) <= receipts.unknown_sends, "a repeat without an unknown send"
        if self.platform.can.dedupe != "none":
            frozen = any(w.was_halted and not w.dies for w in self.workers)
            assert not leftovers or (frozen and self.platform.can.dedupe == "lookup"), "a repeat"

        shown = [message.body for message in messages.values()]
        words = words_in(" ".join(body.text for body in shown))
        if author.finished or not self.lost_stream:
            assert words == author.words, "the chat does not hold the answer, once and in order"
        assert not any(CURSOR in body.text for body in shown), "a cursor was left"
        rules = Rules.of(self.platform.can, self.settings, turn)
        afresh = Renderer(rules).render(Transcript(turn.final.segments, final=turn.final), receipts)
        assert shown == [page.body for page in afresh.pages], "the chat is not exactly the final"
        return [int(number) for number in messages]

    def check_the_end(self):
        self.check_transitions()
        assert all(self._record(author.id).settled for author in self.authors)
        shown = [(self._record(each.id), self.check_turn(each)) for each in self.authors]
        if self.lost_stream or self.platform.met.intersection(LASTING):
            return
        for _, numbers in shown:
            assert numbers == sorted(numbers), "a turn's pages were shown out of order"
        for (early, first), (late, second) in combinations(shown, 2):
            if early.progress.finished_at <= late.progress.finished_at:  # Or that one may pass.
                assert first + second == sorted(first + second), "turns were shown out of order"
