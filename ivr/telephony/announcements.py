"""The dialplan announces each call with a UserEvent. AudioSocket itself brings only the call's id."""

import asyncio
import logging
import uuid
from dataclasses import dataclass
from urllib.parse import unquote

from ivr.results import CallRequest, Purpose
from ivr.store import check_account_name
from ivr.telephony.ami import Fields
from verifier.audio import Seconds

EVENT = "DoplineCall"
PATIENCE: Seconds = 3  # for an announcement that its audio overtook
LIFETIME: Seconds = 10  # of one whose audio has not come
_MOST_UNCLAIMED = 10_000
_LONGEST_CALLER_ID = 80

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
