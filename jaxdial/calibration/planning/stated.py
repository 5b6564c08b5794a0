"""What a study's ratings will be like, from spreads that the user states in place of a pilot."""

import math

import numpy as np

from jaxdial.calibration.methods import method_for
from jaxdial.calibration.models.evidence import HIGH, LOW
from jaxdial.calibration.planning.pilots import (
    STRENGTHS,
    Expected,
    ExpectedSpreads,
    model_of,
    noise_left,
)
from jaxdial.ratings import Ratings
from jaxdial.ratings.request import Scale
from jaxdial.ratings.scores import BINARY
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import flag_name


def from_stated(given: dict[str, float], scale: Scale | None, method: str | None) -> Expected:
    """Expect the spreads that are `given`, by the names of their flags."""
    kind = set(given) - {"interaction", "taste"}
    if kind not in ({"noise", "bias"}, {"rate"}, {"rate", "bias"}, {"ties"}):
        raise JaxdialError(
            "Pass either a pilot file, or both --noise and --bias for scores, or --rate for "
            "yes-or-no flags, or --ties for preferences."
        )
    if scale and "noise" not in given:
        raise JaxdialError("--scale is for scores. Leave it out.")
    others = {name: given[name] for name in ("bias", "taste", "interaction") if name in given}
    # A rate or a share of ties fixes the whole variance, of which the other spreads are parts.
    explained = sum(spread**2 for spread in others.values())
    if "ties" in given:
        ties = _share("ties", given["ties"], may_be_zero=True)
        method, model, scale = "fitted", "pairwise", STRENGTHS
        # Between close systems a choice's variance is (1 − ties) / 4, and a logit moves it by ¼.
        noise = noise_left(4 * (1 - ties), 2 * explained)
    elif "rate" in given:
        rate = _share("rate", given["rate"], may_be_zero=False)
        method, model, scale = method or "fitted", "binary", BINARY
        noise = noise_left(rate * (1 - rate), explained)
    else:
        scale = _checked(scale or (LOW, HIGH))
        method = method or _usual_method(scale)
        model, noise = model_of(method, binary=False), given["noise"]
    spreads = ExpectedSpreads(noise, **others)
    expected = Expected(method, model, scale, spreads, 2, "interaction" in given)
    # Annotators may be free of bias, and prompts of effect, but no rating is free of noise.
    require_within(expected, **{name: one for name, one in others.items() if one}, noise=noise)
    return expected


def require_within(expected: Expected, **positive: float) -> None:
    """Refuse any of the flags in `positive` whose value does not fit the scale."""
    width = expected.scale[1] - expected.scale[0]
    limit = {
        "binary": "1. For flags it is a share, such as 0.1.",
        "pairwise": f"{width:g}. For preferences it is in logits, where 0.4 wins 60% of choices.",
    }.get(expected.model, f"the width of the scale, {width:g}. Check it, and --scale.")
    for name, value in positive.items():
        if not 1e-9 * width < value <= width:
            raise JaxdialError(f"{flag_name(name)} {value:g}: must be above 0 and at most {limit}")


def _checked(scale: Scale) -> Scale:
    width = scale[1] - scale[0]
    if not (1e-50 < width < 1e50 and math.isfinite(width)):
        raise JaxdialError("--scale: give the lowest score, then the highest.")
    return scale


def _usual_method(scale: Scale) -> str:
    """That which `calibrate` chooses for ratings at the two ends of the scale."""
    nobody = np.zeros(2, np.intp)
    return method_for(Ratings([""], [""], nobody, nobody, np.array(scale, float), scale), None)


def _share(name: str, value: float, may_be_zero: bool) -> float:
    if not (0 < value < 1 or (value == 0 and may_be_zero)):
        raise JaxdialError(f"{flag_name(name)} {value:g}: must lie between 0 and 1, such as 0.3.")
    return value
