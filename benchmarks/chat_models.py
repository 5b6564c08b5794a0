"""The chat models that are timed: a real one, or Llamas of real shapes with random weights."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

_END, _TURN = "<|end|>", "<|turn|>"
_TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)


class Shape(NamedTuple):
    """A Llama's sizes, by their names in `config.json`."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int


SHAPES = {
    "tiny": Shape(512, 64, 128, 2, 4, 2),
    "135M": Shape(49_152, 576, 1536, 30, 9, 3),  # SmolLM2-135M
    "1B": Shape(128_256, 2048, 8192, 16, 32, 8),  # Llama 3.2 1B
}


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--model`, whose value `chat_model` takes."""
    choices = "a Llama's name or folder, or 135M or 1B for random weights, which need no download"
    parser.add_argument("--model", default=SMOLLM2, help=choices)


@contextmanager
def chat_model(name: str) -> Iterator[str]:
    """What jaxdial and transformers load for `name`. One of `SHAPES` is written for the while."""
    if name not in SHAPES:
        yield name
        return
    with tempfile.TemporaryDirectory() as folder:
        _write_weights(Path(folder), SHAPES[name])
        _write_tokenizer(Path(folder), SHAPES[name].vocab_size)
        yield folder


def _write_weights(folder: Path, shape: Shape) -> None:
    from ml_dtypes import bfloat16
    from safetensors.numpy import save_file

    rng = np.random.default_rng(0)

    def random(size: tuple[int, ...]) -> np.ndarray:
        if len(size) == 1:  # the scale of a normalisation
            return np.ones(size, bfloat16)
        return (rng.standard_normal(size, np.float32) / size[1] ** 0.5).astype(bfloat16)

    weights = {f"model.{name}.weight": random(size) for name, size in _sizes(shape).items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], **shape._asdict()}
    config |= {"max_position_embeddings": 8192, "tie_word_embeddings": True}
    config |= {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0}
    (folder / "config.json").write_text(json.dumps(config))


def _sizes(shape: Shape) -> dict[str, tuple[int, ...]]:
    width, inner = shape.hidden_size, shape.intermediate_size
    keys = width // shape.num_attention_heads * shape.num_key_value_heads
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    layers = range(shape.num_hidden_layers)
    sizes = {f"layers.{n}.{name}": size for n in layers for name, size in layer.items()}
    return sizes | {"embed_tokens": (shape.vocab_size, width), "norm": (width,)}


def _write_tokenizer(folder: Path, size: int) -> None:
    """Text becomes a token per byte. The other tokens are words that only the model writes."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    tokens = [_END, _TURN, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokens += [f"Ġw{index}" for index in range(len(tokens), size)]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([_END, _TURN])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"eos_token": _END, "chat_template": _TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
