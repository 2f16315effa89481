"""The file in which 7485822 noted the folder of each `lastword up`."""

import json

from lastword.local.data_folders import Instance, assign_folder


def test_a_bot_keeps_the_folder_that_the_release_gave_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    bot = {"started_in": "file:///srv/bot", "prefix": "lastword", "accounts": {}, "secrets": "2667"}
    (tmp_path / "lastword").mkdir()
    (tmp_path / "lastword/homes.json").write_text(json.dumps([{"number": 2, "resident": bot}]))
    chosen = assign_folder(Instance(**bot), is_in_use=lambda folder: False)
    assert chosen.folder == tmp_path / "lastword/up-2"
