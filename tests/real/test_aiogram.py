"""aiogram as lastword imports it, beside aiogram as it builds itself, which takes seconds."""

import json

import pytest

from tests.platforms.test_lazy_aiogram import IMPORT_LASTWORD, PRELUDE, WHAT_LASTWORD_USES, run

IMPORT_AIOGRAM = "import aiogram"

_A_PROGRAM_OF_A_USER = """
import asyncio
from aiogram import Dispatcher, F

class Saved(BaseModel):
    query: types.CallbackQuery

class Tagged(types.Message):
    tag: str

query = {"id": "1", "from": USER, "chat_instance": "c", "message": PLAIN}
assert Saved(query=query).query.message.from_user.full_name == "Ada"
assert Tagged(**PLAIN, tag="t").chat.id == 7
try:
    types.Poll(id="1")
except ValidationError:
    pass
else:
    raise AssertionError("a poll without a question was accepted")

bot, dispatcher = Bot("1:token"), Dispatcher()

@dispatcher.message(F.text == "hello")
async def greet(message):
    assert message.chat.bot is bot
    button = types.InlineKeyboardButton(text="Yes", callback_data="y")
    return message.answer("hi", reply_markup=types.InlineKeyboardMarkup(inline_keyboard=[[button]]))

answer = asyncio.run(dispatcher.feed_raw_update(bot, {"update_id": 1, "message": PLAIN}))
assert answer.model_dump(warnings=False)["reply_markup"]["inline_keyboard"][0][0]["text"] == "Yes"
"""


def test_every_model_can_be_built_later_and_has_the_fields_that_aiogram_gives_it():
    describe = """
import re

for model in MODELS:
    model.model_rebuild()
print(json.dumps({
    model.__name__: {
        name: [field.alias, field.is_required(), re.sub(r" at 0x\\w+", "", str(field.annotation))]
        for name, field in model.model_fields.items()
    }
    for model in MODELS
}))
"""
    deferred = json.loads(run(IMPORT_LASTWORD, PRELUDE, describe))
    assert deferred == json.loads(run(IMPORT_AIOGRAM, PRELUDE, describe))


@pytest.mark.parametrize(
    "imports",
    [(IMPORT_AIOGRAM, IMPORT_LASTWORD), (IMPORT_LASTWORD, IMPORT_AIOGRAM)],
    ids=["before lastword", "after lastword"],
)
def test_a_program_may_use_aiogram_itself(imports):
    run(*imports, PRELUDE, _A_PROGRAM_OF_A_USER, WHAT_LASTWORD_USES)
