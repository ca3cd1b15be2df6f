"""What the planner knows about a model. It is stored in plan.json and passed through Ansible, both as plain data."""

from dataclasses import field

from pydantic import NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

USUAL_VOCABULARY = 150_000  # for a config that states none


@dataclass(frozen=True)
class Attention:
    """What one attention layer keeps for each token."""

    kv_heads: PositiveInt
    head_values: PositiveInt  # a key and a value together, or the one vector of latent attention
    window: NonNegativeInt = 0  # the layer looks back only so many tokens
    chunked: bool = False  # the window is a fixed chunk, and does not slide
    latent: bool = False
    index_bytes: NonNegativeInt = 0  # for the index of sparse attention


@dataclass(frozen=True)
class Recurrence:
    """What one recurrent layer keeps for each sequence, however long it is."""

    state_values: NonNegativeInt
    state_value_bytes: NonNegativeInt  # 0 where they have the model's own type
    convolution_values: NonNegativeInt
    groups: PositiveInt = 1  # of `group_values` each in the convolution; copied where TP exceeds them
    group_values: NonNegativeInt = 0


@dataclass(frozen=True)
class Layer:
    attention: Attention | None = None
    recurrence: Recurrence | None = None


@dataclass(frozen=True)
class Weights:
    """The parts of a checkpoint that a layout treats differently from the rest."""

    embedding_gb: float = 0  # of the input table; the output's is as large
    tied: bool = False  # the two are one
    expert_gb: float = 0  # routed experts
    expert_layers: int = 0
    unsplit_gb: float = 0  # every GPU of a TP group has these whole
    unused_gb: float = 0  # draft layers, which are loaded only for speculative decoding
    draft_layers: int = 0  # that the checkpoint has
    bytes_each: float = 2  # of a weight in the linear layers
    mxfp4: bool = False  # the kernels for such experts pad them
    nvfp4: bool = False  # the activations have four bits too, on a GPU that can multiply those
    active_billions: float = 0  # the weights that one token is multiplied by


@dataclass(frozen=True)
class ModelShape:
    size_gb: float
    layers: PositiveInt  # with full attention. They stand for the whole model where there is no `pattern`.
    heads: PositiveInt
    kv_heads: PositiveInt
    head_dim: PositiveInt
    expert_width: int | None = None
    experts: int | None = None
    active_share: float = 1.0  # of the weights, for one token. It is used where `weights` has no count.
    group_size: int | None = None  # the group size of quantised weights
    context: int | None = None  # the longest sequence that vLLM allows without --hf-overrides
    rope_factor: float = 1  # by which RoPE scaling has multiplied the config's own length in `context`
    yarn_context: int | None = None  # what its YaRN scaling is meant for, where that is longer
    has_text_section: bool = False  # vLLM reads its context from text_config, and ignores the keys outside that
    generated: bool = False  # random weights, made on the host
    aliases: tuple[str, ...] = ()
    width: int = 0
    ffn_width: int = 0  # of the widest dense feed-forward layer
    vocabulary: int = USUAL_VOCABULARY
    experts_per_token: int = 0
    weights: Weights = field(default_factory=Weights)
    kv_dtype: str = ""  # that the checkpoint asks for
    has_vision: bool = False
    kinds: tuple[Layer, ...] = ()
    pattern: tuple[int, ...] = ()  # each layer's place in `kinds`; empty where all have full attention
    unread: str = ""  # what the config has that the planner does not understand
    is_guessed: bool = False  # so little is understood that all but the size stands in for the unknown
    weights_missing: bool = False  # their files are not all there, so `size_gb` is what they should come to
    has_both_formats: bool = False  # its repository has Mistral's weights besides Hugging Face's
    other_task: str = ""  # what it is, if it does not generate text

    @property
    def stack(self) -> list[Layer]:
        plain = [Layer(Attention(self.kv_heads, 2 * self.head_dim))]
        return [self.kinds[kind] for kind in self.pattern] or plain * self.layers

    @property
    def is_unknown(self) -> bool:
        """Whether not even its size is known."""
        return self.is_guessed and not self.size_gb

    @property
    def depth(self) -> int:
        return len(self.pattern) or self.layers
