"""What every request must pass before it reaches the app."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")
_UPLOAD_PATH, _MAX_JSON_BYTES = "/api/recordings", 10**6
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # or the browser would keep pictures of people on its disk
}


class Guard:
    """Admits requests that have the token, a local host name and no other origin.

    Opening the address with the token sets a cookie, which opens the pages' own files and never the API: a browser
    sends its cookies to every port of a host, and so to other programs too.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.token, self._cookie = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self._launch_token: str | None = None

    def launch_token(self) -> str:
        """One that works only once, for the browser's command line, which the machine's other users can read."""
        self._launch_token = secrets.token_urlsafe(32)
        return self._launch_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        cookie_name = f"gaitfuse-{scope['server'][1]}"
        response = self._intercept(request, request.cookies.get(cookie_name))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if response is None and scope["path"] == "/":
                    headers["Set-Cookie"] = f"{cookie_name}={self._cookie}; HttpOnly; SameSite=Strict"
            await send(message)

        await (response or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request, cookie: str | None) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        if not _LOCAL_HOST.fullmatch(host := headers.get("host", "")):
            return _refusal(path, 403, "This server answers only as 127.0.0.1 or localhost.")
        is_embedded = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and path != "/"
        if is_embedded or headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refusal(path, 403, "Requests from other sites are refused.")
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        token = bearer.strip() if scheme.lower() == "bearer" else request.query_params.get("token")
        if path == "/" and _same(token, self._launch_token):
            self._launch_token = None
            return RedirectResponse(f"/?token={self.token}")
        is_page = path == "/" or path.startswith("/static/")
        if not (_same(token, self.token) or (is_page and token is None and _same(cookie, self._cookie))):
            return _refusal(path, 401, "The token is missing or old. Use the address that gaitfuse serve printed.")
        is_large = "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _MAX_JSON_BYTES
        if is_large and path != _UPLOAD_PATH:
            return _refusal(path, 413, "This request needs a Content-Length of at most 1 MB.")
        return None


def _same(given: str | None, secret: str | None) -> bool:
    return given is not None and secret is not None and secrets.compare_digest(given.encode(), secret.encode())


def _refusal(path: str, status: int, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if path.startswith("/api/"):
        return JSONResponse({"error": message, "arguments": []}, status, headers)
    return PlainTextResponse(message, status, headers)
