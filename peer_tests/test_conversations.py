"""Whole conversations, as transformers renders, scores and continues them."""

import pytest
import torch
import transformers

import jaxdial
from peer_tests.comparing import forced_log_prob, save_random
from peer_tests.test_architectures import LLAMA
from tests.models.transformers.tiny import INSTRUCT, TEMPLATE, write_sentencepiece

MESSAGES = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hi there"}]
MESSAGES += [{"role": "user", "content": "there"}]


@pytest.fixture(params=[TEMPLATE, INSTRUCT], ids=["plain", "spaced"])
def models(request, tmp_path):
    size = write_sentencepiece(tmp_path, request.param).get_vocab_size()
    peer = save_random(transformers.LlamaConfig(**LLAMA | {"vocab_size": size}), tmp_path)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(tmp_path / "tokenizer.json"),
        eos_token="<|end|>",
        chat_template=request.param,
    )

    def tokens(messages, **how):
        return tokenizer.apply_chat_template(messages, **how)["input_ids"]

    return jaxdial.load(tmp_path), peer, tokens


def test_log_prob_is_that_of_the_reply_in_the_whole_conversation(models):
    bot, peer, tokens = models
    replies, prompt = ["hi there", "there é"], tokens(MESSAGES, add_generation_prompt=True)
    wholes = [tokens([*MESSAGES, {"role": "assistant", "content": text}]) for text in replies]
    expected = [forced_log_prob(peer, prompt, whole[len(prompt) :]) for whole in wholes]
    assert bot.log_prob(replies, MESSAGES) == pytest.approx(expected, abs=1e-3)


def test_the_repetition_penalty_gives_the_same_tokens(models):
    bot, peer, tokens = models
    prompt = tokens(MESSAGES, add_generation_prompt=True)
    settings = {"max_new_tokens": 30, "do_sample": False, "suppress_tokens": [1, 2]}
    plain, penalized = (
        peer.generate(torch.tensor([prompt]), repetition_penalty=penalty, **settings)[0].tolist()
        for penalty in (1.0, 1.5)
    )
    assert plain != penalized
    found = bot.reply(MESSAGES, strategy=jaxdial.Greedy(30, repetition_penalty=1.5))
    assert list(found.chosen.tokens) == [token for token in penalized[len(prompt) :] if token]
