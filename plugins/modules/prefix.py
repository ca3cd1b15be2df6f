"""Write the prefix's own files in one task. With `copy`, this would run seven modules."""

DOCUMENTATION = r"""
module: prefix
short_description: Install the agent, supervisord's configuration and the user's settings in the prefix
description:
  - A file that differs is replaced in one step, so a program that is reading it never sees a partial file.
options:
  path:
    description: The prefix.
    type: path
    required: true
  agent:
    description: The zip application, in Base64.
    type: str
    required: true
  supervisord_conf:
    description: The text of supervisord's configuration.
    type: str
    required: true
  settings:
    description: Environment variables as JSON. They can hold secrets, so only the login can read them.
    type: str
    required: true
  engine_user:
    description: Have engines run as a user of their own, which is added to the host. This needs root or sudo.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Install the agent
  rentbench.gpu.prefix:
    path: ~/.rentbench
    agent: "{{ lookup('rentbench.gpu.agent_archive') }}"
    supervisord_conf: "{{ lookup('ansible.builtin.file', 'supervisord.conf') }}"
    settings: "{{ lookup('rentbench.gpu.environment') | to_json }}"
"""

import base64
import os
import stat
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import engine_account, environment


class OpenDiskError(Exception):
    """The disk ignores modes, as some network volumes do."""


def _holds(path: Path, content: bytes, mode: int) -> bool:
    return path.is_file() and stat.S_IMODE(path.stat().st_mode) == mode and path.read_bytes() == content


def _replace(path: Path, content: bytes, mode: int) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode)
        draft.chmod(mode)  # whatever the umask
        if draft.stat().st_mode & ~mode & 0o066:
            raise OpenDiskError
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def main() -> None:
    text = {"type": "str", "required": True}
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "agent": {**text, "no_log": True},  # not a secret, but too long for a log
            "supervisord_conf": text,
            "settings": {**text, "no_log": True},
            "engine_user": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    prefix = Path(module.params["path"])
    secrets = prefix / environment.FILE
    wanted = [
        (secrets, module.params["settings"].encode(), 0o600),
        (prefix / "supervisord.conf", module.params["supervisord_conf"].encode(), 0o644),
        (prefix / "agent.pyz", base64.b64decode(module.params["agent"]), 0o644),
    ]
    user, user_file = engine_account.name_for(prefix), prefix / engine_account.FILE
    if module.params["engine_user"]:
        wanted.append((user_file, user.encode(), 0o644))
    lacks_user = module.params["engine_user"] and not engine_account.find(user)
    drops_user = not module.params["engine_user"] and user_file.exists()
    try:
        stale = [file for file in wanted if not _holds(*file)]
        for file in () if module.check_mode else stale:
            for folder in (prefix, secrets.parent):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            _replace(*file)
        if lacks_user and not module.check_mode:
            engine_account.create(user)
        if drops_user and not module.check_mode:
            user_file.unlink()
    except engine_account.AccountError as error:
        module.fail_json(
            msg=f"The user that engines run as cannot be added: {error}. If you trust the models, and the host holds"
            " no key, set runtime_engine_user to false."
        )
    except OpenDiskError:
        module.fail_json(
            msg=f"The disk that holds {prefix} ignores file modes, so a token there would not be private. Set"
            " rentbench_prefix to a folder on a local disk. Models can stay on this one, in rentbench_models_dir."
        )
    except OSError as error:
        module.fail_json(msg=f"{prefix} cannot be written: {error}. Make room there, or set rentbench_prefix.")
    module.exit_json(changed=bool(stale or lacks_user or drops_user))


if __name__ == "__main__":
    main()
