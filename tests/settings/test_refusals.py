import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lastword_shared.errors import SettingsError

TOKEN = "123456:abcdefghijklmnopqrstuvwxyzabcdefghi"
BOT = f"{{platform: telegram, token: '{TOKEN}'}}"


@pytest.mark.parametrize(
    ("typed", "nearest"),
    [
        ("LASTWORD_TELEGRAM_TOKEN", "LASTWORD_TELEGRAM__TOKEN"),
        ("LASTWORD_TELEGRM__TOKEN", "LASTWORD_TELEGRAM__TOKEN"),
        ("LASTWORD_REDIS__URL", "LASTWORD_REDIS_URL"),
        ("LASTWORD_HTTP_PORT", "LASTWORD_HTTP__PORT"),
        ("LASTWORD_STALL_SECONDS", "LASTWORD_AGENT__STALL_SECONDS"),
        ("LASTWORD_PROVIDERS__1__APIKEY", "LASTWORD_PROVIDERS__1__API_KEY"),
    ],
)
def test_a_misspelt_variable_names_the_nearest(refusal, typed, nearest):
    assert refusal(env={typed: "1"}) == f"{typed}: no such setting; the nearest is {nearest}"


@pytest.mark.parametrize(
    ("yaml", "typed", "nearest"),
    [
        ("streaming: {curser: x}", "streaming.curser", "streaming.cursor"),
        ("streaming:\ncursor: x", "cursor", "streaming.cursor"),
        ("agent: {turn_seconds: 1}", "agent.turn_seconds", "limits.turn_seconds"),
        ("providers: [{modle: x}]", "providers[0].modle", "providers[0].model"),
    ],
)
def test_a_misspelt_key_names_the_nearest(refusal, yaml, typed, nearest):
    expected = f"{typed} in lastword.yaml: no such setting; the nearest is {nearest}"
    assert refusal(yaml=yaml) == expected


@pytest.mark.parametrize(
    ("source", "start"),
    [
        ({"env": {"LASTWORD_HTTP__PORT": "x"}}, "LASTWORD_HTTP__PORT: must be a whole number"),
        ({"dotenv": "LASTWORD_LOG__LEVEL=loud"}, "LASTWORD_LOG__LEVEL in .env: must be 'debug'"),
        ({"yaml": "retention_seconds: inf"}, "retention_seconds in lastword.yaml: must be a fin"),
        ({"env": {"LASTWORD_RETENTION_SECONDS": "nan"}}, "LASTWORD_RETENTION_SECONDS: must be"),
        (
            {"env": {"LASTWORD_TELEGRAM__ALLOWED_USERS": "1"}},
            "LASTWORD_TELEGRAM__TOKEN: must be set",
        ),
        (
            {"env": {"LASTWORD_PROVIDERS": '[{"model": "m", "stream": 3}]'}},
            "LASTWORD_PROVIDERS[0].stream: must be true or false",
        ),
        (
            {"env": {"LASTWORD_PROVIDERS__1__MODEL": "m"}},
            "LASTWORD_PROVIDERS: there is no number 0",
        ),
        (
            {"env": {"LASTWORD_HTTP__HOST": "a"}, "yaml": "http: {port: -1}"},
            "http.port in lastword.yaml: must be greater",
        ),
        ({"yaml": "prefix: a\nhttp:\nprefix: b"}, "prefix in lastword.yaml is set again on line 3"),
        ({"yaml": "prefix: a\nPrefix: b"}, "prefix in lastword.yaml: set twice"),
        ({"yaml": "http:\n\tport: 1"}, "lastword.yaml, line 2, column 1: not valid YAML; write sp"),
        ({"env": {"LASTWORD_PROVIDERS": "openai"}}, "LASTWORD_PROVIDERS: must hold settings"),
        ({"yaml": "- a"}, "lastword.yaml: must hold settings"),
        ({"yaml": "a: &a [*a]"}, "lastword.yaml holds more than"),
        ({"yaml": "- " * 2000}, "lastword.yaml is nested too deeply"),
        ({"yaml": "#" * 300_000}, "lastword.yaml is larger than 256,000 bytes"),
        ({"dotenv": "A=1\nB=höflich".encode("cp1252")}, ".env, line 2: not UTF-8"),
        ({"dotenv": "A=1\n\nLASTWORD_PREFIX: a"}, ".env, line 3: write NAME=value"),
        ({"env": {"LASTWORD_\x1b[2J\n": "1"}}, "LASTWORD_...: no such setting"),
        ({"yaml": f"accounts: {{Work: {BOT}}}"}, "accounts.Work in lastword.yaml: an account's"),
        ({"yaml": f"accounts: {{api: {BOT}}}"}, "accounts.api in lastword.yaml: this name is res"),
        (
            {"yaml": f"accounts: {{telegram: {BOT}}}\ntelegram: {BOT}"},
            "accounts.telegram in lastword.yaml: the telegram section already",
        ),
        (
            {"yaml": "accounts: {work: {token: a}}"},
            "accounts.work.platform in lastword.yaml: must be set",
        ),
        (
            {"yaml": "accounts: {work: {platform: telegram}}"},
            "accounts.work.token in lastword.yaml: must be set",
        ),
        (
            {"yaml": "agent: {mcp_servers: {a: {args: [b]}}}"},
            "agent.mcp_servers.a in lastword.yaml: needs either a command or a url",
        ),
    ],
)
def test_an_error_names_the_setting_as_it_was_typed(refusal, source, start):
    assert refusal(**source).startswith(start)


@pytest.mark.parametrize(
    "source",
    [
        {"env": {"LASTWORD_PROVIDERS": '[{"api_key": "hunter2",]'}},
        {"env": {"LASTWORD_PROVIDERS": "hunter2"}},
        {"env": {"LASTWORD_REDIS_URL": "localhost:hunter2"}},
        {"env": {"LASTWORD_REDIS_URL": "redis://:hunter2/x@localhost"}},
        {"env": {"LASTWORD_REDIS_URL": "redis://:hunter2@a,b"}},
        {"yaml": "providers: {model: m, base_url: 'http://[hunter2]'}"},
        {"dotenv": 'LASTWORD_TELEGRAM__TOKEN="hunter2'},
        {"dotenv": "LASTWORD_TELEGRAM__TOKEN:hunter2"},
        {"yaml": 'telegram:\n  token: "hunter2'},
        {"yaml": "telegram:\n  token: *hunter2"},
        {"yaml": "telegram:\n  token: !hunter2"},
        {"yaml": "telegram: {token:hunter2}"},
        {"yaml": "telegram:\n  token: [hunter2]"},
        {"yaml": "accounts: {a: {platform: hunter2}}"},
    ],
)
def test_an_error_never_repeats_a_secret(refusal, source):
    assert "hunter2" not in refusal(**source)


_PIECES = [
    *["agent", "tools", "providers", "params", "accounts", "platform", "telegram", "streaming"],
    *[": ", ":\n  ", "\n", "- ", "[", "]", "{", "}", ", ", "*", "&a ", "*a", "<<", "!!set ", "1"],
]


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(pieces=st.lists(st.sampled_from(_PIECES), max_size=12))
def test_no_yaml_ends_in_a_traceback(load, pieces):
    try:
        load(yaml="".join(pieces))
    except SettingsError as error:
        assert str(error).isprintable()
        assert "lastword.yaml" in str(error)
