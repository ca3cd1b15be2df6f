"""The throughput and the latencies of one of a job's engines under random arrivals. These are estimates."""

import math
from statistics import NormalDist

from ..capacity import speed
from ..capacity.fit import Fit
from ..config.traffic.spread import Spread
from ..records.window import PERCENTILES, share_above
from .job import Job

# The host's own work for each token that is written, which the GPU overlaps. No vLLM run on ML.ENERGY's leaderboard
# wrote more than 22,500 tokens a second, however small the model and large the batch.
HOST_TOKEN_S = 1 / 25_000
_DEVIATIONS = {name: NormalDist().inv_cdf(1 - share_above(name)) for name in ("mean", *PERCENTILES)}


class ExpectedEngine:
    """An engine at its estimated speed. A `batch` is the mean number of requests that it is writing."""

    def __init__(self, job: Job, fit: Fit, hits: float) -> None:
        """`hits` is the share of the repeated text that is found again, where that depends on luck and routing."""
        workload = job.settings.workload
        self._fit, self._caution = fit, speed.caution(fit)
        # The stages of a pipeline work on different batches, and each batch passes through all.
        self._stages = fit.layout.pp
        self._step_tokens = (job.server.step_tokens or math.inf) / self._stages
        self._spread = job.traffic.spread if job.traffic else Spread.of(workload)
        self._output = self._spread.outputs["mean"]
        self._steps: dict[tuple[float, float, float], float] = {}

        kept, held = self._cache_use()
        whole = self._spread.inputs["mean"]
        repeated = workload.traffic.shared * whole if workload.traffic else whole - workload.prompt_len
        cached = kept + hits * repeated if fit.options.caches_prefixes else 0
        self._unread = max(1, whole - cached) / whole  # the share of a prompt that must be read
        self._prompt = self._unread * whole
        stated = math.inf if job.settings.concurrency == "auto" else max(job.settings.concurrency) / fit.layout.engines
        self.full = min(stated, fit.batch_limit, max(1, held))

    def _cache_use(self) -> tuple[float, float]:
        """Return the tokens of a prompt's shared prefix that stay in the cache, and the sequences that it holds.

        Prefixes stay if they take at most half of the cache, and then each is held only once.
        """
        fit, context = self._fit, round(self._spread.context)
        prefix, held = fit.workload.prefix_len, fit.held(context)
        if held is None:
            return prefix, math.inf
        taken = fit.workload.prefixes / (fit.held(prefix) or 1) if prefix and fit.options.caches_prefixes else 1
        if taken > 1 / 2:
            return 0, held
        return prefix, max(held, (1 - taken) * (fit.held(max(1, context - prefix)) or 0))

    def requests_s(self, batch: float) -> float:
        return batch / (self._output * self._token_s(batch))

    def latency_s(self, name: str, batch: float) -> float:
        """Return a latency that an objective names, such as `p99_ttft_ms`. A batch of 0 gives a lone request's.

        The wait for room in a full engine is no part of it.
        """
        statistic, latency, _ = name.split("_")
        if latency == "ttft":
            return self._first_token_s(statistic, batch)
        if latency == "itl" and statistic != "mean":
            return self._gap_s(statistic, batch)
        token_s = self._token_s(min(self.full, batch + _DEVIATIONS[statistic] * self._deviation(batch)))
        if latency != "e2el":
            return token_s
        # A slow request has a long prompt or a long answer, and seldom both.
        long_prompt_s = self._first_token_s(statistic, batch) + (self._spread.outputs["median"] - 1) * token_s
        long_answer_s = self._first_token_s("median", batch) + (self._spread.outputs[statistic] - 1) * token_s
        return max(long_prompt_s, long_answer_s)

    def _deviation(self, batch: float) -> float:
        """Return by how much the batch varies. That is its square root, and more where requests slow each other."""
        return math.sqrt(batch * self._token_s(batch) / self._token_s(0))

    def _token_s(self, batch: float) -> float:
        """Return the mean time of a step, with its share of the prompts that arrive."""
        return self._step_s(batch, self._read_each_step(batch))

    def _read_each_step(self, batch: float) -> float:
        return batch / self._stages * self._prompt / self._output

    def _gap_s(self, statistic: str, batch: float) -> float:
        """Return a percentile of the time between tokens. The steps that also read a prompt are the slow ones."""
        part, mean = min(self._prompt, self._step_tokens), self._read_each_step(batch)
        return self._step_s(batch, max(part, mean) if mean / part > share_above(statistic) else 0)

    def _first_token_s(self, statistic: str, batch: float) -> float:
        """Return the time to read a prompt of the statistic's length, after the step and the prompts ahead of it."""
        length = self._spread.inputs[statistic]
        tokens = max(1, self._unread * length)
        steps = max(1, math.ceil(tokens / self._step_tokens))
        own_s = max(1, steps / self._stages) * self._step_s(batch, tokens / steps, length)
        if not batch:
            return own_s
        # The prompts queue for one server, by the formula of Pollaczek and Khinchine.
        each_s = (self._step_s(batch, self._prompt) - self._step_s(batch, 0)) / self._stages
        busy = min(0.99, self.requests_s(batch) * each_s)
        wait_s = each_s * self._spread.weighted_input / self._spread.inputs["mean"] / (2 * (1 - busy))
        multiple = busy if statistic == "mean" else math.log(max(1, busy / share_above(statistic)))
        return own_s + self._step_s(batch, 0) / 2 + multiple * wait_s

    def _step_s(self, batch: float, tokens: float, prompt_len: float = 0) -> float:
        """Return the time of a step that also reads `tokens`, of a prompt of this length or else of the usual one."""
        key = batch, tokens, prompt_len
        if key not in self._steps:
            place = (prompt_len or self._spread.weighted_input) * (1 - self._unread / 2)
            writing = min(self.full, batch + 1)  # a request joins the mean batch
            work = speed.step_work(self._fit, max(1, writing / self._stages), self._spread.context, tokens, place)
            self._steps[key] = max(self._caution * speed.step_s(self._fit, work), batch * HOST_TOKEN_S)
        return self._steps[key]
