"""The commands that manage hosts: doctor, logs and stop."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from ..control import inventory
from ..control.playbooks import Playbooks, PlayResult
from ..plugins.plugin_utils.protocol.messages import News


def doctor(inventories: Sequence[Path], study: str | None, limit: str | None, *, as_json: bool) -> int:
    overrides = inventory.Overrides.parse(study)
    hosts = inventory.load(inventories, overrides, limit)
    inventory.require_addresses(hosts)
    outcome = Playbooks(inventories, limit).run("doctor", overrides.variables | {"doctor_fail": False})
    findings = {host.name: _findings(outcome, host.name) for host in hosts}
    fit = {host: all(finding["severity"] != "error" for finding in found) for host, found in findings.items()}
    if as_json:
        print(json.dumps({"hosts": [{"host": h, "fit": fit[h], "findings": findings[h]} for h in fit]}, indent=2))
    else:
        for host, found in findings.items():
            print(f"{host}: {'fit' if fit[host] else 'NOT fit'} to measure on")
            for finding in found:
                print(f"  {finding['severity']} {finding['name']}: {finding['message']}\n    {finding['remedy']}")
    return 0 if all(fit.values()) else 1


def _findings(outcome: PlayResult, host: str) -> list[dict[str, str]]:
    if failure := outcome.failure(host):
        return [{"name": "not-examined", "severity": "error", "message": failure, "remedy": "Fix that, and run again."}]
    facts = (result.get("ansible_facts", {}) for result in outcome.results[host])
    return list(next(fact["doctor_findings"] for fact in facts if "doctor_findings" in fact))


def logs(inventories: Sequence[Path], limit: str | None, *, follow: bool) -> int:
    def show(news: News) -> None:
        print(f"[{news.host}] {news.text}", flush=True)

    hosts = _host_names(inventories, limit)
    return _status(Playbooks(inventories, limit).run("logs", {"logs_follow": follow}, on_news=show), hosts)


def stop(inventories: Sequence[Path], limit: str | None) -> int:
    hosts = _host_names(inventories, limit)
    outcome = Playbooks(inventories, limit).run("stop", {})
    for host in hosts:
        if not outcome.failure(host):
            stopped = any(result.get("changed") for result in outcome.results[host])
            print(
                f"{host}: {'stopped' if stopped else 'nothing was running'}. A rented machine bills until you end it."
                " Runs that are not copied back yet stay there until you resume their sweep."
            )
    return _status(outcome, hosts)


def _host_names(inventories: Sequence[Path], limit: str | None) -> list[str]:
    hosts = inventory.load(inventories, inventory.Overrides(), limit)
    inventory.require_addresses(hosts)
    return [host.name for host in hosts]


def _status(outcome: PlayResult, hosts: Sequence[str]) -> int:
    failures = [f"{host}: {failure}" for host in hosts if (failure := outcome.failure(host))]
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0
