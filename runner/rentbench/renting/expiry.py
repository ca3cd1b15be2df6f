"""How a rented machine ends itself. SkyPilot keeps it for as long as a job runs there, and the job runs until the
modification time of a file. Each heartbeat moves that time. Only the machine's own clock is compared."""

FILE = "$HOME/.rentbench-lease"
GRACE_S = 600  # past the budget, for a run to end and be copied back


def seconds(idle_timeout_s: float, budget_left_s: float) -> float:
    return min(idle_timeout_s, budget_left_s + GRACE_S)


def renewal(seconds: float) -> str:
    return f'touch -d "{seconds:+.0f} seconds" "{FILE}"'


def job(seconds: float) -> str:
    return f'{renewal(seconds)}; while [ "$(stat -c %Y "{FILE}")" -gt "$(date +%s)" ]; do sleep 2; done'
