import os

import pytest

from lastword.settings import load_settings
from lastword_shared.errors import SettingsError


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads settings in an empty folder, from only the sources given."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.upper().startswith(("LASTWORD_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    folder = tmp_path / "secrets"
    folder.mkdir()
    monkeypatch.setattr("lastword_shared.settings.load.DEFAULT_SECRETS_DIR", folder)

    def load(*, env=None, dotenv=None, secrets=None, yaml=None):
        files = {f"secrets/{name}": text for name, text in (secrets or {}).items()}
        for name, content in {**files, ".env": dotenv, "lastword.yaml": yaml}.items():
            if content is not None:
                data = content.encode() if isinstance(content, str) else content
                (tmp_path / name).write_bytes(data)
        for name, value in (env or {}).items():
            monkeypatch.setenv(name, value)
        return load_settings()

    return load


@pytest.fixture
def refusal(load):
    def refusal(**sources):
        with pytest.raises(SettingsError) as raised:
            load(**sources)
        message = str(raised.value)
        assert message.isprintable(), "one line, with nothing that a terminal would act on"
        return message

    return refusal
