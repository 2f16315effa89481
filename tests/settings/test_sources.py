import pytest

from lastword.settings import AllSettings

TOKEN = "123456:abcdefghijklmnopqrstuvwxyzabcdefghi"


def test_nothing_set_gives_the_defaults(load):
    assert load() == AllSettings()


def test_a_plain_settings_value_reads_nothing(load):
    assert load(env={"LASTWORD_PREFIX": "a"}, yaml="http: {port: 1}").prefix == "a"
    assert (AllSettings().prefix, AllSettings().http.port) == ("lastword", 8080)


def test_sources_merge_within_a_section_in_order_of_precedence(load):
    def lines(value, *names):
        return {f"LASTWORD_AGENT__{name}": value for name in names}

    agent = load(
        env=lines("1", "MAX_STEPS"),
        dotenv="LASTWORD_AGENT__MAX_STEPS=2\nLASTWORD_AGENT__MAX_TRIES=2",
        secrets=lines("3", "MAX_STEPS", "MAX_TRIES", "MAX_TURNS"),
        yaml="agent: {max_steps: 4, max_tries: 4, max_turns: 4, history_turns: 4}",
    ).agent
    assert (agent.max_steps, agent.max_tries, agent.max_turns, agent.history_turns) == (1, 2, 3, 4)


def test_a_key_comes_from_a_secret_while_its_provider_is_in_yaml(load):
    first, second = load(
        secrets={"lastword_providers__1__api_key": "sk-second\r\n"},
        yaml="providers: [{model: a}, {model: b}]",
    ).providers
    assert (first.model, first.api_key) == ("a", None)
    assert (second.model, second.api_key.get_secret_value()) == ("b", "sk-second")


def test_a_chain_in_the_environment_inherits_no_key_from_the_chain_that_it_replaces(load):
    (provider,) = load(
        env={"LASTWORD_PROVIDERS": '[{"model": "local", "base_url": "http://127.0.0.1:1"}]'},
        yaml="providers: [{model: a, api_key: sk-vendor}, {model: b}]",
    ).providers
    assert (provider.model, provider.api_key) == ("local", None)


def test_the_more_exact_variable_wins(load):
    env = {"LASTWORD_PROVIDERS": '{"model": "a"}', "LASTWORD_PROVIDERS__0__MODEL": "b"}
    assert [provider.model for provider in load(env=env).providers] == ["b"]


@pytest.mark.parametrize(
    "source",
    [
        {"env": {"ANTHROPIC_API_KEY": "sk-ant"}},
        {"dotenv": "ANTHROPIC_API_KEY=sk-ant", "env": {"ANTHROPIC_API_KEY": ""}},
        {"secrets": {"anthropic_api_key": "sk-ant\n"}, "dotenv": 'ANTHROPIC_API_KEY=""'},
        {"dotenv": "ANTHROPIC_API_KEY=sk-ant", "yaml": "providers: {api: anthropic, model: m}"},
    ],
)
def test_a_vendors_key_is_found_in_any_source(load, source):
    (provider,) = load(**source).providers
    assert (provider.api, provider.api_key.get_secret_value()) == ("anthropic", "sk-ant")


def test_a_secret_volume_of_kubernetes_is_read_through_its_links(load, tmp_path):
    volume = tmp_path / "volume"
    (volume / "..2026_01_01").mkdir(parents=True)
    (volume / "..data").symlink_to("..2026_01_01")
    for name, data in {"LASTWORD_TELEGRAM__TOKEN": TOKEN.encode(), "keystore": b"\xff\1"}.items():
        (volume / "..data" / name).write_bytes(data)
        (volume / name).symlink_to(f"..data/{name}")
    settings = load(dotenv=f"LASTWORD_SECRETS_DIR={volume}")
    assert settings.telegram.token.get_secret_value() == TOKEN


def test_the_variables_that_kubernetes_adds_for_services_do_not_stop_a_start(load):
    env = {
        "LASTWORD_PORT": "tcp://10.0.0.1:80",
        "LASTWORD_SERVICE_HOST": "10.0.0.1",
        "LASTWORD_HTTP_PORT": "tcp://10.0.0.2:80",
        "LASTWORD_REDIS_PORT_6379_TCP": "tcp://10.0.0.3:6379",
        "LASTWORD_REDIS_PORT_6379_TCP_ADDR": "10.0.0.3",
        "LASTWORD_INGRESS_SERVICE_PORT": "80",
        "LASTWORD_INGRESS_SERVICE_PORT_HTTP": "80",
    }
    assert load(env=env) == AllSettings()


def test_another_file_is_read_in_place_of_lastword_yaml(load, tmp_path):
    (tmp_path / "other.yml").write_text("prefix: other")
    assert load(env={"LASTWORD_CONFIG": "other.yml"}, yaml="prefix: usual").prefix == "other"


@pytest.mark.parametrize("name", ["LASTWORD_CONFIG", "LASTWORD_SECRETS_DIR"])
def test_a_place_that_was_named_must_exist(refusal, name):
    message = refusal(env={name: "nowhere"})
    assert message.startswith(name)
    assert "nowhere" in message


def test_lastword_yml_is_not_passed_over_in_silence(refusal, tmp_path):
    (tmp_path / "lastword.yml").write_text("prefix: other")
    assert "rename it lastword.yaml" in refusal()


def test_a_virtual_environment_called_dot_env_is_left_alone(load, tmp_path):
    (tmp_path / ".env").mkdir()
    assert load() == AllSettings()


def test_a_second_account_is_put_together_from_two_sources(load):
    settings = load(
        secrets={"LASTWORD_ACCOUNTS__WORK__TOKEN": TOKEN},
        yaml="accounts: {work: {platform: Telegram, allowed_users: 7}}",
    )
    assert settings.all_accounts()["work"].allowed_users == ("7",)


def test_an_mcp_server_gets_its_variable_from_a_secret(load):
    server = load(
        secrets={"lastword_agent__mcp_servers__notes__env__notes_token": "abcd"},
        yaml="agent: {mcp_servers: {notes: {command: notes, args: --root 'a b', env: {N: 1}}}}",
    ).agent.mcp_servers["notes"]
    assert server.args == ("--root", "a b")
    env = {name: value.get_secret_value() for name, value in server.env.items()}
    assert env == {"NOTES_TOKEN": "abcd", "N": "1"}


@pytest.mark.parametrize(("vendor", "api"), [("OPENAI", "openai-chat"), ("ANTHROPIC", "anthropic")])
def test_a_proxys_key_goes_to_the_proxy_alone(load, vendor, api):
    own = f"https://api.{vendor.lower()}.com/v1"
    entries = ["", ", base_url: 'http://proxy/v1'", f", base_url: '{own}'", ", api_key: mine"]
    chain = load(
        yaml="providers:\n" + "".join(f"- {{api: {api}, model: m{more}}}\n" for more in entries),
        env={f"{vendor}_API_KEY": "proxys", f"{vendor}_BASE_URL": "http://proxy/v1/"},
    ).providers
    assert [(p.base_url, p.api_key and p.api_key.get_secret_value()) for p in chain] == [
        ("http://proxy/v1", "proxys"),
        ("http://proxy/v1", "proxys"),
        (own, None),
        (None, "mine"),
    ]


def test_a_variable_finds_a_name_whatever_its_case_and_punctuation(load):
    settings = load(
        yaml="""
providers: [{model: m, headers: {X-Team: old}}]
accounts: {my-bot: {platform: telegram}}
agent:
  mcp_servers:
    my-tickets: {url: "http://localhost/mcp"}
    GitHub: {command: serve}
""",
        env={
            "LASTWORD_AGENT__MCP_SERVERS__MY_TICKETS__HEADERS__X_API_KEY": "a",
            "LASTWORD_AGENT__MCP_SERVERS__GITHUB__ENV__GITHUB_TOKEN": "b",
            "LASTWORD_PROVIDERS__0__HEADERS__X_TEAM": "new",
            "LASTWORD_ACCOUNTS__MY_BOT__TOKEN": "123456:ABC-def_1",
        },
    )
    servers = settings.agent.mcp_servers
    assert {name: [*each.headers, *each.env] for name, each in servers.items()} == {
        "my-tickets": ["X-API-KEY"],
        "GitHub": ["GITHUB_TOKEN"],
    }
    headers = settings.providers[0].headers
    assert {name: value.get_secret_value() for name, value in headers.items()} == {"X-Team": "new"}
    assert list(settings.accounts) == ["my-bot"]
