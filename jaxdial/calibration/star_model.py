"""The paper's model of star ratings, for system i and annotator j, on a scale of 1 to 4:

    μ_i ~ U(1, 4)      M_i ~ N(μ_i, 1)      B_j ~ N(0, 1)      S_ij ~ N(M_i + B_j, 1)

The biases B are Gaussian, so they integrate out exactly. The posterior of M stays the same, and
the sampler's work no longer grows with the ratings or the annotators.
"""

from typing import NamedTuple

import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

LOW, HIGH = 1.0, 4.0


class Evidence(NamedTuple):
    """All that the ratings say of M: a Gaussian likelihood around `estimate`."""

    estimate: NDArray[np.float64]  # [systems]
    precision: NDArray[np.float64]  # [systems, systems]


def star_model(evidence: Evidence) -> None:
    with numpyro.plate("systems", len(evidence.estimate)):
        mu = numpyro.sample("mu", dist.Uniform(LOW, HIGH))
        quality = numpyro.sample("M", dist.Normal(mu, 1))
    miss = quality - evidence.estimate
    numpyro.factor("S", -0.5 * miss @ evidence.precision @ miss)


def integrate_out_biases(
    system: NDArray[np.intp], annotator: NDArray[np.intp], score: NDArray[np.float64]
) -> Evidence:
    """Given M, one annotator's n scores have covariance I + 11ᵀ, with inverse I − 11ᵀ / (n + 1)."""
    counts = sparse.csr_array((np.ones(len(score)), (system, annotator)))
    shrunk = counts @ sparse.diags_array(1 / (np.bincount(annotator) + 1))
    precision = np.diag(np.bincount(system)) - (shrunk @ counts.T).toarray()
    pull = np.bincount(system, score) - shrunk @ np.bincount(annotator, score)
    return Evidence(np.linalg.solve(precision, pull), precision)


def approximate_covariances(evidence: Evidence) -> dict[tuple[str], ArrayLike]:
    """The posterior's rough shape, for NUTS to steer by. It does not change what is sampled."""
    identity = np.eye(len(evidence.estimate))
    prior_variance = 1 + (HIGH - LOW) ** 2 / 12
    # NUTS moves μ on the logit scale, where its variance is about 2.
    return {
        ("M",): np.linalg.inv(evidence.precision + identity / prior_variance),
        ("mu",): 2 * identity.diagonal(),
    }
