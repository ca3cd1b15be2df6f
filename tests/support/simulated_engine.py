"""A model of vLLM's scheduler in virtual time: chunked prefill, a bounded KV cache, and preemption by recomputing.

Nothing here is a measurement. A step costs what the planner's speed model says.
"""

import heapq
import itertools
from collections import deque
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from rentbench.plugins.plugin_utils.capacity import speed
from rentbench.plugins.plugin_utils.records.workload import Workload

MOST_STEPS = 64  # that are taken at once, while nothing but the contexts changes


class Moment(NamedTuple):
    t: float
    step: int
    tokens: int  # generated
    begun: int
    finished: int
    running: int
    waiting: int
    kv_usage: float
    gpu_s: float = 0  # for which the GPU has worked
    api_server_s: float = 0  # and the busiest API server


class Extras(NamedTuple):
    """What the speed model leaves out."""

    token_s: float = 0  # that the API servers need for a token. The engine waits where they fall behind.
    drafts: int = 0  # tokens that are checked beside each request's own
    acceptance: float = 0  # the share of those that are kept


@dataclass(eq=False)
class Sequence:
    length: int  # its prompt, and what it had written when it was last preempted
    to_write: int
    sent_s: float
    first_token_s: float | None = None
    ended_s: float | None = None
    spells: list = field(default_factory=list)  # the first and the last step of each time that it wrote
    read: int = 0  # of `length`
    since: int | None = None  # the step from which it has been writing


class StepCosts:
    """The speed model as a few slopes, since asking it at each step would take too long."""

    def __init__(self, fit):
        def seconds(batch, length, prompt, of=fit):
            return speed.step_s(of, speed.step_work(of, batch, length, prompt))

        def per_prompt_token(position):
            of = replace(fit, workload=Workload(input_len=2 * position))
            return (seconds(0, 0, 2**17, of) - seconds(0, 0, 2**16, of)) / 2**16

        self.stages = fit.layout.pp
        self._context = (seconds(256, 8192, 0) - seconds(256, 4096, 0)) / (256 * 4096)
        self._position = (per_prompt_token(4001) - per_prompt_token(1)) / 4000
        self._prompt = per_prompt_token(1)
        whole = fit.workload.prompt_len
        self._writing = cache(lambda batch: seconds(batch / self.stages, 0, 0))
        self._mixed = cache(lambda batch: seconds(batch / self.stages, 0, whole) - whole * per_prompt_token(whole // 2))

    def seconds(self, batch, context, prompt, positions):
        """The stages of a pipeline share the batch. `positions` is the sum of the prompt tokens' places."""
        fixed = self._mixed(batch) if prompt else self._writing(batch)
        return fixed + (self._context * context + self._prompt * prompt + self._position * positions) / self.stages


@dataclass
class SimulatedEngine:
    """One engine, under a client that keeps `concurrency` of `requests` in flight.

    Each is a prompt, an output and the time at which it is due.
    """

    costs: StepCosts
    kv_tokens: int
    batch_limit: int
    step_tokens: int
    concurrency: int
    requests: object
    extras: Extras = field(default_factory=Extras)
    moments: list = field(default_factory=lambda: [Moment(0, 0, 0, 0, 0, 0, 0, 0)])
    sent: list = field(default_factory=list)
    ended: list = field(default_factory=list)
    preemptions: int = 0

    def __post_init__(self):
        self.requests = iter(self.requests)
        self._waiting, self._running, self._endings = deque(), {}, []
        self._reading = None
        self._t = self._step = self._held = self._writers = self._tokens = self._begun = 0
        self._gpu_s = self._api_server_s = 0
        self._order = itertools.count()
        self._due = next(self.requests, None)

    def run(self, until=lambda moment: False):
        while (self._running or self._waiting or self._due) and not until(self.moments[-1]):
            if not (self._running or self._waiting):
                self._t = max(self._t, self._due[2])
            self._send()
            self._advance()
        return self

    def chunks(self, every):
        """For each request, the time of every so many of its tokens."""
        steps, times = np.array([(moment.step, moment.t) for moment in self.moments]).T
        for sequence in self.sent:
            written = np.concatenate([np.arange(first, last + 1) for first, last in sequence.spells])
            places = np.linspace(0, len(written) - 1, 1 + -(-(len(written) - 1) // every)).round().astype(int)
            yield np.interp(written[places], steps, times).tolist()

    def _has_slot(self):
        return self._due and len(self.sent) - len(self.ended) < self.concurrency

    def _send(self):
        while self._has_slot() and self._due[2] <= self._t:
            freed = len(self.sent) - self.concurrency
            sent_s = max(self._due[2], self.ended[freed].ended_s if freed >= 0 else 0)
            self.sent.append(Sequence(*self._due[:2], sent_s))
            self._waiting.append(self.sent[-1])
            self._due = next(self.requests, None)

    def _advance(self):
        preempted = self._make_room()
        context, writers = self._held, self._writers
        prompt, positions, ready = self._read_prompts(admit=not preempted)
        steps = 1
        if not prompt:
            steps = max(1, min(MOST_STEPS, self._next_ending() - self._step, (self.kv_tokens - self._held) // writers))
            if self._has_slot():
                steps = max(1, min(steps, int((self._due[2] - self._t) / self.costs.seconds(writers, context, 0, 0))))
        gpu_s = steps * self._step_s(writers, context + writers * steps / 2, prompt, positions)
        api_server_s = steps * writers * self.extras.token_s
        self._t += max(gpu_s, api_server_s)
        self._gpu_s, self._api_server_s = self._gpu_s + gpu_s, self._api_server_s + api_server_s
        self._step += steps
        self._held, self._tokens = self._held + writers * steps, self._tokens + writers * steps
        for sequence in ready:
            self._begin_writing(sequence)
        while self._next_ending() <= self._step:
            self._finish(heapq.heappop(self._endings)[-1])
        counts = self._tokens, self._begun, len(self.ended), len(self._running), len(self._waiting)
        busy = self._gpu_s, self._api_server_s
        self.moments.append(Moment(self._t, self._step, *counts, self._held / self.kv_tokens, *busy))

    def _step_s(self, writers, context, prompt, positions):
        """A step here is one token of each request. With speculation, a real one is larger and makes several."""
        _, drafts, acceptance = self.extras
        tokens = 1 + drafts * acceptance
        return self.costs.seconds(writers * (1 + drafts), context, prompt * tokens, positions * tokens) / tokens

    def _make_room(self):
        """The sequences that came last give up their cache, and wait to be read again."""
        before = self.preemptions
        while self._held + self._writers > self.kv_tokens:
            sequence = next(reversed(self._running))
            self._release(sequence)
            self._waiting.appendleft(sequence)
            self.preemptions += 1
        return self.preemptions > before

    def _read_prompts(self, admit):
        """A request is admitted once its whole prompt fits, and read in chunks beside the others' writing."""
        budget, prompt, positions, ready = self.step_tokens * self.costs.stages - self._writers, 0, 0, []
        while prompt < budget:
            if not self._reading:
                has_room = self._waiting and self._held + self._writers + self._waiting[0].length < self.kv_tokens
                if not (admit and has_room and len(self._running) < self.batch_limit):
                    break
                self._reading = self._waiting.popleft()
                self._running[self._reading] = None
                self._held += self._reading.length
            sequence = self._reading
            chunk = min(budget - prompt, sequence.length - sequence.read)
            prompt, positions = prompt + chunk, positions + chunk * (sequence.read + chunk / 2)
            sequence.read += chunk
            if sequence.read == sequence.length:
                ready.append(sequence)
                self._reading = None
        return prompt, positions, ready

    def _begin_writing(self, sequence):
        """The step that ends a prompt also gives a token."""
        if sequence.first_token_s is None:
            sequence.first_token_s, self._begun = self._t, self._begun + 1
        sequence.since = self._step - 1
        self._writers, self._held, self._tokens = self._writers + 1, self._held + 1, self._tokens + 1
        heapq.heappush(self._endings, (sequence.since + sequence.to_write, next(self._order), sequence.since, sequence))

    def _next_ending(self):
        while self._endings and self._endings[0][2] != self._endings[0][3].since:  # it has been preempted
            heapq.heappop(self._endings)
        return self._endings[0][0] if self._endings else float("inf")

    def _release(self, sequence):
        written = 0 if sequence.since is None else self._step - sequence.since
        sequence.spells += [(sequence.since + 1, self._step)] if written else []
        self._writers -= sequence.since is not None
        self._held -= sequence.length + written
        self._reading = None if sequence is self._reading else self._reading
        sequence.length, sequence.to_write = sequence.length + written, sequence.to_write - written
        sequence.read, sequence.since = 0, None
        del self._running[sequence]

    def _finish(self, sequence):
        self._release(sequence)
        sequence.ended_s = self._t
        self.ended.append(sequence)
