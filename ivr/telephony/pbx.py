"""The standing link to Asterisk: logging in, hearing each call announced, and setting its result."""

import asyncio
import logging
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from urllib.parse import unquote

from ivr.results import CallRequest, Outcome, Purpose, check_account_name
from ivr.settings import AmiSettings, ServerSettings
from ivr.telephony.ami import TIMEOUT, AmiConnection, AmiError, AmiRefusal, Fields, client_tls
from verifier.audio import Seconds

EVENT = "DoplineCall"
PATIENCE: Seconds = 3  # for an announcement that its audio overtook
LIFETIME: Seconds = 10  # of one whose audio has not come
_MOST_UNCLAIMED = 10_000
_LONGEST_CALLER_ID = 80

PING_INTERVAL: Seconds = 10
RETRY_INTERVAL: Seconds = 1
# The first release of each series in which AudioSocket carries keys and returns to the dialplan.
_OLDEST = {20: 14, 21: 9, 22: 4}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Announcement:
    request: CallRequest
    channel: str
    pbx: str  # its address


def parse_announcement(pbx: str, fields: Fields) -> Announcement:
    """Raises ValueError or KeyError if it is not as the dialplan writes it."""
    channel = fields["Channel"].strip()
    if not channel:
        raise ValueError("it names no channel")
    account = unquote(fields.get("Account", ""), errors="strict").strip()
    vouched = fields.get("Vouched") == "yes"
    if account or vouched:
        check_account_name(account)
    call_id = str(uuid.UUID(fields["CallId"]))
    caller_id = fields.get("CallerIDNum", "").removeprefix("<unknown>")[:_LONGEST_CALLER_ID]
    policy = unquote(fields.get("Policy", "")).strip()
    request = CallRequest(call_id, Purpose(fields["Purpose"]), account, vouched, caller_id, policy)
    return Announcement(request, channel, pbx)


class Announcements:
    """From every PBX. Each server hears of every call, and forgets those that go to another."""

    def __init__(self) -> None:
        self._unclaimed: dict[str, Announcement] = {}
        self._claims: dict[str, asyncio.Future[Announcement]] = {}

    def on_event(self, pbx: str, name: str, fields: Fields) -> None:
        if name != "UserEvent" or fields.get("UserEvent") != EVENT:
            return
        try:
            announcement = parse_announcement(pbx, fields)
        except (KeyError, ValueError) as error:
            log.warning("call %r: its announcement cannot be used: %s", fields.get("CallId"), error)
            return
        call_id = announcement.request.call_id
        claim = self._claims.get(call_id)
        if claim is not None and not claim.done():
            claim.set_result(announcement)
        elif len(self._unclaimed) < _MOST_UNCLAIMED:
            self._unclaimed[call_id] = announcement
            asyncio.get_running_loop().call_later(LIFETIME, self._unclaimed.pop, call_id, None)

    async def claim(self, call_id: str) -> Announcement | None:
        """Each announcement admits one connection."""
        if call_id in self._unclaimed or call_id in self._claims:
            return self._unclaimed.pop(call_id, None)
        self._claims[call_id] = asyncio.get_running_loop().create_future()
        try:
            return await asyncio.wait_for(self._claims[call_id], PATIENCE)
        except TimeoutError:
            return None
        finally:
            del self._claims[call_id]


class Health(StrEnum):
    CONNECTING = "connecting"
    CONNECTED = "connected"
    UNREACHABLE = "unreachable"
    REFUSED = "refused"  # a wrong login, too few rights, or an address or certificate that is not trusted
    TOO_OLD = "too-old"


def is_too_old(version: str) -> bool:
    """A build with no release number, as from git, gets the benefit of the doubt."""
    numbers = re.search(r"(\d+)\.(\d+)", version)
    if numbers is None:
        return False
    series, release = map(int, numbers.groups())
    return series < min(_OLDEST) or release < _OLDEST.get(series, 0)


class Pbx:
    def __init__(self, ami: AmiSettings, server: ServerSettings, announcements: Announcements) -> None:
        self.announcements = announcements
        self.health = Health.CONNECTING
        self.status = ""  # `health` in words
        self.tried = asyncio.Event()  # set once the first attempt to connect has ended, well or badly
        self._ami = ami
        self._tls = client_tls(ami)
        self._trusts = server.trusts
        self._connection: AmiConnection | None = None
        self._connected = asyncio.Event()

    async def stay_connected(self) -> None:
        on_event = partial(self.announcements.on_event, self._ami.address)
        while True:
            connection = AmiConnection(self._ami.host, self._ami.port, on_event)
            try:
                await self._use(connection)
            except AmiRefusal as error:
                self._report(Health.REFUSED, f"{error}; compare [ami] with manager.conf")
            except AmiError as error:
                self._report(Health.UNREACHABLE, f"{error}; trying again. Is AMI enabled in manager.conf?")
            finally:
                self._connected.clear()
                connection.close()
            await asyncio.sleep(RETRY_INTERVAL)

    async def set_result(self, channel: str, outcome: Outcome) -> None:
        """The names carry the call's id, so a result that comes late cannot be read as a later call's."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._connected.wait(), TIMEOUT)
        if (connection := self._connection) is None:
            raise AmiError("not connected")
        for name, value in (("ACCOUNT", outcome.account), ("REASON", outcome.reason), ("RESULT", outcome.result)):
            await connection.request(
                "Setvar", Channel=channel, Variable=f"DOPLINE_{name}_{outcome.call_id}", Value=value
            )

    async def _use(self, connection: AmiConnection) -> None:
        address = await connection.open(self._tls)
        if not self._tls and not self._trusts(address):
            self._report(Health.REFUSED, f"{address} is not in [server] trusted_networks, so no password was sent")
            return
        await connection.request("Login", Username=self._ami.username, Secret=self._ami.secret, Events="user")
        # CoreSettings would need more rights than the user has.
        version = (await connection.request("Getvar", Variable="VERSION()")).get("Value", "")
        if is_too_old(version):
            needed = ", ".join(f"{series}.{release}" for series, release in _OLDEST.items())
            self._report(Health.TOO_OLD, f"version {version} is too old: Dopline needs {needed} or later")
            return
        self._connection = connection
        self._connected.set()
        self._report(Health.CONNECTED, f"connected to version {version or 'unknown (func_version is not loaded)'}")
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(PING_INTERVAL):
                    await connection.closed.wait()
            await connection.request("Ping")

    def _report(self, health: Health, detail: str) -> None:
        self.status = f"Asterisk at {self._ami.address}: {detail}"
        if health is not self.health:
            log.log(logging.INFO if health is Health.CONNECTED else logging.WARNING, "%s", self.status)
        self.health = health
        self.tried.set()
