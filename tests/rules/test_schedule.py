import math
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.scheduling.budget import MARGIN, Need, allowance
from rentbench.plugins.plugin_utils.search import search
from rentbench.plugins.plugin_utils.search.schedule import Schedule

AUTO = Schedule("setup", replicas=2, concurrency=[])


def follow(schedule, rate, capacity=64, points=(), queue_from=math.inf):
    """Every point that a schedule measures on a curve, where the time to first token grows with concurrency."""
    points = list(points)
    while run := schedule.next(points, capacity):
        figure, latencies = rate(run.concurrency), {"p99_ttft_ms": run.concurrency}
        backlog = run.concurrency >= queue_from
        points.append(Trial(run.key, run.key, run.concurrency, run.repeat, figure, figure / 100, latencies, backlog))
        assert len(points) < 500
    return points


def test_a_list_is_run_highest_first_with_repeats_last_and_nothing_twice():
    schedule = replace(AUTO, concurrency=[4, 16, 4], repeats=2)
    points = follow(schedule, float)
    assert [(point.concurrency, point.repeat) for point in points] == [(16, 0), (4, 0), (16, 1), (4, 1)]
    assert follow(schedule, float, points=points) == points
    assert len(follow(replace(schedule, waves=8), float, points=points)) == 8


def test_a_run_is_whole_waves_that_last_the_least_duration():
    schedule = replace(AUTO, min_duration_s=20)
    assert (schedule.size(8), schedule.size(8, prompts_per_s=1), schedule.size(8, prompts_per_s=10.1)) == (32, 32, 208)
    assert replace(schedule, num_prompts=10, multiple_of=3).size(8, 100) == 12


def test_a_right_guess_takes_four_runs_and_only_the_best_is_repeated():
    points = follow(replace(AUTO, repeats=3), lambda concurrency: min(concurrency, 64))
    assert [point.concurrency for point in points] == [64, 128, 32, 90, 64, 64]


def test_the_search_does_not_go_above_a_run_that_kept_a_queue():
    points = follow(AUTO, lambda concurrency: min(concurrency, 100), queue_from=101)
    assert [point.concurrency for point in points] == [64, 128, 90]


@given(st.integers(2, 2000), st.integers(1, 2000), st.integers(0, 1000), st.booleans())
def test_a_noisy_plateau_is_reached_from_any_start(knee, start, seed, queues):
    noise = random.Random(seed)

    def rate(concurrency):
        return min(concurrency, knee) * noise.uniform(0.99, 1.01)

    points = follow(AUTO, rate, start, queue_from=knee + 1 if queues else math.inf)
    assert len({point.concurrency for point in points}) == len(points) <= search.MAX_POINTS
    assert min(max(points, key=lambda point: point.rate).concurrency, knee) >= 0.97 * knee


@given(st.integers(16, 1000), st.integers(8, 2000), st.booleans())
def test_a_peak_that_throughput_falls_from_is_found(peak, start, queues):
    def rate(concurrency):
        return 2 * concurrency * peak / (concurrency**2 + peak**2)

    points = follow(AUTO, rate, start, queue_from=peak + 1 if queues else math.inf)
    assert max(point.rate for point in points) >= 0.94


@given(st.integers(4, 1000), st.integers(1, 2000))
def test_the_most_throughput_within_an_objective_is_found(limit, start):
    points = follow(replace(AUTO, objective={"p99_ttft_ms": limit}), lambda concurrency: min(concurrency, 1024), start)
    best = max(point.concurrency for point in points if point.concurrency <= limit)
    assert best >= min(limit / search.OBJECTIVE_GAP, limit - 2)


@given(st.lists(st.floats(0, 1e5), min_size=64, max_size=64), st.integers(1, 4096))
def test_a_search_ends_on_any_curve_and_resumes_to_the_same_points(figures, start):
    schedule = replace(AUTO, objective={"p99_ttft_ms": 50})
    points = follow(schedule, lambda concurrency: figures[concurrency % 64] + 1, start)
    assert len(points) <= 2 * search.MAX_POINTS
    assert follow(schedule, lambda concurrency: figures[concurrency % 64] + 1, 1, points[:1]) == points


@pytest.mark.parametrize(("rate", "runs"), [(60, 1), (80, 2), (95, 4)])
def test_a_layout_is_dropped_the_sooner_the_further_it_trails(rate, runs):
    assert len(follow(replace(AUTO, leader=100), lambda concurrency: rate)) == runs


def test_a_budget_cuts_refinement_before_a_cell():
    job, later = Need(100, 300), [Need(100, 300)]
    assert allowance(10_000, job, later, answered=False) == (10_000, 10_000 - 100 * MARGIN - 300)
    assert allowance(425, job, later, answered=False) == (425, 200)  # each gets half of the 200 to spare
    assert allowance(150, job, later, answered=False) == (150, 25)
    assert allowance(150, job, later, answered=True) is None
    assert allowance(99, job, [], answered=False) is None


def test_waves_of_conversations_are_runs_and_a_search_repeats_only_the_best():
    listed = follow(replace(AUTO, concurrency=[4, 8], num_prompts=16, waves_apart=True), float)
    assert [(point.concurrency, point.repeat) for point in listed] == [(8, 0), (4, 0), (8, 1), (4, 1), (4, 2), (4, 3)]
    searched = follow(replace(AUTO, waves=3, waves_apart=True), lambda concurrency: min(concurrency, 64))
    assert [point.concurrency for point in searched] == [64, 128, 32, 90, 64, 64]
