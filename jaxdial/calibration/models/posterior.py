"""What fitting any of the models yields."""

from typing import TYPE_CHECKING, NamedTuple

from jaxdial.calibration.models.evidence import Floats

if TYPE_CHECKING:
    from jaxdial.calibration.sampling.diagnostics import Diagnostics


class Posterior(NamedTuple):
    """Biases and spreads are on the user's scale in the star models, and in logits otherwise."""

    model: str
    scores: Floats  # [draws, systems] on the user's scale
    bias_moments: Floats | None  # [2, annotators] the mean and the mean square, if there are any
    spreads: dict[str, float]
    diagnostics: "Diagnostics"
