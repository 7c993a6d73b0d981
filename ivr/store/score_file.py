"""The trials of a scores file that an operator loaded. People are numbered, so it names nobody."""

from datetime import datetime

import safetensors.numpy
from sqlalchemy import delete, insert, select

from ivr.store.database import Database
from ivr.store.schema import score_file
from ivr.store.times import as_datetime_or_none
from verifier.derived import Arrays


class ScoreFile:
    def __init__(self, database: Database) -> None:
        self._database = database

    def replace(self, trials: Arrays) -> None:
        packed = safetensors.numpy.save(dict(trials))
        with self._database.writing_alone() as connection:
            connection.execute(delete(score_file))
            connection.execute(insert(score_file).values(loaded_at=self._database.now(), trials=packed))
            self._database.audit(connection, "scores-loaded", None)

    def clear(self) -> None:
        with self._database.writing_alone() as connection:
            if connection.execute(delete(score_file)).rowcount:
                self._database.audit(connection, "scores-cleared", None)

    def loaded_at(self) -> datetime | None:
        with self._database.reading() as connection:
            return as_datetime_or_none(connection.scalar(select(score_file.c.loaded_at)))

    def trials(self) -> Arrays | None:
        with self._database.reading() as connection:
            packed = connection.scalar(select(score_file.c.trials))
        return safetensors.numpy.load(packed) if packed else None
