"""Where rentbench keeps its own files. A lease that is looked for in another place is a machine that bills unseen."""

from rentbench.plugins.plugin_utils.user_folders import cache_folder, state_folder


def test_the_folders_are_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", "")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert state_folder() == tmp_path / ".local/state/rentbench"
    assert cache_folder() == tmp_path / ".cache/rentbench"


def test_the_xdg_variables_move_the_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert (state_folder(), cache_folder()) == (tmp_path / "state/rentbench", tmp_path / "cache/rentbench")
