"""Item effects against their definition, and the plans that allow for them."""

import jax
import numpy as np
import pytest
from numpyro.handlers import seed, substitute
from numpyro.infer.util import log_density
from scipy.special import expit
from scipy.stats import halfnorm, norm

from benchmarks import simulated_items as simulate
from jaxdial.calibration.models.evidence import Spreads
from jaxdial.calibration.models.items import interactions, item_cells
from jaxdial.calibration.planning import pilots
from jaxdial.calibration.planning.power import (
    Design,
    Prompts,
    noise_of_choices,
    plan_preferences,
    plan_study,
)


@pytest.fixture
def design():
    rng = np.random.default_rng(0)
    return rng.permutation(30) % 3, rng.permutation(30) % 5


def test_interactions_have_their_normal_prior_in_the_samplers_coordinates(design):
    cells, _ = item_cells(*design)

    def effects():
        _, deviations, levels = interactions(cells)
        return deviations + levels[cells.system]

    def values(free):
        return substitute(seed(effects, 0), {"_U": free, "interaction": 0.8})()

    free = np.random.default_rng(0).normal(size=len(cells.counts)).astype("f")
    volume = np.linalg.slogdet(jax.jit(jax.jacfwd(values))(free))[1]
    prior = norm(0, 0.8).logpdf(jax.jit(values)(free)).sum() + halfnorm(0, 1.5).logpdf(0.8)
    found = jax.jit(lambda free: log_density(effects, (), {}, {"_U": free, "interaction": 0.8})[0])
    assert found(free) == pytest.approx(prior + volume, abs=1e-3)


def test_a_plan_for_two_systems_is_that_of_the_sign_test():
    plan = plan_preferences(Design(2, 1), noise_of_choices(0), np.log(0.6 / 0.4), 0.8)
    assert plan.ratings == pytest.approx((2.8016 * 0.5 / 0.1) ** 2, abs=4)


def test_with_ratings_free_of_noise_a_plan_is_a_paired_test_over_prompts():
    plan = plan_study(Design(2, 2), Spreads(1e-6, 0), None, 0.5, 0.8, Prompts(0.5**0.5))
    assert plan.prompts == 34  # a paired t-test's size for an effect of half a standard deviation


@pytest.mark.parametrize("interaction", [0.0, 0.4])
def test_a_pilot_of_preferences_shows_how_much_prompts_matter(interaction):
    rng = np.random.default_rng(0)
    left, right, _, item = pairings = simulate.every_pair(rng, 4, 100, 300, 200)
    quality = rng.normal(0, interaction, (4, 200))
    won = rng.random(len(item)) < expit(quality[left, item] - quality[right, item])
    found = pilots.measure(pairings.preferences(won))
    assert found.interaction == pytest.approx(interaction, abs=0.06)
    assert np.hypot(found.noise, 2**0.5 * found.interaction) == pytest.approx(2, abs=0.01)
