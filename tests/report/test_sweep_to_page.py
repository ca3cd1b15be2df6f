"""A whole sweep on a real host with stand-in GPUs and engine, through to the page in Chromium."""

import math

import pytest

from support import engine, hardware
from support.browser import PHONE, chromium, rows, show, tab, texts
from support.faults import status
from support.project import rented, standins

STUDY = {
    "workload": {"input_len": 64, "output_len": 32},
    "concurrency": [8],
    "min_duration_s": 0,
    "gpus": [1, 2],
    "prices": {"rtx5090": {"acme": 0.5, "spot": 0.25}},
    "models": [{"id": "acme/broken", "gpus": 2}, {"id": "acme/one", "tp": 2}],
    "on_finish": 'echo "$RENTBENCH_HOST $RENTBENCH_STATUS" >> finished',
}


@pytest.mark.slow
def test_a_sweep_with_an_offer_a_misfit_and_a_model_that_cannot_start_reaches_the_page(project):
    with rented(hardware.RTX_5090, installed=True) as machine, standins(project):
        project.inventory("rtx5090", machine.host, rentbench_offer="Acme")
        project.write("study.yml", STUDY)
        engine.steer(machine.host, die="torch.OutOfMemoryError: CUDA out of memory.", only_model="acme/broken")
        output = project.run(status=1)
        assert machine.programs() == []
    assert "could not start. Its log says:\n      torch.OutOfMemoryError: CUDA out of memory." in output
    assert (project.folder / "finished").read_text() == f"{machine.host.name} failed\n"
    assert [host["billing"] for host in status(project)["hosts"]] == [False]
    (run,) = project.rows()
    assert (run["offer"], run["usd_per_hour"]) == ("acme", "1")

    with chromium() as browser, tab(browser) as page:
        show(page, project.results / "report.html", PHONE)
        missing = rows(page, "section:has(h2:text('Not measured'))")
        reasons = {(gpus, model): reason for gpus, model, *_, reason in missing}
        assert reasons.keys() == {("1 × RTX 5090 (acme)", "acme/one"), ("2 × RTX 5090 (acme)", "acme/broken")}
        assert "CUDA out of memory" in reasons["2 × RTX 5090 (acme)", "acme/broken"]
        assert "There is no usable run on 1 × RTX 5090 (acme)." in page.inner_text("#advice")

        page.fill("[name=demand]", "1000")
        machines = math.ceil(1000 / (float(run["requests_s"]) * 0.8))
        usd = f"${machines * 2 * 0.25 * 730:,.{0 if machines > 2 else 2}f}"
        (title,) = texts(page, "#advice .title")
        assert f"of 2 × RTX 5090 (spot, borrowed runs), for {usd} a month, at a constant 1,000" in title
        page.locator("#advice a").first.click()
        assert "offer: acme" in page.inner_text("details[open]")
