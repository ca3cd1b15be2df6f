"""One file from a package of the distribution, unpacked and not installed."""

DOCUMENTATION = r"""
module: deb_file
short_description: Take one file out of a package of the host's distribution
description:
  - Installing the package would need root and wait for the apt lock, and NGINX's would start a site on port 80.
    This does none of that. The file's own dependencies must be on the host.
options:
  packages:
    description: The packages to look in, in order.
    type: list
    elements: str
    required: true
  member:
    description: A pattern for the file's path in the package.
    type: str
    required: true
  dest:
    description: Where the file goes. One that is there is left alone.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Unpack NGINX
  rentbench.gpu.deb_file:
    packages: [nginx]
    member: usr/sbin/nginx
    dest: ~/.rentbench/nginx/nginx
"""

import tempfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule


def unpack(module: AnsibleModule, scratch: Path, options: list[str]) -> Path | str:
    """The file, or apt's complaint."""
    for package in module.params["packages"]:
        status, _, complaint = module.run_command(["apt-get", *options, "download", package], cwd=scratch)
        if status:
            return str(complaint).strip()
        module.run_command(["dpkg-deb", "-x", str(next(scratch.glob(f"{package}_*.deb"))), str(scratch)], check_rc=True)
        for found in scratch.glob(module.params["member"]):
            return found.resolve()
    return f"no package holds {module.params['member']}"


def own_lists(module: AnsibleModule, scratch: Path) -> list[str]:
    """apt's options for package lists of our own, since the host's may be absent or stale."""
    (scratch / "lists/partial").mkdir(parents=True)
    settings = (f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "Acquire::Languages=none")
    options = [word for setting in (*settings, "Acquire::Retries=3") for word in ("-o", setting)]
    module.run_command(["apt-get", *options, "update"])  # one bad source fails it, and need not matter
    return options


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "packages": {"type": "list", "elements": "str", "required": True},
            "member": {"type": "str", "required": True},
            "dest": {"type": "path", "required": True},
        },
        supports_check_mode=True,
    )
    dest = Path(module.params["dest"])
    if dest.exists() or module.check_mode:
        module.exit_json(changed=not dest.exists())
    dest.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=dest.parent) as folder:
        found = unpack(module, Path(folder), [])
        if isinstance(found, str):
            found = unpack(module, Path(folder), own_lists(module, Path(folder)))
        if isinstance(found, str):
            module.fail_json(msg=f"{dest.name} could not be downloaded: {found}. Check the host's apt sources.")
        Path(found).replace(dest)
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
