"""Which model a method means for given ratings, and how long it is sampled."""

from jaxdial.calibration.binary_model import fit_binary
from jaxdial.calibration.ordinal_model import fit_ordinal
from jaxdial.calibration.posterior import Posterior
from jaxdial.calibration.sampler import Effort
from jaxdial.calibration.star_model import fit_stars
from jaxdial.ratings import Ratings

_CHAINS, _WARMUP = 4, 300


def usual_effort(ratings: Ratings, method: str, draws: int | None = None) -> Effort:
    """The star models' draws cost the same however many ratings there are, so they get more."""
    usual = (
        1500 if ratings.binary or method == "ordinal" else {"paper": 3000, "fitted": 2000}[method]
    )
    return Effort(_CHAINS, _WARMUP, -(-(draws or usual) // 100) * 100)


def fit(ratings: Ratings, method: str, effort: Effort, seed: int) -> Posterior:
    # With two levels, an ordinal model is the fitted binary one.
    if ratings.binary:
        return fit_binary(ratings, method != "paper", effort, seed)
    if method == "ordinal":
        return fit_ordinal(ratings, effort, seed)
    return fit_stars(ratings, method == "fitted", effort, seed)
