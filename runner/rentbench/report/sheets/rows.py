"""The rows of runs.csv and summary.csv."""

from collections.abc import Mapping

from ...analysis.cells.cell import Cell
from ...analysis.cells.points import Point
from ...analysis.figures import PriceTable, gpu_hours_per_mtok
from ...analysis.findings import Assessment
from ...analysis.findings.teams import Sides
from ...analysis.pricing.in_force import offer_of
from ...analysis.pricing.tariffs import Tariff
from ...analysis.runs import Run
from ...analysis.runs.metrics import Metrics
from ...plugins.plugin_utils.config.catalogue import gpu_type
from ...plugins.plugin_utils.config.money import PriceSource, ownership_of, source_of
from ...plugins.plugin_utils.config.offers import gpu_of, name_of
from ...plugins.plugin_utils.engines import known
from ...plugins.plugin_utils.records.record import Record
from ..wording.amounts import objective_text

Row = dict[str, str | float | None]

_PERCENTILES = ("p90_ttft_ms", "p95_ttft_ms")
_OF_A_RUN = ("tp", "pp", "replicas", "expert_parallel", "concurrency", "num_prompts")


def run_row(run: Run, prices: PriceTable) -> Row:
    record, provenance, tariff = run.record, run.record.provenance, Tariff.of(run.record, prices)
    return {
        **_cell_columns(record),
        **_run_columns(record),
        "completed": run.client.counted if run.client else None,
        "failed": run.failed,
        **run.metrics._asdict(),
        **_cost_columns(tariff, record.gpus, run.metrics, prices),
        **_verdict_columns(run.assessment),
        "key": record.key,
        "repeat": record.repeat,
        "started_at": record.started_at,
        "host": record.host,
        "vllm": provenance.vllm,
        "source": provenance.source,
        "method": record.method if record.origin == "measured" else None,
        "routing": record.routing if _served_by_us(record) else None,
        **setting_columns(record, run.pacing),
        "superseded": run.superseded,
        "dp": _dp(record),
        **_traffic_columns(record, run.latencies),
        "offer": record.offer,
        "owned": bool(ownership_of(prices.get(offer_of(record)))),
        **team_columns(record),
        **run.sides._asdict(),
        "measure": record.measure,
        "search": record.is_search,
        "ramp_s": run.window.ramp_s if run.window else None,
        **purchase_columns(tariff, prices),
        **engine_columns(record),
        "tried": _tried(record),
    }


def summary_row(cell: Cell, prices: PriceTable) -> Row:
    """Return a cell's row of summary.csv.

    `completed` and `failed` are summed over the best point's repeats, or over every run if none is usable.
    """
    best, record = cell.best, cell.record
    runs, metrics = (best.runs, best.metrics) if best else (cell.runs, Metrics())
    failures = [run.failed for run in runs if run.failed is not None]
    counts = [run.client.counted for run in runs if run.client]
    costs = _cost_columns(cell.tariff, record.gpus, metrics, prices)
    within = cell.best_within(cell.objective) if cell.objective else None
    return {
        **_cell_columns(record),
        **(_run_columns(best.record) if best else dict.fromkeys(_OF_A_RUN)),
        "completed": None if None in counts else sum(filter(None, counts)),
        "failed": sum(failures) if failures else None,
        **metrics._asdict(),
        **costs,
        **_verdict_columns(cell.assessment),
        "repeats": len(best.runs) if best else 0,
        **_intervals(costs["usd_per_hour"], metrics, best.margin if best else None),
        **_objective_columns(cell.objective, within, costs["usd_per_hour"]),
        **setting_columns(best.record if best else record, cell.pacing),
        "dp": _dp(best.record) if best else None,
        **_traffic_columns(best.record if best else None, best.latencies if best else {}),
        "objective_rate": within.load if within and within.record.rate else None,
        "objective_requests_s": within.requests_s if within else None,
        **offer_columns(cell),
        **build_columns(cell),
        **team_columns(record),
        **(best.sides if best else Sides())._asdict(),
        "measure": record.measure,
        "search_stop": best.record.stop if best else None,
        **purchase_columns(cell.tariff, prices),
        **engine_columns(best.record if best else record),
        "tried": _tried(record),
        "set_aside": cell.is_set_aside,
    }


def _tried(record: Record) -> str:
    return ";".join(record.tried.settings if record.tried else ())


def purchase_columns(tariff: Tariff, prices: PriceTable) -> Row:
    sources = dict.fromkeys(filter(None, (source_of(prices.get(offer)) for offer in tariff.offers)))
    return {"paid_gpus": sum(tariff.paid), "price_source": ";".join(map(str, sources))}


def engine_columns(record: Record) -> Row:
    version = record.provenance.engine_version or record.provenance.vllm
    return {"engine": known.name_in(record), "engine_version": version, "image_digest": record.provenance.image_digest}


def offer_columns(cell: Cell) -> Row:
    return {"offer": name_of(cell.offer), "borrowed": bool(cell.lender), "owned": cell.owned}


def team_columns(record: Record) -> Row:
    prefill = {name: getattr(record.prefill, name, None) for name in ("gpu", "gpus", "tp")}
    nodes = record.layout.nodes if _served_by_us(record) else None
    return {"nodes": nodes, **{f"prefill_{name}": value for name, value in prefill.items()}}


def build_columns(cell: Cell) -> Row:
    quality = cell.quality
    return {
        "family": cell.record.family,
        "perplexity": quality.score.perplexity if quality else None,
        "lower_quality": quality.is_worse if quality and quality.reference else None,
    }


def _traffic_columns(record: Record | None, latencies: Mapping[str, float]) -> Row:
    rate = None
    if record:
        rate = record.arrived_s if record.rate == "recorded" else record.rate
    return {"rate": rate, **{name: latencies.get(name) for name in _PERCENTILES}}


def _dp(record: Record) -> int | None:
    """Return the size of data-parallel attention. It is 1 unless stated, where rentbench started the engines."""
    return record.layout.dp or (1 if _served_by_us(record) else None)


def _served_by_us(record: Record) -> bool:
    """Return whether rentbench started the engines, and so knows how they were laid out."""
    return record.origin == "measured" and not record.evidence.server


def _cell_columns(record: Record) -> Row:
    return {
        "gpu": record.gpu,
        "gpu_name": record.gpu_name,
        "gpus": record.gpus,
        "model": record.model,
        "workload": record.workload.label,
        "input_len": record.workload.input_len,
        "output_len": record.workload.output_len,
        "variant": record.variant,
        "origin": record.origin,
    }


def setting_columns(record: Record, pacing: str) -> Row:
    settings = ";".join(f"{name} {value}".strip() for name, value in (record.settings or {}).items())
    return {"settings": settings, "pacing": pacing.lstrip("-")}  # a spreadsheet takes a dash for a formula


def _run_columns(record: Record) -> Row:
    layout = record.layout
    values = layout.tp, layout.pp, layout.replicas, layout.expert_parallel, record.concurrency, record.num_prompts
    return dict(zip(_OF_A_RUN, values, strict=True))


def _usd_per_mtok(usd_per_hour: float | None, tok_s: float | None) -> float | None:
    return usd_per_hour * gpu_hours_per_mtok(1, tok_s) if usd_per_hour and tok_s else None


def _cost_columns(tariff: Tariff, gpus: int, metrics: Metrics, prices: PriceTable) -> dict[str, float | None]:
    price = tariff.price(prices)
    usd_per_hour = price * gpus if price else None
    return {
        "usd_per_hour": usd_per_hour,
        "usd_per_mtok_output": _usd_per_mtok(usd_per_hour, metrics.output_tok_s),
        "usd_per_mtok_total": _usd_per_mtok(usd_per_hour, metrics.total_tok_s if metrics.output_tok_s else None),
        "price_is_example": any(_is_example(offer, prices.get(offer)) for offer in tariff.offers),
    }


def _is_example(offer: str, price: float | None) -> bool:
    return gpu_type(gpu_of(offer)).source_of(price) == PriceSource()


def _verdict_columns(assessment: Assessment) -> Row:
    return {
        "verdict": assessment.verdict,
        "findings": ";".join(assessment.findings),
        "not_checked": ";".join(assessment.not_checked),
    }


def _intervals(usd_per_hour: float | None, metrics: Metrics, margin: float | None) -> Row:
    """Return the 95% confidence intervals. Where that of throughput reaches zero, cost has no upper end."""
    row: Row = {}
    for basis, mean in (("output", metrics.output_tok_s), ("total", metrics.total_tok_s)):
        low, high = (max(0, mean * (1 - margin)), mean * (1 + margin)) if mean and margin is not None else (None, None)
        row |= {
            f"{basis}_tok_s_low": low,
            f"{basis}_tok_s_high": high,
            f"usd_per_mtok_{basis}_low": _usd_per_mtok(usd_per_hour, high),
            f"usd_per_mtok_{basis}_high": _usd_per_mtok(usd_per_hour, low),
        }
    return row


def _objective_columns(objective: Mapping[str, float], point: Point | None, usd_per_hour: float | None) -> Row:
    metrics = point.metrics if point else Metrics()
    return {
        "objective": objective_text(objective),
        "objective_concurrency": point.record.concurrency if point else None,
        "objective_output_tok_s": metrics.output_tok_s,
        "objective_total_tok_s": metrics.total_tok_s,
        "objective_usd_per_mtok_output": _usd_per_mtok(usd_per_hour, metrics.output_tok_s),
        "objective_usd_per_mtok_total": _usd_per_mtok(usd_per_hour, metrics.total_tok_s),
    }
