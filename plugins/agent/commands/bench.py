"""Make all the runs of a layout. A measurement that is under way is followed, not begun again."""

import time
from dataclasses import replace

from ...plugin_utils.protocol.messages import BenchRequest, Deadlines, Reply
from ..host import logs, state
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor
from ..measuring.loop import BenchStatus
from ..serving import replica_set
from ..serving.replica_set import Serving
from ..team import membership


def begin(home: Home, request: BenchRequest) -> bool:
    supervisor, job, serving = Supervisor(home), request.job, state.load(home, "serving", Serving)
    running = supervisor.running()
    if loss := membership.loss(home):
        raise AgentError(loss)
    if not serving or not running.keys() >= set(serving.names) or running.keys().isdisjoint(("nginx", "router")):
        raise AgentError("The replicas and NGINX are not up. Run the playbook serve.yml first.")
    if job.server != serving.requested.tag:
        model = serving.requested.model
        raise AgentError(f"The replicas that are up ({model}) are not this job's. Run serve.yml first.")

    current = state.load(home, "bench", BenchRequest) if "bench" in running else None
    under_way = current and _work(current) == _work(request)
    if not under_way:
        supervisor.stop(["bench"])
    if job.deadlines:
        ahead_s = time.time() - request.now  # of the controller's clock
        job = replace(job, deadlines=Deadlines(job.deadlines.first_run + ahead_s, job.deadlines.later_runs + ahead_s))
    state.save(home, "bench", replace(request, job=job))
    if not under_way:
        home.forget("bench-status")
        supervisor.start(["bench"])
    return True


def _work(request: BenchRequest) -> tuple[object, ...]:
    return request.sweep, request.job.schedule, request.job.stage


def poll(home: Home, request: BenchRequest) -> Reply:
    running = "bench" in Supervisor(home).running("bench")
    status = state.load(home, "bench-status", BenchStatus) or BenchStatus()
    if running:
        return Reply(done=False, progress=status.progress)
    if status.done:
        return Reply(progress=status.progress, result={"over_budget": status.over_budget})
    if status.error:
        replica_set.stop(home)
        raise AgentError(status.error)
    log = tail(home.log("bench"))
    cause = f":\n{logs.cause_of_death(log)}" if log else ", as when the host restarts."
    raise AgentError(f"Measuring was interrupted{cause}\nRun again to resume.")
