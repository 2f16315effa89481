"""An account's own agent, caps, rules and metadata, as they are typed in the settings."""

import json

import pytest

from lastword_shared.settings import masked
from lastword_shared.settings.terms import OwnAgent

YAML = """
agents: {sales: {system_prompt: Sell.}}
accounts:
  acme:
    platform: web
    enabled: true
    agent:
      system-prompt: " Be brief."
      providers: [{model: m, api_key: acmes-key}]
    limits: {user_tokens_per_day: 500}
    approvals: [{tools: refund, chat: "acme:managers"}]
    metadata: {Plan: gold, seats: 3}
  blank: {platform: web, enabled: true, agent: {}}
  named: {platform: web, enabled: true, agent: sales}
"""


def test_an_agent_is_a_name_or_an_object_whose_secrets_are_masked(load):
    settings = load(yaml=YAML, env={"OPENAI_API_KEY": "the-operators"})
    acme, blank, named = (settings.accounts[name] for name in ("acme", "blank", "named"))
    assert (acme.agent.system_prompt, blank.agent, named.agent) == (
        " Be brief.",
        OwnAgent(),
        "sales",
    )
    assert (acme.limits.user_tokens_per_day, acme.metadata) == (500, {"Plan": "gold", "seats": 3})
    assert acme.agent.providers[0].api_key.get_secret_value() == "acmes-key"
    assert "acmes-key" not in json.dumps(masked(settings))


@pytest.mark.parametrize(
    "env", [{"AGENT__SYSTEM_PROMPT": "Be brief."}, {"AGENT": '{"system_prompt": "Be brief."}'}]
)
def test_variables_set_an_own_agent(load, env):
    env = {f"LASTWORD_WEB__{name}": value for name, value in (env | {"ENABLED": "true"}).items()}
    assert load(env=env).web.agent == OwnAgent(system_prompt="Be brief.")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("agent: {tools: tools.py}", "web.agent in lastword.yaml: an account's own agent can name"),
        ("agent: {url: nowhere}", "web.agent.url in lastword.yaml: must start with http"),
        ("agent: {system_promt: Hi}", "the nearest is web.agent.system_prompt"),
        ("approvals: [{tools: pay, chat: 'acme:1'}]", "only a chat that starts with web:"),
    ],
)
def test_a_mistake_is_named(refusal, typed, cause):
    assert cause in refusal(yaml=f"web: {{enabled: true, {typed}}}")
