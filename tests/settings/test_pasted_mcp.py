"""Entries for MCP servers, as other clients have people write them."""

import json

import pytest

URL = "https://tickets.example.com/mcp"


def variables(entry):
    return {"LASTWORD_AGENT__MCP_SERVERS": json.dumps({"notes": entry})}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"type": "stdio", "command": "a", "cwd": "/srv"}, {"type": "stdio", "cwd": "/srv"}),
        ({"type": "streamableHttp", "url": URL, "env": {}, "args": []}, {"type": "http"}),
        ({"type": "streamable-http", "url": URL, "disabled": True}, {"is_on": False}),
        ({"type": "remote", "url": URL, "enabled": False}, {"type": "http", "is_on": False}),
        ({"command": "sh", "args": ["-c", "a ${HOME}"]}, {"args": ("-c", "a ${HOME}")}),
        ({"httpUrl": URL, "timeout": 30000, "description": "A"}, {"url": URL, "tool_seconds": 30}),
        ({"serverUrl": URL, "timeout": 60, "oauth": False}, {"url": URL, "tool_seconds": 60}),
        ({"url": URL, "transportType": "sse", "tools": ["*"]}, {"include_tools": ("*",)}),
        ({"url": URL, "includeTools": []}, {"include_tools": ()}),
        ({"url": URL, "disabledTools": ["drop"]}, {"exclude_tools": ("drop",)}),
        ({"type": "local", "command": ["a", "b c"], "environment": {}}, {"command": "a 'b c'"}),
    ],
)
def test_the_usual_keys_work(load, entry, expected):
    server = load(env=variables(entry)).agent.mcp_servers["notes"]
    assert {name: getattr(server, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"type": "stdio", "url": URL}, "the type stdio needs a command"),
        ({"type": "ws", "url": URL}, "'stdio', 'http' or 'sse'"),
        ({"url": URL, "cwd": "/srv"}, "go with a command"),
        ({"command": "a", "env": {"KEY": "${input:key}"}}, "env.KEY holds a placeholder"),
        ({"command": "a", "args": ["${workspaceFolder}/a"]}, "args holds a placeholder"),
        ({"url": URL, "headers": {"A": "Bearer ${TOKEN}"}}, "headers.A holds a placeholder"),
        ({"command": "a", "envFile": ".env"}, "cannot take envFile; lastword reads no file"),
        ({"url": URL, "oauth": {"clientId": "a"}}, "put a token in headers"),
        ({"url": URL, "require_approval": "always"}, "in `approve`"),
        ({"url": URL, "httpUrl": URL}, "has url twice"),
        ({"tickets": {"url": URL}}, "leave out that level"),
        ({"url": URL, "sandboxEnabled": True}, "sandboxEnabled: no such setting"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cause(refusal, entry, cause):
    assert cause in refusal(env=variables(entry))


def test_a_variable_takes_a_placeholders_place(load):
    env = variables({"command": "a", "env": {"KEY": "${KEY}"}})
    env["LASTWORD_AGENT__MCP_SERVERS__NOTES__ENV__KEY"] = "real"
    assert load(env=env).agent.mcp_servers["notes"].env["KEY"].get_secret_value() == "real"


@pytest.mark.parametrize(
    "waiver", [{"autoApprove": ["pay"]}, {"alwaysAllow": ["*"]}, {"trust": True}]
)
def test_no_pasted_key_switches_an_approval_off(load, waiver):
    rule = {"LASTWORD_AGENT__APPROVE": "pay"}
    pasted = load(env=variables({"url": URL} | waiver) | rule).agent
    assert pasted == load(env=variables({"url": URL}) | rule).agent
    assert pasted.approve == ("pay",)
