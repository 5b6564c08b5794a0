import gzip
import json
import random

import pytest

from jaxdial import JaxdialError
from jaxdial.conversation.dialogues import Dialogue, examples_of
from jaxdial.conversation.text import SILENCE
from jaxdial.dialogues import read_evaluated, read_splits

WORDS = ["hi", "zoë", '"so"', "1", "{x}", "a|b", "persona:", "\\n", "🙂"]


def random_dialogues(rng):
    def texts(count):
        return tuple(" ".join(rng.choices(WORDS, k=rng.randint(1, 4))) for _ in range(count))

    return [Dialogue(texts(rng.randint(0, 3)), texts(2 * rng.randint(1, 4))) for _ in range(4)]


def parlai(dialogues, extras=False):
    lines = []
    for d in dialogues:
        episode = [f"your persona: {line}" for line in d.persona]
        episode += ["partner's persona: i am not you."] * extras
        pairs = zip(d.turns[::2], d.turns[1::2], strict=True)
        episode += [f"{a}\t{b}" + f"\t\twrong|{b}" * extras for a, b in pairs]
        lines += [f"{number} {line}" for number, line in enumerate(episode, start=1)]
    return "\n".join(lines)


def messages(dialogue):
    turns = [
        {"role": "assistant" if index % 2 else "user", "content": turn}
        for index, turn in enumerate(dialogue.turns)
    ]
    return {"messages": [{"role": "system", "content": "\n".join(dialogue.persona)}, *turns]}


def transfertransfo(dialogue, memory=99):
    utterances = [
        {"history": dialogue.turns[:turn][-memory:], "candidates": ["wrong", dialogue.turns[turn]]}
        for turn in range(1, len(dialogue.turns), 2)
    ]
    return {"personality": dialogue.persona, "utterances": utterances}


def sharegpt(dialogue):
    turns = [
        {"from": "gpt" if index % 2 else "human", "value": turn}
        for index, turn in enumerate(dialogue.turns)
    ]
    return {"id": "x", "system": "\n".join(dialogue.persona), "conversations": turns}


def parlai_log(dialogue):
    """As self-chat writes it: a context for each side, and one model's id for both."""
    own = "\n".join(f"your persona: {line}" for line in dialogue.persona)
    context = [{"id": "context", "text": text} for text in ("your persona: not me.", own)]
    acts = [{"id": "model", "text": turn} for turn in dialogue.turns]
    return {"dialog": list(zip(acts[::2], acts[1::2], strict=True)), "context": context}


WRITERS = [
    parlai,
    lambda ds: parlai(ds, extras=True),
    lambda ds: "\n".join(json.dumps(messages(d), ensure_ascii=False) for d in ds),
    lambda ds: json.dumps([messages(d) for d in ds], indent=2),
    lambda ds: "\n".join(json.dumps(sharegpt(d)) for d in ds),
    lambda ds: "\n".join(json.dumps(parlai_log(d)) for d in ds),
    lambda ds: json.dumps({"train": [transfertransfo(d) for d in ds]}),
    lambda ds: json.dumps([transfertransfo(d, memory=3) for d in ds], indent=1),
]


@pytest.mark.parametrize("seed", range(60))
def test_every_format_reads_alike_however_it_is_saved(tmp_path, seed):
    rng = random.Random(seed)
    dialogues = random_dialogues(rng)
    text = rng.choice(["", "\n"]) + WRITERS[seed % len(WRITERS)](dialogues) + rng.choice(["", "\n"])
    text = text.replace("\n", rng.choice(["\n", "\r\n", "\r", "\n\n", " \n"]))
    content = text.encode(rng.choice(["utf-8", "utf-8-sig"]))
    path = tmp_path / rng.choice(["data.txt", "data.gz"])
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    assert read_evaluated(path) == dialogues


def test_chat_messages_as_apis_write_them(tmp_path):
    said = [
        ("Assistant", "hello"),
        ("user", "hi"),
        ("user", [{"type": "text", "text": "there"}]),
        ("assistant", "yes"),
        ("user", "unanswered"),
    ]
    path = tmp_path / "chat.jsonl"
    path.write_text(json.dumps({"messages": [{"role": r, "content": c} for r, c in said]}))
    assert read_evaluated(path) == [Dialogue((), (SILENCE, "hello", "hi\n\nthere", "yes"))]


def test_a_history_that_does_not_continue_is_context_only(tmp_path):
    utterances = [
        {"history": ["a", "b"], "candidates": ["c"]},
        {"history": ["x", "y", "z"], "candidates": ["w"]},
    ]
    path = tmp_path / "d.json"
    path.write_text(json.dumps([{"personality": [], "utterances": utterances}]))
    found = [(e.history, e.reply) for e in examples_of(read_evaluated(path))]
    assert found == [((SILENCE, "a", "b"), "c"), (("x", "y", "z"), "w")]


def test_splits_are_kept_apart(tmp_path):
    train, valid = Dialogue((), ("a", "b")), Dialogue((), ("c", "d"))
    path = tmp_path / "d.json"
    path.write_text(json.dumps({"valid": [messages(valid)], "train": [messages(train)]}))
    assert read_splits(path) == ([train], [valid])
    assert read_evaluated(path) == [valid]
    path.write_text(json.dumps({"train": [], "test": [messages(valid)]}))
    with pytest.raises(JaxdialError, match="its train split holds no dialogues"):
        read_splits(path)


GOOD = json.dumps(messages(Dialogue((), ("a", "b"))))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.txt", "1 a\tb\n\nc\td", "line 3: does not begin with a number"),
        ("d.txt", "1 a\tb\n2 c    d", "line 2: has no reply"),
        ("d.txt", "1 a\tb\n2 c\t", "line 2: has no reply"),
        ("d.txt", "1 a\tb\n3 c\td", "line 2: is numbered 3"),
        ("d.txt", "1 a\tb\n1 your persona: x", "line 2: this dialogue has no reply"),
        ("d.txt", "1 your persona: a\tb", "line 1: is a persona line, yet holds a tab"),
        ("d.json", f'{{"train": [{GOOD}], "valid": []}}', "its valid split holds no dialogues"),
        ("d.json", f'{{"train": [{GOOD}], "valid": {GOOD}}}', '"valid" must be a list'),
        ("d.tgz", "", "is a tar archive"),
        ("d.txt", " \n", "holds no dialogues"),
        ("d.jsonl", f"{GOOD[:-1]}\n{GOOD}", "line 1: is not valid JSON"),
        ("d.jsonl", f"{GOOD}\n\n{GOOD[:-1]}", "line 3: is not valid JSON"),
        ("d.jsonl", f'{GOOD}\n{{"text": 1}}', "line 2: is not a dialogue"),
        ("d.jsonl", GOOD.replace("user", "chef"), "line 1: message 2 has the role 'chef'"),
        ("d.jsonl", GOOD.replace('"b"', "null"), 'line 1: the "content" of message 3'),
        ("d.jsonl", GOOD.replace("assistant", "user"), "line 1: has no assistant message"),
        ("d.json", f"[\n{GOOD},\n{GOOD}\n{GOOD}]", "line 4: is not valid JSON"),
        ("d.json", f'{{"train": [{GOOD}, 7]}}', "train dialogue 2: is not a dialogue"),
        ("d.json", "[" * 100_000, "line 1: cannot be read"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_file_names_the_place(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(JaxdialError, match=f"{name}.*{message}"):
        read_evaluated(tmp_path / name)


def test_real_files(reference_data):
    valid = read_evaluated(reference_data / "personachat/convai2_valid.txt")
    assert (len(valid), len(list(examples_of(valid)))) == (1000, 7801)
    both = read_evaluated(reference_data / "formats/parlai_both_personas.txt")
    assert len(both) > 10
    assert both == valid[: len(both)]
    path = reference_data / "formats/transfertransfo.json"
    for dialogues, raw in zip(
        read_splits(path), json.loads(path.read_text()).values(), strict=True
    ):
        assert len(dialogues) == len(raw)
        expected = [(u["history"], u["candidates"][-1]) for d in raw for u in d["utterances"]]
        assert [(list(e.history), e.reply) for e in examples_of(dialogues)] == expected


def test_parlais_text_as_pasted_from_a_web_page(tmp_path):
    (tmp_path / "d.txt").write_text("1\xa0your\xa0persona: p\n2\xa0a\tb", "utf-8")
    assert read_evaluated(tmp_path / "d.txt") == [Dialogue(("p",), ("a", "b"))]
