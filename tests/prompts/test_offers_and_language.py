"""What the built-in agent's tools offer, whom its prompts mention, and the language of both."""

import json
from dataclasses import replace

import pytest
from pydantic import ValidationError

from lastword_producer.backends.rules import ApprovalRules, Asker
from lastword_producer.operations.callers import Caller
from lastword_producer.operations.reports import scrubbed
from lastword_shared import codec
from lastword_shared.errors import LimitExceeded
from lastword_shared.model.address import Address, Person
from lastword_shared.model.composing import introduced
from lastword_shared.model.offers import Link, Offers
from lastword_shared.model.prompts import Decision, approval_prompt, ready_to_ask
from lastword_shared.model.turn_limits import could_not_ask
from lastword_shared.notices import Notice, Wording
from lastword_shared.settings.masking import Scrubber
from lastword_shared.settings.schema import AgentSettings
from tests.support.models import Say

BOSSES = Address("telegram", "77")
TOOLS = """
import lastword

def track(url: str, fails: bool = False) -> str:
    language = lastword.current_question().language
    lastword.add_offers(links={"Track": url}, suggestions=[f"More in {language}"])
    if fails:
        raise LookupError
    return "found"

@lastword.tool(approvers=["Boss"], ask_in="telegram:77", mention=True)
def refund() -> str:
    return "refunded"
"""


async def test_offers_wait_for_the_answer_after_an_approval_in_the_accounts_language(office):
    system, store = office.system, office.store
    account = system.telegram.account() | {"language": "de"}
    tracks = [
        {"url": "https://example.com/7"},
        {"url": "https://example.com/8", "fails": True},
        {"url": f"https://example.com/{account['token']}"},
        {"url": "ftp://example.com"},
    ]
    office.model.script(
        Say("Moment.", calls=[*(("track", t) for t in tracks), ("refund", {})]), "Ok."
    )
    (office.folder / "tools.py").write_text(TOOLS)
    await system.start("agent", telegram=account, agent={"tools": str(office.folder / "tools.py")})
    paused = await system.state(await system.ask("Refund it"), "finished")
    (copy,) = await office.prompts(chat=BOSSES)
    assert not paused.final.offers
    assert copy.prompt.mentions == (Person("Boss"),)
    assert copy.prompt.text == str(copy.prompt.says)
    assert Wording("de", tool_names={"refund": "Erstattung"}).say(copy.prompt.says) == (
        "Ein Programm hat in ` telegram:1001 ` gefragt.\n\nDarf ich Erstattung ausführen?"
    )

    _, decided = await store.prompts.decide(
        paused.prompts[0].id, Decision("answered", "api", "approve")
    )
    final = (await system.state(decided.resumed_as, "finished")).final
    assert final.offers == Offers((Link("Track", "https://example.com/7"),), ("More in de",))
    first, second = (request.body["messages"] for request in office.model.requests)
    assert second[: len(first)] == first
    assert 'language="de, unless they write in another"/>' in first[-1]["content"]
    assert "starts with http" in json.dumps(second)


@pytest.mark.parametrize(
    ("rule", "mentioned"),
    [
        ({"approvers": "Bob,Boss"}, []),
        ({"approvers": "Ann,Boss", "mention": True}, ["Boss"]),
        ({"approvers": "Ann", "self_approval": False, "mention": True}, []),
    ],
)
def test_a_rule_mentions_only_those_who_may_decide_and_only_if_it_says_so(rule, mentioned):
    rules = ApprovalRules(AgentSettings(approvals=[{"tools": "pay"} | rule]), {})
    earlier = replace(approval_prompt("pay", {}, ""), tools=("pay",), mentions=(Person("Eve"),))
    assert [p.id for p in rules.apply(earlier, Asker("Ann", "telegram")).mentions] == mentioned


def test_a_rule_cannot_mention_nobody():
    with pytest.raises(ValidationError, match="mention needs 1 to 10 approvers"):
        AgentSettings(approvals=[{"tools": "pay", "mention": True}])


def test_a_narrow_token_does_not_learn_whom_another_account_mentions():
    prompt = {"ask_in": "staff:1", "approvers": ["Boss"], "mentions": [{"id": "Boss"}]}
    Caller("acme", accounts=frozenset({"acme"})).hide_other_chats(prompt)
    assert "Boss" not in json.dumps(prompt)


def test_a_report_masks_a_secret_in_a_prompts_sentence_as_in_its_text():
    secret = "sk-0123456789"
    opening = Notice("approval.asked_in", who=secret, chat=[secret])
    report = json.loads(codec.dump(introduced(approval_prompt("pay", {}, ""), opening)))
    assert secret not in json.dumps(scrubbed(report, Scrubber([secret])))


@pytest.mark.parametrize(("count", "size", "cause"), [(11, 1, "10 件"), (1, 16_000, "16,000 文字")])
def test_why_something_cannot_be_asked_is_said_in_the_chats_language(count, size, cause):
    with pytest.raises(LimitExceeded) as raised:
        ready_to_ask([approval_prompt("pay", "x" * size, "")] * count, "api:1", "t", "", 0)
    assert cause in Wording("ja").say(could_not_ask(raised.value))
