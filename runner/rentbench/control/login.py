"""Short commands on a host that must not wait for a playbook. No measurement depends on them.

paramiko makes the connection, set up from `ssh -G`, so that jump hosts and host keys behave as in OpenSSH.
"""

import contextlib
import logging
import re
import shlex
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paramiko import SSHClient

SshConfig = dict[str, list[str]]


class NoContactError(Exception):
    """The host could not be asked."""


@dataclass(frozen=True)
class Login:
    ssh: list[str] | None = None  # OpenSSH's arguments; None for any other connection
    local: bool = False
    folder: str = "."  # where relative paths in them start

    def run(self, command: str, timeout_s: float) -> str:
        """What a shell command prints there, whatever its exit status."""
        if self.local:
            return self._output(["sh", "-c", f"cd; {command}"])
        import paramiko  # slow to import

        logging.getLogger("paramiko").addHandler(logging.NullHandler())  # or it prints tracebacks
        try:
            with contextlib.closing(paramiko.SSHClient()) as client:
                self._connect(client, timeout_s)
                return client.exec_command(command, timeout=timeout_s)[1].read().decode(errors="replace")
        except paramiko.BadHostKeyException:
            raise NoContactError("its host key has changed, so another machine has its address") from None
        except (OSError, EOFError, paramiko.SSHException) as error:
            raise NoContactError(getattr(error, "strerror", None) or str(error) or "it timed out") from None

    def _output(self, argv: list[str]) -> str:
        done = subprocess.run(argv, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return done.stdout.decode(errors="replace")

    def _config(self) -> SshConfig:
        config: SshConfig = defaultdict(list)
        for line in self._output(["ssh", "-G", *self.ssh]).splitlines() if self.ssh else ():
            name, _, value = line.partition(" ")
            config[name].append(value)
        if not config:
            raise NoContactError("OpenSSH has no settings for it")
        return config

    def _connect(self, client: "SSHClient", timeout_s: float) -> None:
        import paramiko

        config = self._config()
        (address,), (port,), (user,) = config["hostname"], config["port"], config["user"]
        name, (checking,) = address if port == "22" else f"[{address}]:{port}", config["stricthostkeychecking"]
        known = self._known_keys(config, next(iter(config["hostkeyalias"]), name))
        if checking == "false" or (checking == "accept-new" and not known):
            client.set_missing_host_key_policy(paramiko.AutoAddPolicy())  # in memory only
        for line in known if checking != "false" else ():
            entry = paramiko.hostkeys.HostKeyEntry.from_line(line)
            if entry and entry.key:
                client.get_host_keys().add(name, entry.key.get_name(), entry.key)
        proxy = proxy_command(config, self.ssh or [])
        client.connect(
            address,
            int(port),
            user,
            key_filename=[str(path) for path in map(self._path, config["identityfile"]) if path.is_file()],  # type: ignore[arg-type]
            look_for_keys=False,
            sock=proxy
            and paramiko.ProxyCommand(shlex.join(["sh", "-c", f"cd {shlex.quote(self.folder)}; exec {proxy}"])),
            timeout=timeout_s,
            banner_timeout=timeout_s,
            auth_timeout=timeout_s,
        )

    def _known_keys(self, config: SshConfig, name: str) -> list[str]:
        """ssh-keygen reads hashed names and patterns as ssh does."""
        listed = " ".join(config["userknownhostsfile"] + config["globalknownhostsfile"]).split()
        files = filter(Path.is_file, map(self._path, listed))
        found = (self._output(["ssh-keygen", "-F", name, "-f", str(path)]) for path in files)
        return [line for text in found for line in text.splitlines() if not line.startswith(("#", "@"))]

    def _path(self, text: str) -> Path:
        return self.folder / Path(text).expanduser()


def proxy_command(config: SshConfig, arguments: list[str]) -> str | None:
    """The command that OpenSSH would connect through. For ProxyJump, that is another ssh."""
    tokens = {"h": config["hostname"][0], "p": config["port"][0], "r": config["user"][0], "%": "%"}
    tokens["n"] = arguments[-1]
    if config["proxycommand"]:
        return re.sub("%([hprn%])", lambda match: tokens[match[1]], config["proxycommand"][0])
    if config["proxyjump"]:
        earlier, _, last = config["proxyjump"][0].rpartition(",")
        own_file = arguments[arguments.index("-F") :][:2] if "-F" in arguments else []
        through = [*own_file, *(["-J", earlier] if earlier else []), "-W", f"[{tokens['h']}]:{tokens['p']}"]
        return shlex.join(["ssh", "-o", "BatchMode=yes", *through, f"ssh://{last}"])
    return None
