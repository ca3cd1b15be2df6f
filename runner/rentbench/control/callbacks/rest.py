"""Let ansible-playbook rest while it waits for a host.

It looks for results every millisecond, which takes a sixth of a core, and a sweep has one for each host. The setting
has no environment variable, and the user's ansible.cfg must stay in force, so this callback plugin sets it.
"""

from ansible import constants
from ansible.plugins.callback import CallbackBase

POLL_INTERVAL_S = 0.01  # as in the collection's ansible.cfg


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "rest"

    def v2_playbook_on_start(self, playbook: object) -> None:
        constants.DEFAULT_INTERNAL_POLL_INTERVAL = max(constants.DEFAULT_INTERNAL_POLL_INTERVAL, POLL_INTERVAL_S)
