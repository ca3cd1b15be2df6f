"""Products and their families, a study's own types, and GPUs that rentbench knows too little about."""

import json
import os
from dataclasses import replace

import pytest

from rentbench.analysis.pricing.in_force import resolve
from rentbench.commands import plan as plan_command
from rentbench.plugins.plugin_utils.capacity import speed
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.hardware import doctor
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from support import hardware, probes
from support.records import made_run, runs_of
from support.reports import notes_on

QWEN = {"models": ["Qwen/Qwen2.5-7B-Instruct"]}
PCIE = replace(hardware.HGX_H100, name="NVIDIA H100 PCIe", device="2331", switches=None)
H20 = {"title": "H20", "memory_mib": 97871, "bandwidth_gb_s": 4000, "tflops": 148, "count": 2, "price": "$1.20"}


def as_json(capsys, *sweeps):
    plan_command.print_json(sweeps)
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("spelling", "gpu"),
    [
        ("H100 SXM", "h100"),
        ("HGX H100", "h100"),
        ("h100_pcie", "h100pcie"),
        ("NVIDIA H200 NVL", "h200nvl"),
        ("NVIDIA A100-SXM4-80GB", "a10080gb"),
        ("a100-40gb", "a10040gb"),
        ("A6000", "rtxa6000"),
        ("NVIDIA RTX 6000 Ada Generation", "rtx6000ada"),
        ("NVIDIA GH200 480GB", "gh200"),
        ("A10G", "a10g"),
    ],
)
def test_a_spelling_names_one_product(spelling, gpu):
    assert catalogue.gpu_id(spelling) == gpu


def test_no_name_or_pci_id_belongs_to_two_types_and_only_published_prices_are_listed():
    types = catalogue.gpu_types()
    assert all(catalogue.gpu_id(name) == gpu for gpu, one in types.items() for name in (*one.names, *one.aliases))
    ids = [device for one in types.values() for device in one.pci_ids]
    assert len(ids) == len(set(ids))
    assert {gpu for gpu, one in types.items() if one.price} == {
        "b200",
        "cpu",
        "h100",
        "h200",
        "pro6000",
        "rtx4090",
        "rtx5090",
    }


def test_two_products_are_two_cells_with_their_own_speed_and_price(sweep):
    study = QWEN | {"gpus": 1, "prices": {"h100": 2.5}, "per_gpu": {"h100": {"repeats": 2}}}
    sxm, pcie = sweep(study, "h100"), sweep(study, "h100_pcie")
    assert sxm.cells[0].job.setup.cell_key != pcie.cells[0].job.setup.cell_key
    assert speed.rate(sxm.cells[0].job.fit, 8) > 1.3 * speed.rate(pcie.cells[0].job.fit, 8)
    assert (sxm.price, pcie.price) == (2.5, None)
    assert pcie.cells[0].job.settings.repeats == 2


def test_a_familys_group_accepts_its_products_and_plans_with_the_one_that_it_finds(sweep):
    probe = probes.sound(PCIE)
    planned = sweep(QWEN, "h100").probed(probe)
    assert (planned.machine.gpu, planned.machine.type.bandwidth_gb_s, planned.price) == ("h100", 2000, 1.91)
    assert doctor.examine(probe, "h100", 8, 0) == doctor.examine(probe, "h100pcie", 8, 0) == []
    (wrong,) = doctor.examine(probe, "h100nvl", 8, 0)
    assert (wrong.severity, "the group h100pcie" in wrong.remedy) == ("error", True)
    (unlisted,) = doctor.examine(probes.sound(replace(PCIE, name="NVIDIA A10G")), "a10", 8, 0)
    assert unlisted.severity == "warning"


def test_a_products_price_goes_before_that_of_the_family_that_its_runs_are_stored_under():
    pcie, sxm = (runs_of("h100", gpu_name=one.name) for one in (PCIE, hardware.HGX_H100))
    flags = ["h100=3", "H100 PCIe=2"]
    assert resolve(pcie, [], None, flags).usd_per_gpu_hour == {"h100": 2}
    assert resolve(sxm, [], None, flags).usd_per_gpu_hour == {"h100": 3}
    assert "one price for" in notes_on(resolve(pcie + sxm, [], None, flags))[0]


@pytest.mark.parametrize(
    ("group", "stored", "name"),
    [("h100_pcie", "h100", PCIE.name), ("h100", "h100", PCIE.name), ("a6000", "a6000", "NVIDIA RTX A6000")],
)
def test_older_runs_under_another_name_are_announced_as_measured_again(sweep, project, group, stored, name):
    planned = sweep(QWEN | {"gpus": 2, "workload": {"input_len": 300, "output_len": 100}}, group)
    assert planned.remeasuring() is None
    made_run(gpu=stored, gpu_name=name, model=QWEN["models"][0], method=1).write(project.results)
    assert planned.remeasuring().labels == [planned.cells[0].job.label]


def test_only_the_forms_of_the_h100_and_h200_take_their_familys_settings(sweep):
    study = QWEN | {"per_gpu": {family: {"repeats": 2} for family in ("h200", "a100")}}
    assert [sweep(study, gpu).cells[0].job.settings.repeats for gpu in ("h200nvl", "a10080gb")] == [2, 1]


def test_a_study_describes_a_type_of_its_own(sweep, capsys):
    (cell,) = as_json(capsys, sweep(QWEN | {"gpu_types": {"NVIDIA H20": H20}}, "h20"))["cells"]
    assert (cell["gpus"], cell["usd_per_gpu_hour"], cell["fit_checked"], cell["warnings"]) == (2, 1.2, True, [])
    assert cell["kv_cache_tokens"] == sweep(QWEN, "gh200").cells[0].job.fit.kv_tokens
    assert cell["usd"][0] > 0


def test_a_host_with_another_card_than_the_study_names_is_not_measured(sweep):
    planned = sweep(QWEN | {"gpu_types": {"h20": H20 | {"names": ["NVIDIA H20"]}}}, "h20")
    assert "has NVIDIA H100 PCIe, which is not among" in planned.probed(probes.sound(PCIE)).cells[0].reason
    assert planned.probed(probes.sound(replace(PCIE, name="NVIDIA H20"))).cells[0].fits


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"memory_mib": 96}, "96 is not a GPU's memory in MiB"),
        ({"bandwidth_gb_s": 3.35}, "For 3.35 TB/s, write 3350"),
        ({"memory_gb": 96}, "Did you mean 'memory_mib'"),
    ],
)
def test_a_figure_in_the_wrong_unit_is_refused(sweep, entry, message):
    with pytest.raises(InputError, match=message):
        sweep(QWEN | {"gpu_types": {"h20": entry}}, "h20")


@pytest.mark.parametrize("gpu", ["h20", "a100"])
def test_a_gpu_of_unknown_memory_is_not_checked_and_gets_no_estimate(sweep, capsys, gpu):
    planned = as_json(capsys, sweep(QWEN, gpu, price=1))
    (cell,), (total,) = planned["cells"], planned["totals"]
    assert cell["warnings"][0].startswith(f"Fit not checked: the memory of {gpu} is unknown.")
    assert (cell["fit_checked"], cell["seconds"], cell["usd"], total["usd"]) == (False, None, None, None)


@pytest.mark.parametrize("gpu", ["MI300X", "mi355x", "gaudi3"])
def test_another_makers_gpu_is_refused_for_a_run(sweep, gpu):
    with pytest.raises(InputError, match=r"drives only NVIDIA's GPUs.*rentbench import"):
        sweep(QWEN, gpu).begin(os.getpid())


def test_two_hosts_of_one_type_need_one_price(project, capsys):
    def host(name, gpu, **variables):
        given = {"gpu": gpu, "study": "consumer", "results": str(project.results), **variables}
        return HostPlan.of(name, {f"rentbench_{key}": value for key, value in given.items()})

    with pytest.raises(InputError, match=r"h100 have two prices: \$2 for a and \$3 for b"):
        plan_command.groups([host("a", "h100", price=2), host("b", "h100", price=3, gpu_count=4)])
    assert len(plan_command.groups([host("a", "h100", price=2), host("b", "h100pcie", price=3)])) == 2
    (group,) = plan_command.groups([host("a", "l40s"), host("b", "l40s", price=1)])
    assert group.sweep.price == 1


def test_a_price_or_an_entry_that_goes_unused_is_pointed_out(sweep, capsys):
    plan_command.show([sweep({"models": ["acme/one"], "prices": {"h100": 2}}, "h100_pcie")])
    assert "price for h100 does not apply to h100pcie" in capsys.readouterr().out
    plan_command.show([sweep({"models": ["acme/one"], "gpu_types": {"h2o": {"memory_mib": 97871}}}, "h20")])
    assert "Did you mean h20?" in capsys.readouterr().out
    assert resolve(runs_of("h100pcie"), [], None, ["h100=2"]).usd_per_gpu_hour == {"h100pcie": 2}
