"""The distribution's NGINX, unpacked and not installed."""

DOCUMENTATION = r"""
module: nginx_binary
short_description: Take the NGINX program out of the distribution's package
description:
  - Installing the package would need root, wait for the apt lock and start a site on port 80. This does none of it.
options:
  dest:
    description: Where the program goes. One that is there is left alone.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Unpack NGINX
  rentbench.gpu.nginx_binary:
    dest: ~/.rentbench/nginx/nginx
"""

import tempfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

PACKAGES = ("nginx", "nginx-light")  # on Ubuntu 22.04, the first holds no program


def unpack(module: AnsibleModule, scratch: Path, options: list[str]) -> str:
    """Returns apt's complaint, or nothing once the program is under `scratch`."""
    for package in PACKAGES:
        status, _, complaint = module.run_command(["apt-get", *options, "download", package], cwd=scratch)
        if status:
            return str(complaint)
        module.run_command(["dpkg-deb", "-x", str(next(scratch.glob(f"{package}_*.deb"))), str(scratch)], check_rc=True)
        if (scratch / "usr/sbin/nginx").exists():
            return ""
    return "no package holds /usr/sbin/nginx"


def main() -> None:
    module = AnsibleModule(argument_spec={"dest": {"type": "path", "required": True}}, supports_check_mode=True)
    dest = Path(module.params["dest"])
    if dest.exists() or module.check_mode:
        module.exit_json(changed=not dest.exists())
    dest.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=dest.parent) as folder:
        scratch = Path(folder)
        if unpack(module, scratch, []):  # the host's package lists are absent or stale, so get some of our own
            (scratch / "lists/partial").mkdir(parents=True)
            own = [
                "-o",
                f"Dir::State::Lists={scratch}/lists",
                "-o",
                f"Dir::Cache={scratch}",
                "-o",
                "Acquire::Retries=3",
            ]
            module.run_command(["apt-get", *own, "update"])
            if complaint := unpack(module, scratch, own):
                module.fail_json(
                    msg=f"NGINX could not be downloaded: {complaint.strip()}. Check the host's apt sources."
                )
        status, _, complaint = module.run_command([str(scratch / "usr/sbin/nginx"), "-v"])
        if status:
            module.fail_json(msg=f"NGINX does not run: {complaint.strip()}. Install the library that it names.")
        (scratch / "usr/sbin/nginx").replace(dest)
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
