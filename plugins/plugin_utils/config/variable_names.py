"""The names of the Ansible variables that describe a host."""

from collections.abc import Iterable

PREFIX = "rentbench_"
ALL_HOSTS = "inventory_hosts"  # among a host's variables: the name of every host in the inventory
OTHERS = "rentbench_others"  # likewise: the variables of the sweep's other hosts, by name
# Variables that the playbooks set for themselves.
_INTERNAL = {"plan", "probe", "job", "assigned", "step", "owner", "outcome", "contact", "others"}


def to_read(names: Iterable[str]) -> list[str]:
    """Return those of a host's variables that the planner needs."""
    return [name for name in names if _is_ours(name) or name in ("ansible_host", "group_names")]


def _is_ours(name: str) -> bool:
    return name.startswith(PREFIX) and name.removeprefix(PREFIX) not in _INTERNAL
