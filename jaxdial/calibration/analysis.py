"""From a table of ratings to calibrated scores, differences and an audit."""

from collections.abc import Sequence
from typing import Any, overload

import pandas as pd

from jaxdial import __version__
from jaxdial.calibration import audit, results
from jaxdial.calibration.results import Calibration
from jaxdial.errors import JaxdialError
from jaxdial.files import PathLike
from jaxdial.ratings import Ratings, Request, read_ratings
from jaxdial.settings import METHODS

_MAX_DRAWS = 50_000


@overload
def calibrate(
    ratings: PathLike | pd.DataFrame, *, score: str | None = None, **options: Any
) -> Calibration: ...
@overload
def calibrate(
    ratings: PathLike | pd.DataFrame, *, score: list[str] | tuple[str, ...], **options: Any
) -> dict[str, Calibration]: ...
def calibrate(  # type: ignore[misc]
    ratings: PathLike | pd.DataFrame,
    *,
    scale: tuple[float, float] | None = None,
    system: str | None = None,
    annotator: str | None = None,
    score: str | Sequence[str] | None = None,
    turn: str | None = None,
    conversation: str | None = None,
    wide: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    method: str = "paper",
    draws: int | None = None,
    seed: int = 0,
) -> Calibration | dict[str, Calibration]:
    """Estimate each system's score without the biases of those who happened to rate it.

    `ratings` is a file or a DataFrame. `scale` is the lowest and highest possible score, 1 and 4
    by default. `system` to `wide` name columns that do not have the usual names. With a list as
    `score`, the result is a dict with an entry per column. `method` is paper, fitted or ordinal.
    """
    check_sampling(method, draws, seed)
    several = not (score is None or isinstance(score, str))
    scores = [score] if isinstance(score, str) else list(dict.fromkeys(score or ()))
    ends = None if scale is None else (float(scale[0]), float(scale[1]))
    request = Request(ends, system, annotator, scores, turn, conversation, wide, sheet, encoding)
    found = [analyse(one, method, draws, seed) for one in read_ratings(ratings, request)]
    if several:
        return dict(zip(scores or [found[0].question], found, strict=True))
    return found[0]


def check_sampling(method: str, draws: int | None, seed: int) -> None:
    if method not in METHODS:
        raise JaxdialError(f"--method {method}: is unknown. Use {', '.join(METHODS)}.")
    if draws is not None and not 1 <= draws <= _MAX_DRAWS:
        raise JaxdialError(f"--draws {draws}: must be from 1 to {_MAX_DRAWS:,}.")
    if not 0 <= seed < 2**31:
        raise JaxdialError(f"--seed {seed}: must be from 0 to {2**31 - 1}.")


def analyse(ratings: Ratings, method: str, draws: int | None, seed: int) -> Calibration:
    from jaxdial.calibration.methods import fit, usual_effort

    effort = usual_effort(ratings, method, draws)
    posterior = fit(ratings, method, effort, seed)
    systems = results.systems_table(ratings, posterior.scores)
    ranked = pd.DataFrame(posterior.scores, columns=ratings.system_names)[list(systems["name"])]
    annotators = results.annotators_table(ratings, posterior.bias_moments)
    warnings = posterior.diagnostics.warnings() + audit.flaws(ratings)
    low, high = ratings.scale
    return Calibration(
        method=method,
        scale=ratings.scale,
        signature=f"jaxdial:{__version__}|method:{method}|model:{posterior.model}|"
        f"scale:{low:g}..{high:g}|ratings:{len(ratings.score)}|"
        f"nuts:{effort.chains}x{effort.draws}|seed:{seed}",
        warnings=warnings,
        diagnostics=posterior.diagnostics._asdict(),
        skipped=ratings.skipped,
        systems=systems,
        pairs=results.pairs_table(ranked),
        question=ratings.question,
        model=posterior.model,
        spreads=posterior.spreads,
        audit=warnings + audit.remarks(ratings, annotators, method, bias_unit(posterior.model)),
        annotators=annotators,
        draws=ranked,
        ratings=results.ratings_table(ratings),
    )


def bias_unit(model: str) -> str:
    return "points" if model == "star" else "logits"
