import json

import pytest

from lastword_shared.settings import masked, secrets_of
from lastword_shared.settings.masking import Scrubber

YAML = """
redis_url: redis+sentinel://app:s3cr%40t-1@a:26379,b/primary?sentinel_password=s3cret-2
providers:
  model: m
  base_url: https://user:s3cret-3@example.com/v1
  api_key: s3cret-4
  headers: {Authorization: Bearer s3cret-5}
  params: {access_token: s3cret-6, temperature: 1}
agent:
  mcp_servers:
    a: {url: "https://example.com/mcp?api_key=s3cret-7&team=1"}
    b: {command: serve --token s3cret-8, args: [--api-key, s3cret-9, --password=s3cret-0, /srv]}
"""


def test_printed_settings_show_where_things_are_but_no_secret(load):
    shown = masked(load(yaml=YAML))
    assert "s3cr" not in json.dumps(shown)
    assert shown["redis_url"] == "redis+sentinel://app:***@a:26379,b/primary?sentinel_password=***"
    assert shown["providers"][0]["params"] == {"access_token": "***", "temperature": 1}
    servers = shown["agent"]["mcp_servers"]
    assert servers["a"]["url"] == "https://example.com/***"
    assert servers["b"]["args"] == ["--api-key", "***", "--password=***", "/srv"]


def test_every_secret_is_found_for_the_log_to_hide(load):
    numbered = {f"s3cret-{number}" for number in (0, *range(2, 10))}
    assert secrets_of(load(yaml=YAML)) >= numbered | {"s3cr%40t-1", "s3cr@t-1", "Bearer s3cret-5"}


def server(**fields):
    return {"agent": {"mcp_servers": {"a": fields}}}


@pytest.mark.parametrize(
    "document",
    [
        server(command="x", args=["--header", "Authorization: Bearer S3cr3t"]),
        server(command="x", args=["-H", "X-Team:S3cr3t"]),
        server(command="x", args=["--header=X-Team: S3cr3t"]),
        server(command="x", args=["--config", '{"apiKey": "S3cr3t"}']),
        server(command="x --header 'Authorization: Bearer S3cr3t'"),
        server(command="docker run -e GITHUB_TOKEN=S3cr3t image"),
        server(command="docker run --env=PAT=S3cr3t image"),
        server(command="sh -c 'cd /srv; API_KEY=S3cr3t serve'"),
        server(command="npx mcp-remote https://example.com/s/S3cr3t/mcp"),
        server(command="serve postgres://app:S3cr3t@db/app"),
        server(command="serve postgresql+psycopg2://app:S3cr3t@db/app"),
        server(url="https://example.com/s/S3cr3t/mcp"),
        server(url="https://example.com/mcp?k=S3cr3t"),
        {"webhook": {"url": "https://example.com/hooks/S3cr3t", "secret": "A" * 32}},
        {"redis_url": "redis://S3cr3t@host"},
        {"redis_url": "redis://:S3cr 3t@host"},
    ],
)
def test_a_secret_in_a_command_or_a_url_is_neither_printed_nor_logged(load, document):
    settings = load(yaml=json.dumps(document))
    secret = "S3cr 3t" if "S3cr 3t" in str(document) else "S3cr3t"
    assert "S3cr" not in json.dumps(masked(settings))
    assert Scrubber(secrets_of(settings))(f"hooks mcp: {secret}") == "hooks mcp: ***"


@pytest.mark.parametrize("password", ["123#abc", "123/abc", "123?abc", "123?a=bc"])
def test_a_password_that_would_pass_for_a_port_is_refused(refusal, password):
    message = refusal(env={"LASTWORD_REDIS_URL": f"redis://default:{password}@host"})
    assert "percent-encode" in message
    assert password not in message
