"""Variables in the top-level group_vars/ and host_vars/, which are not beside the collection's playbooks.

Only the real Ansible can show which of them it reads, so most of these tests are slow.
"""

import json
import shutil

import pytest

from support.project import ROOT

MODEL = "Qwen/Qwen2.5-7B-Instruct"
PARTS = ("collections", "group_vars", "inventory", "meta", "playbooks", "plugins", "roles", "runner", "studies")


@pytest.fixture
def checkout(project):
    """A copy of the repository, which the project's commands use from outside it."""
    copy = project.folder / "checkout"
    for part in PARTS:
        shutil.copytree(ROOT / part, copy / part, symlinks=True)
    for name in ("ansible.cfg", "galaxy.yml", "site.yml"):
        shutil.copy(ROOT / name, copy)
    project.env |= {"PYTHONPATH": str(copy / "runner"), "ANSIBLE_CONFIG": str(copy / "ansible.cfg")}
    return copy


@pytest.fixture(autouse=True)
def inventory(project):
    project.write("study.yml", {"models": [MODEL]})
    project.write("inv/hosts.yml", {"h100": {"hosts": {"a": {"ansible_host": "REPLACE_ME"}}}})
    project.env["ANSIBLE_SSH_EXECUTABLE"] = shutil.which("false")


def append(path, text):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def planned(project, *flags):
    (cell,) = json.loads(project.rentbench("plan", "study.yml", "--json", "-i", "inv", *flags))["cells"]
    return cell


@pytest.mark.slow
def test_they_rank_as_a_playbooks_own_group_vars_do(project, checkout):
    project.write("inv/group_vars/h100.yml", {"rentbench_tp": 1, "rentbench_concurrency": 7})
    project.write("inv/host_vars/a.yml", {"rentbench_pp": 2})
    append(checkout / "group_vars/all.yml", "rentbench_price: 5\nrentbench_concurrency: 9\n")
    append(checkout / "group_vars/h100.yml", "rentbench_tp: 2\nrentbench_pp: 1\nrentbench_gpus: 8\n")
    cell = planned(project, "--set", "gpus=4")
    assert [cell[key] for key in ("usd_per_gpu_hour", "concurrency", "tp", "pp", "gpus")] == [5, [7], 2, 2, 4]


def test_the_working_folders_variables_are_read_too(project):
    project.write("group_vars/h100.yml", {"rentbench_price": 5, "rentbench_tp": 2})
    project.write("host_vars/a.yml", {"rentbench_tp": 4})
    cell = planned(project)
    assert (cell["usd_per_gpu_hour"], cell["tp"]) == (5, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ("rentbench", "run"),
        ("rentbench", "doctor"),
        ("ansible-playbook", "checkout/site.yml"),
        ("ansible-playbook", "checkout/playbooks/provision.yml"),
        ("ansible-playbook", "rentbench.gpu.site"),
    ],
    ids=" ".join,
)
def test_every_entry_point_reads_them(project, checkout, command):
    """The mistake ends each command before it contacts the host."""
    project.write("inv/hosts.yml", {"h100": {"hosts": {"a": {"ansible_host": "127.0.0.1"}}}})
    append(checkout / "group_vars/h100.yml", "rentbench_prise: 5\n")
    assert "Did you mean 'price'" in project.start(*command, "-i", "inv").finish(status=2)


@pytest.mark.slow
def test_a_users_files_do_not_disturb_the_catalogue(project, checkout):
    project.write("inv/hosts.yml", {"l40s": {"hosts": {"a": None}}})
    append(checkout / "group_vars/l40s.yml", "rentbench_price: 0.8\nrentbench_gpu_count: 2\n")
    append(checkout / "group_vars/empty.yml", "")
    append(checkout / "group_vars/all.yml", "rentbench_on_finish: !unsafe echo {{\n")
    assert planned(project)["usd_per_gpu_hour"] == 0.8


@pytest.mark.slow
def test_a_working_folder_that_anyone_can_write_to_is_not_trusted(project):
    project.write("group_vars/h100.yml", {"rentbench_price": 5})
    project.folder.chmod(0o777)
    assert "chmod o-w" in project.rentbench("plan", "study.yml", "-i", "inv", status=2)

    shutil.copy(project.folder / "inv/hosts.yml", project.folder)  # Ansible itself reads those beside an inventory
    assert "at $5 per GPU-hour" in project.rentbench("plan", "study.yml", "-i", "hosts.yml")
