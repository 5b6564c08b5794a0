"""NUTS on the star model, and whether it converged."""

import math
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import MCMC, NUTS

from jaxdial.calibration.star_model import Evidence, approximate_covariances, star_model

CHAINS, WARMUP, DRAWS = 4, 500, 5000

_MAX_R_HAT, _MIN_ESS = 1.01, 400


class Diagnostics(NamedTuple):
    """The worst R-hat and effective sample size over all parameters; None where undefined."""

    r_hat: float | None
    ess: float | None
    divergences: int

    def warnings(self) -> list[str]:
        problems = []
        if self.r_hat is None or self.ess is None:
            problems.append("a diagnostic is undefined")
        if self.r_hat is not None and self.r_hat > _MAX_R_HAT:
            problems.append(f"R-hat is {self.r_hat:.3f}")
        if self.ess is not None and self.ess < _MIN_ESS:
            problems.append(f"the effective sample size is {self.ess:.0f}")
        if self.divergences:
            problems.append(f"{self.divergences} transitions diverged")
        advice = "Do not rely on these figures; try another --seed."
        return (
            [f"The sampler did not converge: {', '.join(problems)}. {advice}"] if problems else []
        )


def sample_qualities(evidence: Evidence, seed: int) -> tuple[NDArray[np.float64], Diagnostics]:
    """Posterior draws of M [draws, systems], on the model's scale."""
    kernel = NUTS(
        star_model,
        dense_mass=[("M",)],
        inverse_mass_matrix=approximate_covariances(evidence),
        adapt_mass_matrix=False,
    )
    sampler = MCMC(
        kernel,
        num_warmup=WARMUP,
        num_samples=DRAWS,
        num_chains=CHAINS,
        chain_method="vectorized",
        progress_bar=False,
    )
    sampler.run(jax.random.key(seed), evidence)
    chains = {
        name: np.asarray(draws, np.float64) for name, draws in sampler.get_samples(True).items()
    }
    divergences = int(np.sum(sampler.get_extra_fields()["diverging"]))
    diagnostics = diagnose(np.concatenate([chains["M"], chains["mu"]], axis=-1), divergences)
    return chains["M"].reshape(CHAINS * DRAWS, -1), diagnostics


def diagnose(chains: NDArray[np.float64], divergences: int) -> Diagnostics:
    """Judge draws [chains, draws, parameters]."""
    with np.errstate(all="ignore"):
        worst = (
            float(np.max(split_gelman_rubin(chains))),
            float(np.min(effective_sample_size(chains))),
        )
    r_hat, ess = (value if math.isfinite(value) else None for value in worst)
    return Diagnostics(r_hat, ess, divergences)
