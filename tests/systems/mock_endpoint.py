"""An OpenAI-compatible chat endpoint on loopback, in this process.

with MockEndpoint(lambda request: request.messages[-1]["content"].upper()) as endpoint:
    endpoint.script += [429, completion(None, refusal="No.")]  # the first two responses
    system = EndpointSystem(endpoint.system(retries=1))
"""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from jaxdial.systems.config import EndpointTable


class Request(NamedTuple):
    path: str
    headers: dict  # by lower-cased name
    body: dict
    time: float

    @property
    def messages(self):
        return self.body["messages"]


@dataclass
class Response:
    """`body` is bytes or a JSON value. With `trickle`, so many seconds pass before each byte."""

    body: Any = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    trickle: float = 0


def completion(content, finish_reason="stop", **more_of_the_message):
    message = {"role": "assistant", "content": content, **more_of_the_message}
    return {"model": "mock", "choices": [{"message": message, "finish_reason": finish_reason}]}


class MockEndpoint(ThreadingHTTPServer):
    """Responds from `script` while that lasts, and then with `answer(request)`.

    Either gives a reply's text, a status to fail with, a whole body, or a `Response`. `requests`
    holds all that came.
    """

    request_queue_size = 128

    def __init__(self, answer=lambda request: "Hello."):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.script, self.requests = answer, deque(), []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def table(self, name="mock", **settings):
        """The `[[systems]]` table of this endpoint."""
        return {"name": name, "kind": "endpoint", "base_url": self.url, "model": name} | settings

    def system(self, name="mock", **settings):
        return EndpointTable(**self.table(name, **settings))

    def respond(self, request):
        self.requests.append(request)
        try:
            given = self.script.popleft()
        except IndexError:
            given = self.answer(request)
        if isinstance(given, int):
            # As real servers do, it quotes the key.
            error = {"message": f"failed for {request.headers.get('authorization')}"}
            return Response({"error": error}, given, {"Retry-After": "0.01"})
        if isinstance(given, str):
            return Response(completion(given))
        return given if isinstance(given, Response) else Response(given)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond(Request(self.path, headers, asked, time.monotonic()))
        body = response.body
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(response.status)
            for name, value in (usual | response.headers).items():
                self.send_header(name, value)
            self.end_headers()
            for piece in [bytes([byte]) for byte in body] if response.trickle else [body]:
                time.sleep(response.trickle)
                self.wfile.write(piece)

    def log_message(self, *arguments):
        pass
