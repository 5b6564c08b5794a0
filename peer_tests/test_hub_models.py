"""Published models, on real dialogue contexts."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
import transformers

from jaxdial import Greedy, IterativeBeam
from jaxdial.conversation.dialogues import Context, examples_of
from jaxdial.decoding.decoder import load_decoder
from jaxdial.dialogues import read_dialogues
from jaxdial.models.batching import pad
from jaxdial.search import search
from peer_tests.comparing import assert_same_logits, forced_log_prob
from peer_tests.conftest import SMOLLM2

GPT2 = "distilbert/distilgpt2"
CONTEXTS = [
    Context(["what do you do for fun?"], ["i have two dogs."]),
    Context(["Hi!", "Hello, zoë. It's 12:30.", "Any pets? 🐕"], []),
]


class Models(NamedTuple):
    decoder: Any
    peer: Any
    tokenizer: Any

    def prompt(self, context):
        """As the docs describe it."""
        history, persona = context
        if not self.tokenizer.chat_template:
            about = f"B says of themselves: {' '.join(persona)}\n\n" * bool(persona)
            turns = "".join(f"{'AB'[n % 2]}: {turn}\n" for n, turn in enumerate(history))
            return self.tokenizer(f"{about}{turns}B:")["input_ids"]
        messages = [{"role": "system", "content": "\n".join(persona)}] * bool(persona)
        messages += [
            {"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(history)
        ]
        return self.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


@pytest.fixture(scope="module", params=[SMOLLM2, GPT2])
def models(request):
    if request.param == SMOLLM2:
        request.getfixturevalue("smollm2")
    return Models(
        load_decoder(request.param, "float32"),
        transformers.AutoModelForCausalLM.from_pretrained(request.param, dtype=torch.float32),
        transformers.AutoTokenizer.from_pretrained(request.param),
    )


@pytest.fixture(scope="module")
def real_contexts():
    if not (folder := os.environ.get("JAXDIAL_TEST_DATA")):
        pytest.skip("JAXDIAL_TEST_DATA does not name the folder of reference data")
    examples = list(examples_of(read_dialogues(Path(folder) / "personachat/convai2_valid.txt")))
    return [examples[n].context for n in np.random.default_rng(0).permutation(len(examples))[:50]]


def test_prompt_tokens_and_logits(models):
    prompts = [models.decoder.model.encode_context(context).tokens for context in CONTEXTS]
    assert prompts == [models.prompt(context) for context in CONTEXTS]
    reply = models.decoder.pair(CONTEXTS[0], "I walk my dogs.").reply
    assert_same_logits(models.decoder, models.peer, prompts[0], reply)


def test_prompt_tokens_of_real_contexts(models, real_contexts):
    for context in real_contexts:
        assert models.decoder.model.encode_context(context).tokens == models.prompt(context)


@pytest.mark.slow
def test_greedy_replies_in_batches_equal_transformers_one_by_one(models, real_contexts):
    ends = list(models.decoder.model.special.eos)
    replies = models.decoder.answer(real_contexts, Greedy(max_length=20), 10)
    for context, reply in zip(real_contexts, replies, strict=True):
        prompt = torch.tensor([models.prompt(context)])
        settings = {"do_sample": False, "eos_token_id": ends, "pad_token_id": ends[0]}
        made = models.peer.generate(prompt, max_new_tokens=20, **settings)[0, prompt.shape[1] :]
        assert (
            reply.text
            == models.tokenizer.decode([t for t in made.tolist() if t not in ends]).strip()
        )


@pytest.mark.slow
def test_candidates_have_the_teacher_forced_log_probability(models):
    model, prompts = models.decoder.model, [models.prompt(context) for context in CONTEXTS]
    padded, strategy = (
        pad(prompts, 2, 256, model.padding),
        IterativeBeam(iterations=7, max_length=12),
    )
    found = search(models.decoder.stepper, padded, strategy, **model.special._asdict())
    assert found.valid.all()
    for row, place in np.ndindex(found.valid.shape):
        tokens = found.tokens[row, place, : found.lengths[row, place]].tolist()
        forced = [
            forced_log_prob(models.peer, prompts[row], [*tokens, e]) for e in model.special.eos
        ]
        assert min(abs(np.array(forced) - float(found.log_probs[row, place]))) < 1e-3
    pair = models.decoder.pair(CONTEXTS[0], "I walk my dogs.")
    assert models.decoder.score([pair])[0] == pytest.approx(
        forced_log_prob(models.peer, *pair), abs=1e-3
    )
