"""Accounts, their voices and their calls, encrypted in an SQL database. docs/storage.md describes the format.

Every method blocks, and may be called from any thread or process.
"""

from ivr.store.accounts import Account
from ivr.store.attempts import Standing
from ivr.store.calls import CallRecord, Traces
from ivr.store.codes import Code, CodeSpent
from ivr.store.consent import Consent
from ivr.store.database import check_account_name
from ivr.store.errors import StoreError
from ivr.store.rules import Rules
from ivr.store.store import Store
from ivr.store.voices import NewVoice, Voice

__all__ = [
    "Account",
    "CallRecord",
    "Code",
    "CodeSpent",
    "Consent",
    "NewVoice",
    "Rules",
    "Standing",
    "Store",
    "StoreError",
    "Traces",
    "Voice",
    "check_account_name",
]
