"""Who may use the console. It stands before every route, so that one added later is closed until it is named here."""

from urllib.parse import urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from dopline.web.api.app import PREFIX
from dopline.web.api.middleware import bearer_token
from ivr.softphone import messages
from ivr.store import Role, Store, StoreError

LOGIN = "/login"
UPLOAD = "/tuning/file"
LARGEST_UPLOAD = 64 << 20
_LARGEST_FORM = 64 << 10
_API = f"{PREFIX}/"
_CHECK_FOR_THEMSELVES = ("/health", "/ready", "/metrics")
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src {}; img-src data:; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY.format("'self'"),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def cookie_name(connection: HTTPConnection, purpose: str = "login") -> str:
    """Browsers share cookies among a host's ports, and the demo may run beside a real server."""
    return "_".join(filter(None, ["dopline", purpose, "".join(filter(str.isalnum, _host(connection)))]))


class LoginMiddleware:
    """Leaves the `login` of a request in its state, or for a softphone, the `credential`.

    It also adds the security headers to every answer, the API's included.
    """

    def __init__(self, app: ASGIApp, store: Store) -> None:
        self._app = app
        self._store = store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal: ASGIApp | None = None
        if scope["type"] == "websocket":
            refusal = None if await run_in_threadpool(self._may_ring, HTTPConnection(scope)) else WebSocketClose()
        elif scope["type"] == "http" and not (scope["path"] in _CHECK_FOR_THEMSELVES or scope["path"].startswith(_API)):
            refusal = await self._refuse(HTTPConnection(scope))
        await (refusal or self._app)(scope, receive, send_with_headers)

    async def _refuse(self, request: HTTPConnection) -> Response | None:
        path = request.scope["path"]
        reads = request.scope["method"] in ("GET", "HEAD")
        if not reads and _is_from_elsewhere(request):
            return PlainTextResponse("This form was sent from another site.\n", 403)
        try:
            secret = request.cookies.get(cookie_name(request))
            request.state.login = await run_in_threadpool(self._store.logins.find, secret) if secret else None
        except StoreError:
            return PlainTextResponse("The database does not answer. See the server's log.\n", 503)
        if request.state.login is None and path != LOGIN:
            if "text/html" not in request.headers.get("accept", ""):
                return PlainTextResponse("Log in first.\n", 401)
            wanted = f"{path}?{request.scope['query_string'].decode('latin-1')}".rstrip("?") if reads else "/"
            return RedirectResponse(LOGIN if wanted == "/" else f"{LOGIN}?{urlencode({'next': wanted})}", 303)
        if path == UPLOAD and not reads and request.state.login.user.role is not Role.ADMINISTRATOR:
            return PlainTextResponse("Only an administrator may do this.\n", 403)  # before the file is parsed
        is_file = path == UPLOAD and request.headers.get("content-type", "").startswith("multipart/form-data")
        return None if reads else _refuse_size(request, LARGEST_UPLOAD if is_file else _LARGEST_FORM)

    def _may_ring(self, socket: HTTPConnection) -> bool:
        """A test call can enrol a voice or lock an account, so it is an administrator's."""
        if socket.scope["path"] != messages.PATH:
            return False
        try:
            if token := bearer_token(self._store, socket):
                socket.state.credential = token.credential
                return token.role is Role.ADMINISTRATOR
            login = self._store.logins.find(socket.cookies.get(cookie_name(socket), ""))
        except StoreError:
            return False
        if login is None or "origin" not in socket.headers or _is_from_elsewhere(socket):
            return False
        socket.state.credential = login.user.credential
        return login.user.role is Role.ADMINISTRATOR


def _host(connection: HTTPConnection) -> str:
    return connection.headers.get("host", "").encode("ascii", "ignore").decode()


def _is_from_elsewhere(connection: HTTPConnection) -> bool:
    if site := connection.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = connection.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != _host(connection)


def _refuse_size(request: HTTPConnection, largest: int) -> Response | None:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or "transfer-encoding" in request.headers:
        return PlainTextResponse("A form must state its length.\n", 411)
    if int(length) > largest:
        return PlainTextResponse(f"This is larger than the limit of {largest >> 10:,} KiB.\n", 413)
    return None


def local_path(url: str) -> str:
    """Where it is safe to send a browser: the path and query of `url`, on this server."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "/"
    path = "/" + parts.path.replace("\\", "/").lstrip("/")
    return f"{path}?{parts.query}" if parts.query else path
