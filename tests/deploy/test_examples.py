import re

from tests.support.deployment import DEFAULTS, text

TOKEN = {"LASTWORD_TELEGRAM__TOKEN": "123456:abcdef"}


def uncommented(name):
    """In the examples, `##` starts prose and `#` a setting that is switched off."""
    return re.sub(r"^# (?= *(- )?\w+[:=])", "", text(name), flags=re.MULTILINE)


def test_the_examples_as_they_are_change_nothing(load):
    files = {".env": text(".env.example"), "lastword.yaml": text("lastword.example.yaml")}
    assert load(files=files).model_dump() == DEFAULTS.model_dump()


def test_every_line_of_the_env_example_can_be_switched_on_and_filled_in(load):
    filled = re.sub(r"=$", "=1001", uncommented(".env.example"), flags=re.MULTILINE)
    settings = load(TOKEN, {".env": filled})
    assert settings.telegram.allowed_users == ("1001",)
    assert settings.providers[0].model == "your-model"
    assert settings.agent.tools == ("tools.py",)
    assert settings.http.api_token


def test_every_line_of_the_yaml_example_can_be_switched_on(load):
    variables = TOKEN | {"LASTWORD_PROVIDERS__0__API_KEY": "secret"}
    settings = load(variables, {"lastword.yaml": uncommented("lastword.example.yaml")})
    assert settings.telegram.allowed_users == ("1001", "1002")
    assert [bool(provider.api_key) for provider in settings.providers] == [True, False]
    assert settings.redis_url
