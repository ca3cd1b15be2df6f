"""What a rented machine is given when it is asked for: a login, and a timer with which it ends itself.

The timer runs as root from the first boot. It watches the modification time of one file, which each heartbeat moves on,
so only the machine's own clock counts.
"""

import shlex
from pathlib import Path

import yaml

from ..providers import Provider

FOLDER = "/etc/rentbench"  # only root reads it
LEASE = "/var/lib/rentbench-lease"
RENEWED = "renewed"

# Only root may ask the metadata service, which has the user data and, at Nebius, a token.
# systemd-networkd deletes any rule that it did not make, unless its protocol is the kernel.
_METADATA_RULE = "to 169.254.0.0/16 ipproto 6 dport 80 uidrange 1-4294967294 protocol kernel prohibit"
# Lambda's image runs these. Jupyter runs code as the login, and the others open it and a monitor to the network.
_IMAGE_SERVICES = ("lambda-jupyter", "cloudflared", "glances")
_UNIT = """[Unit]
Description=End this machine when rentbench no longer renews its lease
StartLimitIntervalSec=0

[Service]
ExecStartPre=-ip rule add {rule}
ExecStart={timer}
Restart=always
RestartSec=5
OOMScoreAdjust=-1000

[Install]
WantedBy=multi-user.target
"""


def renewal(seconds: float) -> str:
    """Return a heartbeat's command. It prints RENEWED only where the timer has started."""
    return f'test -e {LEASE} && touch -d "{seconds:+.0f} seconds" {LEASE} && echo {RENEWED}'


def first_renewal(provider: Provider, seconds: float) -> str:
    """Return the heartbeat that shows a new machine to be safe to use."""
    is_guarded = "ip rule show | grep -q prohibit" if provider.ends_with == "token" else "true"
    return f"{is_guarded} && {renewal(seconds)}"


def text(provider: Provider, name: str, key: str, public_key: str, allowance_s: float) -> str:
    """Return cloud-init's user data, or for a container the script that is its only process."""
    files = {"timer.sh": _script("timer.sh"), "end.sh": _script(f"end-{provider.name}.sh")}
    if provider.ends_with == "account key":
        files |= {"authorization": f"Authorization: Bearer {key}\n", "name": f"{name}-head"}
    timer = f"/bin/bash {FOLDER}/timer.sh {LEASE} {provider.login} {allowance_s:.0f}"
    if provider.rents_containers:
        return _for_container(files, timer, public_key)
    return _for_cloud_init(files, timer, provider.login, public_key)


def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _for_cloud_init(files: dict[str, str], timer: str, login: str, public_key: str) -> str:
    private = [{"path": f"{FOLDER}/{name}", "content": text, "permissions": "0600"} for name, text in files.items()]
    public = {
        "/etc/systemd/system/rentbench-timer.service": _UNIT.format(rule=_METADATA_RULE, timer=timer),
        "/etc/apt/apt.conf.d/99rentbench-no-upgrades": 'APT::Periodic::Enable "0";\n',
    }
    user = {"name": login, "shell": "/bin/bash", "sudo": "ALL=(ALL) NOPASSWD:ALL", "ssh_authorized_keys": [public_key]}
    config = {
        "users": [user],
        "write_files": [*private, *({"path": path, "content": text} for path, text in public.items())],
        "runcmd": [
            "systemctl enable --now rentbench-timer",
            *(f"systemctl disable --now {service} || true" for service in _IMAGE_SERVICES),
        ],
    }
    return f"#cloud-config\n{yaml.safe_dump(config)}"


def _for_container(files: dict[str, str], timer: str, public_key: str) -> str:
    """The script takes the place of the image's own, which would start a web server and save the Pod's key."""
    return "\n".join(
        [
            f"mkdir -p -m 700 {FOLDER} /root/.ssh",
            *(f"printf %s {shlex.quote(text)} >{FOLDER}/{name}" for name, text in files.items()),
            f"echo {shlex.quote(public_key)} >/root/.ssh/authorized_keys",
            "mkdir -p /run/sshd",
            "(rm -f /etc/ssh/ssh_host_*; ssh-keygen -A; env -i /usr/sbin/sshd -o PasswordAuthentication=no) &",
            f"exec {timer}",
        ]
    )
