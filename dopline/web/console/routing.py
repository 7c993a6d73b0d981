"""Pages are made on threads that give way to calls, for when both want the same core."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any

from fastapi import APIRouter
from fastapi.routing import APIRoute

from ivr.jobs.priority import give_way

_THREADS = ThreadPoolExecutor(8, "console", give_way)


class _UnhurriedRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @wraps(endpoint)
        async def on_a_thread(**arguments: Any) -> Any:
            return await asyncio.get_running_loop().run_in_executor(_THREADS, partial(endpoint, **arguments))

        super().__init__(path, endpoint if inspect.iscoroutinefunction(endpoint) else on_a_thread, **options)


def new_router() -> APIRouter:
    return APIRouter(route_class=_UnhurriedRoute)
