"""The flags in an imported log. Version 0.1.0 gave these keys and setups, so later imports must give them too."""

import json

import pytest

from rentbench.commands.import_results import import_results
from support.printed import cloudrift, table

RELEASED = {
    "": "c1c096656817",
    "--seed -1": "8e067730b71f",
    "--seed=-1 --chat_template.some_key a b": "0483b90e31cf",
    "-pp 2 --enable_expert_parallel --api-key hidden": "b91c0d038d22",
}


@pytest.mark.parametrize("extra", RELEASED)
def test_an_imported_run_keeps_its_key_and_setup(tmp_path, extra):
    (tmp_path / "h100_x_8.txt").write_text(cloudrift(table(), extra=extra))
    assert import_results([tmp_path / "h100_x_8.txt"], tmp_path / "out") == 0
    (record,) = (json.loads(path.read_text()) for path in tmp_path.glob("out/runs/*/record.json"))
    assert (record["key"], record["setup"]) == ("5422444d9939-552e9a", RELEASED[extra])
