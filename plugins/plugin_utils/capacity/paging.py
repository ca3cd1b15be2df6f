"""How vLLM divides its KV cache into blocks, and how many of them a sequence takes.

The layers are sorted into groups of one kind, and every block of the pool can serve any group. So a block is as large
as the largest group needs, and a smaller group wastes the difference. vLLM's own version is `kv_cache_planning.py`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from ..config.model_shape import Attention, Layer, Recurrence
from .options import EngineOptions

_BLOCK_TOKENS = {"cpu": 128, "cuda": 64}
_LATENT_ALIGNMENT = 128  # of the blocks of a hybrid model with latent attention, in tokens
_SIMILAR_COUNTS = 1.5  # kinds of layers that differ by less in number are padded to one group each


class Policy(NamedTuple):
    """When a layer's blocks are freed. Layers must agree on this to share a group."""

    window: int = 0
    chunked: bool = False
    states: int = 0  # the blocks that a recurrent layer holds while its prompt is read; 0 for attention


class _Cache(NamedTuple):
    layer: int
    policy: Policy
    size: float  # bytes on one GPU: for a token, or for a recurrent layer's state


@dataclass(frozen=True)
class Paging:
    """For one engine."""

    groups: Counter[tuple[Policy, int]]  # how many have each policy and number of tokens in a block
    block_bytes: Sequence[float]  # on one GPU of each pipeline stage
    token_shards: int  # the GPUs that share out a sequence's tokens

    def blocks(self, length: int, in_flight: int = 0) -> int:
        """Count the blocks of one sequence. A window is exceeded by the tokens of its prompt that are `in_flight`."""
        return sum(count * self._held(*kind, length, in_flight) for kind, count in self.groups.items())

    def _held(self, policy: Policy, tokens: int, length: int, in_flight: int) -> int:
        if policy.states:
            return policy.states if in_flight else 1
        if policy.chunked:
            return math.ceil(min(policy.window + in_flight, length) / tokens)
        if policy.window:
            return math.ceil(min(policy.window - 1 + in_flight, length) / tokens) + 1
        return math.ceil(length / self.token_shards / tokens)

    @property
    def recurrent(self) -> bool:
        return any(policy.states for policy, _ in self.groups)


def stages(depth: int, pp: int) -> list[range]:
    """Return each stage's layers. Those left over go to the stages before the last, as in `get_pp_indices`."""
    even, spare = divmod(depth, pp)
    sizes = [even + (pp - 1 - spare <= stage < pp - 1) for stage in range(pp)]
    return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def token_bytes(attention: Attention, tp: int, value_bytes: float) -> float:
    """Return a token's size in one layer on one GPU. KV heads are copied where TP exceeds them."""
    return max(1, attention.kv_heads // tp) * attention.head_values * value_bytes + attention.index_bytes


def state_bytes(recurrence: Recurrence, tp: int, options: EngineOptions) -> float:
    """Return the size of a sequence's state in one layer on one GPU."""
    convolution = recurrence.convolution_values + max(recurrence.groups, tp) * recurrence.group_values
    state_value_bytes = options.state_value_bytes or recurrence.state_value_bytes or options.value_bytes
    return (convolution * options.value_bytes + recurrence.state_values * state_value_bytes) / tp


def of(stack: Sequence[Layer], tp: int, pp: int, options: EngineOptions, device: str) -> Paging:
    caches, block = list(_caches(stack, tp, options, device)), options.block_tokens or _BLOCK_TOKENS[device]
    if len({cache.policy for cache in caches}) == 1:
        sizes = [
            block * sum(cache.size for cache in caches if cache.layer in stage) for stage in stages(len(stack), pp)
        ]
        return Paging(Counter({(caches[0].policy, block): 1}), sizes, options.token_shards)

    per_token = max(cache.size for cache in caches if not cache.policy.states)
    if state := max((cache.size for cache in caches if cache.policy.states), default=0):
        latent = any(layer.attention.latent for layer in stack if layer.attention)
        step = max(block, _LATENT_ALIGNMENT) if latent else block
        block = step * math.ceil(state / (step * per_token))  # a block of attention must be able to hold a state
    page = block * per_token
    kinds: dict[tuple[Policy, int], list[int]] = defaultdict(list)
    for cache in caches:
        tokens = block if cache.policy.states or page % (block * cache.size) else int(page // cache.size)
        kinds[cache.policy, tokens].append(cache.layer)
    fewest, most = (pick(map(len, kinds.values())) for pick in (min, max))
    size = most if most < _SIMILAR_COUNTS * fewest else fewest
    counts = Counter({kind: math.ceil(len(layers) / size) for kind, layers in kinds.items()})
    groups = [kinds[kind][first::count] for kind, count in counts.items() for first in range(count)]
    widest = [max(sum(layer in stage for layer in group) for group in groups) for stage in stages(len(stack), pp)]
    return Paging(counts, [page * layers for layers in widest], options.token_shards)


def _caches(stack: Sequence[Layer], tp: int, options: EngineOptions, device: str) -> Iterator[_Cache]:
    windows = {layer.attention.window for layer in stack if layer.attention}
    # vLLM treats every layer as one of full attention when told to, and by default in a model with chunked layers.
    chunked = any(layer.attention.chunked for layer in stack if layer.attention)
    whole = len(windows) > 1 and (options.one_kind_of_cache or (chunked and not options.frees_chunks))
    for index, layer in enumerate(stack):
        if attention := layer.attention:
            policy = Policy() if whole else Policy(attention.window, attention.chunked)
            yield _Cache(index, policy, token_bytes(attention, tp, options.kv_value_bytes))
        if recurrence := layer.recurrence:
            # Prefix caching keeps the state at the last block's end too, and on a GPU one from inside the prompt.
            states = (2 if device == "cpu" else 3) if options.caches_prefixes else 1
            yield _Cache(index, Policy(states=states), state_bytes(recurrence, tp, options))
