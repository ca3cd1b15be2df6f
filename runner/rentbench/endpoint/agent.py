"""The parts of a host's agent that run on the controller here.

The agent has its own copy of the shared types, as it has on a host. So a job reaches it through `wire`, and the runs
that it makes are of the types named here, not those of `rentbench.core`.
"""

from ..plugins.agent.host import launching
from ..plugins.agent.host.home import AgentError
from ..plugins.agent.measuring.client import Execution, InstalledClient, Watch
from ..plugins.agent.measuring.feed import Feed, RunRequests, Tokenize, UnsendableError
from ..plugins.agent.measuring.loop import measure_all
from ..plugins.agent.measuring.measurement import Measurement
from ..plugins.agent.measuring.sampler import COUNTERS, Sampler
from ..plugins.agent.measuring.target import Engine, EngineError, NoAnswerError, Target, parse_metrics
from ..plugins.agent.measuring.tokenizing import blocks_of
from ..plugins.module_utils import index
from ..plugins.module_utils.debs import FetchError
from ..plugins.plugin_utils.config.traffic.prompts import BYTES_PER_TOKEN, as_text, most_tokens
from ..plugins.plugin_utils.engines.known import PROFILES
from ..plugins.plugin_utils.protocol.messages import BenchJob, LoadClient
from ..plugins.plugin_utils.protocol.traffic import Pool, PooledRequest, Prompt
from ..plugins.plugin_utils.records import validity
from ..plugins.plugin_utils.records.record import Provenance, Sent, ServerEvidence
from ..plugins.plugin_utils.records.run_folder import StoredRun
from ..plugins.plugin_utils.records.trial import Trial
from ..plugins.plugin_utils.search.load_probe import PlannedProbe
from ..plugins.plugin_utils.search.schedule import PlannedRun
from ..plugins.plugin_utils.search.tuning import Capacity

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
