"""The wait for room in the engines, against the closed forms for one server and for two."""

import math

import pytest

from rentbench.plugins.plugin_utils.search import limit, queueing


@pytest.mark.parametrize("use", [0.3, 0.6, 0.9])
def test_the_wait_is_that_of_the_textbook_queues(use):
    assert queueing.wait_s("mean", use, 1, 1) == pytest.approx(use / (1 - use))
    assert queueing.wait_s("mean", 2 * use, 2, 2) == pytest.approx(use**2 / (1 - use**2))
    assert queueing.wait_s("p99", use, 1, 1) == pytest.approx(math.log(100 * use) / (1 - use))
    assert (queueing.wait_s("median", use, 1, 1) > 0) == (use > 0.5)


@pytest.mark.parametrize(
    ("objective", "slots"),
    [({"p99_ttft_ms": 100}, 1000), ({"p99_ttft_ms": 100}, None), ({"p99_ttft_ms": 90_000}, 8), ({"p99_tpot_ms": 1}, 8)],
)
def test_the_peak_is_the_only_bound_where_no_queue_threatens_the_objective(objective, slots):
    assert limit.top_rate(2, queueing.highest_rate(objective, 2, slots)) == 2


def test_queues_that_begin_below_half_of_the_peak_are_left_to_the_runs():
    assert queueing.highest_rate({"p99_ttft_ms": 100}, 2, 1) == 1
