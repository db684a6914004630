"""Refuse a request before it is read: for where it came from, its token or its size."""

import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longplay.server.messages import MAX_BODY

_OPEN = ("/", "/health", "/docs", "/openapi.json")  # they show nothing of the users or the items
_TOO_LARGE = f"The body is over {MAX_BODY:,} bytes."
_FORWARDED = (
    "This request seems to have come through a proxy, and the server has no token, so anyone could "
    "use it. Start it with LONGPLAY_TOKEN, and send that as a bearer token."
)
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-", b"x-real-ip", b"via", b"cf-connecting-ip")


def is_loopback(host: str) -> bool:
    """
    >>> [is_loopback(host) for host in ("localhost", "127.0.0.2", "::1", "0.0.0.0", "example.org")]
    [True, True, True, False, False]
    """
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.expected = app, f"Bearer {token}".encode() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        refusal, body, more = self._refusal(scope), bytearray(), True
        while more and not refusal:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
            refusal = _refuse(413, _TOO_LARGE) if len(body) > MAX_BODY else None
        if refusal:
            return await refusal(scope, receive, send)
        pending: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return pending.pop() if pending else await receive()

        await self.app(scope, replay, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        token, length = headers.get(b"authorization", b""), headers.get(b"content-length", b"0")
        if self.expected:
            if scope["path"] not in _OPEN and not secrets.compare_digest(token, self.expected):
                return _refuse(401, "Send the bearer token.", {"WWW-Authenticate": "Bearer"})
        elif _is_forwarded(scope):
            return _refuse(403, _FORWARDED)
        elif not is_loopback(_host_name(headers.get(b"host", b"localhost"))):
            # Else a web page could point its own name at this machine, and read the replies.
            return _refuse(400, "Without --token, the Host must be a loopback name.")
        too_large = len(length) > 12 or (length.isdigit() and int(length) > MAX_BODY)
        return _refuse(413, _TOO_LARGE) if too_large else None


def _is_forwarded(scope: Scope) -> bool:
    """By default nginx adds no header, but before 1.29.7 it forwards in HTTP/1.0.

    From then on, only a browser's `Origin` can tell its requests from a local client's.
    """
    headers = dict(scope["headers"])
    origin = headers.get(b"origin", b"http://localhost").partition(b"//")[2]
    is_marked = any(name.startswith(_PROXY_HEADERS) for name in headers)
    return is_marked or scope["http_version"] == "1.0" or not is_loopback(_host_name(origin))


def _refuse(status: int, why: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": why}, status, headers)


def _host_name(header: bytes) -> str:
    try:
        return urlsplit("//" + header.decode("latin-1")).hostname or ""
    except ValueError:
        return ""
