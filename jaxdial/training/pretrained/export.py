"""Trained weights as a Hugging Face folder, and as a peft adapter."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxdial.models.transformers import hub
from jaxdial.models.transformers.adapters import ALPHA, write_adapter
from jaxdial.models.transformers.architecture import Architecture
from jaxdial.models.transformers.checkpoint import stored_shapes
from jaxdial.models.transformers.layout import (
    Module,
    embedding_name,
    final_norm_name,
    layer_modules,
    long_name,
    short_name,
)
from jaxdial.support.files import write_bytes
from jaxdial.support.tensors import write_tensors
from jaxdial.training.pretrained.weights import factor_names, factors_of, products
from jaxdial.training.update import Weights

if TYPE_CHECKING:
    from jaxdial.models.transformers.language_model import LanguageModel

Tensor = NDArray[Any]


def save_model(folder: Path, source: "LanguageModel", weights: Weights, dtype: str) -> None:
    """Write `source` with other weights, the config last: a folder that has one is complete.

    Args:
        folder: An existing folder.
        source: The model that the run began with. Its tokenizer and its tensors' names are kept.
        weights: All weights, frozen and trained. LoRA's factors are merged in.
        dtype: What the tensors are stored as.
    """
    found = {name: t.astype(dtype, copy=False) for name, t in stored_tensors(source.shape, weights)}
    tensors = {key: found[short_name(key)] for key in stored_shapes(source.folder)}
    write_tensors(folder / hub.WEIGHTS, tensors, {"format": "pt"})
    for path in source.text_files:
        if path.name != hub.CONFIG:
            write_bytes(folder / path.name, path.read_bytes())
    # transformers rounds the weights to the config's type, which older releases call otherwise.
    config = hub.read_object(source.folder / hub.CONFIG) | {"dtype": dtype, "torch_dtype": dtype}
    write_bytes(folder / hub.CONFIG, json.dumps(config, indent=2).encode() + b"\n")


def save_adapter(folder: Path, shape: Architecture, weights: Weights, base: str) -> None:
    """Write the LoRA factors among `weights` into `folder`, as an adapter of the model `base`."""
    factors = {}
    for module in products(shape):
        downs, ups = map(np.asarray, factors_of(weights, module))
        for layer in range(shape.layers):
            factors[long_name(shape, module.name(layer))] = downs[layer], ups[layer]
    write_adapter(folder, factors, base, transposed=shape.family == "gpt2")


def stored_tensors(shape: Architecture, weights: Weights) -> Iterator[tuple[str, Tensor]]:
    """Each tensor as Hugging Face's files hold it, with its short name."""
    arrays = {name: _on_host(array) for name, array in weights.items()}
    yield "lm_head.weight", arrays["output"]
    yield embedding_name(shape), arrays.get("embedding", arrays["output"])
    if "positions" in arrays:
        yield "wpe.weight", arrays["positions"]
    yield f"{final_norm_name(shape)}.weight", _as_in_files(shape, arrays["final_norm.weight"])
    if "final_norm.bias" in arrays:
        yield f"{final_norm_name(shape)}.bias", arrays["final_norm.bias"]
    for part, modules in layer_modules(shape).items():
        rows = slice(0, 0)
        for module in modules:
            rows = slice(rows.stop, rows.stop + module.shape[0])
            for layer in range(shape.layers):
                weight = _merged(arrays[f"{part}.weight"][layer, rows], arrays, module, layer)
                yield f"{module.name(layer)}.weight", _as_in_files(shape, weight)
                if f"{part}.bias" in arrays:
                    yield f"{module.name(layer)}.bias", arrays[f"{part}.bias"][layer, rows]


def _on_host(array: Any) -> Tensor:
    """On a CPU this copies nothing. The network holds bfloat16 as its bits."""
    tensor = np.asarray(array)
    return tensor.view(jnp.bfloat16) if tensor.dtype == np.uint16 else tensor


def _merged(weight: Tensor, arrays: dict[str, Tensor], module: Module, layer: int) -> Tensor:
    if factor_names(module)[0] not in arrays:
        return weight
    down, up = (arrays[name][layer] for name in factor_names(module))
    return weight.astype(np.float32) + ALPHA / len(down) * up @ down


def _as_in_files(shape: Architecture, weight: Tensor) -> Tensor:
    if shape.family == "gemma3_text" and weight.ndim == 1:  # which stores a norm's scale less one
        return weight - 1
    return weight.T if shape.family == "gpt2" else weight
