"""A client for OpenAI-compatible chat endpoints.

It makes its one kind of request with a plain HTTP library. OpenAI's own client sends settings from
the environment to any address, and has no switch against that for `OPENAI_CUSTOM_HEADERS`.
"""

import asyncio
import json
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from jaxdial.support.errors import JaxdialError
from jaxdial.systems.bots import BotReply, NoAnswerError, ReplyFailedError
from jaxdial.systems.completions import read_completion, read_error
from jaxdial.systems.config import EndpointSystem, PinnedEndpoint
from jaxdial.systems.credentials import Credentials
from jaxdial.systems.roles import Messages, arranged, cure_for

_LARGEST_RESPONSE = 32 * 2**20
_LONGEST_CAUSE = 400
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 8
# A proxy that the environment names would see a local server's requests, and could not reach it.
_NO_PROXY = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))
_CURES = {
    401: "Check the key in the variable of api_key_env.",
    404: "Check model and base_url, which mostly ends in /v1.",
    429: "If this goes on, lower requests_per_minute.",
}


class _PassingError(ReplyFailedError):
    """A failure that is worth another try, after `pause` seconds if the server has named them."""

    def __init__(self, cause: str, status: int | None = None, pause: float | None = None) -> None:
        super().__init__(cause, status)
        self.pause = pause


class EndpointClient:
    """Asks one endpoint, within its limits. It serves one event loop, and needs no closing.

    Args:
        system: The endpoint and its settings. Its `prompt` is not used here.
        concurrency: How many requests may be under way at once, unless the system says.

    Raises:
        JaxdialError: If a variable that the system names is not set.
    """

    def __init__(self, system: EndpointSystem, concurrency: int = 4) -> None:
        self.settings = system.model_dump(include=set(PinnedEndpoint.model_fields))
        self.concurrency = system.concurrency or concurrency
        self._system, self._credentials = system, Credentials(system)
        self._url = httpx2.URL(f"{system.base_url.rstrip('/')}/chat/completions")
        try:
            self._certificates = httpx2.create_ssl_context()
            self._http_client()
        except (OSError, ImportError, ValueError, httpx2.InvalidURL) as error:
            # Its text can quote a proxy's password.
            raise JaxdialError(
                f"The system {system.name!r} cannot connect ({type(error).__name__}). Check "
                "SSL_CERT_FILE and the proxy variables. A SOCKS proxy needs the socksio package."
            ) from None
        self._places, self._queue = asyncio.Semaphore(self.concurrency), asyncio.Lock()
        self._next_start = 0.0

    async def ask(self, messages: Messages, options: Mapping[str, Any] | None = None) -> BotReply:
        """The endpoint's answer, without its thoughts. Any number of calls may wait at once.

        Args:
            messages: Each has a `role` and a `content`. Nothing is added to them.
            options: Further fields of the request. The system's own `options` go before them.

        Returns:
            The text, which is never empty, and details: `log_prob`, `truncated`, `candidates`,
            `served_by` and `signature`, with `reasoning` and `usage` where there are any.

        Raises:
            ReplyFailedError: With the cause, and without the key.
        """
        request = {**(options or {}), **self._system.options, "model": self._system.model}
        request["messages"] = [dict(message) for message in arranged(messages, self._system)]
        try:
            async with self._places:
                text, details = await self._with_retries(json.dumps(request).encode())
        except NoAnswerError:
            raise  # it quotes nothing of the server's
        except ReplyFailedError as error:
            raise self._explained(error, messages) from None
        return BotReply(text, details | {"signature": json.dumps(self.settings)})

    async def _with_retries(self, request: bytes) -> BotReply:
        """All tries and the pauses between them share one deadline. Waiting for a turn is free."""
        seconds_left, retries = self._system.timeout_seconds, 0
        while True:
            await self._wait_for_turn()
            began = time.monotonic()
            try:
                async with asyncio.timeout(seconds_left):
                    return await self._try(request)
            except TimeoutError:
                limit = self._system.timeout_seconds
                raise ReplyFailedError(f"no reply within timeout_seconds ({limit:g} s)") from None
            except _PassingError as error:
                pause = error.pause or _back_off(retries)
                seconds_left -= time.monotonic() - began + pause
                if retries == self._system.retries or seconds_left <= 0:
                    raise
            await asyncio.sleep(pause)
            retries += 1

    async def _wait_for_turn(self) -> None:
        """Requests are spread evenly, as providers apply a minute's limit to its seconds too."""
        if rate := self._system.requests_per_minute:
            async with self._queue:
                await asyncio.sleep(self._next_start - time.monotonic())
                self._next_start = time.monotonic() + 60 / rate

    async def _try(self, request: bytes) -> BotReply:
        try:
            response, body = await self._post(request)
        except httpx2.RequestError as error:
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            raise _PassingError(f"the connection to {self._url} failed ({cause})") from None
        try:
            if not response.is_success:
                cause = f"HTTP {response.status_code}: {read_error(body) or response.reason_phrase}"
                raise ReplyFailedError(cause, response.status_code)
            return read_completion(body)
        except ReplyFailedError as error:
            if error.status and (error.status in (408, 409, 429) or error.status >= 500):
                raise _PassingError(str(error), error.status, _retry_after(response)) from None
            raise

    async def _post(self, request: bytes) -> tuple[httpx2.Response, bytes]:
        client, body = self._http_client(), bytearray()
        async with client, client.stream("POST", self._url, content=request) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > _LARGEST_RESPONSE:
                    raise ReplyFailedError(f"the response is over {_LARGEST_RESPONSE >> 20} MiB")
        return response, bytes(body)

    def _http_client(self) -> httpx2.AsyncClient:
        # A connection for each request costs little beside a reply, and none is ever stale.
        return httpx2.AsyncClient(
            headers={"content-type": "application/json"} | self._credentials.headers,
            verify=self._certificates,
            mounts=_NO_PROXY,
            timeout=None,
            follow_redirects=True,
            event_hooks={"request": [self._stay_at_address]},
        )

    async def _stay_at_address(self, request: httpx2.Request) -> None:
        """A redirect may change the path or turn to HTTPS, but takes nothing to another server."""
        url, own = request.url, self._url
        if url.netloc != own.netloc or url.scheme not in (own.scheme, "https"):
            target = f"{url.scheme}://{url.netloc.decode()}"
            raise ReplyFailedError(f"the server redirects to {target}, which is not base_url")

    def _explained(self, error: ReplyFailedError, messages: Messages) -> ReplyFailedError:
        # Cut only roughly at first, so that no cut leaves a part of the key too short to be found.
        cause = self._credentials.hidden_in(str(error)[: 10 * _LONGEST_CAUSE])[:_LONGEST_CAUSE]
        cure = error.status and (
            _CURES.get(error.status) or cure_for(cause, messages, self._system)
        )
        return ReplyFailedError(f"{cause.rstrip('.')}. {cure}" if cure else cause, error.status)


def _back_off(retries: int) -> float:
    return min(_FIRST_PAUSE_SECONDS * 2**retries, _LONGEST_PAUSE_SECONDS) * random.uniform(0.75, 1)


def _retry_after(response: httpx2.Response) -> float | None:
    """The header holds seconds or a date."""
    value, seconds = response.headers.get("retry-after", ""), 0.0
    try:
        seconds = float(value)
    except ValueError:
        with suppress(ValueError, OverflowError):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
    return seconds if seconds > 0 else None
