import json
import random
from pathlib import Path

ROOT = Path(__file__).parent.parent
PETS = ("cat", "dog", "fish", "bird", "horse", "mouse")

# Every feature that a resumed run must restore is on: dropout, a schedule and averaging.
TINY = [
    *("--tokenizer", "words"),
    *("--preset", "small", "--embedding-size", "32", "--encoder-size", "24"),
    *("--decoder-size", "32", "--batch-size", "16", "--learning-rate", "0.005"),
    *("--warmup-steps", "30", "--decay-steps", "1000", "--checkpoint-every", "20"),
    *("--max-context", "32", "--patience", "1000"),
    *("--input-dropout", "0.02", "--output-dropout", "0.02"),
]


def write_dialogues(path, episodes=60, seed=0):
    """Dialogues in which the second reply can only be known from the persona."""
    rng = random.Random(seed)
    path.write_text(
        "".join(
            f"1 your persona: {pet} lover.\n"
            f"2 {rng.choice(['hi', 'hello', 'hey'])} !\thello , how are you ?\n"
            f"3 any pets ?\t{pet} , of course .\n"
            for pet in rng.choices(PETS, k=episodes)
        )
    )
    return path


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def assert_refused(outcome, *fragments):
    """A user's mistake: exit status 2, no results, and one message that holds `fragments`."""
    assert outcome.code == 2
    assert outcome.out == ""
    (message,) = [line for line in outcome.err.splitlines() if line.startswith("error: ")]
    for fragment in fragments:
        assert str(fragment) in message
