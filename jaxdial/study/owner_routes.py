"""The owner's pages. They read snapshots in threads of their own, so annotators do not wait."""

import secrets
import threading
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.responses import HTMLResponse, Response

from jaxdial.calibration.settings import Method
from jaxdial.reporting.html import render
from jaxdial.study import exports, report
from jaxdial.study.config import StudyConfig
from jaxdial.study.records import read_records
from jaxdial.support.errors import JaxdialError

_TRANSCRIPTS_PER_PAGE = 25


def owner_routes(folder: Path, config: StudyConfig, owner_token: str) -> APIRouter:
    """The overview, exports and report of the study in `folder`, for whoever has the token."""

    def require_owner(token: str) -> None:
        if not secrets.compare_digest(token.encode(errors="replace"), owner_token.encode()):
            raise HTTPException(404)

    router = APIRouter(prefix="/owner/{token}", dependencies=[Depends(require_owner)])
    calibrating = threading.Lock()

    @router.get("/", response_class=HTMLResponse)
    def overview(page: Annotated[int, Query(ge=0)] = 0) -> str:
        records = read_records(folder)
        first = page * _TRANSCRIPTS_PER_PAGE
        return render(
            "study/owner.html",
            config=config,
            progress=report.progress_table(records),
            annotators=len({transcript["annotator"] for transcript in records.rated}),
            files=exports.FILES,
            transcripts=records.transcripts[::-1][first : first + _TRANSCRIPTS_PER_PAGE],
            page=page,
            more=len(records.transcripts) > first + _TRANSCRIPTS_PER_PAGE,
        )

    @router.get("/export/{name}")
    def export(name: str) -> Response:
        if name not in exports.FILES:
            raise HTTPException(404)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(exports.FILES[name](read_records(folder)), 200, headers, "text/plain")

    @router.get("/report")
    def calibrated(method: Method = "paper") -> Response:
        try:
            with calibrating:
                return HTMLResponse(_report_page(folder, config.title, method))
        except JaxdialError as error:
            return Response(str(error), 409, media_type="text/plain")

    return router


def _report_page(folder: Path, title: str, method: str) -> str:
    from jaxdial.calibration.analysis import analyse
    from jaxdial.reporting.page import report_page

    records = read_records(folder)
    results = [analyse(ratings, method, None, 0) for ratings in report.questions(records)]
    return report_page(title, results, overview=report.papers_tables(records, results))
