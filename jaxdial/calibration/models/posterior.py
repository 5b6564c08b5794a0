"""What fitting any of the models of scores yields."""

from typing import NamedTuple

from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.sampling.diagnostics import Diagnostics
from jaxdial.support.signatures import Parts


class Posterior(NamedTuple):
    """Biases and spreads are on the user's scale in the star models, and in logits otherwise."""

    model: str
    scores: Floats  # [draws, systems] on the user's scale
    bias_moments: Floats | None  # [2, annotators] the mean and the mean square, if there are any
    spreads: dict[str, float]
    diagnostics: Diagnostics
    inference: Parts  # how it was drawn, for the signature
    settled: bool = True  # whether an approximation reached its fixed point

    def warnings(self) -> list[str]:
        """One warning if the fit failed, or none."""
        if not self.settled:
            return ["The approximation did not converge. DO NOT RELY ON THESE FIGURES."]
        return self.diagnostics.warnings()
