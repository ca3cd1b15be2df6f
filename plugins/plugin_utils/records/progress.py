"""What whoever watches a sweep is told of each run."""

from . import window
from .run_folder import StoredRun
from .validity import faults


def headline(run: StoredRun) -> str:
    """Describe a run in one line, for whoever watches the sweep."""
    record, client, figures, found = run.record, run.client, run.window, faults(run)
    opening = f"search at {record.load}" if record.is_search else record.load
    if client is None or record.error:
        return f"{opening}: {'an engine crashed' if record.crashed else 'the run failed'}"
    said = f"{figures.output_tok_s:,.0f} output tok/s over {figures.seconds:.1f} s" if figures else "no figures"
    latencies = figures.latency_ms if figures else {}
    for name in record.objective or ["mean_ttft_ms"]:
        said += f", {name} {latencies[name]:,.0f}" if name in latencies else ""
    said += f", but {run.failed} of {run.failed + client.completed} requests FAILED" if run.failed else ""
    if found:
        return f"{opening}: {said}; INVALID ({', '.join(found)})"
    if not run.lasts:
        return f"{opening}: {said}; {'fell behind' if record.fell_behind else 'too short to show that it lasts'}"
    is_judged = record.objective and (record.rate or record.measure == "batch" or not record.is_search)
    outcome = "met" if window.meets(latencies, record.objective) else "missed"
    return f"{opening}: {said}; {outcome} the objective" if is_judged else f"{opening}: {said}"
