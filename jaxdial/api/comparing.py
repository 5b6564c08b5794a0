"""`jaxdial.compare`."""

from pathlib import Path

from jaxdial.api.comparison import Comparison
from jaxdial.api.sources import Replies, Systems, read_sources
from jaxdial.metrics.measuring import Measurements
from jaxdial.metrics.names import TOKENIZERS
from jaxdial.metrics.user_metrics import Metrics, load_metrics
from jaxdial.reporting.rendering import chosen_format
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import PathLike, write_bytes


def compare(
    *replies: Replies,
    data: PathLike | None = None,
    systems: Systems | None = None,
    output: PathLike | None = None,
    metric: Metrics = (),
    baseline: str | None = None,
    limit: int | None = None,
    tokenize: str | None = None,
    encoding: str | None = None,
    format: str = "text",
    json: bool = False,
    report: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
) -> Comparison:
    """Compare systems by automatic figures, as `jaxdial compare` does.

    Progress shows when the `jaxdial` logger is set to `logging.INFO`.

    Args:
        *replies: Replies files, or their rows as a list of dicts or a DataFrame.
        data: A file of prompts or dialogues, with any references. By default the items are those
            of `replies`.
        systems: The systems that are to answer: a TOML file of `[[systems]]` tables, or a list
            of such tables as dicts.
        output: The replies file to write, as `.jsonl` or `.csv`. With `systems`, the replies
            that it holds already are not asked for again.
        metric: Your own metrics: a function of a reply or a `"FILE.py:FUNCTION"`, a list of
            them, or a mapping of names to them.
        baseline: The system that the others are compared with. By default, every pair.
        limit: Take only the first so many items.
        tokenize: sacrebleu's tokenizer for BLEU: `13a`, `intl`, `zh`, `char` or `none`. By
            default `13a`, unless the references are in a script without spaces.
        encoding: That of the files that are read, if it is not UTF-8.
        format: What the result prints as: `text`, `json`, `csv`, `markdown`, `latex` or `html`.
        json: The same as `format="json"`.
        report: An HTML page to write, with the figures and the replies side by side.
        overwrite: Whether `output` and `report` may be replaced.
        resume: With `overwrite`, keep the replies in `output` that fit this run.

    Returns:
        A `Comparison`.
    """
    form = chosen_format(format, json)
    if tokenize not in (None, *TOKENIZERS):
        raise JaxdialError(f"--tokenize must be one of {', '.join(TOKENIZERS)}: {tokenize!r}")
    metrics = load_metrics(metric or ())
    sources = read_sources(replies, data, systems, limit, encoding)
    if baseline is not None and baseline not in sources.names:
        known = listed(sources.names, 50)
        raise JaxdialError(f"--baseline {baseline}: is not among the systems, {known}.")
    saved, page = (Path(path).expanduser() if path else None for path in (output, report))
    if page:
        sources.require_free(page, "--report", overwrite)
        if saved and saved.resolve() == page.resolve():
            raise JaxdialError(f"{page}: is both --output and --report. Pass two files.")
    found, failures = sources.gathered(saved, overwrite, resume)
    for system, own in found.replies.items():
        if not own and (system in failures or not any(found.replies.values())):
            raise _no_replies(system, failures.get(system, {}), saved)
    measured = Measurements(found, metrics, tokenize)
    result = Comparison(found, failures, measured, baseline, form)
    if page:
        write_bytes(page, result.render("html").encode(errors="replace"))
    return result


def _no_replies(system: str, failures: dict[str, str], output: Path | None) -> JaxdialError:
    if not failures:
        return JaxdialError(
            f"{system!r} has no reply to any of the items. Its contexts must equal theirs, with "
            "any system message."
        )
    kept = f" Other systems' replies are kept in {output}." if output and output.exists() else ""
    cause = next(iter(failures.values())).rstrip(".")
    return JaxdialError(f"{system!r} gave no reply at all: {cause}.{kept}")
