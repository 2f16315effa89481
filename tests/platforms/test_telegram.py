"""What Telegram's adapter puts on the wire, and what it makes of each response."""

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pydantic import ValidationError

from lastword.settings import CATALOG
from lastword_platforms.telegram import TelegramSettings, draft_id
from lastword_platforms.telegram import format as rich
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.platform.adapter import (
    BadContent,
    BadCredentials,
    Done,
    Failed,
    Gone,
    Moved,
    Origin,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)
from lastword_shared.text.body import Body, Span
from tests.support.telegram import GROUP, TOKEN, USER, Telegram

PRIVATE = Address("telegram", str(USER))
TOPIC = Address("telegram", str(GROUP), "77")
ORIGIN = Origin("turn", "key")
TEXT, MARKDOWN = Body("Hello"), Body("Hello", markup="markdown")
CALLS = {
    "send": ("send", TEXT, ORIGIN),
    "edit": ("edit", "5", TEXT),
    "delete": ("delete", "5"),
    "draft": ("draft", TEXT, "turn"),
    "photo": ("send_file", File("a.png", b"png", "image/png"), ORIGIN),
    "document": ("send_file", File("a.txt", b"text"), ORIGIN),
    "rich send": ("send", MARKDOWN, ORIGIN),
    "rich edit": ("edit", "5", MARKDOWN),
    "rich draft": ("draft", MARKDOWN, "turn"),
}


@pytest.fixture
async def telegram():
    async with Telegram() as telegram:
        yield telegram


@pytest.fixture
async def open_bot(telegram):
    adapters = []

    def open_bot(**settings):
        adapters.append(CATALOG.open_adapter(TelegramSettings(**telegram.account(**settings))))
        return adapters[-1]

    yield open_bot
    for adapter in adapters:
        await adapter.close()


@pytest.fixture
async def bot(open_bot):
    return open_bot()


async def make(bot, call, chat=TOPIC):
    method, *arguments = CALLS[call]
    return await getattr(bot, method)(chat, *arguments)


@pytest.mark.parametrize(
    ("call", "status", "description", "expected"),
    [
        ("edit", 400, "message is not modified: specified new message content", Done),
        ("edit", 400, "message to edit not found", Gone),
        ("edit", 400, "message can't be edited", Unsupported),
        ("edit", 400, "there is no text in the message to edit", Unsupported),
        ("edit", 400, "MESSAGE_TOO_LONG", BadContent),
        ("edit", 500, "Internal Server Error: restart", Unknown),
        ("edit", 502, "Bad Gateway", Failed),
        ("edit", 503, "Service Unavailable", Failed),
        ("edit", 504, "Gateway Timeout", Unknown),
        ("delete", 400, "message to delete not found", Gone),
        ("delete", 400, "message can't be deleted for everyone", Unsupported),
        ("send", 400, "message is too long", BadContent),
        ("send", 400, "ENTITIES_TOO_LONG", BadContent),
        ("send", 400, "text must be non-empty", BadContent),
        ("send", 400, "can't parse entities: Can't find end of the entity", BadContent),
        ("send", 400, "entity begins in a middle of a UTF-16 symbol", BadContent),
        ("send", 400, "SOMETHING_NEW", BadContent),
        ("send", 400, "message to be replied not found", Failed),
        ("send", 400, "chat not found", Permanent),
        ("send", 400, "not enough rights to send text messages to the chat", Permanent),
        ("send", 400, "have no write access to the chat", Permanent),
        ("send", 400, "need administrator rights in the channel chat", Permanent),
        ("send", 403, "Forbidden: bot can't initiate conversation with a user", Permanent),
        ("send", 403, "Forbidden: bot was kicked from the supergroup chat", Permanent),
        ("send", 403, "Forbidden: user is deactivated", Permanent),
        ("send", 404, "Not Found", BadCredentials),
        ("send", 500, "Internal Server Error", Unknown),
        ("send", 502, "Bad Gateway", Unknown),
        ("draft", 400, "TEXTDRAFT_PEER_INVALID", Unsupported),
        ("draft", 400, "SOMETHING_NEW", Unsupported),
        ("draft", 400, "can't parse entities", BadContent),
        ("draft", 404, "Not Found: method not found", Unsupported),
        ("photo", 400, "PHOTO_INVALID_DIMENSIONS", BadContent),
        ("photo", 400, "not enough rights to send photos to the chat", BadContent),
        ("photo", 413, "Request Entity Too Large", BadContent),
        ("document", 400, "not enough rights to send documents to the chat", Unsupported),
        ("rich send", 404, "Not Found: method not found", BadContent),
        ("rich edit", 400, "message text is empty", BadContent),
        ("rich edit", 400, "message to edit not found", Gone),
        ("rich draft", 400, "SOMETHING_NEW", BadContent),
        ("rich draft", 404, "Not Found: method not found", BadContent),
    ],
)
async def test_each_refusal_has_its_outcome(bot, telegram, call, status, description, expected):
    telegram.refuse(status, f"Bad Request: {description}" if status == 400 else description)
    assert type(await make(bot, call)) is expected
    assert len(telegram.calls) == 1


@pytest.mark.parametrize(
    ("call", "status", "body", "expected"),
    [
        ("send", 502, "<html>Bad Gateway</html>", Unknown),
        ("edit", 502, "<html>Bad Gateway</html>", Failed),
        ("send", 200, "<html>Sign in to this network</html>", Unknown),
        ("send", 200, '{"ok": true, "result": true}', Unknown),
        ("send", 403, "<html>Blocked by policy</html>", Failed),
        ("send", 400, "[]", Failed),
        ("send", 429, "Slow down", Throttled),
    ],
)
async def test_a_page_from_a_gateway_never_ends_the_turn(
    bot, telegram, call, status, body, expected
):
    telegram.answer_with(status, body)
    assert type(await make(bot, call)) is expected


async def test_a_chat_is_followed_when_its_topic_goes_or_its_group_is_upgraded(bot, telegram):
    group = Address("telegram", str(GROUP))
    telegram.refuse(400, "Bad Request: message thread not found")
    assert await make(bot, "send") == Moved(group, keeps_messages=False)
    telegram.refuse(400, "Bad Request: TOPIC_CLOSED", times=2)
    assert await make(bot, "send") == Moved(group, keeps_messages=True)
    assert isinstance(await make(bot, "send", group), Permanent)
    telegram.refuse(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=-(2**51))
    assert await make(bot, "send", group) == Moved(Address("telegram", str(-(2**51))), True)


async def test_a_reason_quotes_neither_the_message_nor_the_token(bot, telegram):
    telegram.refuse(400, f"Bad Request: {TOKEN} entity URL 'http://private plans' is invalid")
    assert await make(bot, "send") == BadContent("HTTP 400: Bad Request: *** entity URL …")


@pytest.mark.parametrize("name", ["telegram:alice", "telegram:1.5", "telegram:-100:general"])
async def test_a_chat_that_cannot_exist_costs_no_call(bot, telegram, name):
    assert isinstance(await make(bot, "send", Address.parse(name)), Permanent)
    assert telegram.calls == []


async def test_a_channel_can_be_named(bot, telegram):
    await make(bot, "send", Address("telegram", "@daily_news"))
    assert telegram.shown("@daily_news") == ["Hello"]


async def test_formatting_stays_in_place_after_emoji_and_links_have_no_preview(bot, telegram):
    spans = Span("text_link", 2, 5, "https://example.com"), Span("pre", 6, 7, "python")
    await bot.send(PRIVATE, Body("😀 a😀b c", spans, "spans"), ORIGIN)
    (call,) = telegram.calls
    assert call.params["entities"] == [
        {"type": "text_link", "offset": 3, "length": 4, "url": "https://example.com"},
        {"type": "pre", "offset": 8, "length": 1, "language": "python"},
    ]
    assert call.params["link_preview_options"] == {"is_disabled": True}


async def test_only_the_first_page_is_a_reply_and_it_survives_the_question(bot, telegram):
    await bot.send(TOPIC, TEXT, Origin("turn", "a", page=0, reply_to="9"))
    await bot.send(TOPIC, TEXT, Origin("turn", "b", page=1, reply_to="9"))
    await bot.send(Address("telegram", str(GROUP), "1"), TEXT, ORIGIN)
    placed = [(message.thread, message.reply_to) for message in telegram.chats[GROUP].values()]
    assert placed == [(77, 9), (77, None), (None, None)]
    assert telegram.calls[0].params["reply_parameters"]["allow_sending_without_reply"]


async def test_a_draft_has_a_stop_button_and_is_for_private_chats(bot, telegram):
    await make(bot, "draft", PRIVATE)
    assert telegram.calls[0].params.items() >= {("draft_id", draft_id("turn")), ("can_stop", True)}
    assert not bot.capabilities(TOPIC).drafts


@pytest.mark.parametrize(
    ("mime", "size", "method"),
    [
        ("image/png", 10, "sendPhoto"),
        ("image/png", 10_000_001, "sendDocument"),
        ("image/svg+xml", 10, "sendDocument"),
    ],
)
async def test_an_image_is_a_photo_where_telegram_takes_one(bot, telegram, mime, size, method):
    await bot.send_file(TOPIC, File('схема "1"\r\n.png', bytes(size), mime), ORIGIN)
    (message,) = telegram.chats[GROUP].values()
    assert (telegram.calls[0].method, message.thread) == (method, 77)
    assert message.file[0] == "схема _1_.png"


async def test_topics_share_their_groups_budget_and_typing_is_not_the_bots(bot):
    def charged(chat, call):
        return [(b.name, b.per_second, b.burst, b.reserve) for b in bot.budgets(chat, call)]

    whole_bot = ("bot", 30, 18, 9)
    assert charged(PRIVATE, "edit") == [(f"chat:{USER}", 1, 2.5, 1), whole_bot]
    assert charged(TOPIC, "send") == [(f"chat:{GROUP}", 20 / 60, 3, 1), whole_bot]
    assert charged(PRIVATE, "draft") == [*charged(PRIVATE, "typing"), whole_bot]


@pytest.mark.parametrize("rate", [0.1, 1, 2, 3, 1000])
async def test_a_preview_fits_in_the_bots_budget_at_any_rate(open_bot, rate):
    budget = open_bot(calls_per_second=rate).budgets(PRIVATE, "edit")[-1]
    assert 0 <= budget.reserve <= budget.burst - 1


async def test_rich_messages_are_an_opt_in_with_entities_behind_them(open_bot, telegram):
    def markups(bot):
        return [layout.markup for layout in bot.capabilities(PRIVATE).layouts]

    assert markups(open_bot()) == ["spans", "spans"]
    bot = open_bot(rich_messages=True)
    assert markups(bot) == ["markdown", "spans", "spans"]
    body = Body("<b>", markup="markdown")
    await bot.draft(PRIVATE, body, "turn")
    await bot.edit(PRIVATE, (await bot.send(PRIVATE, body, ORIGIN)).message_id, body)
    assert [(call.method, call.params["rich_message"]) for call in telegram.calls] == [
        (method, {"markdown": "&lt;b>"})
        for method in ("sendRichMessageDraft", "sendRichMessage", "editMessageText")
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("List<String> and `List<String>`", "List&lt;String> and `List<String>`"),
        ("```html\n<img src=x>\n```\n<img src=x>", "```html\n<img src=x>\n```\n&lt;img src=x>"),
        ("![chart](https://example.com/a.png)", r"\![chart](https://example.com/a.png)"),
        ("$HOME/$USER, a || b, a == b", r"\$HOME/\$USER, a \|\| b, a \=\= b"),
        ("|a|b|\n|-|-|\n|`x|<i>`|", "|a|b|\n|-|-|\n|`x|&lt;i>`|"),
    ],
)
def test_rich_text_shows_what_the_model_wrote(text, expected):
    assert rich.sanitised(text) == expected


PIECES = ["<img src=x>", "![a](b)", "![a]", "[a]: b", "`", "``", "```", "\\", "\n", "\r", "\n\n"]
PIECES += ["> ", "- ", "    ", "|", "\n|-|-|\n", "!", "<", "a", "$"]


@hypothesis_settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_rich_text_never_holds_html_or_an_image_nor_outgrows_its_measure(text):
    safe = rich.sanitised(text)
    assert "<img" not in MarkdownIt("commonmark").enable("table").render(safe)
    assert len(safe.encode()) <= rich.LAYOUT.measure(text)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"token": "my-secret-token"}, "@BotFather"),
        ({"token": "1:my-secret/../x"}, "@BotFather"),
        ({"allowed_users": "7, @alice"}, "numeric ids"),
        ({"allowed_users": "-100123"}, "numeric ids"),
        ({"webhook_url": "https://example.com"}, "needs webhook_secret"),
        ({"webhook_secret": "my-secret+base64="}, "letters, digits"),
    ],
)
def test_a_wrong_setting_says_what_to_write(settings, advice):
    with pytest.raises(ValidationError, match=advice) as error:
        TelegramSettings(**{"token": TOKEN} | settings)
    assert "my-secret" not in str(error.value)


def test_a_token_copied_from_a_url_works():
    assert TelegramSettings(token=f"bot{TOKEN}\n").token.get_secret_value() == TOKEN
