"""Brings a database's tables up to date."""

import threading

from sqlalchemy import Connection, inspect, text

from ivr.store.errors import StoreError
from ivr.store.schema import REVISION

_MIGRATION_LOCK = 0x646F706C  # any number that all servers agree on
_MIGRATING = threading.Lock()  # Alembic keeps its context in globals.


def format_of(connection: Connection) -> str:
    """Empty if the database holds no store."""
    has_one = inspect(connection).has_table("alembic_version")
    return (connection.scalar(text("SELECT version_num FROM alembic_version")) or "") if has_one else ""


def migrate(connection: Connection, create: bool) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
    if (found := format_of(connection)) == REVISION:
        return
    if found > REVISION:
        raise StoreError(f"the store has format {found}, from a later release; this one reads up to {REVISION}")
    if not (found or create):
        raise StoreError("the database holds no store. Restore it, or run `dopline init` for a new one")
    # Alembic takes longer to import than most commands take to run.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "ivr.store:migrations")
    with _MIGRATING:
        command.upgrade(config, REVISION)
