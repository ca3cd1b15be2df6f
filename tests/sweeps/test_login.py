"""paramiko's connections follow OpenSSH's settings, against a real sshd."""

import shlex
import subprocess

import pytest

from rentbench.control.login import Login, NoContactError
from support import hosts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def host():
    with hosts.container_host() as container:
        yield container


def login(host, *options, via=None):
    given = host.inventory_vars(via)
    words = ["-p", str(host.port), "-l", host.user, "-i", host.key.name, *shlex.split(given["ansible_ssh_common_args"])]
    return Login([*options, *words, "--", "127.0.0.1"], folder=str(host.folder))


def agree(one):
    """Whether the host is reached, which OpenSSH must say too."""
    by_openssh = subprocess.run(["ssh", "-o", "BatchMode=yes", *one.ssh, "true"], cwd=one.folder, check=False)
    try:
        reached = one.run("echo here", 20) == "here\n"
    except NoContactError:
        reached = False
    assert reached == (by_openssh.returncode == 0)
    return reached


def test_jump_hosts_and_names_in_a_configuration_file(host):
    assert agree(login(host, via=host))
    assert agree(Login(["-F", "ssh_config", "--", host.name], folder=str(host.folder)))
    assert agree(login(host, "-o", f"ProxyCommand=ssh -F ssh_config -W %h:%p {host.name}"))
    assert not agree(login(host, "-o", "ProxyCommand=false"))


@pytest.mark.parametrize(
    ("known", "checking", "reached"),
    [("hashed", "yes", True), ("none", "yes", False), ("none", "accept-new", True), ("other", "accept-new", False)],
)
def test_host_keys(host, tmp_path, known, checking, reached):
    other = f"[127.0.0.1]:{host.port} {host.key.with_suffix('.pub').read_text()}"
    file = tmp_path / "known_hosts"
    file.write_text({"hashed": host.known_hosts.read_text(), "none": "", "other": other}[known])
    subprocess.run(["ssh-keygen", "-H", "-f", file], check=True, capture_output=True)
    assert agree(login(host, "-o", f"UserKnownHostsFile={file}", "-o", f"StrictHostKeyChecking={checking}")) == reached
