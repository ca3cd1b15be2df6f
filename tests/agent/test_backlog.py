"""A standing queue is told apart from what ramp-up and drain do to the samples."""

import pytest

from rentbench.plugins.agent.measuring.sampler import Sample, backlog

CONCURRENCY = 16
STANDING = [(2, 4, 12), (8, 4, 12), (14, 4, 12)]
DRAIN = [(17, 4, 11), (28, 4, 0), (31, 1, 0)]

# Each sample is one replica's finished, running and waiting requests, in a run of 32.
RUNS = {
    "the first requests have not queued yet": ([(0, 2, 0), *STANDING, *DRAIN], True),
    "a request finishes before the first wave has arrived": ([(0, 1, 0), (1, 3, 0), *STANDING, *DRAIN], True),
    "the queue stands from before the first request finishes": ([(0, 2, 0), (0, 4, 12), *STANDING[1:]], True),
    "only the first wave queues": ([*[(0, 4, 12)] * 20, (2, 16, 0), (9, 16, 0)], False),
    "the first wave queues, and nothing shows what follows": ([*[(0, 4, 12)] * 5, *DRAIN], None),
    "the first wave was admitted whole before the second queued": ([(0, 4, 12), (0, 16, 0), *STANDING], False),
    "the queue empties in the middle": ([(0, 2, 0), (2, 4, 12), (8, 16, 0), (14, 4, 12)], False),
    "too few samples follow ramp-up": ([(0, 2, 0), *STANDING[:2], *DRAIN], None),
}


def samples(*replicas):
    """Counters start above zero, as they do after a warm-up."""
    idle, done = [(0, 0, 0)] * len(replicas), [(32 // len(replicas), 0, 0)] * len(replicas)
    return [
        Sample(0, [{"requests": 500 + one[0], "running": one[1], "waiting": one[2]} for one in moment], None, 0, 0)
        for moment in (idle, *zip(*replicas, strict=True), done)
    ]


@pytest.mark.parametrize(("readings", "expected"), RUNS.values(), ids=RUNS)
def test_only_the_time_between_ramp_up_and_drain_counts(readings, expected):
    assert backlog(samples(readings), CONCURRENCY) is expected


def test_a_replica_that_gets_its_first_requests_late_hides_no_queue():
    progress = [(1, 2, 6), (4, 2, 6), (7, 2, 6)]
    assert backlog(samples([(0, 2, 6), *progress], [(0, 0, 0), *progress]), CONCURRENCY) is True
