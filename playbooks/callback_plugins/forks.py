"""Make the forks of ansible-playbook cheap, in the way that Python's manual gives for `gc.freeze`.

Each task runs in a fork, where a garbage collection would copy every page that it visits.
"""

import gc

from ansible.plugins.callback import CallbackBase

OBJECTS_BETWEEN_COLLECTIONS = 50_000


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_NAME = "rentbench_forks"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_start(self, playbook: object) -> None:
        gc.freeze()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)

    def v2_playbook_on_stats(self, stats: object) -> None:
        gc.freeze()  # or the exit would visit everything once more
