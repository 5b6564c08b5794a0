"""The baseline: the paper's star model written out directly. Prints its diagnostics as JSON."""

import json
import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import MCMC, NUTS


def model(system: np.ndarray, annotator: np.ndarray, score: np.ndarray) -> None:
    """μ_i ~ U(1, 4), M_i ~ N(μ_i, 1), B_j ~ N(0, 1), S_ij ~ N(M_i + B_j, 1), from three columns."""
    mu = numpyro.sample("mu", dist.Uniform(1, 4).expand([system.max() + 1]))
    quality = numpyro.sample("M", dist.Normal(mu, 1))
    bias = numpyro.sample("B", dist.Normal().expand([annotator.max() + 1]))
    numpyro.sample("S", dist.Normal(quality[system] + bias[annotator], 1), obs=score)


if __name__ == "__main__":
    numpyro.set_host_device_count(4)  # a thread per chain, its fastest setting on a CPU
    table = pd.read_csv(sys.argv[1])
    sampler = MCMC(NUTS(model), num_warmup=500, num_samples=1000, num_chains=4, progress_bar=False)
    codes = (pd.factorize(table[column])[0] for column in ("system", "annotator"))
    sampler.run(jax.random.key(0), *codes, table["score"].to_numpy())
    chains = np.asarray(sampler.get_samples(group_by_chain=True)["M"])
    found = {"ess": effective_sample_size(chains).min(), "r_hat": split_gelman_rubin(chains).max()}
    print(json.dumps({"diagnostics": {name: float(value) for name, value in found.items()}}))
