"""Which model a method means for given ratings, and how long it is sampled."""

import math

import numpy as np

from jaxdial.calibration.models.binary import fit_binary
from jaxdial.calibration.models.confounding import confounding_prior
from jaxdial.calibration.models.contrasts import find_contrasts
from jaxdial.calibration.models.evidence import integrate_out_biases
from jaxdial.calibration.models.fitted_star import draw_fitted
from jaxdial.calibration.models.item_star import fit_item_stars
from jaxdial.calibration.models.ordinal import fit_ordinal
from jaxdial.calibration.models.paper_star import draw_paper
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.models.star_posterior import star_posterior
from jaxdial.calibration.sampling.diagnostics import Diagnostics
from jaxdial.calibration.sampling.sampler import SamplerSettings
from jaxdial.ratings import Preferences, Question, Ratings
from jaxdial.support.signatures import Parts

_FEW_LEVELS = 11
_CHAINS, _WARMUP = 4, 300
# The star models' draws cost the same however many ratings there are, so they get more.
_STAR_DRAWS, _USUAL_DRAWS = {"paper": 3000, "fitted": 2000}, 1500
# Few choices leave the spreads vague, which takes longer chains, but their draws are cheap.
_FEW_CHOICES, _DRAWS_FOR_FEW_CHOICES, _DRAWS_FOR_MANY_CHOICES = 2000, 2400, 800


def method_for(ratings: Question, method: str | None) -> str:
    """The method that is used. Without one, `ordinal` takes a few levels and `fitted` the rest."""
    if isinstance(ratings, Preferences):
        return "fitted"
    if method is not None and (method != "paper" or ratings.has_annotators):
        return method
    levels = np.unique(ratings.score)
    stars = np.ptp(ratings.scale) < _FEW_LEVELS and (levels % 1 == 0).all()
    few = len(levels) <= min(_FEW_LEVELS, len(ratings.score) / 2)
    return "ordinal" if (stars or few) and not ratings.binary else "fitted"


def sampler_settings(ratings: Question, method: str, draws: int | None = None) -> SamplerSettings:
    """Choose how long to sample.

    Args:
        ratings: The ratings, whose kind decides the model.
        method: "paper", "fitted" or "ordinal".
        draws: The draws per chain, or None for the model's usual number.

    Returns:
        The settings, with the draws rounded up to a multiple of 100.
    """
    if isinstance(ratings, Preferences):
        few = len(ratings.outcome) <= _FEW_CHOICES
        usual = _DRAWS_FOR_FEW_CHOICES if few else _DRAWS_FOR_MANY_CHOICES
    elif ratings.binary or method == "ordinal" or ratings.item is not None:
        usual = _USUAL_DRAWS
    else:
        usual = _STAR_DRAWS[method]
    return SamplerSettings(_CHAINS, _WARMUP, 100 * math.ceil((draws or usual) / 100))


def fit(ratings: Ratings, method: str, settings: SamplerSettings, seed: int) -> Posterior:
    """Fit the model that a method means for these ratings.

    Args:
        ratings: Scores on a scale, or yes-or-no flags.
        method: "paper", "fitted" or "ordinal".
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The draws of the systems' scores, and what was found of the annotators.
    """
    method = method_for(ratings, method)
    # With two levels, an ordinal model is the fitted binary one.
    if ratings.binary:
        return fit_binary(ratings, method != "paper", settings, seed)
    if method == "ordinal":
        return fit_ordinal(ratings, settings, seed)
    if ratings.item is not None:
        return fit_item_stars(ratings, settings, seed)
    evidence = integrate_out_biases(ratings)
    if method == "paper":
        return star_posterior(ratings, *draw_paper(evidence, settings, seed))
    prior = confounding_prior(ratings, find_contrasts(ratings))
    count = settings.chains * settings.draws
    # The draws are independent, so there is no chain that could fail to converge.
    diagnostics = Diagnostics(r_hat=1.0, ess=float(count), divergences=0)
    return star_posterior(ratings, draw_fitted(evidence, prior.factor, count, seed), diagnostics)


def describe_sampler(ratings: Question, method: str, settings: SamplerSettings) -> Parts:
    """The part of a signature that says how `fit` draws, such as "nuts:4x3000"."""
    stars = isinstance(ratings, Ratings) and not ratings.binary
    if method == "fitted" and stars and ratings.item is None:
        return {"exact": settings.chains * settings.draws}
    return {"nuts": f"{settings.chains}x{settings.draws}"}
