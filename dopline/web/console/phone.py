"""The test-call page, and the socket that it and `dopline phone` ring."""

import asyncio

from fastapi import Response, WebSocket

from dopline.web.console.routing import new_router
from dopline.web.console.visit import Admin
from ivr.jobs.pool import JobPool
from ivr.jobs.runner import JobRunner
from ivr.results import CallRequest
from ivr.service.main import Service
from ivr.softphone.messages import PATH
from ivr.softphone.server import SoftphoneServer

router = new_router()


class Softphones:
    """Their calls stay in the HTTP process, so they take nothing from the workers that carry real ones."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._server: SoftphoneServer | None = None
        self._opening = asyncio.Lock()

    @property
    def live(self) -> list[CallRequest]:
        return [*self._server.live.values()] if self._server else []

    async def answer(self, socket: WebSocket) -> None:
        async with self._opening:
            self._server = self._server or await asyncio.to_thread(self._open)
        store = self._service.store.acting_as(socket.state.credential)

        async def admit(request: CallRequest) -> None:
            detail = f"{request.purpose}{', vouched for' if request.vouched else ''}"
            await asyncio.to_thread(store.audit.note, "test-call", None, request.call_id, detail)

        await socket.accept()
        await self._server.answer(socket, socket.state.credential, admit)

    def _open(self) -> SoftphoneServer:
        service = self._service
        jobs = JobPool(JobRunner(service.verifier(), service.store, service.config.call, service.prompts))
        return SoftphoneServer(jobs.start, service.config.call, service.prompts)


@router.get("/phone")
def phone_page(visit: Admin, account: str = "") -> Response:
    policies = visit.store.policies.all(visit.service.config.call.operating_point)
    return visit.page("phone.html", policies=policies, account=account, line=PATH)


@router.websocket(PATH)
async def line(socket: WebSocket) -> None:
    await socket.app.state.softphones.answer(socket)
