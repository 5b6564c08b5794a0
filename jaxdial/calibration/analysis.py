"""From a table of ratings to calibrated scores, differences and an audit."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxdial.calibration import results
from jaxdial.calibration.audit import scores as audit
from jaxdial.calibration.audit.agreement import agreement
from jaxdial.calibration.judged.analysis import analyse_judged
from jaxdial.calibration.results import Calibration
from jaxdial.calibration.settings import METHODS
from jaxdial.ratings import Judged, Preferences, Question, Ratings
from jaxdial.support.errors import JaxdialError
from jaxdial.support.signatures import signature

if TYPE_CHECKING:
    from jaxdial.calibration.sampling.sampler import SamplerSettings

_MAX_DRAWS = 50_000


def check_sampling(method: str | None, draws: int | None, seed: int) -> None:
    """Refuse arguments of `analyse` that are out of range, before any file is read."""
    if method is not None and method not in METHODS:
        raise JaxdialError(f"--method {method}: is unknown. Use {', '.join(METHODS)}.")
    if draws is not None and not 1 <= draws <= _MAX_DRAWS:
        raise JaxdialError(f"--draws {draws}: must be from 1 to {_MAX_DRAWS:,}.")
    if not 0 <= seed < 2**31:
        raise JaxdialError(f"--seed {seed}: must be from 0 to {2**31 - 1}.")


def analyse(
    ratings: Question | Judged, method: str | None, draws: int | None, seed: int
) -> Calibration:
    """Fit a model to one question's scores or preferences, and audit them.

    Args:
        ratings: The checked ratings, with or without a judge's verdicts.
        method: One of `METHODS`. With None, the ratings decide.
        draws: The number of draws in each chain, or None for the model's usual number.
        seed: Seeds the sampler.

    Returns:
        The scores or strengths, the differences between them and the audit.
    """
    if isinstance(ratings, Judged):
        return analyse_judged(ratings, seed, lambda own: analyse(own, method, draws, seed))
    if isinstance(ratings, Preferences):
        from jaxdial.calibration.pairwise_analysis import analyse_preferences

        return analyse_preferences(ratings, draws, seed)
    from jaxdial.calibration.methods import describe_sampler, method_for, sampler_settings

    method = method_for(ratings, method)
    if method == "paper":
        ratings = replace(ratings, item=None)
    settings = sampler_settings(ratings, method, draws)
    found = _of_scores(ratings, method, settings, seed)
    alpha = agreement(ratings)
    found["audit"] = found["warnings"] + found["audit"] + audit.on_agreement(alpha)
    items = None if ratings.item is None else int(ratings.item.max()) + 1
    low, high = found["scale"]
    parts = {
        "method": method,
        "model": found["model"],
        "scale": f"{low:g}..{high:g}",
        "lower-is-better": ratings.lower_is_better,
        "ratings": len(ratings.annotator),
        "items": items,
    }
    return Calibration(
        guesses=ratings.guesses,
        method=method,
        signature=signature(parts, describe_sampler(ratings, method, settings), {"seed": seed}),
        skipped=ratings.skipped,
        question=ratings.question,
        lower_is_better=ratings.lower_is_better,
        items=items,
        alpha=alpha,
        **found,
    )


def _of_scores(
    ratings: Ratings, method: str, settings: "SamplerSettings", seed: int
) -> dict[str, Any]:
    """The fields of a `Calibration` that depend on the model. `audit` has the remarks alone."""
    from jaxdial.calibration.methods import fit

    posterior = fit(ratings, method, settings, seed)
    systems = results.systems_table(ratings, posterior.scores)
    ranked = pd.DataFrame(posterior.scores, columns=ratings.system_names)[list(systems["name"])]
    annotators = results.annotators_table(ratings, posterior.bias_moments)
    return {
        "model": posterior.model,
        "scale": ratings.scale,
        "warnings": posterior.diagnostics.warnings() + audit.flaws(ratings),
        "audit": audit.remarks(ratings, annotators, method, bias_unit(posterior.model)),
        "diagnostics": posterior.diagnostics._asdict(),
        "spreads": posterior.spreads,
        "systems": systems,
        "pairs": results.pairs_table(ranked),
        "annotators": annotators,
        "draws": ranked,
        "ratings": results.ratings_table(ratings),
    }


def bias_unit(model: str) -> str:
    """The unit of annotators' biases under `Calibration.model`."""
    return "points" if model == "star" else "logits"
