"""The rules that the playbooks, the runner (as `rentbench.core`) and the hosts' agent share. No Ansible imports."""

__version__ = "0.1.0"
