"""Replay, self-chat, and selecting again."""

import json

import pytest

import jaxdial
from jaxdial.conversation.text import SILENCE
from jaxdial.dialogues import read_dialogues
from tests.helpers import assert_refused, json_lines

STRATEGY = jaxdial.Beam()


def assert_each_reply_follows_from_the_transcript(bot, transcript, speaker, **how):
    texts = [turn["text"] for turn in transcript["turns"]]
    for place, turn in enumerate(transcript["turns"]):
        if turn["speaker"] == speaker:
            history = [SILENCE] * (place % 2 == 0) + texts[:place]
            alone = bot.reply(history, persona=transcript[f"{speaker}_persona"], **how)
            assert turn["text"] == alone.text
            assert turn["candidates"][0]["log_prob"] == pytest.approx(
                alone.candidates[0].log_prob, abs=1e-3
            )


def test_in_replay_a_system_sees_its_own_replies(cli, tiny_model, tmp_path):
    data, saved = tmp_path / "data.txt", tmp_path / "saved.jsonl"
    data.write_text(
        "1 your persona: cat lover.\n2 hi !\tdog\n3 any pets ?\tdog\n4 hey\tdog\n"
        "1 __SILENCE__\tdog\n"
    )
    flags = [
        "--strategy",
        "beam",
        "--data",
        data,
        "--replay",
        "--output",
        saved,
        "--plots",
        tmp_path,
    ]
    report = json.loads(cli("decode", "--model", tiny_model, *flags, "--json").out)
    assert (report["examples"], report["references"]["repeated_replies"]) == (4, 1)
    assert (tmp_path / "likelihood-diversity.png").read_bytes().startswith(b"\x89PNG")
    for transcript in json_lines(saved):
        assert_each_reply_follows_from_the_transcript(
            jaxdial.load(tiny_model), transcript, "system", strategy=STRATEGY
        )
    assert [d.turns[::2] for d in read_dialogues(saved)] == [
        ("hi !", "any pets ?", "hey"),
        (SILENCE,),
    ]
    assert_refused(cli("select", saved), "line 1", "without --replay")


def test_two_systems_chat(cli, tiny_model, dialogues_file, tmp_path):
    flags = ["--strategy", "greedy", "--strategy", "beam", "--partner-select", "fresh", "--json"]
    flags += ["--conversations", 3, "--exchanges", 2, "--data", dialogues_file, "--output"]
    done = cli("decode", "--model", tiny_model, "--self-chat", *flags, tmp_path / "chats.jsonl")
    found = json.loads(done.out)["strategies"]
    assert found["A: greedy"]["candidates"] == 1 < found["B: beam"]["candidates"]
    chats, bot = json_lines(tmp_path / "chats.jsonl"), jaxdial.load(tiny_model)
    assert [chat["turns"][0]["speaker"] for chat in chats] == ["system", "annotator", "system"]
    for chat in chats:
        assert_each_reply_follows_from_the_transcript(
            bot, chat, "system", strategy=jaxdial.Greedy()
        )
        assert_each_reply_follows_from_the_transcript(
            bot, chat, "annotator", strategy=STRATEGY, select="fresh"
        )


def test_selecting_again_equals_decoding_with_that_selector(
    cli, tiny_model, dialogues_file, tmp_path
):
    saved, again = tmp_path / "saved.jsonl", tmp_path / "again.jsonl"
    decode = [
        "decode",
        "--model",
        tiny_model,
        "--strategy",
        "beam",
        "--data",
        dialogues_file,
        "--limit",
        6,
    ]
    cli(*decode, "--output", saved)
    direct = json.loads(cli(*decode, "--select", "mmi:2", "--json").out)
    select = ["select", saved, "--select", "mmi:2"]
    later = json.loads(cli(*select, "--model", tiny_model, "--output", again, "--json").out)
    assert later["signature"] == direct["signature"]
    assert later["strategies"]["beam"] == direct["strategies"]["beam"] | {
        "replies_per_second": None
    }
    assert json_lines(again) != json_lines(saved)
    assert (
        "beam mbr − beam score" in cli("select", again, "--select", "score", "--select", "mbr").out
    )
    assert_refused(cli(*select), "another model")
    saved.write_text(saved.read_text() * 2)
    assert_refused(cli("select", saved), "line 7", "repeated")


def test_the_papers_transcripts_are_a_dialogue_file(reference_data):
    dialogues = read_dialogues(reference_data / "paper/transcripts.jsonl")
    assert len(dialogues) == 203
    assert dialogues[0].persona[1] == "i love to read."
    assert dialogues[0].turns[:2] == (
        "Hello, how are you?",
        "I am good. just got back from a long day.",
    )
