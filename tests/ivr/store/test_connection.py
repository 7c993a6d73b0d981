import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ivr.store import StoreError, connection
from tests.attempts import begin

pytestmark = pytest.mark.parametrize("bench", ["sqlite"], indirect=True)


def test_writers_go_in_the_order_that_they_came(store):
    database = store.database
    with ThreadPoolExecutor(6) as threads:
        with database.writing():
            for number in range(6):
                threads.submit(store.audit.note, str(number))
                while len(database._writers) < number + 2:
                    time.sleep(0.001)
        store.audit.note("last")
    assert [entry.action for entry in store.audit.entries()] == [*"012345", "last"]


def test_a_writer_that_waits_too_long_gives_up_and_holds_up_no_other(store, monkeypatch):
    monkeypatch.setattr(connection, "BUSY_TIMEOUT", 0.01)
    with store.database.writing(), pytest.raises(StoreError, match="locked"):
        store.audit.note("first")
    (other := threading.Thread(target=store.audit.note, args=["second"])).start()
    other.join()
    assert [entry.action for entry in store.audit.entries()] == ["second"]


def test_the_write_after_one_that_did_not_waits_for_the_disk(bench, store):
    begin(store, "1")
    with store.database.writing() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
