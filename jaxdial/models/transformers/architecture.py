"""What a `config.json` asks for. Whatever is not implemented is refused by name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from jaxdial.support.errors import JaxdialError

Config = Mapping[str, Any]

_FULL, _SLIDING = "full_attention", "sliding_attention"
_EVERYTHING = 2**31 - 1

_CLASSES = {
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "gemma3_text": "Gemma3ForCausalLM",
    "gpt2": "GPT2LMHeadModel",
}
# Options that would change the computation, with the values that are implemented.
_IMPLEMENTED: dict[str, list[Any]] = {
    "activation_function": ["gelu_new", "gelu_pytorch_tanh", "gelu_fast", "gelu"],
    "partial_rotary_factor": [1],
    "rope_type": ["default", "linear", "llama3"],
    "rope_interleaved": [False],
    "is_causal": [True],
    "use_bidirectional_attention": [False],
    "attn_logit_softcapping": [],
    "final_logit_softcapping": [],
    "scale_attn_weights": [True],
    "scale_attn_by_inverse_layer_idx": [False],
    "add_cross_attention": [False],
    "pruned_heads": [{}],
    "quantization_config": [],
    "auto_map": [{}],  # code that comes with the model, which is never run
}
# What transformers assumes where a config is silent, if that differs from Llama.
_DEFAULTS: dict[str, Config] = {
    "mistral": {"sliding_window": 4096, "num_key_value_heads": 8},
    "qwen2": {"sliding_window": 4096, "max_window_layers": 28},
    "qwen3": {"sliding_window": 4096, "max_window_layers": 28, "head_dim": 128},
    "gemma3_text": {
        "sliding_window": 4096,
        "sliding_window_pattern": 6,
        "head_dim": 256,
        "num_key_value_heads": 4,
        "query_pre_attn_scalar": 256,
        "rope_theta": 1e6,
        "rope_local_base_freq": 1e4,
        "tie_word_embeddings": True,
    },
    "gpt2": {"tie_word_embeddings": True},
}


class LayerKind(NamedTuple):
    window: int = _EVERYTHING  # a token sees so many tokens, itself included
    frequencies: tuple[float, ...] = ()  # of the rotary positions


@dataclass(frozen=True)
class Architecture:
    """The sizes of a transformer, and what sets its family apart."""

    family: str  # the config's `model_type`
    vocabulary: int
    max_positions: int
    layer_kinds: tuple[LayerKind, ...]  # one for each layer
    width: int
    heads: int
    key_heads: int
    head_size: int
    inner: int
    epsilon: float
    activation: str
    query_scale: float
    tied: bool  # whether the embedding is the output matrix
    embedding_scale: float = 1.0

    @property
    def layers(self) -> int:
        return len(self.layer_kinds)


def read_architecture(config: Config, name: str) -> Architecture:
    """The architecture in the `config.json` of the model called `name`."""
    family = config.get("model_type")
    _require(name, "model_type", family, list(_CLASSES))
    config = {**_DEFAULTS.get(str(family), {}), **config}
    try:
        _require_implemented(name, config)
        for declared in config.get("architectures") or ():
            _require(name, "architectures", declared, [_CLASSES[str(family)]])
        return {"gpt2": _gpt2, "gemma3_text": _gemma3}.get(str(family), _llama)(config, name)
    except JaxdialError:
        raise
    except (KeyError, TypeError, ValueError, ZeroDivisionError, AttributeError) as error:
        raise JaxdialError(
            f"{name}: config.json lacks or misstates {error}. Restore it."
        ) from error


def _require_implemented(name: str, settings: Config) -> None:
    for option, values in _IMPLEMENTED.items():
        if settings.get(option) is not None:
            _require(name, option, settings[option], values)


def _require(name: str, option: str, value: Any, implemented: list[Any]) -> None:
    if value not in implemented:
        choices = f" There is {', '.join(map(repr, implemented))}." if implemented else ""
        raise JaxdialError(f"{name}: {option} = {value!r:.80} is not implemented.{choices}")


def _gpt2(config: Config, name: str) -> Architecture:
    width, heads = int(config["n_embd"]), int(config["n_head"])
    return Architecture(
        family="gpt2",
        vocabulary=int(config["vocab_size"]),
        max_positions=int(config["n_positions"]),
        layer_kinds=(LayerKind(),) * int(config["n_layer"]),
        width=width,
        heads=heads,
        key_heads=heads,
        head_size=width // heads,
        inner=int(config.get("n_inner") or 4 * width),
        epsilon=float(config.get("layer_norm_epsilon", 1e-5)),
        activation="gelu" if config.get("activation_function") == "gelu" else "gelu_tanh",
        query_scale=(width // heads) ** -0.5,
        tied=bool(config["tie_word_embeddings"]),
    )


def _llama(config: Config, name: str) -> Architecture:
    """Llama, and the families that differ from it only in their tensors and their windows."""
    _require(name, "hidden_act", config.get("hidden_act") or "silu", ["silu"])
    width, heads = int(config["hidden_size"]), int(config["num_attention_heads"])
    head_size = int(config.get("head_dim") or width // heads)
    types = _layer_types(config)
    kinds = {kind: _layer_kind(config, name, kind, head_size) for kind in types}
    return Architecture(
        family=config["model_type"],
        vocabulary=int(config["vocab_size"]),
        max_positions=int(config["max_position_embeddings"]),
        layer_kinds=tuple(kinds[kind] for kind in types),
        width=width,
        heads=heads,
        key_heads=int(config.get("num_key_value_heads") or heads),
        head_size=head_size,
        inner=int(config["intermediate_size"]),
        epsilon=float(config.get("rms_norm_eps", 1e-6)),
        activation="silu",
        query_scale=head_size**-0.5,
        tied=bool(config.get("tie_word_embeddings")),
    )


def _gemma3(config: Config, name: str) -> Architecture:
    tanh = "gelu_pytorch_tanh"
    _require(name, "hidden_activation", config.get("hidden_activation") or tanh, [tanh])
    # Gemma 3 does not read `hidden_act`, which some of its configs hold.
    shape = _llama({**config, "hidden_act": None}, name)
    return replace(
        shape,
        activation="gelu_tanh",
        query_scale=float(config["query_pre_attn_scalar"]) ** -0.5,
        embedding_scale=math.sqrt(shape.width),
    )


def _layer_types(config: Config) -> list[str]:
    """Which layers have a sliding window. Newer configs list them; older ones follow a rule."""
    family, layers = config["model_type"], range(int(config["num_hidden_layers"]))
    if listed := config.get("layer_types"):
        if len(listed) != len(layers):
            raise KeyError("layer_types")
        return list(listed)
    if family == "gemma3_text":
        slides = [(layer + 1) % config["sliding_window_pattern"] != 0 for layer in layers]
    elif family in ("qwen2", "qwen3") and config.get("use_sliding_window"):
        slides = [layer >= config["max_window_layers"] for layer in layers]
    else:
        slides = [family == "mistral" for _ in layers]
    return [_SLIDING if sliding else _FULL for sliding in slides]


def _layer_kind(config: Config, name: str, kind: str, head_size: int) -> LayerKind:
    _require(name, "layer_types", kind, [_FULL, _SLIDING])
    rope = _rope_settings(config, kind)
    _require_implemented(name, rope)
    frequencies = tuple(
        _scaled(float(rope["rope_theta"]) ** (-index / head_size), rope)
        for index in range(0, head_size, 2)
    )
    window = config["sliding_window"] if kind == _SLIDING else None
    return LayerKind(int(window or _EVERYTHING), frequencies)


def _rope_settings(config: Config, kind: str) -> dict[str, Any]:
    """Older files spell these `rope_theta` and `rope_scaling`, and call `rope_type` `type`."""
    stated: Any = config.get("rope_scaling") or config.get("rope_parameters") or {}
    theta = config.get("rope_theta", 10_000)
    if config["model_type"] == "gemma3_text" and kind == _SLIDING:
        stated, theta = stated.get(kind, {}), config["rope_local_base_freq"]
    stated = stated.get(kind, stated)
    return {"rope_theta": theta, "rope_type": stated.get("type", "default")} | dict(stated)


def _scaled(frequency: float, rope: Config) -> float:
    """Llama 3 slows the long waves by `factor`, leaves the short ones, and blends in between."""
    if rope["rope_type"] == "default":
        return frequency
    untouched = 0.0
    if rope["rope_type"] == "llama3":
        turns = rope["original_max_position_embeddings"] * frequency / (2 * math.pi)
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        untouched = min(1, max(0, (turns - low) / (high - low)))
    return frequency * (untouched + (1 - untouched) / rope["factor"])
