"""Tiny models with random weights, as transformers builds and saves them."""

import numpy as np
import pytest
import torch
import transformers

from jaxdial.decoding.decoder import load_decoder
from peer_tests.comparing import assert_same_logits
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
    "gpt2": transformers.GPT2Config(
        **SIZES, n_embd=32, n_head=4, n_layer=2, n_inner=48, activation_function="gelu"
    ),
}
STORED_AS = {"llama 3": torch.bfloat16, "qwen2": torch.float16}


@pytest.mark.parametrize("name", CONFIGS)
def test_logits_from_sharded_files(name, tmp_path):
    torch.manual_seed(0)
    made = transformers.AutoModelForCausalLM.from_config(CONFIGS[name])
    for parameter in made.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    made.to(STORED_AS.get(name, torch.float32)).save_pretrained(tmp_path, max_shard_size="30KB")
    assert not (tmp_path / "model.safetensors").exists()
    write_tokenizer(tmp_path)
    peer = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    tokens = np.random.default_rng(0).integers(0, VOCABULARY, 156).tolist()
    assert_same_logits(load_decoder(tmp_path, "float32"), peer, tokens[:150], tokens[150:])
