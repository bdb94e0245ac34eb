"""An HTTP server in front of an object store, which answers chosen requests with errors."""

import contextlib
import http.client
import http.server
import itertools
import threading
import urllib.parse
from dataclasses import dataclass
from email.message import Message


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # with the query, unquoted
    headers: Message
    size: int

    @property
    def is_download(self):
        is_metadata = self.path.startswith("/storage/") or "list-type" in self.path
        return self.method == "GET" and not is_metadata

    @property
    def first_byte(self):
        return int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])


@dataclass(frozen=True)
class Answer:
    status: int
    code: str = "Injected"
    body: bytes | None = None


HALF_A_BODY = "the store's answer, cut in the middle of its body"
LOST_ANSWER = "the store does as asked, but the client hears 503"


def failing(times, fault, matches=lambda request: True):
    """A rule that gives `fault` to the first `times` requests that match."""
    counter = itertools.count()
    return lambda request: fault if matches(request) and next(counter) < times else None


class FaultyStore(http.server.ThreadingHTTPServer):
    """`rule(request)` gives a fault, or None to pass the request on."""

    request_queue_size = 256

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = target
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rule = lambda request: None
        self.requests = []
        self.faulted = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, urllib.parse.unquote(self.path), self.headers, len(body))
        self.server.requests.append(request)
        if fault := self.server.rule(request):
            self.server.faulted.append(request)
        if isinstance(fault, Answer):
            self._answer(fault)
            return
        with contextlib.closing(http.client.HTTPConnection(self.server.target.removeprefix("http://"))) as store:
            store.request(self.command, self.path, body, dict(self.headers))
            answer = store.getresponse()
            content = answer.read()
        if fault == LOST_ANSWER:
            self._answer(Answer(503))
            return
        headers = {name.title(): value for name, value in answer.getheaders() if name.title() != "Transfer-Encoding"}
        headers.setdefault("Content-Length", str(len(content)))
        if "Location" in headers:  # where a resumable upload goes on
            headers["Location"] = headers["Location"].replace(self.server.target, self.server.url)
        if fault == HALF_A_BODY:
            content = content[: len(content) // 2]
            self.close_connection = True
        self._send(answer.status, headers, content)

    def _answer(self, answer):
        body = answer.body or f"<Error><Code>{answer.code}</Code><Message>Injected</Message></Error>".encode()
        self._send(answer.status, {"Content-Length": str(len(body))}, b"" if self.command == "HEAD" else body)

    def _send(self, status, headers, body):
        with contextlib.suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _handle
