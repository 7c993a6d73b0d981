"""`dopline serve` as a process of its own, with its log and its HTTP endpoints, and a scratch one that needs no PBX."""

import asyncio
import json
import secrets
import signal
import ssl
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from ivr.admin.setup import open_store, set_up
from ivr.config import CONFIG_NAME, read_config
from ivr.service.client import Endpoint
from ivr.settings import AmiSettings
from ivr.store import Role
from ivr.store.access import new_password
from sim.backend import NO_LOCKS
from sim.rig.stand_in_ami import StandInAmi
from verifier.errors import InputError

Table = Mapping[str, Any]
_USER = "admin"


def write_config(path: Path, amis: Sequence[AmiSettings], **tables: Table) -> Path:
    """The server takes free ports, unless `tables` name others."""
    merged = {**tables, **{name: {"port": 0, **tables.get(name, {})} for name in ("server", "http")}}
    written = [(f"[{name}]", table) for name, table in merged.items()]
    written += [("[[ami]]", {name: value for name, value in vars(ami).items() if value}) for ami in amis]
    lines = []
    for heading, table in written:
        lines += [heading, *(f"{name} = {json.dumps(value, default=str)}" for name, value in table.items())]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


class Served:
    """A running `dopline serve`. Its `port` for calls and its `url` are known once it has `started`."""

    port: int
    url: str

    def __init__(self, process: asyncio.subprocess.Process, token: str) -> None:
        self.process = process
        self.token = token
        self.log: list[dict[str, Any]] = []
        self.tls: ssl.SSLContext | None = None
        self.reading = asyncio.create_task(self._read_log())

    async def logged(self, words: str, since: int = 0) -> dict[str, Any]:
        """Waits for an entry whose message holds `words`."""
        while True:
            for entry in self.log[since:]:
                if words in entry["message"]:
                    return entry
            if self.reading.done():
                raise InputError("the server ended:\n" + "\n".join(entry["message"] for entry in self.log[-30:]))
            await asyncio.sleep(0.02)

    async def started(self) -> None:
        entry = await self.logged("answering calls")
        self.port = int(entry["address"].rpartition(":")[2])
        self.url = entry["http"]
        with suppress(OSError):  # a certificate that `tls` does not yet trust
            await self.get("/health")  # so that it knows the token even if its database goes away

    async def get(self, path: str) -> tuple[int, str]:
        return await asyncio.to_thread(Endpoint(self.url, self.token, self.tls).get, path)

    async def metrics(self) -> dict[str, float]:
        """By name less "dopline_", with the values of any labels after spaces."""
        families = text_string_to_metric_families((await self.get("/metrics"))[1])
        return {
            " ".join([sample.name.removeprefix("dopline_"), *sample.labels.values()]): sample.value
            for family in families
            for sample in family.samples
        }

    async def _read_log(self) -> None:
        while self.process.stderr and (line := await self.process.stderr.readline()):
            self.log.append(json.loads(line) if line.startswith(b"{") else {"message": line.decode().rstrip()})


@asynccontextmanager
async def served(config: Path, *options: str, prefix: Sequence[str] = ()) -> AsyncIterator[Served]:
    """For a scratch installation, since it leaves a token there. `prefix` runs the command, as taskset does."""
    command = [*prefix, sys.executable, "-m", "dopline", "serve", "--config", str(config), *options]
    with open_store(read_config(config)) as store:
        token = store.tokens.issue(f"simulator-{secrets.token_hex(4)}", Role.ADMINISTRATOR)
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE, limit=1 << 20)
    server = Served(process, token)
    try:
        yield server
    finally:
        with suppress(ProcessLookupError):
            server.process.kill()
        await server.reading  # which ends when the workers have gone too
        await server.process.wait()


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
