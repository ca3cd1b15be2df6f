"""`--set`, given more than once."""

import pytest

from rentbench.control.inventory import Overrides
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.planning import machine


def in_force(*flags, **inventory):
    variables = {f"rentbench_{name}": value for name, value in inventory.items()} | {"group_names": ["h100"]}
    overrides = Overrides.parse(None, settings=flags).over(machine.from_inventory("box", variables))
    return machine.from_inventory("box", variables | overrides).variables


@pytest.mark.parametrize("name", ["server_args", "client_args"])
@pytest.mark.parametrize("first", ["=--seed 1", "=[--seed, 1]", "={--seed: 1}", ".seed=1"])
@pytest.mark.parametrize("second", ["=--tokenizer t", "={tokenizer: t}", ".--tokenizer=t"])
def test_flags_add_up_in_any_form(name, first, second):
    assert getattr(in_force(name + first, name + second), name) == {"--seed": ["1"], "--tokenizer": ["t"]}


def test_the_later_flag_replaces_or_removes_the_earlier_one():
    flags = ("server_args=--seed 1 --dtype half", "server_args.seed=2", "server_args.dtype=false")
    given = in_force(*flags, server_args="--dtype auto --enforce-eager").server_args
    assert given == {"--seed": ["2"], "--dtype": None, "--enforce-eager": []}


def test_mappings_add_up_and_other_settings_are_replaced():
    settings = in_force(
        *("env={A: 1, B: 1}", "env={B: 2}", "env.C=3"),
        *("workload.turns=3", "workload={kind: multi-turn}"),
        *("objective={p99_ttft_ms: 1}", "objective={p99_tpot_ms: 2}"),
        *("concurrency=[1, 2]", "concurrency=4"),
    )
    assert settings.env == {"A": "1", "B": "2", "C": "3"}
    assert (settings.workload.kind, settings.workload.turns) == ("multi-turn", 3)
    assert settings.objective == {"p99_ttft_ms": 1, "p99_tpot_ms": 2}
    assert settings.concurrency == [4]


@pytest.mark.parametrize("flags", [("tp=2", "tp.x=1"), ("env=A", "env.B=1"), ("workload=[1]", "workload.turns=2")])
def test_a_value_of_the_wrong_shape_is_refused(flags):
    with pytest.raises(InputError, match=f"--set: {flags[0].partition('=')[0]}"):
        in_force(*flags)
