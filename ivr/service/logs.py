"""The server's log, on standard error. What a record is given as `extra` becomes its fields."""

import json
import logging
import queue
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging.handlers import QueueHandler
from threading import Thread

FORMATS = ("text", "json")
_MOST_WAITING = 10_000
_STDERR = 2
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class Formatter(logging.Formatter):
    def __init__(self, form: str) -> None:
        super().__init__()
        self._form = form

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        level = record.levelname.lower()
        message = record.getMessage()
        if self._form == "json":
            entry = {"time": time, "level": level, "pid": record.process, "message": message, **fields}
            return json.dumps({**entry, "traceback": trace} if trace else entry, default=str)
        line = " ".join([time, level, message, *(f"{name}={value}" for name, value in fields.items())])
        return "".join(each if each.isprintable() else " " for each in line) + (f"\n{trace}" if trace else "")


class _Handler(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self.queue.put_nowait(record.msg)


@contextmanager
def logging_as(form: str) -> Iterator[None]:
    """A thread does the writing, so a reader that stalls or a disk that fills costs lines, never audio."""
    lines: queue.Queue[str | None] = queue.Queue(_MOST_WAITING)
    handler = _Handler(lines)
    handler.setFormatter(Formatter(form))
    writer = Thread(target=_write, args=[lines], name="log", daemon=True)
    writer.start()
    logging.getLogger().addHandler(handler)
    logging.getLogger("ivr").setLevel(logging.INFO)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        with suppress(queue.Full):
            lines.put(None, timeout=1)
        writer.join(1)


def _write(lines: queue.Queue[str | None]) -> None:
    # Unbuffered, so that each line is one write and those of several workers do not mix.
    with open(_STDERR, "wb", buffering=0, closefd=False) as stream:
        while (line := lines.get()) is not None:
            with suppress(OSError):
                stream.write(f"{line}\n".encode(errors="replace"))
