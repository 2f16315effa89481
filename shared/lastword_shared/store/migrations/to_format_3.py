"""Converts formats 1 and 2. Format 2 only added to format 1, so one conversion serves both.

An older turn is known by its field `v`. It held its own question, as text, as a message or as both,
and a file of it could be a single field. There was no index by person, and an account had no
identity. A stream had `guard` entries, which stopped older workers. A web chat's answers had no
blocks. Every step leaves data of format 3 as it is.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, compress, count

import orjson

from lastword_shared import codec
from lastword_shared.model.address import Person
from lastword_shared.model.history import people_in, people_of
from lastword_shared.model.model_text import own_words
from lastword_shared.model.prompts import Decision, Prompt
from lastword_shared.model.request import Attachment, Passage, StoredMessage
from lastword_shared.redis.link import Link, as_dict
from lastword_shared.redis.shards import Shards
from lastword_shared.store import Store
from lastword_shared.store.files.files import PIECE_BYTES, extract_of
from lastword_shared.store.people.accounts import REMOVED
from lastword_shared.store.people.index import StoredChat, copies_of, decider_of, scan_chats
from lastword_shared.store.people.redaction import sift_events
from lastword_shared.store.turns.shedding import stored_turns
from .hosted_answers import convert_answers

PEOPLE_AT_ONCE = 1000
_REQUEST_FIELDS = (
    "kind",
    "sender",
    "message",
    "reply_to",
    "agent",
    "sent",
    "trace",
    "asked_at",
    "marks",
    "revision",
)
_TOOL_IN_A_PROMPT = re.compile(r"May I run `([^`]+)`\?\Z")


async def has_older_turns(shards: Shards) -> bool:
    for link in shards:
        async for turns in _older_turns(link):
            if turns:
                return True
    return False


async def has_data(link: Link) -> bool:
    return bool(await link.command("EXISTS", link.key("accounts")) or await scan_chats(link, ""))


async def convert(store: Store, between_steps: Callable[[], Awaitable[None]]) -> int:
    """Returns how many turns it converted."""
    converted = 0
    for link in store.shards:
        async for turns in _older_turns(link):
            for turn in turns:
                await between_steps()
                converted += await _convert_turn(link, turn)
    for link in store.shards:
        askers = await store.people.list_askers(link)
        for name in await scan_chats(link, ""):
            await between_steps()
            chat = StoredChat(store.shards, name)
            await _index_chat(chat, askers.get(name, set()))
            await convert_answers(chat)
            await sift_events(chat, dropped_type="guard")
    await _identify_accounts(store)
    return converted


async def _older_turns(link: Link) -> AsyncIterator[list[str]]:
    async for turns in stored_turns(link):
        marks = await asyncio.gather(
            *(link.command("HGET", link.key("turn", t), "v") for t in turns)
        )
        yield list(compress(turns, marks))


async def _convert_turn(link: Link, turn: str) -> bool:
    """The files go first, since only the turn's `v` says that they may be left."""
    fields = as_dict(await link.command_alone("HGETALL", link.key("turn", turn)))
    request = {name: fields[name] for name in _REQUEST_FIELDS if name in fields}
    if "question" in fields and "message" not in fields:
        request["message"] = codec.dump(_message_of(fields))
    for holder, ref in _named_files(turn, request, fields):
        await _split_file(link, holder, ref)
    for number in count():  # The files of an answer are numbered.
        if not await _split_file(link, turn, str(number)):
            break
    dropped = ["v", "question", "attachments", *_REQUEST_FIELDS]
    changes = {"request": request, "changed": _prompts_with_tools(fields), "dropped": dropped}
    return bool(
        await link.script("convert_turn", alone=True, past_limit=True, turn=turn, **changes)
    )


async def _split_file(link: Link, turn: str, ref: str) -> bool:
    """Turns a file that is a single field into pieces. False if there is none in either form."""
    key = link.key("files", turn)
    whole, pieces = await link.command_alone("HMGET", key, ref, f"{ref}:pieces")
    if whole is None:
        return pieces is not None
    starts = range(0, len(whole) or 1, size := PIECE_BYTES // 3 * 4)
    for number, start in enumerate(starts):
        text = whole[start : start + size]
        await link.script("split_file", text, turn=turn, ref=ref, piece=number, pieces=len(starts))
    return True


def _message_of(fields: Mapping[str, str]) -> StoredMessage:
    pictures = codec.load(list[Attachment], fields.get("attachments", "[]"))
    own = Passage("own", fields["question"], tuple(pictures))
    return StoredMessage((own,), 0, Person(fields.get("sender", "")))


def _named_files(
    turn: str, request: Mapping[str, str], fields: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Each file of the question or of a tool's result, as the turn that holds it and its ref."""
    with suppress(ValueError, KeyError):  # A damaged field must not keep the fleet from starting.
        for file in codec.load(StoredMessage, request["message"]).files:
            yield from ((turn, file.ref), (turn, extract_of(file.ref)))
    for name in ("checkpoint", "saved"):
        with suppress(ValueError, KeyError):
            for media in chain(*orjson.loads(fields[name])["tool_files"].values()):
                holder, _, ref = media["ref"].rpartition("/")
                yield holder or turn, ref


def _prompts_with_tools(fields: Mapping[str, str]) -> dict[str, str]:
    """An approval named its tool only in its text, and rules find a prompt by its `tools`."""

    def with_tools(prompt: Prompt) -> Prompt:
        return replace(prompt, tools=prompt.tools or tuple(_TOOL_IN_A_PROMPT.findall(prompt.text)))

    changed = {}
    for name, stored in fields.items():
        with suppress(ValueError):
            if name.startswith("prompt:"):
                changed[name] = codec.dump(with_tools(codec.load(Prompt, stored)))
            elif name == "decided":
                decided = codec.load(list[tuple[Prompt, Decision]], stored)
                changed[name] = codec.dump([(with_tools(prompt), made) for prompt, made in decided])
    return changed


async def _index_chat(chat: StoredChat, askers: set[str]) -> None:
    """Lists the chat under everyone who is in it. `askers` are known to have asked there."""
    hosted = await _hosted_authors(chat)
    askers, others, places = askers | hosted, set[str](), {"direct"} if hosted else set[str]()
    asked: dict[str, list[tuple[str, str]]] = defaultdict(list)
    async for turn, _ in chat.turns():
        sender = turn.request.sender
        askers.add(sender)
        with suppress(ValueError):
            others |= set(people_in(turn.message))
            others |= {decider_of(p, chat.name)[1] for p in turn.prompts if not p.ask_in}
            places |= {turn.message.place.kind} if turn.message.place else set()
            if turn.request.kind == "question" and not turn.resumes:
                asked[turn.message.own_text].append((turn.id, sender))
            for copy in copies_of(turn) if sender else ():
                link, about = chat.shards.of_chat(copy.chat), f"{chat.address.account}:{sender}"
                await link.script("note_people", chat=copy.chat, turn=copy.turn, about=about)
    with suppress(ValueError):
        others |= await _attribute_history(chat, asked, askers - {""})
        others |= {passage.author.id for passage in (await chat.overheard()).values()}
    note = partial(chat.link.script, "note_people", chat=chat.name, is_direct=places == {"direct"})
    for people, is_asking in ((sorted(askers), True), (sorted(others), False)):
        for start in range(0, len(people), PEOPLE_AT_ONCE):
            some = people[start : start + PEOPLE_AT_ONCE]
            await (note(askers=some) if is_asking else note(others=some))


async def _attribute_history(
    chat: StoredChat, asked: Mapping[str, list[tuple[str, str]]], askers: set[str]
) -> set[str]:
    """Gives each exchange its turn and its people, and returns all of those people.

    `asked` has the turns and the senders of each question's text. An exchange of format 1 does not
    say whose it is, so without its turn it counts as that of everyone who has asked in the chat.
    """
    everyone, replaced = set[str](), {}
    for stored, (question, *rest) in (await chat.history()).items():
        if not question.turn:
            turns = asked.get(own_words(question.text), [])
            senders = {sender for _, sender in turns} - {""} if turns else askers
            people = people_of([question, *rest]) or senders
            question = replace(
                question, turn=turns.pop()[0] if turns else "", people=tuple(sorted(people))
            )
            replaced[stored] = codec.dump([question, *rest])
        everyone |= people_of([question, *rest])
    if replaced:
        await chat.link.script("replace_history", *chain(*replaced.items()), chat=chat.name)
    return everyone


async def _hosted_authors(chat: StoredChat) -> set[str]:
    entries = await chat.link.command("ZRANGE", chat.key("hosted_order"), 0, -1)
    fields = [f"{entry}:author" for entry in entries]
    authors = await chat.link.command("HMGET", chat.key("hosted"), *fields) if entries else ()
    return {author for author in authors if author and not author.startswith("for ")}


async def _identify_accounts(store: Store) -> None:
    records = await store.accounts.get_all(list(await store.accounts.revisions()))
    identities = dict.fromkeys(await store.link.scan_names("removed"), REMOVED)
    for name, identity in (identities | {n: each.identity for n, each in records.items()}).items():
        words = "SET", store.link.key("identity", name), codec.dump(identity), "NX"
        await store.link.script("transact", commands=[words])
