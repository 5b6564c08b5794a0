"""The owner's routes. They read snapshots in threads of their own, so annotators do not wait.

All pages lie side by side and link to each other by relative addresses, so that a proxy can
put them under any path.
"""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, StrictBool
from starlette.concurrency import run_in_threadpool

from jaxdial.calibration.settings import Method
from jaxdial.study.config import StudyConfig
from jaxdial.study.owner.downloads import DownloadResponse, backup_chunks, export_chunks
from jaxdial.study.owner.report_jobs import Order, Reports
from jaxdial.study.owner.views import AnnotatorSearch, OwnerViews, TranscriptSearch
from jaxdial.study.store import exclusions
from jaxdial.study.store.backups import backup_name
from jaxdial.study.store.database import open_for_writing
from jaxdial.study.store.values import PAUSED, set_value
from jaxdial.study.web.presence import Presence
from jaxdial.support.errors import JaxdialError

_SCRIPT = Path(__file__).parent / "pages/owner.js"


class Intake(BaseModel):
    """Whether newcomers are turned away."""

    paused: StrictBool


class Decision(BaseModel):
    """To leave an annotator out of the results, or to take them back."""

    annotator: str
    excluded: StrictBool
    reason: str = ""


class _ExplainingRoute(APIRoute):
    """Answers a `JaxdialError` with its message."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def explaining(request: Request) -> Response:
            try:
                return await handle(request)
            except JaxdialError as error:
                return Response(str(error), 409, media_type="text/plain")

        return explaining


def owner_routes(
    folder: Path,
    config: StudyConfig,
    owner_token: str,
    reports: Reports | None = None,
    presence: Presence | None = None,
) -> APIRouter:
    """The dashboard, exports and reports of a study, for whoever has the token.

    Args:
        folder: The study's folder.
        config: Its settings.
        owner_token: The secret part of the address.
        reports: Makes the calibrated reports. Pass it in order to stop them with the server.
        presence: Knows whose page is open.
    """

    def require_owner(token: str) -> None:
        if not secrets.compare_digest(token.encode(errors="replace"), owner_token.encode()):
            raise HTTPException(404)

    router = APIRouter(
        prefix="/owner/{token}",
        dependencies=[Depends(require_owner)],
        default_response_class=HTMLResponse,
        route_class=_ExplainingRoute,
    )
    views = OwnerViews(folder, config, presence or Presence())
    _add_pages(router, views)
    _add_downloads(router, folder)
    _add_actions(router, folder)
    _add_report(router, views, reports or Reports(folder))
    return router


def _add_pages(router: APIRouter, views: OwnerViews) -> None:
    @router.get("")
    def without_final_slash(token: str) -> Response:
        return RedirectResponse(f"./{token}/")

    @router.get("/")
    def overview(search: Annotated[TranscriptSearch, Query()]) -> str:
        return views.overview(search)

    @router.get("/status")
    def status() -> str:
        return views.status()

    @router.get("/annotators")
    def annotators(search: Annotated[AnnotatorSearch, Query()]) -> str:
        return views.annotators(search)

    @router.get("/annotator")
    def annotator(search: Annotated[TranscriptSearch, Query()]) -> str:
        return _found(views.annotator(search))

    @router.get("/transcripts")
    def transcripts(search: Annotated[TranscriptSearch, Query()]) -> str:
        return views.transcripts(search)

    @router.get("/transcript")
    def transcript(number: Annotated[int, Query(ge=0, lt=2**63)]) -> str:
        return _found(views.transcript(number))

    @router.get("/owner.js")
    def script() -> Response:
        return FileResponse(_SCRIPT, media_type="text/javascript")


def _found(page: str | None) -> str:
    if page is None:
        raise HTTPException(404)
    return page


def _add_downloads(router: APIRouter, folder: Path) -> None:
    @router.get("/export/{name}")
    def export(name: str) -> Response:
        return DownloadResponse(name, "text/plain", export_chunks(folder, name))

    @router.get("/backup")
    def backup() -> Response:
        return DownloadResponse(backup_name(), "application/vnd.sqlite3", backup_chunks(folder))


def _add_actions(router: APIRouter, folder: Path) -> None:
    def require_json(request: Request) -> None:
        # A browser lets another site send this type only if the server agrees, which it never does.
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            raise HTTPException(415, "Send the request as application/json.")

    action: Any = {"status_code": 204, "dependencies": [Depends(require_json)]}

    @router.post("/intake", **action)
    def set_intake(intake: Intake) -> None:
        with closing(open_for_writing(folder)) as database, database:
            set_value(database, PAUSED, intake.paused)

    @router.post("/exclusions", **action)
    def decide(decision: Decision) -> None:
        exclusions.decide(folder, [decision.annotator], decision.excluded, decision.reason)


def _add_report(router: APIRouter, views: OwnerViews, reports: Reports) -> None:
    @router.get("/report")
    async def calibrated(
        request: Request, method: Method | None = None, ids: bool = False, follow: bool = False
    ) -> Response:
        """A browser is shown the progress, and any other client waits for the report.

        The progress page comes back with `follow`, or each new rating would begin the work anew.
        """
        order = Order(views.config.title, method, ids)
        job = reports.latest(order)
        if not (follow and job and not job.delivered):
            job = await run_in_threadpool(reports.current, order)
        if not job.ended and "application/xhtml+xml" in request.headers.get("accept", ""):
            chosen = {"method": method} if method else {}
            again = urlencode(chosen | {"ids": int(ids), "follow": 1})
            return HTMLResponse(views.making_report(job), 202, {"Refresh": f"2; report?{again}"})
        while not job.ended:
            await asyncio.sleep(0.1)
            job = reports.latest(order) or job
        job.delivered = True
        if job.page is None:
            raise JaxdialError(job.error)
        return HTMLResponse(job.page)
