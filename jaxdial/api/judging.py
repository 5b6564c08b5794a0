"""`jaxdial.judge`."""

import logging
from collections.abc import Sequence

from jaxdial.judging.run import plan_judging, run_judge
from jaxdial.judging.summary import Judging, JudgingPreview
from jaxdial.judging.verdicts import read_answers
from jaxdial.reporting.rendering import chosen_format
from jaxdial.support.files import PathLike, user_path
from jaxdial.support.settings import one_or_several, require_counts

log = logging.getLogger(__name__)

_CAUSES_SHOWN = 3


def judge(
    folder: PathLike,
    *,
    judge: str | None = None,
    question: str | Sequence[str] = (),
    limit: int | None = None,
    retry_unparsed: bool = False,
    dry_run: bool = False,
    format: str = "text",
    json: bool = False,
) -> Judging | JudgingPreview:
    """Put a study's questions to a model, as `jaxdial judge` does.

    Each verdict is stored as it comes, apart from people's ratings, and is not asked for again.

    Args:
        folder: The study's folder.
        judge: The name of one of its `[[judges]]`, if it has several.
        question: The names of those to ask. By default, all but the free texts.
        limit: Judge only the first so many replies, pairs or chats.
        retry_unparsed: Whether to ask again where no answer could be parsed.
        dry_run: Count the requests and show the first. Nothing is sent or written.
        format: What the result prints as: `text`, `json`, `csv`, `markdown`, `latex` or `html`.
        json: The same as `format="json"`.

    Returns:
        A `Judging`, or with `dry_run` a `JudgingPreview`. Each is the mapping that `--json` prints.
    """
    form = chosen_format(format, json)
    require_counts(limit=limit)
    plan = plan_judging(user_path(folder), judge, one_or_several(question), limit)
    result: Judging | JudgingPreview
    if dry_run:
        due = plan.due(read_answers(plan.folder, plan.judge), retry_unparsed)
        result = JudgingPreview(plan, due)
    else:
        result = Judging(plan, run_judge(plan, retry_unparsed))
        for kind, causes in (("Unparsed", result["faults"]), ("Failed", result["failures"])):
            for cause, count in list(causes.items())[:_CAUSES_SHOWN]:
                log.warning(f"{kind} ({count:,}): {cause.rstrip('.')}.")
    result.format = form
    return result
