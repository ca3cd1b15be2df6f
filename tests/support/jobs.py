"""What the controller hands a host, made without a study."""

from plugins.plugin_utils.engines.vllm.client import load_client
from plugins.plugin_utils.shared.messages import BenchJob
from plugins.plugin_utils.shared.record import Setup, StatedLayout
from plugins.plugin_utils.shared.schedule import Schedule
from plugins.plugin_utils.shared.workload import Workload

WORKLOAD = Workload(input_len=32, output_len=16)


def bench_job(concurrency, workload=WORKLOAD, **schedule):
    layout = StatedLayout(tp=1, pp=1, replicas=1)
    return BenchJob(
        setup=Setup(setup="setup", gpu="cpu", gpus=1, model="acme/one", workload=workload, layout=layout),
        schedule=Schedule("setup", 1, concurrency, **schedule),
        earlier=[],
        version="0",
        server="",
        client=load_client(workload, "rust", {}, trust_remote_code=False, rate=schedule.get("rate")),
        batch_limit=256,
        first_run_s=10,
        sanity_check=True,
        pause_downloads=False,
        stall_timeout_s=2,
    )
