"""What `dopline serve` offers over HTTP."""

from fastapi import FastAPI

from dopline.api import mount_api
from dopline.console.app import mount_console
from dopline.monitoring import monitoring_routes
from ivr.service import Service


def make_app(service: Service) -> FastAPI:
    app = FastAPI(title="Dopline", openapi_url=None)
    app.include_router(monitoring_routes(service))
    mount_api(app, service)
    mount_console(app, service)
    return app
