"""The sampler tries again by itself, and advises only what can help."""

import numpy as np
import numpyro
import numpyro.distributions as dist

from jaxdial.calibration.sampling import sampler
from jaxdial.calibration.sampling.diagnostics import Diagnostics
from jaxdial.calibration.sampling.sampler import Problem, SamplerSettings, sample


def walled(steepness):
    """A standard normal with a soft wall at 1, into which long steps crash."""
    x = numpyro.sample("x", dist.Normal())
    numpyro.factor("wall", -steepness * (x - 1).clip(0) ** 2)


def problem(steepness):
    return Problem(walled, steepness, {"x": (np.zeros(()), 1.0)}, acceptance=0.6)


def test_a_run_that_diverges_is_made_again_with_smaller_steps():
    settings = SamplerSettings(2, 200, 1000)
    assert sampler._sample(problem(200.0), settings, 0, strict=False).diagnostics.divergences
    assert sample(problem(200.0), settings, 0).diagnostics.divergences == 0


def test_chains_go_on_until_they_have_mixed_unless_their_length_was_given():
    given = sample(problem(0.0), SamplerSettings(2, 200, 200), 0)
    longer = sample(problem(0.0), SamplerSettings(2, 200, 200, may_lengthen=True), 0)
    assert "more --draws" in given.diagnostics.warnings()[0]
    assert longer.diagnostics.warnings() == []
    assert len(given.draws["x"]) == 400 < len(longer.draws["x"])
    np.testing.assert_array_equal(given.draws["x"][:200], longer.draws["x"][:200])


def test_no_flag_is_advised_against_divergences():
    (warning,) = Diagnostics(1.001, 5000, 1).warnings()
    assert "DO NOT RELY" in warning
    assert "--" not in warning
