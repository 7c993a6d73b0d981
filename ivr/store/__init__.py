"""Accounts, their voices and their calls, encrypted in an SQL database. docs/reference.md has the format.

Every method blocks, and may be called from any thread or process.
"""
# ruff: noqa: F401

from ivr.policy import DEFAULT_POLICY, Policy
from ivr.results import Standing
from ivr.settings import Rules
from ivr.store.access import Login, LoginRefused, Role, Token, User
from ivr.store.accounts import Account
from ivr.store.browse import CallFilter, Overview, Page
from ivr.store.calls import CallRecord, Traces
from ivr.store.codes import Code, CodeSpent
from ivr.store.errors import Conflict, NotFound, RightsLost, StoreError
from ivr.store.policies import PolicyChange
from ivr.store.store import Store
from ivr.store.voices import Authority, Consent, NewVoice, Voice
