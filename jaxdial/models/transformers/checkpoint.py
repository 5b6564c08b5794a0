"""A checkpoint's tensors, checked and laid out as the transformer takes them."""

import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxdial.models.precision import Matrix, as_stored
from jaxdial.models.transformers.architecture import Architecture
from jaxdial.models.transformers.hub import WEIGHTS, WEIGHTS_INDEX, read_object
from jaxdial.models.transformers.network import Affine, Layer, Transformer
from jaxdial.support.errors import JaxdialError
from jaxdial.support.tensors import read_tensors

Tensor = NDArray[Any]

# Constants that older checkpoints saved along with the weights.
_BUFFER = re.compile(r".*\.(attn\.(masked_)?bias|rotary_emb\.inv_freq)")


def weight_files(folder: Path) -> list[Path]:
    if (folder / WEIGHTS).is_file():
        return [folder / WEIGHTS]
    shards = read_object(folder / WEIGHTS_INDEX).get("weight_map")
    if not shards or not isinstance(shards, dict):
        raise JaxdialError(
            f"{folder}: has no {WEIGHTS}. Weights in a pickle (.bin) are never loaded; "
            "convert them to safetensors."
        )
    return sorted({folder / Path(str(shard)).name for shard in shards.values()})


class _Tensors:
    """Each is handed out once, so what is left at the end was not understood."""

    def __init__(self, folder: Path, name: str) -> None:
        self._name = name
        self.left = {
            re.sub(r"^(model|transformer)\.", "", key): tensor
            for path in weight_files(folder)
            for key, tensor in read_tensors(path)[0].items()
            if not _BUFFER.fullmatch(key)
        }

    def take(self, key: str, *shape: int) -> Tensor:
        tensor = self.left.pop(key, None)
        if (
            tensor is None
            or tensor.shape != shape
            or not jnp.issubdtype(tensor.dtype, jnp.floating)
        ):
            found = "missing" if tensor is None else f"{tensor.dtype} {tensor.shape}"
            raise JaxdialError(
                f"{self._name}: {key} is {found}, and config.json calls for floats {shape}."
            )
        return tensor

    def affine(self, key: str, *shape: int, transposed: bool = False) -> Affine:
        """A norm [width] or a product [outputs, inputs], with its bias if it has one."""
        weight = self.take(f"{key}.weight", *(shape[::-1] if transposed else shape))
        bias = self.take(f"{key}.bias", shape[0]) if f"{key}.bias" in self.left else None
        return Affine(weight.T if transposed else weight, bias)


def load_transformer(folder: Path, name: str, shape: Architecture, precision: str) -> Transformer:
    """The weights in `folder`, for products in `precision`. Messages call the model `name`."""
    tensors, gpt2 = _Tensors(folder, name), shape.family == "gpt2"
    read_layer = _gpt2_layer if gpt2 else _llama_layer
    layers = [read_layer(tensors, shape, number) for number in range(shape.layers)]
    final_norm = _read_norm(tensors, shape, "ln_f" if gpt2 else "norm", shape.width)
    positions = tensors.take("wpe.weight", shape.max_positions, shape.width) if gpt2 else None
    tables = _read_tables(tensors, shape)
    if tensors.left:
        raise JaxdialError(f"{name}: what the tensor {min(tensors.left)} does is not implemented.")
    shared = len(tables) == 1 and precision == "float32"
    return Transformer(
        shape,
        precision,
        embedding=None if shared else as_stored(jnp.asarray(tables[0])),
        positions=None if positions is None else jnp.asarray(positions.astype(np.float32)),
        layers=Layer(*(_stacked(part, precision) for part in zip(*layers, strict=True))),
        final_norm=_norm(final_norm),
        output=_matrix(tables[-1].astype(np.float32), precision),
    )


def _read_tables(tensors: _Tensors, shape: Architecture) -> list[Tensor]:
    """The embedding, then the output matrix. Of tied ones, a checkpoint may hold either or both."""
    keys = ["wte.weight" if shape.family == "gpt2" else "embed_tokens.weight", "lm_head.weight"]
    if shape.tied:
        keys = [key for key in keys if key in tensors.left] or keys
    return [tensors.take(key, shape.vocabulary, shape.width) for key in keys]


def _read_norm(tensors: _Tensors, shape: Architecture, key: str, width: int) -> Affine:
    norm = tensors.affine(key, width)
    if shape.family == "gemma3_text":  # which stores the scale less one
        return norm._replace(weight=norm.weight.astype(np.float32) + 1)
    return norm


def _gpt2_layer(tensors: _Tensors, shape: Architecture, layer: int) -> Layer:
    def product(key: str, outputs: int, inputs: int) -> Affine:
        return tensors.affine(f"h.{layer}.{key}", outputs, inputs, transposed=True)

    width = shape.width
    return Layer(
        tensors.affine(f"h.{layer}.ln_1", width),
        product("attn.c_attn", 3 * width, width),
        product("attn.c_proj", width, width),
        tensors.affine(f"h.{layer}.ln_2", width),
        product("mlp.c_fc", shape.inner, width),
        product("mlp.c_proj", width, shape.inner),
    )


def _llama_layer(tensors: _Tensors, shape: Architecture, layer: int) -> Layer:
    def joined(group: str, inputs: int, **outputs: int) -> Affine:
        """Products of one input, as one."""
        parts = [
            tensors.affine(f"layers.{layer}.{group}.{key}_proj", size, inputs)
            for key, size in outputs.items()
        ]
        weight = np.concatenate([part.weight for part in parts])
        return Affine(weight, _biases(parts, np.concatenate))

    def norm(key: str, width: int = shape.width) -> Affine:
        return _read_norm(tensors, shape, f"layers.{layer}.{key}", width)

    queries, keys = shape.heads * shape.head_size, shape.key_heads * shape.head_size
    found = Layer(
        attention_norm=norm("input_layernorm"),
        attention_in=joined("self_attn", shape.width, q=queries, k=keys, v=keys),
        attention_out=joined("self_attn", queries, o=shape.width),
        mlp_norm=norm("post_attention_layernorm"),
        mlp_in=joined("mlp", shape.width, gate=shape.inner, up=shape.inner),
        mlp_out=joined("mlp", shape.inner, down=shape.width),
    )
    if shape.family in ("qwen3", "gemma3_text"):
        found = found._replace(
            query_norm=norm("self_attn.q_norm", shape.head_size),
            key_norm=norm("self_attn.k_norm", shape.head_size),
        )
    if shape.family == "gemma3_text":
        # Its `post_attention_layernorm` stands on the attention's output, not before the MLP.
        found = found._replace(
            attention_out_norm=found.mlp_norm,
            mlp_norm=norm("pre_feedforward_layernorm"),
            mlp_out_norm=norm("post_feedforward_layernorm"),
        )
    return found


def _biases(parts: Any, join: Any) -> Tensor | None:
    if all(part.bias is None for part in parts):
        return None
    biases = [np.zeros(len(p.weight)) if p.bias is None else p.bias for p in parts]
    return join([bias.astype(np.float32) for bias in biases])


def _stacked(layers: tuple[Any, ...], precision: str) -> Any:
    """One array for all layers, so that a loop over them compiles once."""
    if layers[0] is None:
        return None
    weights, biases = np.stack([layer.weight for layer in layers]), _biases(layers, np.stack)
    if weights.ndim == 2:
        return _norm(Affine(weights, biases))
    values, scales = _matrix(weights, precision)
    return Affine(
        Matrix(as_stored(values), scales), None if biases is None else jnp.asarray(biases)
    )


def _norm(norm: Affine) -> Affine:
    return jax.tree.map(lambda tensor: jnp.asarray(tensor.astype(np.float32)), norm)


def _matrix(weights: Tensor, precision: str) -> Matrix:
    """For float32 they stay as stored. 16 bits widen exactly, and halve what a step must read."""
    if precision == "float32":
        return Matrix(jnp.asarray(weights), None)
    return Matrix.of_rows(jnp.asarray(weights), precision)
