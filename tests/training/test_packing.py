"""What a pretrained model is trained on. Nothing here is compiled."""

import numpy as np
import pytest

from jaxdial.conversation.dialogues import Dialogue, examples_of
from jaxdial.dialogues.dialogue_files import Splits
from jaxdial.models.batching import Pair
from jaxdial.models.loading import open_model
from jaxdial.training.pretrained.learner import PretrainedLearner
from jaxdial.training.pretrained.packing import BLOCK, conversation_of, deal, pack
from jaxdial.training.settings import FULL
from tests.models.transformers.tiny import INSTRUCT, TEMPLATE, write_model
from tests.training.helpers import lessons

# As Qwen3's does, it opens a new reply with more than it shows of an earlier one.
BRANCHING = TEMPLATE.replace("<|turn|>a:{% endif", "<|turn|>a:<>{% endif")
DIALOGUES = [
    Dialogue(("dogs",), ("hi", "yo", "pets?", "two <|end|>")),
    Dialogue((), ("a", "skipped", "b", "kept"), frozenset({1})),
    Dialogue((), ("hi", "yo")),
]


def lessons_of(pairs):
    return sorted(
        (context + reply[:place], token)
        for context, reply in pairs
        for place, token in enumerate(reply)
    )


def only_batch(model, dialogues, **settings):
    splits = Splits(dialogues, dialogues)
    learner = PretrainedLearner(model, str(model.folder), splits, FULL.changed(settings))
    (batch,) = learner.batches(np.random.default_rng(0), 0)
    return batch.arrays


@pytest.mark.parametrize("template", [TEMPLATE, INSTRUCT, BRANCHING, None])
def test_each_reply_is_learnt_after_the_prompt_that_decoding_makes(tmp_path, template):
    model = open_model(write_model(tmp_path, template))
    pairs = [model.pair(example.context, example.reply) for example in examples_of(DIALOGUES)]
    assert len(pairs) == 4
    assert lessons(only_batch(model, DIALOGUES)) == lessons_of(pairs)


def test_a_conversation_goes_through_once(tmp_path):
    model = open_model(write_model(tmp_path))
    pairs = [model.pair(example.context, example.reply) for example in examples_of(DIALOGUES[:1])]
    (tree,) = conversation_of(pairs, 128)
    assert tree.tokens.tolist() == pairs[-1].context + pairs[-1].reply[:-1]


def test_long_conversations_are_cut_and_counted(tmp_path, caplog):
    model = open_model(write_model(tmp_path))
    many_turns, long_reply = (
        Dialogue((), ("question", "answer") * 9),
        Dialogue((), ("a", "b" * 999)),
    )
    found = lessons(only_batch(model, [many_turns, long_reply, DIALOGUES[2]], max_context=64))
    assert caplog.messages[0] == "2 of 3 training conversations were cut to 64 tokens"
    assert max(len(seen) for seen, _ in found) == 63
    # The reply that was cut has no end token.
    assert sum(target == model.special.eos[0] for _, target in found) == 9 + 1


@pytest.mark.parametrize("seed", range(5))
def test_an_epoch_holds_every_target_once_in_rows_that_fit(seed):
    rng = np.random.default_rng(seed)

    def text():
        return rng.integers(3, size=rng.integers(1, 60)).tolist()

    pairs = [[Pair(text(), text()) for _ in range(rng.integers(1, 5))] for _ in range(11)]
    steps = deal([conversation_of(own, BLOCK) for own in pairs], 4, rng)
    devices = seed % 3 + 1
    batches = [pack(trees, BLOCK, devices) for trees in steps]
    assert len(batches) == 3
    assert all(b.tokens.shape[1] == BLOCK and len(b.tokens) % devices == 0 for b in batches)
    found = sorted(lesson for batch in batches for lesson in lessons(batch))
    assert found == lessons_of([pair for own in pairs for pair in own])
