"""Tiny models with random weights, as transformers builds and saves them."""

import json

import numpy as np
import pytest
import torch
import transformers

from jaxdial.decoding.decoder import load_decoder
from jaxdial.models.batching import Pair
from jaxdial.models.transformers.architecture import read_architecture
from peer_tests.comparing import assert_same_logits, forced_log_prob, save_random
from tests.models.transformers.tiny import VOCABULARY, write_tokenizer

SIZES = {"vocab_size": VOCABULARY + 4, "bos_token_id": 0, "eos_token_id": 0}
LLAMA = SIZES | {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 3}
LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}
CONFIGS = {
    "llama 3": transformers.LlamaConfig(**LLAMA, rope_parameters=LLAMA3_ROPE, head_dim=16),
    "llama with biases": transformers.LlamaConfig(
        **LLAMA, rope_parameters=LINEAR_ROPE, attention_bias=True, mlp_bias=True
    ),
    "qwen2": transformers.Qwen2Config(**LLAMA, tie_word_embeddings=True),
    # Windows shorter and longer than a block of keys, on some layers and on all.
    "qwen3": transformers.Qwen3Config(
        **LLAMA, head_dim=16, use_sliding_window=True, sliding_window=70, max_window_layers=1
    ),
    "mistral": transformers.MistralConfig(**LLAMA, sliding_window=5),
    "gemma 3": transformers.Gemma3TextConfig(
        **LLAMA,
        head_dim=16,
        query_pre_attn_scalar=24,
        sliding_window=20,
        layer_types=["sliding_attention", "full_attention", "sliding_attention"],
        rope_parameters={
            "full_attention": LINEAR_ROPE,
            "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        },
    ),
    "gpt2": transformers.GPT2Config(
        **SIZES, n_embd=32, n_head=4, n_layer=2, n_inner=48, activation_function="gelu"
    ),
}
STORED_AS = {"llama 3": torch.bfloat16, "qwen2": torch.float16, "gemma 3": torch.bfloat16}


@pytest.mark.parametrize("name", CONFIGS)
def test_logits_from_sharded_files(name, tmp_path):
    peer = save_random(CONFIGS[name], tmp_path, STORED_AS.get(name, torch.float32))
    assert not (tmp_path / "model.safetensors").exists()
    write_tokenizer(tmp_path)
    decoder = load_decoder(tmp_path, "float32")
    tokens = np.random.default_rng(0).integers(0, VOCABULARY, 230).tolist()
    assert_same_logits(decoder, peer, tokens[:150], tokens[150:])
    pair = Pair(tokens[:150], tokens[150:])
    assert decoder.score([pair])[0] == pytest.approx(forced_log_prob(peer, *pair), abs=2e-3)


@pytest.mark.parametrize(
    ("kind", "older"),
    [
        (
            transformers.Gemma3TextConfig,
            {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "sliding_window_pattern": 2},
        ),
        (transformers.Gemma3TextConfig, {"rope_theta": 5e5, "rope_local_base_freq": 300.0}),
        (transformers.Qwen3Config, {"use_sliding_window": True, "max_window_layers": 2}),
        (transformers.Qwen2Config, {"sliding_window": 8, "max_window_layers": 1}),
        (transformers.MistralConfig, {"sliding_window": None, "rope_theta": 1e6}),
        (transformers.MistralConfig, {}),
    ],
)
def test_an_older_config_means_what_transformers_makes_of_it(kind, older):
    stated = LLAMA | older | {"model_type": kind.model_type}
    written = json.loads(kind.from_dict(json.loads(json.dumps(stated))).to_json_string(False))
    assert read_architecture(stated, "older") == read_architecture(written, "newer")
