"""Fine-tuning with transformers and peft.

It has fused AdamW, PyTorch's fused attention, logits only for the targets, and the fastest of three
ways to lay out a batch. In bfloat16 it has autocast, and frozen weights in that type.
"""

import statistics
from collections.abc import Iterator
from functools import partial

import peft
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from benchmarks.device import allow_tf32, torch_device
from benchmarks.measuring import seconds

Text = dict[str, torch.Tensor]  # the fields of a `Packed` chain of tokens
# Each yields the hidden states of some texts, with those texts, for one backward pass.
States = Iterator[tuple[list[torch.Tensor], list[Text]]]


def _padded(body: torch.nn.Module, texts: list[Text]) -> States:
    # Padding on the right needs no mask, as attention is causal.
    tokens = pad_sequence([text["tokens"] for text in texts], batch_first=True)
    yield list(body(tokens, use_cache=False).last_hidden_state), texts


def _packed(body: torch.nn.Module, texts: list[Text]) -> States:
    # transformers keeps the texts apart where the positions begin again.
    tokens, places = (torch.cat([text[name] for text in texts]) for name in ("tokens", "places"))
    hidden = body(tokens[None], position_ids=places[None], use_cache=False).last_hidden_state[0]
    yield hidden.split([len(text["tokens"]) for text in texts]), texts


def _one_by_one(body: torch.nn.Module, texts: list[Text]) -> States:
    for text in texts:
        yield from _padded(body, [text])


LAYOUTS = {"padded": _padded, "packed": _packed, "one by one": _one_by_one}


def fastest_steps(name: str, listed: list[dict], rank: int, steps: int, precision: str) -> dict:
    """The `layout` that is fastest for the texts `listed`, and its median `seconds` for a step."""
    device = torch_device()
    allow_tf32(True)
    texts = [
        {key: torch.tensor(part, device=device) for key, part in text.items()} for text in listed
    ]
    count = sum(len(text["targets"]) for text in texts)
    mixed = precision == "bfloat16"
    dtype = torch.bfloat16 if rank and mixed else torch.float32
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, attn_implementation="sdpa")
    model.to(device)
    if rank:
        peft.get_peft_model(model, peft.LoraConfig(r=rank, target_modules="all-linear"))
    trained = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 2e-4, weight_decay=0, fused=True)

    def step(layout: str) -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            for states, own in LAYOUTS[layout](model.model, texts):
                before = [one[text["sources"]] for one, text in zip(states, own, strict=True)]
                logits = model.lm_head(torch.cat(before)).float()
                targets = torch.cat([text["targets"] for text in own])
                loss = torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
                (loss / count).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0, foreach=True)
        optimizer.step()

    # The first step of a layout prepares its kernels.
    trials = {one: min(seconds(partial(step, one)) for _ in range(2)) for one in LAYOUTS}
    best = min(trials, key=trials.get)
    times = [seconds(partial(step, best)) for _ in range(steps)]
    return {"layout": best, "seconds": statistics.median(times)}
