import pytest

from lastword.settings import load_settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads the settings from only these variables and files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LASTWORD_SECRETS_DIR", str(tmp_path))

    def load(variables=(), files=()):
        for name, value in dict(variables).items():
            monkeypatch.setenv(name, value)
        for name, content in dict(files).items():
            (tmp_path / name).write_text(content)
        return load_settings()

    return load
