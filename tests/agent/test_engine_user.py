"""What the engines' user is given. The kernel is asked what that user can do, in folders that the tests make."""

import errno
import os
import pwd
import shutil
import socket
import stat
import subprocess
import tempfile
from functools import partial
from pathlib import Path, PurePath
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from rentbench.plugins.agent.host import access, acl, confinement, engine_user, privacy, sockets
from rentbench.plugins.agent.host.home import AgentError, Home
from rentbench.plugins.agent.programs import link as link_check
from rentbench.plugins.agent.serving import replica_set
from rentbench.plugins.agent.team import rdma
from rentbench.plugins.module_utils import engine_account
from support import image

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")

ENGINE, STRANGER = 61150, 61151  # ids without an account


def can(uid, test, path):
    return subprocess.run(["test", test, path], user=uid, group=uid, extra_groups=[], check=False).returncode == 0


@pytest.fixture
def home():
    """pytest's own folders are private, and would be changed on the way."""
    top = Path(tempfile.mkdtemp())
    top.chmod(0o755)
    (top / "home").mkdir(0o750)
    yield top / "home"
    shutil.rmtree(top)


def make(home, modes):
    for name, mode in modes.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
        (home / name).chmod(mode)


def link(home, targets):
    for name, target in targets.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(target)


def arrange(home, trees=(), named=(), models=(), own=()):
    paths = ([str(home / name) for name in names] for names in (trees, models, named, ["."], own))
    access.arrange(access.Needs(ENGINE, *paths))


def refuse_lists(path, *arguments):
    raise OSError(errno.ENOTSUP, "Operation not supported", str(path))


def modes(home):
    return {path: path.lstat().st_mode for path in (home, *home.rglob("*"))}


def readable(home, uid=ENGINE):
    return {str(path.relative_to(home)) for path in home.rglob("*") if path.is_file() and can(uid, "-r", path)}


@pytest.mark.parametrize(
    ("home_mode", "has_lists"), [(0o700, True), (0o755, True), (0o777, True), (0o700, False), (0o755, False)]
)
def test_only_what_is_needed_can_be_read_and_nothing_written(home, home_mode, has_lists, monkeypatch):
    needed = {"prefix/venv/private": 0o600, "prefix/venv/open": 0o666, "notes/template": 0o644}
    make(home, needed | {"key": 0o644, "odd": 0o604, "notes/key": 0o644, "prefix/other/key": 0o644})
    home.chmod(home_mode)
    if not has_lists:
        monkeypatch.setattr(os, "setxattr", refuse_lists)
    for _ in range(2):
        arrange(home, ["prefix/venv"], ["notes/template", ".", ".."], own=["/"])
        assert readable(home) == set(needed)
    assert not any(can(ENGINE, "-w", path) for path in (home, *home.rglob("*")))
    assert not can(ENGINE, "-r", home)


def test_nobody_else_gains_or_loses(home):
    make(home, {"model/weights": 0o600, "key": 0o644, "shared": 0o600})
    acl.add_entry(home / "shared", STRANGER, acl.READ)
    (home / "shared").chmod(0o600)  # which masks that entry
    arrange(home, ["model", "shared"])
    assert readable(home, STRANGER) == set()
    acl.add_entry(home, STRANGER, acl.ENTER)
    assert (readable(home, STRANGER), readable(home)) == ({"key"}, {"model/weights", "shared"})


def test_what_is_no_longer_needed_is_closed_again(home):
    make(home, {"models/one/weights": 0o644, "models/two/weights": 0o644})
    for model in ("models/one", "models/two", "models/one"):
        arrange(home, [model])
        assert readable(home) == {f"{model}/weights"}
    arrange(home)
    assert readable(home) == set()


def test_the_logins_links_are_followed_and_the_engines_are_not(home):
    make(home, {"blobs/weights": 0o600, "blobs/other": 0o644, "key": 0o600, "model/config": 0o644})
    link(home, {"model/weights": "../blobs/weights", "model/loop": "loop", "model/bait": "../key", "swapped": "blobs"})
    for name in ("model/bait", "swapped"):
        os.lchown(home / name, ENGINE, ENGINE)
    arrange(home, ["model", "swapped"])
    assert readable(home) == {"model/config", "model/weights", "blobs/weights"}


@pytest.mark.parametrize("kind", ["models", "named"])
def test_a_hub_snapshot_is_read_through_its_own_blobs_and_the_shared_ones(home, kind):
    repo, snapshot = "hub/models--acme--draft", "hub/models--acme--draft/snapshots/main"
    make(home, {f"{repo}/blobs/a": 0o600, "hub/blobs/0b/0b1": 0o600, "hub/blobs/0b/0b2": 0o644, "hub/token": 0o644})
    link(home, {f"{snapshot}/config": "../../blobs/a", f"{snapshot}/more/weights": "../../../blobs/b"})
    link(home, {f"{repo}/blobs/b": "../../blobs/0b/0b1"})
    arrange(home, **{kind: [snapshot]})
    blobs = {f"{repo}/blobs/a", f"{repo}/blobs/b", "hub/blobs/0b/0b1"}
    assert readable(home) == {f"{snapshot}/config", f"{snapshot}/more/weights", *blobs}


@pytest.mark.parametrize("target", [".ssh/id", ".ssh", "token", "hub/models--other/blobs/a", "hub/blobs/bait"])
@pytest.mark.parametrize(
    ("kind", "model"),
    [("models", "model"), ("models", "hub/models--a/snapshots/main"), ("named", "hub/models--a/snapshots/main")],
)
def test_a_models_link_to_something_private_is_refused(home, kind, model, target):
    make(home, {".ssh/id": 0o600, "token": 0o644, "hub/models--other/blobs/a": 0o644})
    link(home, {f"{model}/extra": home / target, "hub/blobs/bait": "../../.ssh/id"})
    with pytest.raises(AgentError, match=f"link {home / model}/extra leads .* Delete the link"):
        arrange(home, **{kind: [model]})
    assert (readable(home), (home / ".ssh/id").stat().st_mode & 0o777) == (set(), 0o600)


def test_a_models_links_that_need_no_opening_are_accepted(home):
    make(home, {"model/weights": 0o600, "../public": 0o644})
    link(home, {"model/same": "weights", "model/public": "../../public", "model/gone": "../gone", "model/loop": "loop"})
    arrange(home, models=["model"])
    assert readable(home) == {"model/weights", "model/same", "model/public"}


def test_a_folder_that_was_passed_through_opens_when_it_is_named(home):
    make(home, {"lora/a/template": 0o644, "lora/a/config": 0o644, "lora/weights": 0o644, "lora/key": 0o600})
    before = modes(home / "lora")
    arrange(home, named=["lora/a/template"])
    arrange(home, named=["lora", "."])
    assert readable(home) == {"lora/a/template", "lora/a/config", "lora/weights"}
    assert (can(ENGINE, "-r", home / "lora"), modes(home / "lora")) == (True, before)


@pytest.mark.parametrize("mode", [0o700, 0o755, 0o777])
def test_naming_a_folder_keeps_its_model_readable_and_the_kv_folder_writable(home, mode):
    make(home, {"data/model/weights": 0o600, "kv/block": 0o644})
    (home / "data").chmod(mode)
    acl.add_entry(home / "kv", ENGINE, acl.READ | acl.WRITE | acl.ENTER)
    for _ in range(2):
        arrange(home, models=["data/model"], named=["data", "data/model", "kv"])
        assert readable(home) == {"data/model/weights", "kv/block"}
        assert (can(ENGINE, "-w", home / "kv"), can(ENGINE, "-w", home / "data")) == (True, False)


@pytest.mark.parametrize(
    ("home_mode", "prefix", "model_mode", "remedy"),
    [
        (0o700, "prefix", 0o644, "Set rentbench_prefix to a folder on a local disk outside {home},"),
        (0o755, "prefix", 0o644, "Set rentbench_prefix to a folder on a local disk outside {home},"),
        (0o755, "../prefix", 0o644, "`chmod o= {home}`"),
        (0o700, "../prefix", 0o600, "Let other users read it"),
    ],
)
def test_without_lists_no_mode_changes_outside_rentbenchs_folders(home, home_mode, prefix, model_mode, remedy):
    make(home, {f"{prefix}/venv/python": 0o644, "share/data": 0o644, "../model/weights": model_mode})
    home.chmod(home_mode)
    before = modes(home.parent)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="not supported") as raised:
        patch.setattr(os, "setxattr", refuse_lists)
        arrange(home, [(home / prefix / "venv").resolve()], models=[home.parent / "model"], own=[prefix])
    assert remedy.format(home=home) in access.explain(raised.value, home / prefix)
    assert modes(home.parent) == before


def test_without_lists_modes_change_in_rentbenchs_folders(home, monkeypatch):
    make(home, {"../prefix/venv/python": 0o600, "../prefix/log": 0o644})
    (home / "../prefix").chmod(0o700)
    monkeypatch.setattr(os, "setxattr", refuse_lists)
    arrange(home, [home.parent / "prefix/venv"], own=["../prefix"])
    assert readable(home.parent) == {"prefix/venv/python"}


def test_no_link_is_followed_on_a_volume_that_anyone_can_write(home):
    """Every file there seems to be root's, whoever made it."""
    make(home, {"key": 0o600, "../store/model/config": 0o644})
    (home / "../store/model/bait").symlink_to(home / "key")
    bindfs = ["bindfs", "--chmod-ignore", "--xattr-none", "--force-user=root", "--perms=a+rwX", home / "../store"]
    with image.mounted(bindfs, home.parent / "volume"):
        arrange(home, ["../volume/model", "../volume/model/bait"])
        assert can(ENGINE, "-r", home.parent / "volume/model/config")
    assert (readable(home), (home / "key").stat().st_mode & 0o777) == (set(), 0o600)


def test_only_variables_that_describe_the_machine_are_kept():
    wanted = {"NCCL_IB_HCA": "mlx5", "LD_LIBRARY_PATH": "/usr/local/nvidia/lib", "LANG": "C"}
    keys = dict.fromkeys(("RUNPOD_API_KEY", "NVIDIA_API_KEY", "SSH_AUTH_SOCK", "HF_TOKEN", "ANY"), "secret")
    kept = confinement.kept_variables(wanted | keys | {"PATH": "/home/me/bin:/usr/bin"}, PurePath("/home/me"))
    assert kept == wanted | {"PATH": "/usr/bin"}


def test_paths_are_found_in_flags_json_and_lists():
    words = ["/my models/one", "--template=/t.jinja", '{"model":"/draft"}', "name=/lora", "/a:/b", "acme/etc"]
    assert set(confinement.named_paths(words)) >= {words[0], "/t.jinja", "/draft", "/lora", "/a", "/b"}
    assert confinement.named_paths(words[-1:]) == []


def test_the_groups_of_gpus_and_infiniband_are_joined_but_never_roots(tmp_path):
    (tmp_path / "infiniband").mkdir()
    usual = confinement.device_groups(tmp_path)
    for name, group in {"nvidia0": 61152, "infiniband/uverbs0": 61153, "nvidiactl": 0, "kvm": 61154}.items():
        os.mknod(tmp_path / name, stat.S_IFCHR | 0o660, Path(os.devnull).stat().st_rdev)
        os.chown(tmp_path / name, 0, group)
    assert confinement.device_groups(tmp_path) == [*usual, 61152, 61153]


@pytest.mark.parametrize(("mode", "is_usable"), [(0o660, False), (0o664, False), (0o666, True)])
def test_the_link_check_asks_whether_the_user_can_open_the_rdma_devices(home, monkeypatch, mode, is_usable):
    root = home.parent
    for number, given in enumerate((mode, 0o600)):
        make(root, {f"dev/infiniband/uverbs{number}": given, f"sys/class/infiniband_verbs/uverbs{number}/ibdev": 0o644})
        (root / f"sys/class/infiniband_verbs/uverbs{number}/ibdev").write_text(f"mlx5_{number}\n")
    user = engine_user.EngineUser(Home(root), pwd.struct_passwd(("engine", "x", ENGINE, ENGINE, "", "/", "")))
    monkeypatch.setattr(engine_user, "find", lambda _: user)
    monkeypatch.setattr(rdma, "device_files", partial(rdma.device_files, root=root))
    problem = link_check._users_problem(Home(root), ["mlx5_0:1"])
    assert problem == "" if is_usable else f"cannot open {root}/dev/infiniband/uverbs0. Run" in problem


def test_a_users_listening_sockets_are_found():
    with socket.create_server(("127.0.0.2", 0)) as server:
        assert server.getsockname() in sockets.listening(os.getuid())
        assert server.getsockname() not in sockets.listening(STRANGER)


def test_accounts_in_different_containers_get_different_ids(monkeypatch):
    commands = set()
    monkeypatch.setattr(engine_account, "run", lambda *argv: commands.add(argv) or SimpleNamespace(ok=True))
    for _ in range(10):
        engine_account.create("rentbench-same")
    assert len(commands) > 1


def test_the_users_processes_are_killed_even_if_the_login_sees_none(tmp_path, monkeypatch):
    user = Mock(processes=list)
    monkeypatch.setattr(engine_user, "find", lambda _: user)
    assert replica_set._kill(Home(tmp_path)) == []
    user.kill_all.assert_called_once()


def test_engines_do_not_fall_back_to_the_login_when_their_user_has_gone(tmp_path):
    assert engine_user.for_starting(Home(tmp_path)) is None
    (tmp_path / engine_account.FILE).write_text(engine_account.name_for(tmp_path))
    with pytest.raises(AgentError, match="user is gone"):
        engine_user.for_starting(Home(tmp_path))


def test_flags_that_hold_a_secret_leave_the_command():
    public, url, config = ["vllm", "serve", "/m", "--seed", "-1", "-q", "fp8"], "http://me:pw@a", '{"api_key": "k"}'
    argv = [*public[:3], f"--traces={url}", *public[3:], "--loader", config]
    assert privacy.without_secret_flags(argv) == (public, {"traces": [url], "loader": [config]})
