"""A linear mixed model with known spreads, solved exactly.

    y = X β + Σ_g u_g[member_g] + noise        u_g ~ N(means_g β, spread_g²)

Groups that nest, such as conversations in annotators, are integrated out one level after the
other, at a cost that is linear in the ratings. The other groups and β make one dense system.

Shapes: N ratings, F fixed effects β, D dense coefficients with β last, S right-hand sides.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from jaxdial.calibration.models.evidence import Floats
from jaxdial.ratings.values import Indices

NOISE = "noise"
# The dense coefficients' uncertainty reaches each rating exactly if N × D is below the first
# figure, and else through as many random probes as that allows, but at least the second.
_PROBED_VALUES, _FEWEST_PROBES = 2_000_000, 32


class Group(NamedTuple):
    """Effects with a common spread, one for each member.

    Attributes:
        name: That of the spread.
        member: [N] whose effect each rating has, numbered from 0 without gaps.
        means: [members, F] the effects' prior means in terms of β, or None for 0.
        loading: [N] how much of the effect a rating has, or None for all. Only in dense groups.
    """

    name: str
    member: Indices
    means: sparse.csr_array | None = None
    loading: Floats | None = None

    @property
    def size(self) -> int:
        return int(self.member.max()) + 1


class Observations(NamedTuple):
    """Gaussian observations, and all else that is known of β."""

    values: Floats  # [N] y
    variances: Floats  # [N] the known part of the noise
    design: sparse.csr_array  # [N, F] X
    precision: Floats  # [F, F] of β's prior
    shift: Floats  # [F] that precision times the prior's mean


class Moments(NamedTuple):
    """Means and variances, of the same shape."""

    mean: Floats
    variance: Floats


def indicators(member: Indices, size: int, values: Floats | None = None) -> sparse.csr_array:
    """[N, size] with a 1, or its entry of `values` [N], in each row's column `member`."""
    values = np.ones(len(member)) if values is None else values
    return sparse.csr_array((values, member, np.arange(len(member) + 1)), (len(member), size))


def parents(inner: Group, outer: Group) -> Indices | None:
    """The member of `outer` that each of `inner` lies within, or None if they do not nest."""
    parent = np.zeros(inner.size, np.intp)
    parent[inner.member] = outer.member
    return parent if np.array_equal(parent[inner.member], outer.member) else None


def nestings(groups: Sequence[Group]) -> list[tuple[Group, ...]]:
    """Every choice of groups in which each lies within the next."""
    ordered = sorted(groups, key=lambda group: -group.size)
    pairs = combinations(ordered, 2)
    nests = {
        (inner.name, outer.name) for inner, outer in pairs if parents(inner, outer) is not None
    }
    choices = (one for count in range(len(groups) + 1) for one in combinations(ordered, count))
    return [one for one in choices if all((a.name, b.name) in nests for a, b in pairwise(one))]


class Layout:
    """Where each group's effects are kept. `nested` begins with the innermost group."""

    def __init__(self, nested: Sequence[Group], dense: Sequence[Group], fixed: int) -> None:
        self.nested, self.dense, self.fixed = list(nested), list(dense), fixed
        self.width = sum(group.size for group in dense) + fixed
        self.parents = [group.member for group in nested[:1]]
        for inner, outer in pairwise(nested):
            parent = parents(inner, outer)
            assert parent is not None
            self.parents.append(parent)
        self.columns = [indicators(one.member, one.size, one.loading) for one in dense]
        # Maps from the dense coefficients to a group's prior means, and to its own effects.
        self.means = {group.name: self._means(group) for group in [*nested, *dense]}
        self.effects, start = {}, 0
        for group in dense:
            self.effects[group.name] = indicators(start + np.arange(group.size), self.width)
            start += group.size
        self.deviations = {name: own - self.means[name] for name, own in self.effects.items()}
        self.penalties = {name: (one.T @ one).tocoo() for name, one in self.deviations.items()}

    def _means(self, group: Group) -> sparse.csr_array:
        if group.means is None:
            return sparse.csr_array((group.size, self.width))
        others = sparse.csr_array((group.size, self.width - self.fixed))
        return sparse.hstack([others, group.means], format="csr")


class _Level(NamedTuple):
    """A nested group. Each member sums up the ratings or the members within it."""

    name: str
    parent: Indices  # [inner] the member that each of those belongs to
    average: sparse.csr_array  # [members, inner] their mean, weighted by precision
    variance: float  # spread²
    weights: Floats  # [members] the precision of that mean, with the member's own effect as noise


class Solution:
    """The posterior of all effects at given `spreads`, which may hold `NOISE` too.

    The pull of a rating or a member is the gradient of the log evidence in its effect. A member's
    effect is expected to lie spread² times its pull from its prior mean.

    Attributes:
        coefficients: [D] the posterior mean.
        log_evidence: The log density of the observations, less what the spreads do not change.
    """

    def __init__(self, layout: Layout, seen: Observations, spreads: Mapping[str, float]) -> None:
        self.layout, self.seen, self.spreads = layout, seen, spreads
        self._design = sparse.hstack([*layout.columns, seen.design], format="csr")
        self._weights = 1 / (seen.variances + spreads.get(NOISE, 0) ** 2)
        self._levels: list[_Level] = []
        precision, log_determinant = self._integrate_out_nested()
        precision[-layout.fixed :, -layout.fixed :] += seen.precision
        for group in layout.dense:
            penalty, variance = layout.penalties[group.name], spreads[group.name] ** 2
            precision[penalty.row, penalty.col] += penalty.data / variance
            log_determinant += group.size * np.log(variance)
        self._factor = linalg.cholesky(precision, lower=True, check_finite=False)
        log_determinant += 2 * np.log(self._factor.diagonal()).sum()
        pulls = self._pulls(seen.values[:, None], np.zeros((layout.width, 1)))
        gradient = self._gradient(pulls)[:, 0]
        gradient[-layout.fixed :] += seen.shift
        self.coefficients = self._solve(gradient)
        misfit = seen.values @ pulls[0][:, 0] - gradient @ self.coefficients
        self.log_evidence = float(-(misfit + log_determinant) / 2)

    @property
    def fixed(self) -> tuple[Floats, Floats]:
        """β's posterior mean [F], and the lower Cholesky factor [F, F] of its precision."""
        last = slice(-self.layout.fixed, None)
        return self.coefficients[last], self._factor[last, last].copy()

    def _integrate_out_nested(self) -> tuple[Floats, float]:
        """The ratings' precision [D, D] in the dense coefficients, and log |their covariance|."""
        rows, weights = self._design, self._weights
        terms, log_determinant = [(rows, weights)], -np.log(weights).sum()
        for group, parent in zip(self.layout.nested, self.layout.parents, strict=True):
            variance, total = (
                self.spreads[group.name] ** 2,
                np.bincount(parent, weights).astype(float),
            )
            average = indicators(parent, len(total), weights / total[parent]).T.tocsr()
            rows, weights = average @ rows, total / (1 + variance * total)
            if group.means is None:
                terms.append((rows, weights - total))
            else:
                terms.append((rows, -total))
                rows = rows + self.layout.means[group.name]
                terms.append((rows, weights))
            log_determinant += np.log1p(variance * total).sum()
            self._levels.append(_Level(group.name, parent, average, variance, weights))
        stacked = sparse.vstack([rows for rows, _ in terms], format="csr")
        weighted = stacked.copy()
        weighted.data *= np.repeat(np.concatenate([w for _, w in terms]), np.diff(stacked.indptr))
        return (stacked.T.tocsr() @ weighted).toarray(), float(log_determinant)

    def _pulls(self, values: Floats, coefficients: Floats) -> list[Floats]:
        """Those of the ratings and then of each level, for `values` [N, S] and [D, S]."""
        residuals, means = [values - self._design @ coefficients], []
        for level in self._levels:
            means.append(self.layout.means[level.name] @ coefficients)
            residuals.append(level.average @ residuals[-1] - means[-1])
        pulls, outer = [], np.zeros((1, 1))
        for level in reversed(self._levels):
            pulls.append(level.weights[:, None] * (residuals.pop() - outer))
            outer = (outer + means.pop() + level.variance * pulls[-1])[level.parent]
        return [self._weights[:, None] * (residuals.pop() - outer), *reversed(pulls)]

    def _gradient(self, pulls: list[Floats]) -> Floats:
        """[D, S] that of the log-likelihood in the dense coefficients."""
        gradient = self._design.T @ pulls[0]
        for group, pull in zip(self.layout.nested, pulls[1:], strict=True):
            if group.means is not None:
                gradient += self.layout.means[group.name].T @ pull
        return np.asarray(gradient)

    def _solve(self, gradient: Floats) -> Floats:
        return np.asarray(linalg.cho_solve((self._factor, True), gradient, check_finite=False))


class Marginals(Solution):
    """A solution that also knows each effect's variance, and how the spreads should change."""

    def __init__(self, layout: Layout, seen: Observations, spreads: Mapping[str, float]) -> None:
        super().__init__(layout, seen, spreads)
        root, _ = linalg.lapack.dtrtri(self._factor, lower=True)
        self._root = root.T  # of the coefficients' covariance
        count = max(_FEWEST_PROBES, _PROBED_VALUES // len(seen.values))
        self._probes = self._root
        if count < layout.width:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (layout.width, count))
            self._probes = self._root @ signs / np.sqrt(count)
        names = [NOISE, *(level.name for level in self._levels)]
        pulls = self._pulls(seen.values[:, None], self.coefficients[:, None])
        self._pull = {name: pull[:, 0] for name, pull in zip(names, pulls, strict=True)}
        self._probed = dict(zip(names, self._pulls(np.zeros((1, 1)), self._probes), strict=True))
        # The precision of each rating's and member's residual, were the coefficients known.
        self._known: dict[str, Floats] = {}
        outer = np.zeros(1)
        for level in reversed(self._levels):
            self._known[level.name] = level.weights - level.weights**2 * outer
            free = 1 - level.variance * level.weights
            outer = (free**2 * outer + free * level.variance)[level.parent]
        self._known[NOISE] = self._weights - self._weights**2 * outer

    def _residual_precision(self, name: str) -> Floats:
        return self._known[name] - _row_squares(self._probed[name])

    def left_out(self) -> Moments:
        """[N] what all other ratings predict of each one, without its noise."""
        # A rating never decides its own prediction alone, though random probes can make it seem so.
        precision = np.maximum(self._residual_precision(NOISE), self._weights / 100)
        variance = np.maximum(1 / precision - 1 / self._weights, 0)
        return Moments(self.seen.values - self._pull[NOISE] / precision, variance)

    def deviations(self, name: str) -> Floats:
        """[members] how far a group's effects are expected to lie from their prior means."""
        if name in self._pull:
            return self.spreads[name] ** 2 * self._pull[name]
        return np.asarray(self.layout.deviations[name] @ self.coefficients)

    def effects(self, name: str) -> Moments:
        """[members] the posterior of a group's effects."""
        mean = self.layout.means[name] @ self.coefficients + self.deviations(name)
        if name in self.layout.effects:
            return Moments(mean, _row_squares(self.layout.effects[name] @ self._root))
        variance = self.spreads[name] ** 2
        moved = self.layout.means[name] @ self._probes + variance * self._probed[name]
        return Moments(mean, variance - variance**2 * self._known[name] + _row_squares(moved))

    def slopes(self) -> Floats:
        """[spreads] the gradient of the log evidence in the logarithm of each spread."""
        slopes = []
        for name, spread in self.spreads.items():
            squares = np.sum(self.deviations(name) ** 2) / spread**2
            if name in self._pull:
                expected = spread**2 * self._residual_precision(name).sum()
            else:
                variances = _row_squares(self.layout.deviations[name] @ self._root)
                expected = np.sum(1 - variances / spread**2)
            slopes.append(squares - expected)
        return np.array(slopes)

    def information(self) -> Floats:
        """[spreads, spreads] the average information on those logarithms (Gilmour et al., 1995)."""
        groups = {group.name: group for group in self.layout.nested + self.layout.dense}
        parts = np.zeros((len(self.seen.values), len(self.spreads)))
        for column, name in enumerate(self.spreads):
            part = self.deviations(name)
            if group := groups.get(name):
                part = part[group.member] * (1 if group.loading is None else group.loading)
            parts[:, column] = part
        pulls = self._pulls(parts, np.zeros((self.layout.width, parts.shape[1])))
        gradient = self._gradient(pulls)
        return np.asarray(2 * (parts.T @ pulls[0] - gradient.T @ self._solve(gradient)))


def _row_squares(matrix: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))
