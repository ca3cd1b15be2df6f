"""A layout in words, for plans and reports alike."""


def layout_label(
    replicas: int | None,
    tp: int | None,
    pp: int | None,
    expert_parallel: bool | None,
    dp: int | None = None,
    nodes: int = 1,
    pcp: int | None = None,
) -> str:
    """Write a layout as `2 × TP4`, `1 × TP2 PP4 EP` or `1 × DP8 EP`. An imported run may leave any part unstated."""
    if not tp:
        return f"{replicas} × ?" if replicas else "not stated"
    pipelined, ranked = (pp or 1) > 1, (dp or 1) > 1
    parts = {
        f"TP{tp}": tp > 1 or not (pipelined or ranked),
        f"PP{pp}": pipelined,
        f"DP{dp}": ranked,
        f"PCP{pcp}": pcp,
        "EP": expert_parallel,
    }
    shown = [part for part, applies in parts.items() if applies]
    if nodes > 1:
        shown.append(f"on {nodes} machines")
    return f"{'?' if replicas is None else replicas} × {' '.join(shown)}"
