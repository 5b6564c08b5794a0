"""A checkpoint's tensors, checked and laid out as the transformer takes them."""

import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxdial.models.precision import Matrix
from jaxdial.models.transformers.hub import WEIGHTS, WEIGHTS_INDEX, read_object
from jaxdial.models.transformers.network import Affine, Architecture, Block, Transformer, as_stored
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


def load_transformer(
    folder: Path, name: str, shape: Architecture, tied: bool, precision: str
) -> Transformer:
    tensors, gpt2 = _Tensors(folder, name), shape.family == "gpt2"
    blocks = [
        (_gpt2_block if gpt2 else _llama_block)(tensors, shape, n) for n in range(shape.layers)
    ]
    final_norm = tensors.affine("ln_f" if gpt2 else "norm", shape.width)
    positions = tensors.take("wpe.weight", shape.window, shape.width) if gpt2 else None
    keys = ["wte.weight" if gpt2 else "embed_tokens.weight", "lm_head.weight"]
    # Of two tied tables, a checkpoint may hold either or both.
    stored = ([key for key in keys if key in tensors.left] or keys) if tied else keys
    tables = [tensors.take(key, shape.vocabulary, shape.width) for key in stored]
    if tensors.left:
        raise JaxdialError(f"{name}: what the tensor {min(tensors.left)} does is not implemented.")
    output = _matrix(tables[-1].astype(np.float32), precision)
    shared = len(tables) == 1 and precision == "float32"
    return Transformer(
        shape,
        precision,
        embedding=None if shared else as_stored(jnp.asarray(tables[0])),
        positions=None if positions is None else jnp.asarray(positions.astype(np.float32)),
        blocks=Block(*(_stacked(part, precision) for part in zip(*blocks, strict=True))),
        final_norm=_norm(final_norm),
        output=output,
    )


def _gpt2_block(tensors: _Tensors, shape: Architecture, layer: int) -> Block:
    def product(key: str, outputs: int, inputs: int) -> Affine:
        return tensors.affine(f"h.{layer}.{key}", outputs, inputs, transposed=True)

    width = shape.width
    return Block(
        tensors.affine(f"h.{layer}.ln_1", width),
        product("attn.c_attn", 3 * width, width),
        product("attn.c_proj", width, width),
        tensors.affine(f"h.{layer}.ln_2", width),
        product("mlp.c_fc", shape.inner, width),
        product("mlp.c_proj", width, shape.inner),
    )


def _llama_block(tensors: _Tensors, shape: Architecture, layer: int) -> Block:
    def joined(inputs: int, **outputs: int) -> Affine:
        """Products of one input, as one."""
        group = "mlp" if {"up", "down"} & outputs.keys() else "self_attn"
        parts = [
            tensors.affine(f"layers.{layer}.{group}.{key}_proj", size, inputs)
            for key, size in outputs.items()
        ]
        return Affine(
            np.concatenate([part.weight for part in parts]), _biases(parts, np.concatenate)
        )

    width, queries, keys = (
        shape.width,
        *(n * shape.head_size for n in (shape.heads, shape.shared_heads)),
    )
    return Block(
        tensors.affine(f"layers.{layer}.input_layernorm", width),
        joined(width, q=queries, k=keys, v=keys),
        joined(queries, o=width),
        tensors.affine(f"layers.{layer}.post_attention_layernorm", width),
        joined(width, gate=shape.inner, up=shape.inner),
        joined(shape.inner, down=width),
    )


def _biases(parts: Any, join: Any) -> Tensor | None:
    if all(part.bias is None for part in parts):
        return None
    biases = [np.zeros(len(p.weight)) if p.bias is None else p.bias for p in parts]
    return join([bias.astype(np.float32) for bias in biases])


def _stacked(layers: tuple[Affine, ...], precision: str) -> Affine:
    """One array for all layers, so that a loop over them compiles once."""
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
