"""The speed of a separate prefill's KV transfers, and the stop where it is hopeless."""

import json
from dataclasses import dataclass, replace

import pytest

from rentbench.plugins.agent.measuring import handover
from rentbench.plugins.agent.measuring.target import Engine
from rentbench.plugins.plugin_utils.records.record import KvTransfer, StatedLayout, StatedPrefill
from rentbench.plugins.plugin_utils.records.workload import Workload
from support.jobs import bench_job

PREFILL = StatedPrefill(gpu="h100", gpus=1)


@dataclass(frozen=True)
class Routed(Engine):
    """It asks as a router does, once a prefill replica has read the prompt."""

    def post(self, path, timeout, **body):
        return super().post(path, timeout, **body, kv_transfer_params={"do_remote_prefill": True})


@pytest.mark.parametrize(("gbit_s", "stops"), [(4.5, True), (8, False)])
def test_no_load_is_sent_where_the_engines_counters_show_that_the_link_is_hopeless(server, gbit_s, stops):
    """A prompt has 512 tokens of 64 KiB, so 52 a second need 14 Gbit/s."""
    decoder = server.target.front
    server.target = replace(server.target, front=Routed(**vars(decoder)), prefill=[decoder])
    job = bench_job([2], Workload(input_len=512, output_len=4))
    job = replace(job, setup=job.setup.model_copy(update={"prefill": PREFILL}), handovers_s=52)
    _, error = server.measure(job, transfer_gbit_s=gbit_s)
    (run,) = server.folder.glob("runs/*")
    recorded = json.loads((run / "record.json").read_text())["evidence"]["kv_transfer"]
    assert recorded == {"size_bytes": 2**25, "gbit_s": gbit_s}
    assert (run / "client.json").exists() != stops
    assert "no more than 4.5 Gbit/s, and the GPUs need about 14," in error if stops else error is None


@pytest.mark.parametrize(
    ("size_bytes", "replicas", "handovers_s", "stops"),
    [(229e6, 1, 8, True), (229e6, 4, 8, False), (229e6, 1, 0, False), (1e6, 1, 8000, False)],
)
def test_all_decoders_count_and_a_small_transfer_proves_nothing(size_bytes, replicas, handovers_s, stops):
    setup = bench_job([1]).setup.model_copy(update={"prefill": PREFILL, "layout": StatedLayout(replicas=replicas)})
    assert bool(handover.refusal(KvTransfer(size_bytes=size_bytes, gbit_s=4.5), setup, handovers_s)) == stops
