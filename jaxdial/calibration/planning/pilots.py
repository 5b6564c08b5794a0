"""What a study's ratings will be like, and what a pilot says of that."""

import math
from typing import NamedTuple

import numpy as np

from jaxdial.calibration.methods import method_for
from jaxdial.calibration.models.many_votes import LEAST_NOISE_SHARE
from jaxdial.calibration.models.points import spreads_in_points
from jaxdial.calibration.models.vote_cells import INTERACTION, TASTE, cells_of
from jaxdial.calibration.models.vote_spreads import Residuals, estimate_spreads
from jaxdial.ratings import Preferences, RatedQuestion, Ratings
from jaxdial.ratings.values import TIE
from jaxdial.support.errors import JaxdialError

_LEAST_REPEATS, _SURE_REPEATS = 5, 50
# A lead of 5 logits wins over 99% of choices. A larger one is likelier a percentage.
STRENGTHS = (0.0, 5.0)


class ExpectedSpreads(NamedTuple):
    """Spreads in the units of a result: points, shares of yes, or logits of strength.

    `interaction` is None where the ratings cannot tell it from the noise, which then includes it.
    """

    noise: float
    bias: float = 0.0
    taste: float = 0.0
    interaction: float | None = None


class Expected(NamedTuple):
    """What a study's ratings will be like, with the `method` and `model` that will analyse them."""

    method: str
    model: str
    scale: tuple[float, float]
    spreads: ExpectedSpreads
    systems: int = 2
    has_items: bool = False


def from_pilot(pilot: RatedQuestion, method: str | None, name: str) -> Expected:
    """Expect ratings like those of the `pilot`, which errors call `name`."""
    systems, has_items = max(2, len(pilot.system_names)), pilot.item is not None
    method = method_for(pilot, method)
    if isinstance(pilot, Preferences):
        if _repeats(pilot) < _LEAST_REPEATS or (pilot.outcome == TIE).all():
            problem = "holds too few choices that are no tie"
            raise JaxdialError(f"{name}: {problem}. Pass a larger pilot, or --ties.")
        return Expected(method, "pairwise", STRENGTHS, of_preferences(pilot), systems, has_items)
    cure = f"Pass a larger pilot, or {'--rate' if pilot.binary else '--noise and --bias'}."
    if _repeats(pilot) < _LEAST_REPEATS:
        problem = "too few annotators rate more than once to tell noise from bias"
        raise JaxdialError(f"{name}: {problem}. {cure}")
    if np.ptp(pilot.score) == 0:
        raise JaxdialError(f"{name}: every score is the same, which shows no spread. {cure}")
    model = model_of(method, pilot.binary)
    return Expected(method, model, pilot.scale, of_scores(pilot), systems, has_items)


def model_of(method: str, binary: bool) -> str:
    """`Calibration.model` for scores or flags."""
    if binary:
        return "binary"
    return "ordinal" if method == "ordinal" else "star"


def is_small(pilot: RatedQuestion) -> bool:
    """Whether its spreads are rough."""
    return _repeats(pilot) < _SURE_REPEATS


def _repeats(pilot: RatedQuestion) -> int:
    """How many of the ratings show the noise, once the others have fixed what is estimated."""
    if isinstance(pilot, Preferences):
        return len(pilot.outcome) - len(pilot.system_names) + 1
    return len(pilot.score) - len(pilot.annotator_names)


def noise_left(variance: float, explained: float) -> float:
    """The noise that is left of one rating's `variance` once the `explained` part is taken out."""
    return math.sqrt(max(variance - explained, LEAST_NOISE_SHARE * variance))


def of_scores(ratings: Ratings) -> ExpectedSpreads:
    """The spreads of scores or flags. The ratings of one chat count as far as they differ."""
    found = spreads_in_points(ratings)
    per_chat = 1.0 if ratings.chat is None else np.bincount(ratings.chat)[ratings.chat].mean()
    noise = math.sqrt(found["noise"] ** 2 + per_chat * found.get("conversation", 0) ** 2)
    bias, taste = found.get("bias", 0.0), found.get(TASTE, 0.0)
    return ExpectedSpreads(noise, bias, taste, found.get(INTERACTION))


def of_preferences(choices: Preferences) -> ExpectedSpreads:
    """The spreads of choices, from the residuals of a plain Bradley–Terry fit."""
    residuals = Residuals.of(choices)
    found = estimate_spreads(residuals, cells_of(choices)).mode
    variance = residuals.dispersion / residuals.slopes.mean()
    noise = noise_left(variance, 2 * sum(spread**2 for spread in found.values()))
    return ExpectedSpreads(noise, 0.0, found.get(TASTE, 0.0), found.get(INTERACTION))
