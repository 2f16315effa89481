import pytest

from tests.archive.contract import archive, desk

__all__ = ["archive", "desk"]


@pytest.fixture
def archive_url(tmp_path):
    return f"sqlite:///{tmp_path}/archive/all.db"
