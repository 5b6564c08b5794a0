"""The columns in which crowd platforms and survey tools mark work that should not count."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from jaxdial.ratings.request import comparable

REJECTED, INATTENTIVE, UNBLINDED = "rejected", "inattentive", "unblinded"

_MEANINGS = {
    REJECTED: "marks them as rejected or withdrawn",
    INATTENTIVE: "marks a failed attention check",
    UNBLINDED: "says that the voter saw the systems' names",
}
_YES, _NO, _FAILED = "true|yes|y|1", "false|no|n|0", "fail(ed)?|wrong|incorrect"
_CHECK = r"(att(entio)?n|catch)(checks?|tests?|questions?|trials?)?\d*"
_PASS, _FAIL = "(pass(ed)?|ok|correct)", "(fail(ed|s|ures)?)"
# The kind, then patterns for the column's name and for its bad values. The first that fits holds.
_MARKS = [
    # MTurk, Prolific and Toloka; then Qualtrics' previews and spam.
    (
        REJECTED,
        r"(assignment:?|submission|approval|review|work|hit|worker|annotator|participant)?status",
        "rejected|returned|timed[-_ ]?out|spam|survey preview",
    ),
    (REJECTED, "(is)?(reject(ed)?|excluded?)|tainted", _YES),
    (REJECTED, "(is)?approved", _NO),
    (REJECTED, "rejectiontime", r".*\d.*"),
    (INATTENTIVE, f"{_PASS}({_CHECK}|checks?)|({_CHECK}|check){_PASS}", f"{_NO}|{_FAILED}"),
    (
        INATTENTIVE,
        f"{_FAIL}({_CHECK}|checks?)|({_CHECK}|checks?){_FAIL}",
        rf"{_YES}|[1-9]\d*|{_FAILED}",
    ),
    # Under such a name, true could mean that the row is a check, or that it was passed.
    (INATTENTIVE, f"{_CHECK}(result|status)?", _FAILED),
    (UNBLINDED, "anony", _NO),  # Chatbot Arena's, whose own ranking leaves these votes out
]
# In MTurk's batch file, a requester rejects work by writing the reason in this column.
_MTURK_REJECT = (REJECTED, "reject", f"(?!({_NO})$).+")


class Mark(NamedTuple):
    """A `column` that marks rows. `kind` is what `--keep` calls them."""

    column: int
    kind: str
    bad_values: re.Pattern[str]

    @property
    def meaning(self) -> str:
        """What the column says of a row, to follow its name in a sentence."""
        return _MEANINGS[self.kind]

    def is_bad(self, cell: str) -> bool:
        """Whether this cell of the column marks its row."""
        return bool(self.bad_values.fullmatch(comparable(cell)))

    def is_unclear(self, cells: Iterable[str]) -> bool:
        """Whether the column's `cells` say yes and no, and neither is known to be the bad one."""
        flags = [cell for cell in cells if re.fullmatch(f"{_YES}|{_NO}", comparable(cell))]
        return self.kind == INATTENTIVE and len(flags) > 1 and not any(map(self.is_bad, flags))


def found_in(header: Iterable[str], taken: Collection[int] = ()) -> Iterator[Mark]:
    """The marks in a `header` of `folded` names, apart from the columns `taken` for a role."""
    header = list(header)
    known = [_MTURK_REJECT, *_MARKS] if "assignmentid" in header else _MARKS
    for column, name in enumerate(header):
        # MTurk puts "Answer." before each field of a form.
        name = name.removeprefix("answer")
        fitting = ((kind, bad) for kind, pattern, bad in known if re.fullmatch(pattern, name))
        if column not in taken and (found := next(fitting, None)):
            yield Mark(column, found[0], re.compile(found[1]))
