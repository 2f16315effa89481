"""A file that is refused is kept neither with its turn nor in the web chat."""

import time

import pytest

from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.store.files.files import PIECE_BYTES
from tests.support.documents import PNG, archive, pdf
from tests.support.sharding import on_key
from tests.support.web import Visitor

ANN = Address("web", "ann")


@pytest.mark.parametrize(
    ("data", "notice"),
    [(archive("a"), "cannot read"), (pdf("a")[:60] + bytes(PIECE_BYTES), "damaged")],
    ids=["by ingress", "by the agent"],
)
async def test_a_refused_file_is_not_kept_and_an_earlier_one_is(serving, store, data, notice):
    async with serving() as port:
        ann = await Visitor.of(port)
        await ann.say("Good", [File("a.png", PNG)], key="good")
        await ann.settled()
        await ann.say("Bad", [File("b", data)], key="bad")
        assert notice in (await ann.settled())[-1]
        assert (await ann.call("GET", "files/q_bad_0")).status == 404
        assert (await ann.call("GET", "files/q_good_0")).data == PNG
    turns = await on_key(store, "ZRANGE", "turns", ANN, 0, -1)
    assert [await on_key(store, "EXISTS", "files", turn) for turn in turns] == [1, 0]


async def test_an_upload_that_began_before_an_erasure_leaves_nothing(store):
    began = time.time() - 60
    await store.erasures.mark_person("web", "ann")
    await store.hosted.add_sent_files(ANN, "late", [("{}", bytes(2 * PIECE_BYTES))], "ann", began)
    for kind in ("hosted_pieces", "hosted_files", "hosted_order"):
        assert not await on_key(store, "EXISTS", kind, ANN)
    assert not await on_key(store, "EXISTS", "quota", "web")
