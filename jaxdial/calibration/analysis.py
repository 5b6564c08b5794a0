"""From a table of ratings to calibrated scores, differences and an audit."""

import pandas as pd

from jaxdial import __version__
from jaxdial.calibration import audit, results
from jaxdial.calibration.results import Calibration
from jaxdial.calibration.settings import METHODS
from jaxdial.ratings import Ratings
from jaxdial.support.errors import JaxdialError

_MAX_DRAWS = 50_000


def check_sampling(method: str, draws: int | None, seed: int) -> None:
    """Refuse arguments of `analyse` that are out of range, before any file is read."""
    if method not in METHODS:
        raise JaxdialError(f"--method {method}: is unknown. Use {', '.join(METHODS)}.")
    if draws is not None and not 1 <= draws <= _MAX_DRAWS:
        raise JaxdialError(f"--draws {draws}: must be from 1 to {_MAX_DRAWS:,}.")
    if not 0 <= seed < 2**31:
        raise JaxdialError(f"--seed {seed}: must be from 0 to {2**31 - 1}.")


def analyse(ratings: Ratings, method: str, draws: int | None, seed: int) -> Calibration:
    """Fit a model to one question's ratings, and audit them.

    Args:
        ratings: The checked ratings.
        method: One of `METHODS`.
        draws: The number of draws in each chain, or None for the model's usual number.
        seed: Seeds the sampler.

    Returns:
        The scores, the differences between them and the audit.
    """
    from jaxdial.calibration.methods import describe_sampler, fit, sampler_settings

    settings = sampler_settings(ratings, method, draws)
    posterior = fit(ratings, method, settings, seed)
    systems = results.systems_table(ratings, posterior.scores)
    ranked = pd.DataFrame(posterior.scores, columns=ratings.system_names)[list(systems["name"])]
    annotators = results.annotators_table(ratings, posterior.bias_moments)
    warnings = posterior.diagnostics.warnings() + audit.flaws(ratings)
    low, high = ratings.scale
    direction = "|lower-is-better" if ratings.lower_is_better else ""
    return Calibration(
        guesses=ratings.guesses,
        method=method,
        scale=ratings.scale,
        signature=f"jaxdial:{__version__}|method:{method}|model:{posterior.model}|"
        f"scale:{low:g}..{high:g}{direction}|ratings:{len(ratings.score)}|"
        f"{describe_sampler(ratings, method, settings)}|seed:{seed}",
        warnings=warnings,
        diagnostics=posterior.diagnostics._asdict(),
        skipped=ratings.skipped,
        systems=systems,
        pairs=results.pairs_table(ranked),
        question=ratings.question,
        lower_is_better=ratings.lower_is_better,
        model=posterior.model,
        spreads=posterior.spreads,
        audit=warnings + audit.remarks(ratings, annotators, method, bias_unit(posterior.model)),
        annotators=annotators,
        draws=ranked,
        ratings=results.ratings_table(ratings),
    )


def bias_unit(model: str) -> str:
    """The unit of annotators' biases under `Calibration.model`."""
    return "points" if model == "star" else "logits"
