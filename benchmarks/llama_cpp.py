"""llama.cpp as a peer, through its own `llama-batched-bench`.

That program decodes several sequences after one shared prompt, and chooses no tokens. So its time
leaves out the sampling that the other peers' times include.
"""

import json
import os
import subprocess
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

from jaxdial.support.tensors import read_tensors

PROGRAM = "llama-batched-bench"
_TYPES = {"float32": "F32", "bfloat16": "BF16", "int8": "Q8_0"}


def write_gguf(model: str, precision: str, path: Path) -> None:
    """Write a Llama model's weights for timing: with no tokenizer, and RoPE's units unpermuted."""
    folder = Path(snapshot_download(model, allow_patterns=["config.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text("utf-8"))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in read_tensors(folder / "model.safetensors")[0].items():
        kind = gguf.GGMLQuantizationType[_TYPES[precision] if tensor.ndim == 2 else "F32"]
        stored = gguf.quantize(tensor.astype(np.float32), kind)
        writer.add_tensor(names.get_name(name, (".weight",)), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def seconds_for(path: Path, prompt: int, replies: int, tokens: int, flags: list[str]) -> float:
    """The time that llama.cpp reports for the prompt and the replies, without loading."""
    context = replies * (prompt + tokens + 256)
    command = [PROGRAM, "-m", path, "-t", os.cpu_count(), "-c", context, "-pps", *flags]
    command += ["-npp", prompt, "-ntg", tokens, "-npl", replies, "--output-format", "jsonl"]
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True)
    (line,) = [line for line in (done.stdout + done.stderr).splitlines() if line.startswith("{")]
    return json.loads(line)["t"]
