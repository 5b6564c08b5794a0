"""People's ratings and a model judge's verdicts on the same cases.

A case is one system's reply to an item, or for preferences two systems' replies to it.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdial.ratings.request import Scale
from jaxdial.ratings.values import NOBODY, Attrition, Indices, Preferences, RatedQuestion, Ratings

Floats = NDArray[np.float64]


class CaseAnswers(NamedTuple):
    """N answers. For preferences, `system` is the first of a pair by name, wherever it stood."""

    case: Indices  # [N]
    item: Indices  # [N]
    system: Indices  # [N]
    rival: Indices  # [N] for scores, the system again
    side: Indices  # [N] 1 if the system stood on the left, -1 on the right, and 0 for scores
    annotator: Indices  # [N] without gaps
    value: Floats  # [N] the score, or the system's share of the win
    length: Floats  # [N] log2 of the reply's length, less that of its rival; NaN if not known

    @property
    def size(self) -> int:
        """N."""
        return len(self.value)

    @property
    def weights(self) -> Floats:
        """[N] what each is worth, as if the answers to one case correlated by a half.

        Otherwise the few cases that every annotator rates would outweigh the rest.
        """
        return 2 / (1 + np.bincount(self.case)[self.case])

    def by_system(self) -> "CaseAnswers":
        """Each preference once from each of its systems' point of view. Scores stay as they are."""
        if not self.side.any():
            return self
        mirrored = self._replace(
            case=2 * self.case + 1,
            system=self.rival,
            rival=self.system,
            side=-self.side,
            value=1 - self.value,
            length=-self.length,
        )
        return CaseAnswers._make(map(np.append, self._replace(case=2 * self.case), mirrored))


@dataclass(frozen=True, kw_only=True)
class Judged:
    """One question's answers. Fields that `Ratings` has too mean the same.

    Attributes:
        people: Their ratings, of which there may be none.
        verdicts: The judge's: one for each case, or one for each order in which it saw a pair.
        judge: The judge's name.
        has_items: Whether the table names the items. If not, each row is one.
    """

    system_names: list[str]
    annotator_names: list[str]
    people: CaseAnswers
    verdicts: CaseAnswers
    judge: str
    question: str
    pairwise: bool
    scale: Scale
    has_items: bool = True
    lower_is_better: bool = False
    skipped: int = 0
    attrition: dict[str, Attrition] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)

    def of_systems(self, kept: NDArray[np.bool_]) -> "Judged":
        """The answers that involve none but the `kept` [systems]."""
        number = np.cumsum(kept) - 1

        def among(answers: CaseAnswers) -> CaseAnswers:
            chosen = kept[answers.system] & kept[answers.rival]
            own = CaseAnswers._make(column[chosen] for column in answers)
            return own._replace(system=number[own.system], rival=number[own.rival])

        people = among(self.people)
        annotators, annotator = np.unique(people.annotator, return_inverse=True)
        return replace(
            self,
            system_names=[self.system_names[index] for index in np.flatnonzero(kept)],
            annotator_names=[self.annotator_names[index] for index in annotators],
            people=people._replace(annotator=annotator),
            verdicts=among(self.verdicts),
        )

    def judge_alone(self) -> "Judged":
        """The same cases, with the judge in the place of people."""
        return replace(self, people=self.verdicts, annotator_names=[NOBODY])

    def as_question(self, answers: CaseAnswers) -> RatedQuestion:
        """`people` or `verdicts` as they would be read from a table of their own."""
        item = np.unique(answers.item, return_inverse=True)[1] if self.has_items else None
        if not self.pairwise:
            return Ratings(
                system_names=self.system_names,
                annotator_names=self.annotator_names,
                system=answers.system,
                annotator=answers.annotator,
                score=answers.value,
                scale=self.scale,
                item=item,
                lower_is_better=self.lower_is_better,
            )
        on_the_left = answers.side > 0
        return Preferences(
            system_names=self.system_names,
            annotator_names=self.annotator_names,
            left=np.where(on_the_left, answers.system, answers.rival),
            right=np.where(on_the_left, answers.rival, answers.system),
            annotator=answers.annotator,
            outcome=np.where(on_the_left, answers.value, 1 - answers.value),
            item=item,
            lower_is_better=self.lower_is_better,
        )
