"""What `dopline serve` offers over HTTP: health, readiness and metrics, with the API and the console."""

import asyncio
import hashlib
from contextlib import suppress

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from dopline.web.api.app import mount_api
from dopline.web.api.middleware import bearer_token
from dopline.web.console.app import mount_console
from dopline.web.console.middleware import cookie_name
from ivr.service.main import Service
from ivr.service.upkeep import PATIENCE
from ivr.store import Store, StoreError


class _MonitoringAccess:
    """Who may see the figures. They matter most when the database is away, so whoever last passed then still does."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._passed: set[bytes] = set()

    async def allows(self, request: Request) -> bool:
        header, cookie = request.headers.get("authorization", ""), request.cookies.get(cookie_name(request), "")
        if not (header or cookie):
            return False
        digest = hashlib.sha256(repr((header, cookie)).encode()).digest()
        with suppress(StoreError, TimeoutError):
            finding = asyncio.to_thread(lambda: bearer_token(self._store, request) or self._store.logins.find(cookie))
            found = await asyncio.wait_for(finding, PATIENCE)
            (self._passed.add if found else self._passed.discard)(digest)
        return digest in self._passed


def monitoring_routes(service: Service) -> APIRouter:
    router = APIRouter()
    access = _MonitoringAccess(service.store)
    workers = service.pool

    @router.get("/health")
    async def health(request: Request) -> dict[str, object]:
        if not await access.allows(request):
            return {}
        return {"workers": len(workers.reports), "calls": len(workers.live_calls), "pbxs": list(workers.pbxs.values())}

    @router.get("/ready")
    async def ready(request: Request) -> Response:
        may_know_why = await access.allows(request)
        obstacles = service.obstacles()
        why = {"obstacles": obstacles} if may_know_why else {}
        return JSONResponse({"ready": not obstacles, **why}, 503 if obstacles else 200)

    @router.get("/metrics")
    async def metrics(request: Request) -> Response:
        if not await access.allows(request):
            return PlainTextResponse("This needs a token.\n", 401, {"WWW-Authenticate": "Bearer"})
        return Response(service.metrics.as_text(), media_type=CONTENT_TYPE_LATEST)

    return router


def make_app(service: Service) -> FastAPI:
    app = FastAPI(title="Dopline", openapi_url=None)
    app.include_router(monitoring_routes(service))
    mount_api(app, service)
    mount_console(app, service)
    return app
