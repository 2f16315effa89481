"""Interrupts that ask for information: in bare words, by a schema, or with a form."""

from dataclasses import replace

import pytest

from lastword_producer.backends.agui.interrupts import asks_for, further_prompt, resume_for
from lastword_producer.backends.agui.wording import asks_for_information
from lastword_shared.errors import LimitExceeded
from lastword_shared.model.messages import ToolCall
from lastword_shared.model.prompts import Decision, check_decision, check_prompt, choice_in
from lastword_workers.delivery.prompts import prompt_texts
from tests.agui.test_frameworks import CANCELLED, EXPIRED, FINE, ID, OTHER_ID, announced, raised
from tests.prompts.conftest import Office
from tests.support.agui import calls, interrupted, run
from tests.support.pipeline import CHAT

EMAIL = "What is your email address?"


def fill_in(interrupts, *replies):
    """Types each reply in turn. Returns the prompts, and the resume unless one is still open."""
    (prompt,) = (ask.prompt for ask in asks_for(interrupts, {}))
    asked, decided = [prompt], []
    for reply in replies:
        check_prompt(prompt)
        if isinstance(reply, str):
            choice = choice_in(reply, prompt)
            reply = Decision("answered", "reply", *([choice.id] if choice else ["", reply]))
        check_decision(prompt, reply)
        decided = [each for each in decided if each.id != prompt.replaces]
        decided.append(replace(prompt, id=f"t{len(asked)}-0", decision=reply))
        if prompt := further_prompt(interrupts, {}, decided):
            asked.append(prompt)
    return asked, "open" if prompt else resume_for(interrupts, decided)


def payload_after(schema, *replies):
    _, (entry,) = fill_in([{"id": "i", "responseSchema": schema}], *replies)
    return entry["payload"]


def form(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


@pytest.mark.parametrize(
    "message",
    [
        EMAIL,
        "what's your name?",
        "Thanks! Which size do you need: S, M or L?",
        "To send the receipt, where should I write?",
        "How many guests? Which day?",
        "What is your confirmation number?",
        "Please enter your email to continue.",
        "Enter a city name:",
        "Could you tell me your order number?",
        "May I have your phone number?",
        "Your name:",
        "Wie lautet deine E-Mail-Adresse?",
        "¿Cuál es tu correo electrónico?",
        "Quelle est votre adresse ?",
        "Qual é o seu nome?",
        "Введите номер заказа",
        "你的邮箱是什么\uff1f",
        "メールアドレスを入力してください",
    ],
)
def test_some_words_plainly_ask_for_information(message):
    assert asks_for_information(message)


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Shall I?",
        "Delete 3 files",
        "Share the report with Bob?",
        "Provide a refund of $50",
        "Enter the trade?",
        "How about I refund it?",
        "What if I delete them?",
        "What do you think?",
        "What I found is stale. Delete it?",
        "When it is done, shall I deploy?",
        "Where possible, delete the files?",
        "Was this right?",
        "Please type yes to go on",
        "Please provide your approval.",
        "Type DELETE to continue",
        "Which is fine? (y/n)",
        "Send this reply: What is your address?",
        'Send "Hi. What is your address?"',
        "Draft\nWhat is your address?",
        "Soll ich das löschen?",
        "¿Qué tal si lo borro?",
        "要删除哪个文件都可以吗\uff1f",
    ],
)
def test_any_other_words_are_an_approval(message):
    assert not asks_for_information(message)


@pytest.mark.parametrize(
    ("value", "takes_text"),
    [
        (EMAIL, True),
        ({"question": EMAIL}, True),
        ({"message": "Email?", "reason": "input_required"}, True),
        ({"message": EMAIL, "reason": "confirmation"}, False),
        ({"message": EMAIL, "tool_call_id": "c1"}, False),
        ({"message": EMAIL, "response_schema": {"type": "boolean"}}, False),
    ],
)
def test_a_graph_may_say_which_kind_it_means(value, takes_text):
    (ask,) = asks_for([raised(value)], {})
    assert (ask.prompt.takes_text, ask.prompt.detail) == (takes_text, "")


@pytest.mark.parametrize("reply", ["no thanks", "Never mind.", "nein danke", EXPIRED, CANCELLED])
def test_a_refusal_never_reaches_a_graph_that_asked_in_bare_words(reply):
    assert fill_in([raised(EMAIL)], reply)[1] is None


@pytest.mark.parametrize("reply", ["What is the weather", "Any news?", "No, use my old one"])
def test_a_doubtful_answer_reaches_it_only_in_quotation_marks(reply):
    asked, (entry,) = fill_in([raised(EMAIL)], reply, f'"{reply}"')
    assert "quotation marks" in asked[1].text and entry["payload"] == reply


@pytest.mark.parametrize(
    ("message", "reply"),
    [(EMAIL, "no-reply@example.com"), (EMAIL, '"Ann"'), ("How can I help?", "Where is 7?")],
)
def test_any_other_answer_reaches_it_as_it_was_typed(message, reply):
    assert fill_in([raised(message)], reply)[1][0]["payload"] == reply


def test_a_question_from_within_a_tool_is_judged_by_that_tools_rule():
    (ask,) = asks_for([raised(EMAIL)], {"c1": ToolCall("c1", "refund", "{}")})
    assert ask.prompt.tools == ("refund",)


def test_several_questions_in_words_are_asked_one_after_another():
    asked, (entry,) = fill_in([raised(EMAIL), raised("Who are you?", OTHER_ID)], "a@b.c", "Ann")
    assert [prompt.text for prompt in asked] == [EMAIL, "Who are you?"]
    assert entry["payload"] == {ID: "a@b.c", OTHER_ID: "Ann"}


STRING, INTEGER = {"type": "string"}, {"type": "integer"}


@pytest.mark.parametrize(
    ("schema", "misfit", "reply", "value"),
    [
        (STRING, None, "00123", "00123"),
        (STRING | {"maxLength": 3}, "four", "12", "12"),
        (STRING | {"pattern": "^[A-Z]+$"}, "ab", "AB", "AB"),
        (STRING | {"pattern": "(?=("}, None, "ab", "ab"),
        (STRING | {"format": "email"}, "never mind", "a@b.org", "a@b.org"),
        (STRING | {"format": "date"}, "2030-02-30", "2030-02-03", "2030-02-03"),
        (INTEGER, "1.000", "12", 12),
        (INTEGER, "9" * 5000, "-1", -1),
        (INTEGER | {"minimum": 1}, "0", "1", 1),
        ({"type": ["number", "null"]}, "1,5", "1.5", 1.5),
        ({"type": "number"}, "nan", "2", 2),
        ({"type": "boolean"}, None, "no", False),
        ({"enum": [5, 1]}, None, "1", 1),
        ({"enum": ["a", "A", ""]}, None, "2", "A"),
        ({"oneOf": [{"const": "s", "title": "Small"}, {"const": "l"}]}, None, "small", "s"),
        ({"enum": [f"c{n}" for n in range(11)]}, "c11", "C10", "c10"),
        ({"type": "array", "items": INTEGER}, "1, two", "1, 2", [1, 2]),
        ({"type": "array", "items": {"enum": ["a", "b"]}}, "c", '["b"]', ["b"]),
        ({"type": "object"}, "[1]", '{"a": 1}', {"a": 1}),
        ({"title": "Anything"}, None, "1.10", "1.10"),
    ],
)
def test_a_value_has_its_type_and_one_that_does_not_fit_is_asked_for_again(
    schema, misfit, reply, value
):
    payload = payload_after(form(first=STRING, second=schema), "x", *filter(None, [misfit, reply]))
    assert payload == {"first": "x", "second": value}
    assert type(payload["second"]) is type(value)


@pytest.mark.parametrize(
    ("schema", "replies", "payload"),
    [
        ({"type": "boolean"}, ["deny"], False),
        (INTEGER, ["12"], 12),
        ({"properties": {"size": {"enum": ["S", "L"]}}}, ["L"], {"size": "L"}),
        ({"properties": {"a": INTEGER, "b": INTEGER}}, ["1", "skip"], {"a": 1}),
        ({"properties": {"approved": {}, "note": STRING}}, ["yes"], {"approved": True}),
        (form(approved={}, why=STRING), ["yes", "Late"], {"approved": True, "why": "Late"}),
        (form(approved={}, why=STRING), ["no"], {"approved": False}),
        (
            form(to={"anyOf": [{"$ref": "#/$defs/Place"}, {"type": "null"}]}, n=INTEGER)
            | {"$defs": {"Place": form(city=STRING)}},
            ["Oslo", "2"],
            {"to": {"city": "Oslo"}, "n": 2},
        ),
        (
            form(a={"anyOf": [STRING, {"type": "null"}]}, b={"$ref": "#/properties/a/anyOf/0"}),
            ["1", "2"],
            {"a": "1", "b": "2"},
        ),
        (form(zip={"$ref": "#/$defs/a~1b"}) | {"$defs": {"a/b": STRING}}, ["50"], {"zip": "50"}),
    ],
)
def test_the_payload_has_the_shape_of_the_schema(schema, replies, payload):
    assert payload_after(schema, *replies) == payload


def test_a_field_is_asked_by_its_title_or_its_name_and_its_description():
    schema = form(full_name=STRING, n=INTEGER | {"title": "Guests", "description": "Adults only."})
    asked, _ = fill_in([{"id": "i", "message": "A booking.", "responseSchema": schema}], "Ann")
    assert [(prompt.text, prompt.detail) for prompt in asked] == [
        ("A booking.\n\n(1/2) Full name", ""),
        ("(2/2) Guests\nAdults only.\nType a whole number.", ""),
    ]


def test_without_buttons_an_optional_field_is_skipped_by_a_word_and_by_no_number():
    (ask,) = asks_for([{"id": "i", "responseSchema": {"properties": {"a": {}, "b": {}}}}], {})
    (shown,) = prompt_texts([ask.prompt], edits=True, buttons=False)
    assert shown.source.startswith("(1/2) A (optional)\n\nReply with `skip` or your own words.")


def test_a_form_that_is_left_halfway_is_cancelled():
    schema = form(a=STRING, b=STRING, c=STRING)
    _, resume = fill_in([{"id": "i", "responseSchema": schema}], "x", EXPIRED)
    assert resume == [{"interruptId": "i", "status": "cancelled"}]
    assert fill_in([raised({"response_schema": schema})], "x", CANCELLED)[1] is None


@pytest.mark.parametrize(
    "schema",
    [
        form(**{f"f{n}": STRING for n in range(21)}),
        form(**{f"f{n}": {"$ref": "#"} for n in range(1000)}),
        form(a=STRING, b={"enum": [f"value {n}" for n in range(5000)]}),
    ],
)
def test_a_form_that_is_too_large_is_refused_before_anything_is_asked(schema):
    with pytest.raises(LimitExceeded):
        asks_for([{"id": "i", "responseSchema": schema}], {})


BOOKING = {"id": "i", "responseSchema": form(postcode=STRING, guests=INTEGER)}


@pytest.mark.parametrize("heard", [None, "DIRECTLY"], ids=["direct", "group"])
async def test_a_person_fills_in_a_form_in_the_chat(shop, pipeline, tmp_path, heard):
    office = Office(pipeline, tmp_path)
    await shop.start(interrupted(at=[BOOKING]), FINE)
    await office.say("Book a room", heard=heard)
    for asked, reply in ("Postcode", "00123"), ("Guests", "two"), ("not a whole number", "2"):
        await pipeline.shows(asked)
        await office.shown()
        await office.say(reply, heard=heard)
    await pipeline.shows("Fine.")
    assert shop.resumes[1][0]["payload"] == {"postcode": "00123", "guests": 2}
    await shop.answer()
    assert len(shop.runs) == 3 and len(set(shop.threads)) == 1


async def test_a_stop_leaves_a_form_and_a_graph_gets_none_of_it(shop, pipeline):
    await shop.start(run(announced({"response_schema": BOOKING["responseSchema"]})), FINE)
    await shop.answer(sender="ann")
    await shop.decide(Decision("answered", "api", text="00123"))
    assert await pipeline.store.prompts.cancel_own(CHAT, "ann")
    assert (await shop.answer(sender="ann")).final.text == "Fine."
    assert shop.resumes == [None, None]


async def test_each_field_of_a_form_about_a_call_is_for_that_calls_approvers(shop, pipeline):
    shop.script(interrupted(*calls("c1", "book"), at=[BOOKING | {"toolCallId": "c1"}]), FINE)
    rule = {"tools": "book", "approvers": ["boss"]}
    await pipeline.start("agent", agent={"approvals": [rule]}, **shop.sections())
    await shop.answer(sender="ann")
    (first,), turn = await shop.decide(Decision("answered", "api", text="00123"))
    assert first.approvers == turn.prompts[0].approvers == ("boss",)
