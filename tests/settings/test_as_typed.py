import pytest

from lastword.settings import AllSettings
from lastword_shared.errors import SettingsError

TOKEN = "123456:abcdefghijklmnopqrstuvwxyzabcdefghi"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_files_saved_on_windows_are_read(load, encoding):
    settings = load(
        dotenv="LASTWORD_AGENT__SYSTEM_PROMPT=höflich\r\nLASTWORD_HTTP__PORT=1\r\n".encode(
            encoding
        ),
        yaml="prefix: a\r\n".encode(encoding),
        secrets={"LASTWORD_HTTP__API_TOKEN": "0123456789abcdef\r\n".encode(encoding)},
    )
    assert (settings.agent.system_prompt, settings.prefix) == ("höflich", "a")
    assert settings.http.api_token.get_secret_value() == "0123456789abcdef"


@pytest.mark.parametrize(
    "line",
    [
        "LASTWORD_HTTP__API_TOKEN=a$HOME${b}#c",
        "export LASTWORD_HTTP__API_TOKEN='a$HOME${b}#c'",
        '  LASTWORD_HTTP__API_TOKEN = "a$HOME${b}#c"  # the API',
        "lastword_http__api_token= a$HOME${b}#c # the API",
    ],
)
def test_a_line_of_dotenv_gives_the_secret_unexpanded(load, line):
    assert load(dotenv=line).http.api_token.get_secret_value() == "a$HOME${b}#c"


@pytest.mark.parametrize("value", [" a ", '"a"', "'a'\r"])
def test_quotes_and_spaces_that_docker_passes_on_are_dropped(load, value):
    assert load(env={"LASTWORD_PREFIX": value}).prefix == "a"


@pytest.mark.parametrize(
    ("source", "cursor"),
    [
        ({"env": {"LASTWORD_STREAMING__CURSOR": " |"}}, " |"),
        ({"dotenv": 'LASTWORD_STREAMING__CURSOR=" |"'}, " |"),
        ({"dotenv": "LASTWORD_STREAMING__CURSOR= |"}, " |"),
        ({"yaml": "streaming: {cursor: ' |'}"}, " |"),
        ({"dotenv": 'LASTWORD_STREAMING__CURSOR=""'}, ""),
        ({"yaml": "streaming: {cursor: ''}"}, ""),
        ({"env": {"LASTWORD_STREAMING__CURSOR": ""}}, " ▉"),
    ],
)
def test_the_cursor_keeps_its_space(load, source, cursor):
    assert load(**source).streaming.cursor == cursor


@pytest.mark.parametrize(
    ("source", "enabled"),
    [
        ({"yaml": "streaming: true"}, True),
        ({"yaml": "streaming: Off"}, False),
        ({"yaml": "streaming: no", "env": {"LASTWORD_STREAMING__ENABLED": "YES"}}, True),
        ({"yaml": "streaming: {enabled: on}", "env": {"LASTWORD_STREAMING": "false"}}, False),
    ],
)
def test_streaming_is_switched_in_any_words(load, source, enabled):
    assert load(**source).streaming.enabled is enabled


def test_only_a_quoted_empty_system_prompt_means_none(load):
    assert load(env={"LASTWORD_AGENT__SYSTEM_PROMPT": ""}).agent.system_prompt
    assert load(yaml='agent: {system_prompt: ""}').agent.system_prompt == ""


@pytest.mark.parametrize(
    ("entry", "env", "api"),
    [
        ("model: m", {}, "openai-responses"),
        ("model: m, base_url: 'https://api.openai.com/v1/'", {}, "openai-responses"),
        ("model: m, api: openai-chat", {}, "openai-chat"),
        ("model: m, params: {reasoning_effort: low}", {}, "openai-chat"),
        ("model: m", {"OPENAI_BASE_URL": "http://localhost/v1"}, "openai-chat"),
    ],
)
def test_only_openais_own_server_gets_responses_by_default(load, entry, env, api):
    assert load(yaml=f"providers: [{{{entry}}}]", env=env).providers[0].api == api


def test_the_shorthand_keeps_the_rest_of_its_section(load):
    streaming = load(env={"LASTWORD_STREAMING": "0"}, yaml="streaming: {cursor: x}").streaming
    assert (streaming.enabled, streaming.cursor) == (False, "x")


@pytest.mark.parametrize(("typed", "meant"), [("off", "off"), ("false", "off"), ("Draft", "draft")])
def test_a_choice_is_taken_in_any_case(load, typed, meant):
    assert load(yaml=f"streaming:\n  transport: {typed}").streaming.transport == meant


@pytest.mark.parametrize("ids", ["1,2", " 1 , 2, ", "[1, 2]", '["1", "2"]', "1 2", "1; 2"])
def test_ids_are_a_list_or_have_commas(load, ids):
    yaml = f"telegram:\n  token: {TOKEN}\n  allowed_users: {ids}"
    assert load(yaml=yaml).telegram.allowed_users == ("1", "2")
    env = {"LASTWORD_TELEGRAM__ALLOWED_USERS": ids.replace("2", "3")}
    assert load(env=env).telegram.allowed_users == ("1", "3")


@pytest.mark.parametrize("everyone", ["*", "* # for now", "[*]", "\n    - *", "'*'"])
def test_a_bare_star_is_not_taken_for_an_alias(load, everyone):
    yaml = f"telegram:\n  token: {TOKEN}\n  allowed_users: {everyone}"
    assert load(yaml=yaml).telegram.allowed_users == ("*",)


@pytest.mark.parametrize("text", ["3.10", "0123", "+15550100", "no", "12:30", "2026-01-01", "@a"])
def test_yaml_does_not_turn_text_into_something_else(load, text):
    assert load(yaml=f"providers:\n  model: {text}").providers[0].model == text


def test_request_parameters_keep_their_types(load):
    (provider,) = load(
        yaml="providers: {model: m, params: {a: 1e-3, b: '1', c: null, d: {e: [True, off]}}}",
        env={"LASTWORD_PROVIDERS__0__PARAMS__D__F": "2"},
    ).providers
    assert provider.params == {"a": 0.001, "b": "1", "c": None, "d": {"e": [True, "off"], "f": 2}}


def test_providers_share_settings_through_an_anchor(load):
    yaml = "providers:\n- &a {model: a, base-url: 'HTTP://host/v1//'}\n- {<<: *a, model: b}"
    chain = [(provider.model, provider.base_url) for provider in load(yaml=yaml).providers]
    assert chain == [("a", "http://host/v1"), ("b", "http://host/v1")]


def test_empty_values_and_sections_mean_unset(load):
    settings = load(
        env={"LASTWORD_TELEGRAM__TOKEN": "", "LASTWORD_PROVIDERS": " ", "LASTWORD_CONFIG": ""},
        dotenv='LASTWORD_REDIS_URL=""\nLASTWORD_HTTP__PORT= # later',
        secrets={"LASTWORD_HTTP__API_TOKEN": "\n"},
        yaml="agent:\nslack:\ntelegram:\n  token: ''\n  allowed_users: []\n",
    )
    assert settings == AllSettings()


@pytest.mark.parametrize(
    "url",
    [
        "redis://localhost",
        "rediss://user:p%40ss@[::1]:6380/2?ssl_ca_certs=/ca.pem",
        "unix:///run/redis.sock?db=1",
        "redis+sentinel://:pw@a:26379,b:26379/primary/0",
        "rediss+sentinel://a,b/primary",
    ],
)
def test_every_kind_of_redis_url_is_taken(load, url):
    assert load(env={"LASTWORD_REDIS_URL": url}).redis_url.get_secret_value() == url


@pytest.mark.parametrize("hosts", ["a:1, b", "a:1 ,b,", "a:1 b", "a:1;b", " a:1,\n  b"])
def test_the_hosts_of_a_redis_url_are_a_list_like_any_other(load, hosts):
    url = load(env={"LASTWORD_REDIS_URL": f"redis+cluster://:p,w;d@{hosts}"}).redis_url
    assert url.get_secret_value() == "redis+cluster://:p,w;d@a:1,b"


def test_a_list_of_redis_urls_is_told_how_to_become_one(load):
    with pytest.raises(SettingsError, match="is one URL, with commas between hosts"):
        load(env={"LASTWORD_REDIS_URL": "redis://:pw@a:1, redis://:pw@b:2"})


def test_settings_copied_from_a_web_page_are_read(load):
    settings = load(
        yaml="http:\n\xa0\xa0port:\xa01", env={"LASTWORD_PROVIDERS": '{"model":\xa0"a\xa0b"}'}
    )
    assert (settings.http.port, settings.providers[0].model) == (1, "a\xa0b")


def test_an_empty_list_in_the_environment_shuts_out_the_users_in_yaml(load):
    settings = load(
        yaml=f"telegram: {{token: '{TOKEN}', allowed_users: *}}",
        env={"LASTWORD_TELEGRAM__ALLOWED_USERS": "[]"},
    )
    assert settings.telegram.allowed_users == ()
