"""The rules, for the playbooks, the agent and the runner alike. Nothing here imports Ansible."""

__version__ = "0.2.0"
