import pytest
from pydantic import ValidationError

from lastword_shared.errors import SettingsError
from lastword_shared.settings.providers import (
    ProviderSettings,
    SpeechSettings,
    TranscriptionSettings,
    from_environment,
)


def test_the_vendors_keys_imply_a_chain():
    assert from_environment({"OPENAI_API_KEY": " "}) == ()
    chain = from_environment({"ANTHROPIC_API_KEY": "b\n", "OPENAI_API_KEY": "a"})
    assert [(each.api, each.url, each.api_key.get_secret_value()) for each in chain] == [
        ("openai-responses", "https://api.openai.com/v1", "a"),
        ("anthropic", "https://api.anthropic.com", "b"),
    ]


def test_a_vendors_url_variable_is_honoured_and_named_when_wrong():
    [local] = from_environment({"OPENAI_API_KEY": "a", "OPENAI_BASE_URL": "http://localhost/v1/"})
    assert (local.api, local.url) == ("openai-chat", "http://localhost/v1")
    with pytest.raises(SettingsError, match=r"^ANTHROPIC_BASE_URL: must start with http"):
        from_environment({"ANTHROPIC_API_KEY": "a", "ANTHROPIC_BASE_URL": "localhost"})


def test_only_the_vendors_own_server_borrows_its_key():
    environ = {"OPENAI_API_KEY": "a"}
    assert ProviderSettings(model="m").with_key_from(environ).api_key.get_secret_value() == "a"
    local = ProviderSettings(model="m", base_url="http://localhost/v1")
    assert local.with_key_from(environ).api_key is None


@pytest.mark.parametrize(
    ("api", "typed", "url"),
    [
        ("openai-chat", "http://localhost/v1/chat/completions", "http://localhost/v1"),
        ("anthropic", "http://localhost/v1/", "http://localhost"),
        ("anthropic", "http://localhost/v1/messages", "http://localhost"),
    ],
)
def test_a_pasted_endpoint_works_as_a_base_url(api, typed, url):
    assert ProviderSettings(api=api, model="m", base_url=typed).url == url


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": " "}, "model is missing"),
        ({"api_key": "hunter2\nX: y"}, "one line of ASCII"),
        ({"headers": {"X-Key: hunter2": ""}}, "a header's name"),
        ({"params": {"stream": False}}, "cannot set 'stream'"),
    ],
)
def test_a_wrong_entry_says_what_is_wrong_without_its_secret(fields, message):
    with pytest.raises(ValidationError, match=message) as caught:
        ProviderSettings(**{"model": "m"} | fields)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "wrong",
    [
        {"conversation_header": "X-Session-Id: abc"},
        {"idempotency_header": "authorization"},
        {"conversation_param": "messages"},
        {"conversation_param": "metadata.user_id"},
    ],
)
def test_an_id_needs_a_place_of_its_own(wrong):
    with pytest.raises(ValidationError, match=next(iter(wrong))):
        ProviderSettings(model="m", **wrong)


@pytest.mark.parametrize(
    ("host", "model"),
    [
        ("api.openai.com", "gpt-transcribe"),
        ("eu.api.openai.com", "gpt-transcribe"),
        ("localhost:8090", "whisper-1"),
    ],
)
def test_only_openai_retires_its_audio_models(host, model):
    url, is_openai = f"https://{host}/v1", model == "gpt-transcribe"
    by_default = TranscriptionSettings(base_url=url)
    assert (by_default.model_in_use, by_default.retirement) == (model, "")
    named = TranscriptionSettings(base_url=url, model="whisper-1")
    assert ("2027-02-26" in named.retirement) == is_openai
    assert ("2027-01-06" in SpeechSettings(base_url=url).retirement) == is_openai
