"""Keep Python's garbage collector away from what ansible-playbook has loaded.

Each task runs in a fork, where a collection would copy every page that it visits. Another one delays the exit.
"""

import gc

from ansible.plugins.callback import CallbackBase

OBJECTS_BETWEEN_COLLECTIONS = 50_000


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "garbage"

    def v2_playbook_on_start(self, playbook: object) -> None:
        gc.freeze()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)

    def v2_playbook_on_stats(self, stats: object) -> None:
        gc.freeze()
