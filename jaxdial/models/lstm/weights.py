"""The encoder-decoder's parameters as a flat dict, whose names are part of the file formats."""

from collections.abc import Mapping
from typing import Any

import jax
from flax import nnx
from jax import Array

from jaxdial.models.lstm.network import Seq2Seq
from jaxdial.models.lstm.settings import ModelSettings

Weights = dict[str, Array]


def initial_weights(settings: ModelSettings, vocabulary_size: int, seed: int) -> Weights:
    return named_weights(Seq2Seq(settings, vocabulary_size, nnx.Rngs(seed)))


def weight_shapes(settings: ModelSettings, vocabulary_size: int) -> dict[str, tuple[int, ...]]:
    skeleton = _skeleton(settings, vocabulary_size)
    return {name: weight.shape for name, weight in named_weights(skeleton).items()}


def assemble(settings: ModelSettings, weights: Mapping[str, Array]) -> Seq2Seq:
    """The model that has these weights. It can be called under `jit` and `grad`."""
    model = _skeleton(settings, len(weights["embedding"]))
    graph, state = nnx.split(model)
    filled = [(path, nnx.Param(weights[_name(path)])) for path, _ in nnx.to_flat_state(state)]
    return nnx.merge(graph, nnx.from_flat_state(filled))


def _skeleton(settings: ModelSettings, vocabulary_size: int) -> Seq2Seq:
    skeleton: Seq2Seq = jax.eval_shape(lambda: Seq2Seq(settings, vocabulary_size, nnx.Rngs(0)))
    return skeleton


def named_weights(model: Seq2Seq) -> Weights:
    return {_name(path): param.get_value() for path, param in nnx.to_flat_state(nnx.state(model))}


def _name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))
