"""What `dopline serve` offers over HTTP."""

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from ivr.service import Service


def make_app(service: Service) -> FastAPI:
    app = FastAPI(title="Dopline", openapi_url=None)

    @app.get("/health")
    async def health() -> dict[str, object]:
        fleet = service.fleet
        return {"workers": len(fleet.reports), "calls": len(fleet.live_calls), "pbxs": list(fleet.pbxs.values())}

    @app.get("/ready")
    async def ready() -> Response:
        obstacles = service.obstacles()
        return JSONResponse({"ready": not obstacles, "obstacles": obstacles}, 503 if obstacles else 200)

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(service.metrics.as_text(), media_type=CONTENT_TYPE_LATEST)

    return app
