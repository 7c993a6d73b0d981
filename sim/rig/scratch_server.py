"""A real `dopline serve` with no PBX, on an installation that is deleted afterwards."""

import signal
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ivr.admin.setup import open_store, set_up
from ivr.config import CONFIG_NAME, read_config
from ivr.settings import AmiSettings
from ivr.store import Role
from ivr.store.access import new_password
from sim.callers.cast import NO_LOCKS
from sim.rig.served import Served, served, write_config
from sim.rig.stand_in_ami import StandInAmi

_USER = "admin"


@contextmanager
def scratch_installation() -> Iterator[Path]:
    """Gives its configuration's path. It holds voices, so a closed terminal or a `kill` deletes it too."""

    def interrupt(*_: object) -> None:
        signal.raise_signal(signal.SIGINT)

    earlier = {number: signal.signal(number, interrupt) for number in (signal.SIGTERM, signal.SIGHUP)}
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # as in a shell's background job
        earlier[signal.SIGINT] = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with TemporaryDirectory(prefix="dopline-") as folder:
            set_up(config := write_config(Path(folder, CONFIG_NAME), [AmiSettings(secret="unused")]))
            yield config
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@asynccontextmanager
async def scratch_server(config: Path) -> AsyncIterator[tuple[Served, str]]:
    """Gives the server, and a line that tells how to log in to its console."""
    with open_store(read_config(config)) as store:
        store.users.add(_USER, Role.ADMINISTRATOR, password := new_password())
    pbx = StandInAmi()
    await pbx.start()
    try:
        async with served(write_config(config, [pbx.settings], store=NO_LOCKS)) as server:
            await server.started()
            yield server, f"The console is at {server.url} (log in as {_USER}, with the password {password})."
    finally:
        await pbx.stop()
