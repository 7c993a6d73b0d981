"""Who may call the API, and how much they may send. Nothing of a request's body is read without a token."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ivr.service.main import Service
from ivr.store import Role, Store, StoreError, Token

LARGEST_UPLOAD = 16 << 20
LARGEST_REQUEST = 64 << 10
MOST_UPLOADS = 32  # at once
MOST_UPLOAD_BYTES = 256 << 20  # at once
MOST_JSON_VALUES = 1000  # each costs far more to parse and check than the few bytes that it takes to send
_AUDIO_UPLOAD = "PUT /verifications/"
_JSON_UPLOAD = "PUT /enrolments/"
STORE_IS_AWAY = "the store cannot be used; see the server's log"
_IN_OPENAPI = HTTPBearer(auto_error=False, scheme_name="token", description="From `dopline tokens issue NAME`.")


def bearer_token(store: Store, request: HTTPConnection) -> Token | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return store.tokens.find(secret.strip()) if scheme.lower() == "bearer" else None


def failure(status: int, cause: str, **more: Any) -> JSONResponse:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"error": cause, **more}, status, headers)


@dataclass(eq=False)
class _Body:
    """A request's body, as far as it has come."""

    limit: int
    is_json: bool
    size: int = 0
    json_values: int = 0
    is_whole: bool = False

    def add(self, message: Message) -> None:
        piece = message.get("body", b"")
        self.size += len(piece)
        self.is_whole = not message.get("more_body")
        if self.size > self.limit:
            raise HTTPException(413, _too_large(self.limit))
        if self.is_json:
            self.json_values += sum(map(piece.count, b",[{"))  # one of these comes before each, and base64 has none
        if self.json_values > MOST_JSON_VALUES:
            raise HTTPException(413, f"the request has more than the limit of {MOST_JSON_VALUES:,} JSON values")


class TokenMiddleware:
    """Leaves the `token` of a request in its state, and holds its body to the limits."""

    def __init__(self, app: ASGIApp, store: Store) -> None:
        self._app = app
        self._store = store
        self._uploads: set[_Body] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        route = f"{scope['method']} {scope['path'].removeprefix(scope['root_path'])}"
        is_upload = route.startswith((_AUDIO_UPLOAD, _JSON_UPLOAD))
        body = _Body(LARGEST_UPLOAD if is_upload else LARGEST_REQUEST, is_json=not route.startswith(_AUDIO_UPLOAD))
        if refusal := await self._refusal(Request(scope), body.limit):
            return await refusal(scope, receive, send)

        async def receive_within_limits() -> Message:
            body.add(message := await receive())
            if is_upload:
                self._make_room(body)
            return message

        try:
            return await self._app(scope, receive_within_limits, send)
        finally:
            self._uploads.discard(body)

    def _make_room(self, upload: _Body) -> None:
        """Only an upload that has all come takes a place, so slow ones keep nobody out."""
        self._uploads.add(upload)
        if upload.is_whole and sum(each.is_whole for each in self._uploads) > MOST_UPLOADS:
            raise HTTPException(429, f"{MOST_UPLOADS} uploads are in progress, which is the limit; send it again")
        if sum(each.size for each in self._uploads) > MOST_UPLOAD_BYTES:
            raise HTTPException(429, f"uploads fill the limit of {MOST_UPLOAD_BYTES >> 20} MiB; send it again")

    async def _refusal(self, request: Request, limit: int) -> JSONResponse | None:
        try:
            request.state.token = await run_in_threadpool(bearer_token, self._store, request)
        except StoreError:
            return failure(503, STORE_IS_AWAY)
        if request.state.token is None:
            return failure(401, "send `Authorization: Bearer TOKEN`, with a token from `dopline tokens issue`")
        if int(request.headers.get("content-length", 0)) > limit:
            return failure(413, _too_large(limit))
        return None


def _too_large(limit: int) -> str:
    return f"the request is larger than the limit of {limit >> 10:,} KiB"


def require_role(request: Request, *roles: Role) -> None:
    """An administrator may do everything."""
    allowed = dict.fromkeys([*roles, Role.ADMINISTRATOR])
    if request.state.token.role not in allowed:
        raise HTTPException(403, f"this needs a token with the role {' or '.join(allowed)}")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _store_for(*roles: Role) -> Callable[..., Any]:
    """A dependency that checks the token's role, and gives the store as that token may use it."""

    async def store(request: Request, service: CurrentService, _: Annotated[object, Security(_IN_OPENAPI)]) -> Store:
        require_role(request, *roles)
        return service.store.acting_as(request.state.token.credential)

    return store


CurrentService = Annotated[Service, Depends(_service)]
AnyStore = Annotated[Store, Depends(_store_for(Role.VIEWER, Role.APPLICATION))]
ViewersStore = Annotated[Store, Depends(_store_for(Role.VIEWER))]
ApplicationsStore = Annotated[Store, Depends(_store_for(Role.APPLICATION))]
AdministratorsStore = Annotated[Store, Depends(_store_for())]
