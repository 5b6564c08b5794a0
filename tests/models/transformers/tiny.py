"""A model folder in Hugging Face's format, with random weights and a token per byte."""

import json
import string

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIAL = ["<|end|>", "<|turn|>", "<|stop|>"]
VOCABULARY = len(SPECIAL) + 256
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role[0] }}:{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>a:{% endif %}"
)
INSTRUCT = (
    "{% for m in messages %}{% if m.role == 'assistant' %}{{ ' ' + m.content + ' ' + eos_token }}"
    "{% else %}[I] {{ m.content }} [/I]{% endif %}{% endfor %}"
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
    return _save(tokenizer, folder, template)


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


def write_sentencepiece(folder, template):
    """A tokenizer as Llama 2 and Mistral have it: a text begins with a space, and has bytes."""
    merges = [("h", "i"), ("▁", "hi"), ("▁", "t"), ("▁t", "h"), ("▁th", "e"), ("r", "e")]
    merges += [("▁the", "re")]
    tokens = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *string.ascii_letters]
    ids = {token: index for index, token in enumerate([*tokens, *map("".join, merges)])}
    tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return _save(tokenizer, folder, template)


def _save(tokenizer, folder, template):
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"eos_token": {"content": SPECIAL[0]}, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return tokenizer
