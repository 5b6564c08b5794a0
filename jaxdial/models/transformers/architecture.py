"""What a `config.json` asks for. Whatever is not implemented is refused by name."""

import math
from collections.abc import Mapping
from typing import Any

from jaxdial.models.transformers.network import Architecture
from jaxdial.support.errors import JaxdialError

Config = Mapping[str, Any]

_CLASSES = {"llama": "LlamaForCausalLM", "qwen2": "Qwen2ForCausalLM", "gpt2": "GPT2LMHeadModel"}
# Options that would change the computation, with the values that are implemented.
_IMPLEMENTED: dict[str, list[Any]] = {
    "hidden_act": ["silu"],
    "activation_function": ["gelu_new", "gelu_pytorch_tanh", "gelu_fast", "gelu"],
    "partial_rotary_factor": [1],
    "rope_type": ["default", "linear", "llama3"],
    "rope_interleaved": [False],
    "use_sliding_window": [False],
    "is_causal": [True],
    "scale_attn_weights": [True],
    "scale_attn_by_inverse_layer_idx": [False],
    "add_cross_attention": [False],
    "pruned_heads": [{}],
    "quantization_config": [],
    "auto_map": [{}],  # code that comes with the model, which is never run
}


def read_architecture(config: Config, name: str) -> Architecture:
    kind = config.get("model_type")
    _require(name, "model_type", kind, list(_CLASSES))
    try:
        rope = _rope_settings(config)
        for option, values in _IMPLEMENTED.items():
            if (value := rope.get(option, config.get(option))) is not None:
                _require(name, option, value, values)
        for declared in config.get("architectures") or ():
            _require(name, "architectures", declared, [_CLASSES[str(kind)]])
        for layer in config.get("layer_types") or ():
            _require(name, "layer_types", layer, ["full_attention"])
        return _gpt2(config) if kind == "gpt2" else _llama(config, rope)
    except JaxdialError:
        raise
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise JaxdialError(
            f"{name}: config.json lacks or misstates {error}. Restore it."
        ) from error


def _require(name: str, option: str, value: Any, implemented: list[Any]) -> None:
    if value not in implemented:
        choices = f" There is {', '.join(map(repr, implemented))}." if implemented else ""
        raise JaxdialError(f"{name}: {option} = {value!r:.80} is not implemented.{choices}")


def _rope_settings(config: Config) -> dict[str, Any]:
    """Older files spell these `rope_theta` and `rope_scaling`, and call the kind `type`."""
    stated = dict(config.get("rope_scaling") or config.get("rope_parameters") or {})
    theta = config.get("rope_theta", 10_000)
    return {"rope_theta": theta, "rope_type": stated.get("type", "default")} | stated


def _gpt2(config: Config) -> Architecture:
    width, heads = int(config["n_embd"]), int(config["n_head"])
    return Architecture(
        family="gpt2",
        vocabulary=int(config["vocab_size"]),
        window=int(config["n_positions"]),
        layers=int(config["n_layer"]),
        width=width,
        heads=heads,
        shared_heads=heads,
        head_size=width // heads,
        inner=int(config.get("n_inner") or 4 * width),
        epsilon=float(config.get("layer_norm_epsilon", 1e-5)),
        exact_gelu=config.get("activation_function") == "gelu",
    )


def _llama(config: Config, rope: Config) -> Architecture:
    width, heads = int(config["hidden_size"]), int(config["num_attention_heads"])
    head_size = int(config.get("head_dim") or width // heads)
    return Architecture(
        family="llama",
        vocabulary=int(config["vocab_size"]),
        window=int(config["max_position_embeddings"]),
        layers=int(config["num_hidden_layers"]),
        width=width,
        heads=heads,
        shared_heads=int(config.get("num_key_value_heads") or heads),
        head_size=head_size,
        inner=int(config["intermediate_size"]),
        epsilon=float(config.get("rms_norm_eps", 1e-6)),
        frequencies=tuple(
            _scaled(float(rope["rope_theta"]) ** (-index / head_size), rope)
            for index in range(0, head_size, 2)
        ),
    )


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
