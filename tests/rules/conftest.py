import json

import pytest

from rentbench.commands.traffic import traffic
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.variable_names import OTHERS
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan


@pytest.fixture
def sweep(project):
    """Plans a study, given by name or as content, for a host of a GPU type. The Hub is never asked."""

    def plan(study, gpu="h100", **variables):
        shipped = isinstance(study, str) and "\n" not in study
        variables |= {
            "study": study if shipped else str(project.write("study.yml", study)),
            "results": str(project.results),
        }
        given = {f"rentbench_{name}": value for name, value in variables.items()}
        return HostPlan.of("box", given | {"group_names": [gpu]}, lambda model, revision: catalogue.model_shape(model))

    return plan


@pytest.fixture
def team(project):
    """Plans a study for several hosts, each given as its GPU type or as its variables. Returns the plans by host."""

    def plan(study, **hosts):
        common = {"study": study if isinstance(study, str) else str(project.write("study.yml", study))}
        common["results"] = str(project.results)
        own = {host: {"gpu": given} if isinstance(given, str) else given for host, given in hosts.items()}
        every = {host: {f"rentbench_{name}": value for name, value in (common | own[host]).items()} for host in hosts}
        return {
            host: HostPlan.of(host, every[host] | {OTHERS: every}, lambda model, _: catalogue.model_shape(model))
            for host in hosts
        }

    return plan


@pytest.fixture
def summary(tmp_path, capsys):
    """What `rentbench traffic --json` says of a file with this content."""

    def of(content, **options):
        path = tmp_path / "traffic"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        traffic(path, **options, as_json=True)
        return json.loads(capsys.readouterr().out)

    return of
