"""`hooks`, as people type it."""

import json

import pytest

from lastword.settings import load_settings
from lastword_shared.errors import SettingsError
from lastword_shared.settings import masked
from tests.support.hooks import SECRET

CRM = {"url": "https://ann:Pa55word@crm.example.com/in/T0kenInThePath", "secret": SECRET}
BILLING = {"url": "https://crm.example.com/billing", "secret": SECRET}


@pytest.fixture
def load(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def load(*hooks):
        monkeypatch.setenv("LASTWORD_HOOKS", json.dumps(hooks))
        return load_settings()

    return load


def test_a_hook_with_no_name_gets_one_that_lasts_and_holds_no_secret(load):
    settings = load(CRM, BILLING)
    names = settings.sink_names
    assert names[0].startswith("hook:crm.example.com-") and names[0] != names[1]
    assert load(BILLING, CRM | {"secret": "A" * 32, "events": "turn.*"}).sink_names == names[::-1]
    shown = json.dumps([names, masked(settings)])
    assert not any(secret in shown for secret in ("Pa55word", "T0kenInThePath", SECRET[6:]))


def test_accounts_and_events_may_be_typed_with_commas_and_stars(load):
    (hook,) = load(CRM | {"accounts": "Acme, web", "events": ["Prompt.*", " turn.dead"]}).hooks
    assert hook.events == ("prompt.opened", "prompt.decided", "turn.dead")
    assert hook.takes("turn.dead", "acme") and not hook.takes("turn.dead", "telegram")
    assert not load(CRM | {"events": "*"}).hooks[0].takes("operation.run", "web")


@pytest.mark.parametrize(
    ("hooks", "cause"),
    [
        ([{"url": CRM["url"]}], r"\[0\].secret: must be set"),
        ([CRM | {"secret": "hunter2"}], "must be whsec_"),
        ([CRM | {"url": "crm.example.com"}], "must start with http"),
        ([CRM | {"events": "turn.done"}], "no event 'turn.done'; there are message.received"),
        ([CRM | {"events": []}], "leave it out to get all"),
        ([CRM | {"accounts": "telegram:1001"}], "names of accounts"),
        ([CRM | {"name": "my/crm"}], "a hook's name"),
        ([CRM, CRM], "give each a `name`"),
        ([CRM | {"name": f"n{n}"} for n in range(21)], "the limit is 20"),
    ],
)
def test_a_mistake_is_named(load, hooks, cause):
    with pytest.raises(SettingsError, match=cause) as refusal:
        load(*hooks)
    assert "T0ken" not in str(refusal.value) and "hunter2" not in str(refusal.value)
