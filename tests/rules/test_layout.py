import pytest
from hypothesis import given
from hypothesis import strategies as st

from rentbench.plugins.plugin_utils.capacity.layout import Layout, every_layout, flaw, needs_expert_parallel
from rentbench.plugins.plugin_utils.config.catalogue import model_shape

AIR = model_shape("cpatonn/GLM-4.5-Air-AWQ-4bit")
counts = st.integers(1, 16)


@pytest.mark.parametrize(
    ("gpus", "tp", "pp", "replicas", "idle"),
    [(8, 1, 1, 8, 0), (8, 4, 1, 2, 0), (8, 8, 1, 1, 0), (4, 1, 2, 2, 0), (8, 3, 1, 2, 2)],
)
def test_replicas_are_gpus_over_tp_times_pp(gpus, tp, pp, replicas, idle):
    assert (Layout(gpus, tp, pp).replicas, Layout(gpus, tp, pp).idle_gpus) == (replicas, idle)


@given(counts, counts, counts)
def test_every_gpu_is_used_or_reported_idle_and_every_replica_has_a_port(gpus, tp, pp):
    layout = Layout(gpus, tp, pp)
    assert layout.replicas * tp * pp + layout.idle_gpus == gpus
    assert layout.idle_gpus < tp * pp
    assert len(set(layout.ports(18000)) - {18000}) == layout.replicas


@given(counts)
def test_every_offered_layout_can_serve(gpus):
    layouts = list(every_layout(gpus, AIR))
    assert Layout(gpus) in layouts
    assert all(layout.replicas and layout.tp in (1, 2, 4, 8, 16) for layout in layouts)


@pytest.mark.parametrize("tp", [3, 6])
def test_heads_that_do_not_split_are_refused_with_the_sizes_that_do(tp):
    assert "Set tp to 1, 2, 4, 8, 16" in flaw(Layout(8, tp), AIR)


@pytest.mark.parametrize(
    ("model", "tp", "needed"),
    [
        ("QuantTrio/Qwen3-Coder-480B-A35B-Instruct-AWQ", 4, False),
        ("QuantTrio/Qwen3-Coder-480B-A35B-Instruct-AWQ", 8, True),
        ("cpatonn/GLM-4.5-Air-AWQ-4bit", 4, False),
        ("cpatonn/GLM-4.5-Air-AWQ-4bit", 8, True),
        ("zai-org/GLM-4.6-FP8", 8, False),
    ],
)
def test_expert_parallelism_is_needed_where_tp_would_cut_a_group(model, tp, needed):
    assert needs_expert_parallel(model_shape(model), tp) is needed
