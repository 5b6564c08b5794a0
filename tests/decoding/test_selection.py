import pytest

import jaxdial
from jaxdial import Candidate, JaxdialError, Reply
from jaxdial.conversation.dialogues import Context
from jaxdial.decoding.selection import selector_of

CANDIDATES = (
    Candidate("how are you ?", -5, -3, False),
    Candidate("ok", -4, -3.5, False),
    Candidate("i like my dogs", -8, -5, False),
    Candidate("i like my cats too", -9, -5.5, False),
    Candidate("my dogs sleep", -10, -7, False),
)


def chosen(select, history=("hi",), prior=None):
    replies = [Reply("", CANDIDATES), Reply("", ())]
    found, nothing = selector_of(select).select([Context(history, ())] * 2, replies, prior)
    assert (found.candidates, nothing.text) == (CANDIDATES, "")
    return found.text


def test_the_plain_selectors():
    assert [chosen(name) for name in ("score", "Log-Prob", "mbr")] == [
        "how are you ?",
        "ok",
        "i like my dogs",
    ]


def test_mmi_rescores_in_one_batch():
    calls = []

    def prior(texts):
        calls.append(texts)
        return [-30 if "sleep" in text else -5 for text in texts]

    assert (chosen("mmi", prior=prior), chosen("mmi:0.1", prior=prior)) == ("my dogs sleep", "ok")
    assert len(calls) == 2


def test_fresh_avoids_what_either_side_said():
    assert chosen("fresh") == "how are you ?"
    assert chosen("fresh", ["How are you?"]) == "i like my cats too"
    assert chosen("fresh", ["How are you?", "i like my cats too", "oh"]) != "i like my cats too"
    assert chosen("fresh:0", ["How are you?"]) == "how are you ?"


def test_a_users_own_function(tmp_path):
    assert chosen(lambda context, found: len(context.history)) == "ok"
    (path := tmp_path / "mine.py").write_text("def last(context, found): return found[-1]")
    assert chosen(f"{path}:last") == "my dogs sleep"
    label = selector_of(f"{path}:last").label
    path.write_text("def last(context, found): return 'a text'")
    assert selector_of(f"{path}:last").label != label
    with pytest.raises(JaxdialError, match="one of the candidates"):
        chosen(f"{path}:last")


@pytest.mark.parametrize("select", ["best", "mbr:2", "mmi:", "mmi:nan", "fresh:-1", "gone.py:f"])
def test_senseless_selectors(select):
    with pytest.raises(JaxdialError, match=select.partition(":")[0]):
        selector_of(select)


def test_mmi_through_the_responder(tiny_model):
    bot, asked = jaxdial.load(tiny_model), {"history": "hi !", "persona": "cat lover."}
    reply = bot.reply(**asked, strategy=jaxdial.Beam(), select="mmi:2")
    best = max(reply.candidates, key=lambda one: one.log_prob - 2 * bot.log_prob(one.text, []))
    assert reply.chosen == best != reply.candidates[0]


def test_a_contexts_samples_do_not_depend_on_its_batch(tiny_model):
    bot, strategy = jaxdial.load(tiny_model), jaxdial.Sample(4, temperature=30, max_length=6)
    together = bot.reply_batch(["hey !", "hi !", "any pets ? " * 5], strategy=strategy)
    texts = [{one.text for one in reply.candidates} for reply in together]
    assert texts[1] == {one.text for one in bot.reply("hi !", strategy=strategy).candidates}
    assert [len(found) for found in texts] == [4, 4, 4]
    assert not texts[0] & texts[1]
