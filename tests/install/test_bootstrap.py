"""Real hosts that lack Python, certificates and package lists."""

import json

import pytest

from support import hosts

pytestmark = pytest.mark.slow

PROBE = [{"hosts": "all", "gather_facts": False, "roles": ["rentbench.gpu.probe"]}]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def state(host):
    return host.run("dpkg-query --show; ls /var/lib/apt/lists")


def test_the_doctor_changes_nothing_and_a_users_playbook_installs_python(project):
    with hosts.container_host(system="debian13-bare") as host:
        host.write("/etc/apt/sources.list.d/dead.list", f"deb http://127.0.0.1:{host.base_port}/ stable main\n")
        host.write("/etc/apt/sources.list.d/gone.list", "deb file:/nowhere stable main\n")  # fails the update
        project.inventory("cpu", host, rentbench_study="local")
        before = state(host)
        assert "python" not in before

        (examined,) = json.loads(project.rentbench("doctor", "--json", "-i", "hosts.yml", status=1))["hosts"]
        assert examined["findings"][0]["message"].startswith("The host has no python3, which Ansible needs")
        play = project.write("play.yml", PROBE)
        checked = project.start("ansible-playbook", play, "-i", "hosts.yml", "--check").finish(status=2)
        assert "The host has no python3" in checked
        assert state(host) == before

        then = [{"apt": {"name": "procps", "auto_install_module_deps": False}}]
        assert "changed=1" in project.playbook(project.write("play.yml", [PROBE[0] | {"tasks": then}]))
        assert host.path(CERTIFICATES).exists()
        assert "changed=0" in project.playbook(play)


def test_a_login_without_sudo_is_told_what_to_ask_for(project):
    with hosts.systemd_host(system="debian13-bare") as host:
        host.path(f"/etc/sudoers.d/{hosts.USER}").unlink()
        project.inventory("cpu", host, rentbench_study="local")
        output = " ".join(project.run(status=1).split())
    assert "The host has no python3, and it could not be installed" in output
    assert "a password is required" in output
    assert "apt-get install python3 python3-apt ca-certificates" in output


def test_certificates_are_installed_beside_a_python_that_is_there(project):
    with hosts.systemd_host() as host:
        host.run(f"dpkg --purge ca-certificates; rm -f {CERTIFICATES}")
        project.inventory("cpu", host, rentbench_study="local")
        project.rentbench("doctor", "-i", "hosts.yml")
        play, sudoers = project.write("play.yml", PROBE), host.path(f"/etc/sudoers.d/{hosts.USER}")

        sudoers.rename(host.path("/etc/sudoers.away"))
        assert "The host has no ca-certificates, and it could not be installed" in project.playbook(play)
        assert not host.path(CERTIFICATES).exists()

        host.path("/etc/sudoers.away").rename(sudoers)
        assert "changed=1" in project.playbook(play)
        assert host.path(CERTIFICATES).stat().st_size > 100_000


def test_a_python_without_its_standard_library_is_completed(project):
    with hosts.systemd_host(system="debian13-bare") as host:
        host.run("apt-get update && apt-get install --yes --no-install-recommends python3-minimal")
        project.inventory("cpu", host)
        assert "changed=1" in project.playbook(project.write("play.yml", PROBE))
        assert host.run("python3 -c 'import apt, json; print(json.dumps(1))'") == "1\n"
