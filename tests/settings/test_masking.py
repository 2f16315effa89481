import json

from lastword_shared.settings import masked, secrets_of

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
    assert servers["a"]["url"] == "https://example.com/mcp?api_key=***&team=1"
    assert servers["b"]["args"] == ["--api-key", "***", "--password=***", "/srv"]


def test_every_secret_is_found_for_the_log_to_hide(load):
    numbered = {f"s3cret-{number}" for number in (0, *range(2, 10))}
    assert secrets_of(load(yaml=YAML)) == numbered | {"s3cr%40t-1", "s3cr@t-1", "Bearer s3cret-5"}
