"""aiogram's models are built on first use, and then behave as if aiogram had built them.

Each program runs in a new interpreter, since a module is imported only once. The slow comparisons
with aiogram as it builds itself are in tests/real/test_aiogram.py.
"""

import subprocess
import sys

IMPORT_LASTWORD = "import lastword_platforms.telegram.receive"

PRELUDE = """
import json
from aiogram import Bot, methods, types
from pydantic import BaseModel, TypeAdapter, ValidationError

exported = [getattr(package, name) for package in (types, methods) for name in package.__all__]
MODELS = [each for each in exported if hasattr(each, "model_rebuild")]
USER = {"id": 7, "is_bot": False, "first_name": "Ada"}
CHAT = {"id": 7, "type": "private"}
FILE = {"file_id": "f", "file_unique_id": "u"}
PLAIN = {"message_id": 1, "date": 1700000000, "chat": CHAT, "from": USER, "text": "hello"}
"""

WHAT_LASTWORD_USES = """
from lastword_platforms.telegram.receive import _GetRawUpdates

def dump(value):
    # As `object`, each value is serialised by its own class, and not by that of its parent.
    return TypeAdapter(object).dump_python(value, mode="json", by_alias=True, exclude_unset=True)

def check(model, fields):
    parsed = model.model_validate(fields)
    for name in parsed.model_fields_set - {"date"}:
        assert dump(getattr(parsed, name)) == fields["from" if name == "from_user" else name], name
    assert dump(parsed) == fields and not parsed.model_extra, model
    return parsed

origins = {
    types.MessageOriginUser: {"type": "user", "sender_user": USER},
    types.MessageOriginChat: {"type": "chat", "sender_chat": CHAT},
    types.MessageOriginChannel: {"type": "channel", "chat": CHAT, "message_id": 2},
    types.MessageOriginHiddenUser: {"type": "hidden_user", "sender_user_name": "Bo"},
}
for kind, origin in origins.items():
    origin |= {"date": 1700000000}
    message = check(types.Message, PLAIN | {
        "forward_origin": origin,
        "external_reply": {"origin": origin},
        "reply_to_message": PLAIN | {"forum_topic_created": {"name": "t", "icon_color": 1}},
        "quote": {"text": "he", "position": 0},
        "entities": [{"type": "bold", "offset": 0, "length": 2}],
        "photo": [FILE | {"width": 1, "height": 1}],
        "document": FILE,
        "audio": FILE | {"duration": 1},
        "voice": FILE | {"duration": 1},
        "direct_messages_topic": {"topic_id": 3},
    })
    assert type(message.forward_origin) is kind
check(types.User, USER)
check(types.MessageGenerationStopped, {"chat": CHAT, "draft_id": 4})

bot = Bot("1:token")
for model, fields, result in [
    (methods.GetMe, {}, USER),
    (methods.GetFile, {"file_id": "f"}, FILE),
    (methods.SetMyCommands, {"commands": [{"command": "new", "description": "Anew"}]}, True),
    (methods.SetWebhook, {"url": "https://a.test", "allowed_updates": ["message"]}, True),
    (methods.DeleteWebhook, {}, True),
    (methods.AnswerCallbackQuery, {"callback_query_id": "1", "text": "Done"}, True),
    (methods.GetUpdates, {"offset": 1}, [{"update_id": 1, "message": PLAIN}]),
    (_GetRawUpdates, {"offset": 1}, [{"update_id": 1, "message": "unreadable"}]),
]:
    method = check(model, fields)
    form = bot.session.build_form_data(bot, method)
    assert {options["name"] for options, _, _ in form._fields} == set(fields), model
    body = json.dumps({"ok": True, "result": result})
    assert dump(bot.session.check_response(bot, method, 200, body).result) == result, model
"""


def run(*parts: str) -> str:
    program = "\n".join(parts)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_import_builds_almost_no_model_and_leaves_pydantic_as_it_was():
    """This fails if aiogram comes to build its models in another way."""
    before = "from pydantic import BaseModel; before = dict(vars(BaseModel))"
    after = """
assert vars(BaseModel)["model_rebuild"] is before["model_rebuild"] and not BaseModel.model_config
assert len(MODELS) > 500
print(*(model.__name__ for model in MODELS if model.__pydantic_complete__))
"""
    built = run(before, IMPORT_LASTWORD, PRELUDE, after).split()
    # aiogram's two envelopes are plain pydantic models, and lastword subclasses the other two.
    assert set(built) <= {"Request", "Response", "GetUpdates", "TelegramMethod"}


def test_the_models_and_methods_that_lastword_uses_validate_and_serialise():
    run(IMPORT_LASTWORD, PRELUDE, WHAT_LASTWORD_USES)
