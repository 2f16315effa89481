"""An account's language, sentences, commands and names for tools, as people type them."""

import pytest

from lastword.settings import CATALOG
from lastword_producer.operations.sentences import sentences_in
from lastword_shared.errors import InvalidInput
from lastword_shared.notices import Notice
from lastword_shared.platform.inbound import COMMANDS, command_menu
from lastword_shared.runtime.registry import Given
from lastword_shared.settings.voice import COMMAND_NAMES

STOPPED = Notice("ending.stopped")
TOKEN = "123456:" + "a" * 35


def yaml_with(line):
    return f"telegram:\n  token: '{TOKEN}'\n  {line}\n"


def env_with(name, value):
    return {"LASTWORD_TELEGRAM__TOKEN": TOKEN, f"LASTWORD_TELEGRAM__{name}": value}


@pytest.mark.parametrize(
    ("typed", "tag"),
    [("German", "de"), ("de_DE.UTF-8", "de-DE"), ("PT-br", "pt-BR"), ("auto", None)],
)
def test_a_language_is_a_tag_a_locale_or_a_name(load, typed, tag):
    assert load(env=env_with("LANGUAGE", typed)).telegram.language == tag


@pytest.mark.parametrize(
    "source",
    [
        {"yaml": yaml_with("sentences: {ending.stopped: Halt}")},
        {"yaml": yaml_with("sentences: {ending: {stopped: Halt}}")},
        {"yaml": yaml_with("sentences: {ending: {stopped: {de_DE: Halt, French: Stop}}}")},
        {"yaml": yaml_with("sentences:\n    ending.stopped: |\n      Halt")},
        {"env": env_with("SENTENCES", '{"ending.stopped": {"de": "Halt"}}')},
        {"env": env_with("SENTENCES__ENDING__STOPPED__DE", "Halt")},
        {"env": env_with("SENTENCES__ENDING_STOPPED", "Halt")},
    ],
)
def test_a_sentence_is_found_however_its_code_is_written(load, source):
    assert load(**source).telegram.wording("de-AT").say(STOPPED) == "Halt"


@pytest.mark.parametrize(
    ("line", "menu"),
    [
        ("", ["new", "stop", "retry", "help"]),
        ("commands: [/Usage, '!new', start]", ["usage", "new"]),
        ("commands: /new /help", ["new", "help"]),
        ("commands: []", []),
        ("commands: none", []),
        ("commands: all", list(COMMANDS)[:-1]),
    ],
)
def test_the_menu_has_the_commands_that_are_named(load, line, menu):
    assert tuple(COMMANDS) == COMMAND_NAMES
    assert list(command_menu(load(yaml=yaml_with(line)).telegram)) == menu


def test_a_variable_names_a_tool_in_upper_case(load):
    account = load(env=env_with("TOOL_NAMES__GET_WEATHER", "Wetter")).telegram
    assert account.wording().say(Notice.tool("get_weather")) == "Wetter"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("language: jp", "'jp' is not one of the languages en, de"),
        ("commands: [new, reset]", "there is no command 'reset'"),
        ("sentences: {ending: {stoped: Halt}}", "did you mean ending.stopped"),
        ("sentences: {ending.stopped: A, ending: {stopped: B}}", "ending.stopped is set twice"),
        ("sentences: {ending.stopped: {pt: A, pt-BR: B}}", "two sentences for one language"),
        ("sentences: {choice.approve: Deny, choice.deny: Approve}", "which stands for choice."),
        ("sentences: {choice.approve: Go, choice.deny: {de: go!}}", "which stands for choice."),
        ("sentences: {choice.deny: Oui}", "which stands for choice.approve"),
        ("sentences: {choice.approve: '2'}", "choices are numbered so"),
        ('sentences: {choice.yes: "a\\nb"}', "must be one line of 1 to 64"),
        (f"tool_names: {{pay: {'x' * 65}}}", "must be one line of 1 to 64"),
        (f"greeting: {'x' * 2001}", "at most 2000 characters"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_its_cause(refusal, line, cause):
    assert cause in refusal(yaml=yaml_with(line))


def test_an_account_that_is_added_at_run_time_has_a_voice_too(load):
    voice = {"language": "Deutsch", "greeting": "https://shop.example hilft", "commands": []}
    given = {"token": TOKEN, "sentences": {"ending": {"stopped": "Halt"}}, **voice}
    account = Given(given, operator={}).read_account(load(), CATALOG, "telegram")
    assert (account.wording("fr").say(STOPPED), account.servers) == ("Halt", {})
    assert not account.offers_command("new")
    with pytest.raises(InvalidInput, match=r"ending\.stopped must be text"):
        Given(given | {"sentences": {"ending.stopped": [1]}}).read_account(
            load(), CATALOG, "telegram"
        )


def test_the_catalogue_is_listed_in_a_language():
    assert sentences_in("Spanish")["sentences"]["choice.approve"] == "Aprobar"
    with pytest.raises(InvalidInput, match="not one of the languages"):
        sentences_in("xx")
