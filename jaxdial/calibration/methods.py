"""Which model suits given ratings, and which one a method means."""

import math

import numpy as np

from jaxdial.calibration.models.levels import fit_levels
from jaxdial.calibration.models.points import fit_points
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.ratings import Preferences, RatedQuestion, Ratings

_FEW_LEVELS = 11
# A slider's scores pile up if this share of some system's lies at the scale's ends.
_PILED_SHARE = 0.1
_CHAINS, _WARMUP = 4, 300
_USUAL_DRAWS, _PAPER_STAR_DRAWS, _PAPER_BINARY_DRAWS = 2000, 3000, 1500


def method_for(ratings: RatedQuestion, method: str | None) -> str:
    """The method that is used. Without one, `ordinal` takes a few levels and `fitted` the rest.

    Preferences have one model, and the paper's needs to know the annotators.
    """
    if isinstance(ratings, Preferences):
        return "fitted"
    if method is not None and (method != "paper" or ratings.has_annotators):
        return method
    return "ordinal" if _has_few_levels(ratings) and not ratings.binary else "fitted"


def model_for(ratings: Ratings, method: str) -> str:
    """The model that a method means for these ratings: binary, ordinal, slider or star."""
    if ratings.binary:
        return "binary"
    # Taken as points, scores without any noise would give intervals of no width.
    if method == "ordinal" or (method == "fitted" and _is_constant_by_system(ratings)):
        return "ordinal"
    if method == "fitted" and _piles_up(ratings) and not _has_few_levels(ratings):
        return "slider"
    return "star"


def _has_few_levels(ratings: Ratings) -> bool:
    """Whether the scale has few steps, or people plainly used only a few of them."""
    levels = np.unique(ratings.score)
    stars = np.ptp(ratings.scale) < _FEW_LEVELS and (levels % 1 == 0).all()
    return bool(stars or len(levels) <= min(_FEW_LEVELS, len(ratings.score) / 2))


def _is_constant_by_system(ratings: Ratings) -> bool:
    """Whether each system always got one score. A single rating each shows nothing of the kind."""
    last = np.zeros(ratings.system.max() + 1)
    last[ratings.system] = ratings.score
    is_constant = bool((ratings.score == last[ratings.system]).all())
    return is_constant and len(ratings.score) > len(last) and _has_few_levels(ratings)


def _piles_up(ratings: Ratings) -> bool:
    at_an_end = np.bincount(ratings.system, np.isin(ratings.score, ratings.scale))
    return bool(np.any(at_an_end >= _PILED_SHARE * np.bincount(ratings.system)))


def fit(
    ratings: Ratings, method: str | None = None, draws: int | None = None, seed: int = 0
) -> Posterior:
    """Fit the model that a method means for these ratings.

    Args:
        ratings: Scores on a scale, or yes-or-no flags.
        method: "paper", "fitted" or "ordinal". With None, the ratings decide.
        draws: A quarter of the number of draws, as NUTS runs four chains. It is rounded up to a
            multiple of 100. None means the model's usual number.
        seed: The same seed gives the same draws.

    Returns:
        The draws of the systems' scores, and what was found of the annotators.
    """
    method = method_for(ratings, method)
    length = 100 * math.ceil(draws / 100) if draws else None
    if method == "paper":
        return _fit_paper(ratings, length, seed)
    model, count = model_for(ratings, method), _CHAINS * (length or _USUAL_DRAWS)
    if model == "star":
        return fit_points(ratings, count, seed)
    return fit_levels(ratings, model, count, seed)


def _fit_paper(ratings: Ratings, draws: int | None, seed: int) -> Posterior:
    """Only the paper's models need JAX, which takes longer to import than the others to fit."""
    from jaxdial.calibration.models.paper_binary import fit_paper_binary
    from jaxdial.calibration.models.paper_star import fit_paper_star
    from jaxdial.calibration.sampling.sampler import SamplerSettings

    usual = _PAPER_BINARY_DRAWS if ratings.binary else _PAPER_STAR_DRAWS
    settings = SamplerSettings(_CHAINS, _WARMUP, draws or usual, may_lengthen=draws is None)
    return (fit_paper_binary if ratings.binary else fit_paper_star)(ratings, settings, seed)
