"""The parts of a host's agent that run on the controller here.

The agent has its own copy of the shared types, as it has on a host. So a job reaches it through `wire`, and the runs
that it makes are of the types named here, not those of `rentbench.core`.
"""

from ..collections.ansible_collections.rentbench.gpu.plugins.agent.host import launching
from ..collections.ansible_collections.rentbench.gpu.plugins.agent.host.home import AgentError
from ..collections.ansible_collections.rentbench.gpu.plugins.agent.measuring.client import (
    Execution,
    InstalledClient,
    Watch,
)
from ..collections.ansible_collections.rentbench.gpu.plugins.agent.measuring.feed import (
    Feed,
    RunRequests,
    Tokenize,
    UnsendableError,
)
from ..collections.ansible_collections.rentbench.gpu.plugins.agent.measuring.loop import measure_all
from ..collections.ansible_collections.rentbench.gpu.plugins.agent.measuring.measurement import Measurement
from ..collections.ansible_collections.rentbench.gpu.plugins.agent.measuring.sampler import COUNTERS, Sampler
from ..collections.ansible_collections.rentbench.gpu.plugins.agent.measuring.target import (
    Engine,
    EngineError,
    NoAnswerError,
    Target,
    parse_metrics,
)
from ..collections.ansible_collections.rentbench.gpu.plugins.agent.measuring.tokenizing import blocks_of
from ..collections.ansible_collections.rentbench.gpu.plugins.module_utils import index
from ..collections.ansible_collections.rentbench.gpu.plugins.module_utils.debs import FetchError
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.engines.known import PROFILES
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.shared import validity
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.shared.load_probe import PlannedProbe
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.shared.messages import BenchJob, LoadClient
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.shared.record import (
    Provenance,
    Sent,
    ServerEvidence,
)
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.shared.run_folder import StoredRun
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.shared.schedule import PlannedRun
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.shared.traffic import (
    Pool,
    PooledRequest,
    Prompt,
)
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.shared.trial import Trial
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.shared.tuning import Capacity
from ..collections.ansible_collections.rentbench.gpu.plugins.plugin_utils.traffic.prompts import (
    BYTES_PER_TOKEN,
    as_text,
    most_tokens,
)

__all__ = [
    "BYTES_PER_TOKEN",
    "COUNTERS",
    "PROFILES",
    "AgentError",
    "BenchJob",
    "Capacity",
    "Engine",
    "EngineError",
    "Execution",
    "Feed",
    "FetchError",
    "InstalledClient",
    "LoadClient",
    "Measurement",
    "NoAnswerError",
    "PlannedProbe",
    "PlannedRun",
    "Pool",
    "PooledRequest",
    "Prompt",
    "Provenance",
    "RunRequests",
    "Sampler",
    "Sent",
    "ServerEvidence",
    "StoredRun",
    "Target",
    "Tokenize",
    "Trial",
    "UnsendableError",
    "Watch",
    "as_text",
    "blocks_of",
    "index",
    "launching",
    "measure_all",
    "most_tokens",
    "parse_metrics",
    "validity",
]
