import numpy as np
import pandas as pd
import pytest

from jaxdial.ratings import make_request
from jaxdial.ratings.judged import read_judged
from jaxdial.support.errors import JaxdialError

SCORES = "system,item,rater,score,gpt\na,p,ann,2,3\na,p,bo,3,3\nb,p,,,4\na,q,,,1\nb,q,ann,1,\n"
PAIRS = (
    "left,right,item,winner,gpt,gpt_swapped,left_length,right_length\n"
    "b,a,p,left,left,tie,400,100\n"
    "a,b,q,,right,,100,100\n"
)


@pytest.fixture
def read(tmp_path):
    def run(text, verdicts=None, **flags):
        (tmp_path / "r.csv").write_text(text)
        if verdicts:
            flags["judge_file"] = tmp_path / "j.csv"
            flags["judge_file"].write_text(verdicts)
        return read_judged(tmp_path / "r.csv", make_request(**{"judge": "gpt"} | flags))[0]

    return run


def said(answers):
    columns = answers.item, answers.system, answers.side, answers.value
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        (SCORES, None),
        ("Our study\n\n" + SCORES.replace(",", " ; ").replace("gpt", "GPT"), None),
        (SCORES.replace(",,,", ",,NA,") + "Average,,,2.0,2.75\n", None),
        (SCORES.replace("score", "Human score").replace(",3\n", ",3 - Good\n"), None),
        (
            "system,item,rater,score,gpt\na,p,ann,2,\na,p,bo,3,\nb,q,ann,1,\n"
            "a,p,,,3\nb,p,,,4\na,q,,,1\n",
            None,
        ),
        (
            "system,item,rater,score\na,p,ann,2\na,p,bo,3\nb,q,ann,1\n",
            "item,system,gpt\nq,a,1\np,a,3\np,b,4\n",
        ),
    ],
)
def test_a_verdict_counts_once_wherever_it_stands(read, text, verdicts):
    judged = read(text, verdicts)
    assert (judged.system_names, judged.annotator_names) == (["a", "b"], ["ann", "bo"])
    assert said(judged.people) == [(0, 0, 0, 2), (0, 0, 0, 3), (1, 1, 0, 1)]
    assert said(judged.verdicts) == [(0, 0, 0, 3), (0, 1, 0, 4), (1, 0, 0, 1)]
    assert np.isin(judged.people.case, judged.verdicts.case).sum() == 2


def test_a_pair_is_one_case_in_either_order(read):
    judged = read(PAIRS)
    assert said(judged.people) == [(0, 0, -1, 0)]
    assert said(judged.verdicts) == [(0, 0, -1, 0), (0, 0, 1, 0.5)]
    assert judged.people.length.tolist() == pytest.approx([-2])
    shown = judged.as_question(judged.people)
    assert (shown.left[0], shown.right[0], shown.outcome[0]) == (1, 0, 1)


def test_arenas_tables_are_read_as_without_a_judge(read):
    people = (
        "question_id,model_a,model_b,judge,winner_model_a,winner_model_b,winner_tie\n"
        "p,oak,elm,user1,1,0,0\nq,oak,elm,user2,0,0,1\n"
    )
    verdicts = "question_id,model_a,model_b,winner\np,elm,oak,model_a\nr,oak,elm,tie (bothbad)\n"
    judged = read(people, verdicts, judge="winner")
    assert (judged.judge, judged.annotator_names) == ("j", ["user1", "user2"])
    assert said(judged.people) == [(0, 0, -1, 0), (1, 0, -1, 0.5)]
    assert said(judged.verdicts) == [(0, 0, 1, 1), (2, 0, -1, 0.5)]


@pytest.mark.parametrize(
    ("texts", "lengths"),
    [
        (["1,024", "16"], [1024, 16]),
        (["1.024", "2\u202f048"], [1024, 2048]),
        (["12.125", "8.5"], [12.125, 8.5]),
        (["long", "n/a"], [np.nan, np.nan]),
    ],
)
def test_lengths_may_have_marks_for_thousands(read, texts, lengths):
    judged = read("system;item;score;gpt;length\na;p;1;1;{}\na;q;1;1;{}\n".format(*texts))
    np.testing.assert_allclose(2**judged.verdicts.length, lengths)
    assert any("no numbers" in one for one in judged.warnings) == ("long" in texts)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_and_columns_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "left": rng.choice(list("abc"), 30),
            "right": rng.choice(list("cde"), 30),
            "item": rng.integers(5, size=30),
            "winner": rng.choice(["left", "tie", "right", None], 30),
            "gpt": rng.choice(["left", "tie", "right", None], 30),
        }
    )
    mixed = table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    one, other = (read_judged(x, make_request(judge="gpt"))[0] for x in (table, mixed))
    assert said(one.people) == said(other.people)
    assert said(one.verdicts) == said(other.verdicts)


def test_what_is_assumed_is_said(read):
    alone = read("system,mine,gpt\na,1,2\nb,2,3\n")
    assert not alone.people.size
    assert "name it with --score" in alone.guesses[0]
    assert "prompt of its own" in alone.guesses[1]
    assert "different verdicts, which were averaged: 1." in read(SCORES + "a,q,,,2\n").warnings[0]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (SCORES, {"judge": "claude"}, "no column is 'claude'.*--judge"),
        (SCORES, {"score": "gpt"}, "cannot have two roles"),
        (SCORES + "b,r,,,9\n", {}, "line 7: the score 9 is off the scale"),
        (SCORES + "b,r,,,I refuse\n", {}, "line 7: the score 'I refuse' is not a number"),
        (SCORES + "b,r,,2,2\n", {}, "line 7: has a rating but no annotator"),
        (SCORES + "b,,,,2\n", {}, "line 7: has a rating but no item"),
        (SCORES, {"score": ["score", "rater"]}, "one --judge for each"),
        (SCORES, {"wide": ["score"]}, "does not go with --wide"),
        ("system,item,score,gpt\na,p,1,\n", {}, "holds no verdict"),
        ("system,item,score,gpt\n", {}, "holds no verdict"),
        ("system,score\na,1\n", {"verdicts": "system,gpt\na,1\n"}, "no column of items"),
        (SCORES, {"verdicts": "system,item,gpt\na,P1,1\n"}, "with 'a' on 'P1', and theirs with"),
        (PAIRS + "a,b,r,,maybe,,1,1\n", {}, "line 4: the winner 'maybe'"),
        (PAIRS, {"scale": (1, 5)}, "--scale is for scores"),
    ],
)
def test_mistakes_are_explained(read, text, flags, message):
    with pytest.raises(JaxdialError, match=message):
        read(text, **flags)
