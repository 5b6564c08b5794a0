"""A model folder in Hugging Face's format, with random weights and a token per byte."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIAL = ["<|end|>", "<|turn|>", "<|stop|>"]
VOCABULARY = len(SPECIAL) + 256
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role[0] }}:{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>a:{% endif %}"
)
CONFIG = {"model_type": "llama", "vocab_size": VOCABULARY + 2, "max_position_embeddings": 128}
CONFIG |= {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
CONFIG |= {"num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": True}
_LAYER = {"self_attn.q_proj": (16, 16), "self_attn.k_proj": (8, 16), "self_attn.v_proj": (8, 16)}
_LAYER |= {
    "self_attn.o_proj": (16, 16),
    "input_layernorm": (16,),
    "post_attention_layernorm": (16,),
}
_LAYER |= {"mlp.gate_proj": (24, 16), "mlp.up_proj": (24, 16), "mlp.down_proj": (16, 24)}


def write_tokenizer(folder, template=TEMPLATE, merges=()):
    tokens = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = Tokenizer(
        models.BPE({token: index for index, token in enumerate(tokens)}, list(merges))
    )
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not merges)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"eos_token": {"content": SPECIAL[0]}, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_model(folder, template=TEMPLATE, tensors=None, **changes):
    shapes = {f"layers.{n}.{name}": shape for n in range(2) for name, shape in _LAYER.items()}
    shapes |= {"embed_tokens": (CONFIG["vocab_size"], 16), "norm": (16,)} | (tensors or {})
    rng = np.random.default_rng(0)
    weights = {f"model.{n}.weight": rng.normal(0, 0.6, s).astype("f") for n, s in shapes.items()}
    # Replies are to be readable, so the bytes that are no text alone are made unlikely to win.
    weights["model.embed_tokens.weight"][len(SPECIAL) + 94 :] *= 0.05
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    (folder / "generation_config.json").write_text('{"eos_token_id": [0, 2]}')
    write_tokenizer(folder, template)
    return folder
