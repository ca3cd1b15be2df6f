"""The steps of one host's sweep, in one ansible-playbook for as long as none of them fails."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from ..plugins.plugin_utils.files import write_json
from ..plugins.plugin_utils.protocol.messages import News
from . import scratch
from .playbooks import Event, Playbooks, PlayResult, ignore

STEPS = ("provision", "measure", "stop")  # each is a file playbooks/tasks/runner_STEP.yml
WAITING_TASK = "Wait for the runner"


@dataclass
class _Step:
    order: dict[str, Any]
    on_event: Callable[[Event], None]
    on_news: Callable[[News], None]
    should_cancel: Callable[[], bool]
    result: PlayResult = field(default_factory=PlayResult)
    succeeded: "Future[None]" = field(default_factory=Future)


class _Playbook:
    """A running playbooks/runner.yml. Its thread passes on what it hears to the step that is under way."""

    def __init__(self, playbooks: Playbooks, variables: Mapping[str, Any], over: threading.Event, first: _Step) -> None:
        self._scratch = ExitStack()
        self._order_file = self._scratch.enter_context(scratch.folder()) / "order.json"
        self._over = over
        self._waits = 0
        self.is_cancelled = False
        self.hand_over(first)
        thread = ThreadPoolExecutor(1)
        self.ended = thread.submit(self._play, playbooks, variables)
        thread.shutdown(wait=False)

    def hand_over(self, step: _Step) -> None:
        self._step = step
        write_json(self._order_file, step.order)

    def _play(self, playbooks: Playbooks, variables: Mapping[str, Any]) -> PlayResult:
        with self._scratch:
            variables = {**variables, "__runner_order_file": str(self._order_file)}
            return playbooks.run("runner", variables, self._hear, self._tell, self._should_cancel)

    def _hear(self, event: Event) -> None:
        step = self._step
        if step.succeeded.done():
            return
        if event["event"] == "playbook_on_task_start" and event["event_data"]["name"] == WAITING_TASK:
            self._waits += 1
            if self._waits > 1:
                step.succeeded.set_result(None)
                return
        step.result.add(event)
        step.on_event(event)

    def _tell(self, news: News) -> None:
        self._step.on_news(news)

    def _should_cancel(self) -> bool:
        step = self._step
        if step.succeeded.done():
            return self._over.is_set()
        self.is_cancelled = step.should_cancel()
        return self.is_cancelled


@dataclass
class Session(Playbooks):
    """Runs each of STEPS as if it were a playbook of its own."""

    over: threading.Event = field(default_factory=threading.Event)  # once it is set, no further step is waited for
    _playbook: _Playbook | None = field(default=None, init=False)

    def run(
        self,
        name: str,
        variables: Mapping[str, Any],
        on_event: Callable[[Event], None] = ignore,
        on_news: Callable[[News], None] = ignore,
        should_cancel: Callable[[], bool] = bool,
    ) -> PlayResult:
        """Do a step, or run any other playbook.

        Of the variables, a playbook that is already running gets only `rentbench_job`. It has found the others itself.
        """
        playbooks = Playbooks(self.inventories, self.limit, self.verbosity)
        if name not in STEPS:
            return playbooks.run(name, variables, on_event, on_news, should_cancel)
        if should_cancel():
            return PlayResult(cancelled=True)

        lasting = dict(variables)
        step = _Step({"step": name, "job": lasting.pop("rentbench_job", {})}, on_event, on_news, should_cancel)
        if self._playbook and not self._playbook.ended.done():
            self._playbook.hand_over(step)
        else:
            self._playbook = _Playbook(playbooks, lasting, self.over, step)

        outcomes: list[Future[Any]] = [step.succeeded, self._playbook.ended]
        wait(outcomes, return_when=FIRST_COMPLETED)
        if step.succeeded.done() and not self._playbook.is_cancelled:
            return PlayResult(results=step.result.results)  # any failure on the way was rescued
        whole = self._playbook.ended.result()
        if whole.failures and not step.result.failures:  # they are those of an earlier step, and were rescued
            whole.crash = "ansible-playbook ended before its step was done."
        return replace(step.result, cancelled=whole.cancelled, crash=whole.crash)
