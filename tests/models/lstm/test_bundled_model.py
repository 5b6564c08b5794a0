from itertools import pairwise

import numpy as np
import pytest

from jaxdial.conversation.dialogues import examples_of
from jaxdial.conversation.text import UNKNOWN
from jaxdial.dialogues import read_dialogues
from jaxdial.models.batching import Pair
from jaxdial.models.lstm.folder import BUNDLED, load_model
from jaxdial.models.lstm.inference import Stepper
from jaxdial.models.lstm.scoring import mean_loss, perplexity
from jaxdial.models.lstm.text import encode_examples
from jaxdial.support.devices import one_device


def test_it_fits_in_twelve_megabytes():
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) <= 12_000_000


@pytest.mark.slow
def test_it_predicts_well_and_needs_its_context_to(reference_data):
    model = load_model(BUNDLED)
    examples = examples_of(read_dialogues(reference_data / "personachat/valid.txt"))
    pairs = encode_examples(model.vocabulary, examples, model.settings.max_context)
    words = np.concatenate([pair.reply[:-1] for pair in pairs])
    assert np.mean(words == UNKNOWN) <= 0.02
    stepper = Stepper.of(model.network)
    sample = [pairs[i] for i in np.random.default_rng(0).permutation(len(pairs))[:1000]]
    true = perplexity(mean_loss(stepper, sample, one_device()))
    assert true == pytest.approx(23.79, abs=0.02)  # this sample's; the whole file has 24.82
    mismatched = [Pair(other.context, pair.reply) for other, pair in pairwise(sample)]
    assert perplexity(mean_loss(stepper, mismatched, one_device())) > 1.6 * true
