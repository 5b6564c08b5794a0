"""The annotator's HTTP interface. Each route answers with the state that the page should show."""

import hashlib
import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field, StrictInt

from jaxdial.study.conversations import RefusedError
from jaxdial.study.guards import RateLimit
from jaxdial.study.live import LiveStudy
from jaxdial.study.views import study_view

State = dict[str, Any]


class Joining(BaseModel):
    """A consent. `link` holds the parameters of the address that the annotator opened."""

    consent: Literal[True]
    link: dict[str, str] = {}


class Message(BaseModel):
    """A message with its number from 0, so that sending it twice stores it once."""

    position: Annotated[StrictInt, Field(ge=0)]
    text: str


class Rating(BaseModel):
    """An overall score, and the positions of the partner's good and bad replies."""

    score: StrictInt
    good: list[StrictInt] = []
    bad: list[StrictInt] = []


async def _study(request: Request) -> LiveStudy:
    return request.app.state.study


async def _browser(request: Request) -> str:
    """The browser makes up its own secret, so that a repeated `join` is the same visit."""
    secret = re.fullmatch(r"Bearer ([!-~]{32,200})", request.headers.get("authorization", ""))
    if not secret:
        raise RefusedError(401, "Send a random bearer token of 32 to 200 characters.")
    key = hashlib.sha256(secret[1].encode()).hexdigest()
    limits: dict[str, RateLimit] = request.app.state.limits
    if request.app.state.study.lobby.visit(key):
        limits["requests"].count(key)
    else:
        limits["arrivals"].count(request.client and request.client.host)
    return key


Study = Annotated[LiveStudy, Depends(_study)]
Browser = Annotated[str, Depends(_browser)]
router = APIRouter(prefix="/api")


def _visit(study: LiveStudy, browser: str) -> Any:
    # Read in the route itself: other requests run between a dependency and its route.
    if not (visit := study.lobby.visit(browser)):
        raise RefusedError(403, "Read the instructions and give your consent first.")
    return visit


@router.get("/study")
async def describe(study: Study) -> State:
    return study_view(study.config)


@router.get("/state")
async def state(study: Study, browser: Browser, known: str = "") -> State:
    return await study.next_state(browser, known)


@router.post("/join")
async def join(study: Study, browser: Browser, joining: Joining) -> State:
    study.lobby.join(browser, joining.link)
    return study.acted(browser)


@router.post("/start")
async def start(study: Study, browser: Browser) -> State:
    study.lobby.start(_visit(study, browser))
    return study.acted(browser)


@router.post("/finish")
async def finish(study: Study, browser: Browser) -> State:
    study.lobby.finish(_visit(study, browser))
    return study.acted(browser)


@router.post("/conversations/{key}/messages")
async def say(study: Study, browser: Browser, key: str, message: Message) -> State:
    study.lobby.conversations.say(browser, key, message.position, message.text)
    return study.acted(browser)


@router.post("/conversations/{key}/retry")
async def retry(study: Study, browser: Browser, key: str) -> State:
    study.retry(browser, key)
    return study.acted(browser)


@router.post("/conversations/{key}/end")
async def end(study: Study, browser: Browser, key: str) -> State:
    study.lobby.conversations.end(browser, key)
    return study.acted(browser)


@router.post("/conversations/{key}/rating")
async def rate(study: Study, browser: Browser, key: str, rating: Rating) -> State:
    study.lobby.conversations.rate(browser, key, rating.score, rating.good, rating.bad)
    return study.acted(browser)


@router.post("/conversations/{key}/leave")
async def leave(study: Study, browser: Browser, key: str) -> State:
    study.lobby.conversations.leave(browser, key)
    return study.acted(browser)
