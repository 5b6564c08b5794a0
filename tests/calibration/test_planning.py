"""Plans against the textbook's sample sizes, and `plan` from Python and as a command."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxdial
from jaxdial.calibration.planning.pilots import of_preferences
from tests.calibration import simulated_votes as simulate
from tests.helpers import ROOT, assert_refused

RATINGS, VOTES = (ROOT / f"examples/simulated_{kind}.csv" for kind in ("ratings", "preferences"))
Z = 2.8016  # the normal quantiles of 97.5% and 80%, summed


def test_complete_blocks_take_the_textbooks_number_whatever_the_biases():
    plan = jaxdial.plan(noise=0.7, bias=3, system_count=3, difference=0.3)
    assert plan.per_system == pytest.approx(2 * (Z * 0.7 / 0.3) ** 2, abs=3)


def test_one_rating_each_is_a_two_sample_test():
    plan = jaxdial.plan(noise=0.6, bias=0.8, per_annotator=1, difference=0.3)
    assert plan.per_system == pytest.approx(2 * (Z * 1.0 / 0.3) ** 2, abs=2)


def test_two_systems_side_by_side_are_a_sign_test():
    plan = jaxdial.plan(ties=0, per_annotator=1, difference=np.log(0.6 / 0.4))
    assert plan.ratings == pytest.approx((Z * 0.5 / 0.1) ** 2, abs=4)


@pytest.mark.parametrize(("spread", "count"), [("interaction", "prompts"), ("taste", "annotators")])
def test_without_noise_it_is_a_paired_test_over_prompts_or_annotators(spread, count):
    each = 2 if count == "prompts" else 20
    stated = {"noise": 1e-6, "bias": 0, spread: 0.5**0.5}
    plan = jaxdial.plan(**stated, per_annotator=each, difference=0.5)
    assert plan[count] == 34  # a paired t-test's size for an effect of half a standard deviation


def test_flags_are_two_proportions():
    stated = jaxdial.plan(rate=0.5, difference=0.1)
    assert stated.per_system == pytest.approx(2 * (Z * 0.5 / 0.1) ** 2, abs=4)
    number, flags = np.arange(3000), np.random.default_rng(0).integers(0, 2, 3000)
    pilot = pd.DataFrame({"system": number % 2, "rater": number // 6, "score": flags})
    measured = jaxdial.plan(pilot, difference=0.1)
    assert (measured["model"], measured.ratings) == ("binary", pytest.approx(stated.ratings, 0.1))


@pytest.mark.parametrize(("interaction", "taste"), [(0, 0), (0.4, 0), (0, 0.4)])
def test_a_pilot_of_preferences_shows_how_much_prompts_and_tastes_matter(interaction, taste):
    rng = np.random.default_rng(0)
    left, right, who, item = pairings = simulate.every_pair(rng, 4, 300, 100, 300)
    suits, likes = rng.normal(0, interaction, (4, 300)), rng.normal(0, taste, (4, 300))
    lead = suits[left, item] - suits[right, item] + likes[left, who] - likes[right, who]
    found = of_preferences(pairings.preferences(rng.random(len(lead)) < expit(lead)))
    assert (found.interaction, found.taste) == pytest.approx((interaction, taste), abs=0.08)


def test_the_method_is_calibrates_and_the_papers_asks_for_more(cli):
    usual, papers = (jaxdial.plan(RATINGS, difference=0.3, method=m) for m in (None, "paper"))
    assert (usual.method, papers.method) == ("ordinal", "paper")
    assert "method:ordinal|model:ordinal" in usual.signature
    assert papers.annotators > 1.5 * usual.annotators
    assert jaxdial.plan(noise=9, bias=8, scale=(0, 100), difference=5).method == "fitted"
    spreads = {name: usual[name] for name in ("noise", "bias", "taste")}
    assert jaxdial.plan(**spreads, system_count=3, difference=0.3) == usual


def test_the_command_prints_what_the_function_returns(cli):
    plan, command = jaxdial.plan(VOTES, difference=0.4), ["plan", VOTES, "--difference", 0.4]
    assert json.loads(cli(*command, "--json").out) == dict(plan)
    assert cli(*command).out.split() == str(plan).split()
    assert cli(*command, "--format", "markdown").out == plan.render("markdown")
    assert plan.render("csv").splitlines()[1].startswith(f"fitted,{plan.annotators},")


def test_fewer_prompts_take_more_choices_until_none_are_enough():
    enough, few = (jaxdial.plan(VOTES, difference=0.4, prompt_count=n) for n in (None, 50))
    assert (enough.prompts, few.prompts) == (enough.ratings / 6, 50)
    assert few.ratings > 1.5 * enough.ratings
    with pytest.raises(jaxdial.JaxdialError, match=r"--prompt-count 10: .* stays at"):
        jaxdial.plan(VOTES, difference=0.4, prompt_count=10)


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ([], "pilot"),
        (["--ties", 30], "--ties 30"),
        (["--rate", 0], "--rate 0"),
        (["--rate", 0.5, "--ties", 0.2], "either a pilot"),
        (["--rate", 0.5, "--power", 80], "--power"),
        (["--rate", 0.5, "--system-count", 1], "--system-count 1"),
        (["--rate", 0.5, "--score", "fun"], "goes with a pilot"),
        (["--noise", 0.1, "--bias", 0, "--scale", 0, 0.2], "--difference"),
        (["--ties", 0.2, "--scale", 1, 5], "--scale"),
        (["--ties", 0.2, "--prompt-count", 50], "--interaction"),
        (["--ties", 0.2, "--interaction", -1], "--interaction -1"),
        (["--ties", 0.2, "--taste", 10], "logits"),
        ([VOTES, "--ties", 0.2], "--ties"),
        ([VOTES, "--item", "none", "--prompt-count", 50], "with items"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(cli, arguments, cure):
    assert_refused(cli("plan", "--difference", 0.4, *arguments), cure)
