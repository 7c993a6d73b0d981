import json
import logging
import subprocess
import sys

from ivr.service.logs import Formatter


def test_a_record_is_one_line_with_its_fields():
    record = logging.makeLogRecord({"msg": "from %s", "args": ("a\nb",), "levelname": "INFO", "call_id": "7\n"})
    assert Formatter("text").format(record).endswith(" info from a b call_id=7 ")
    entry = json.loads(line := Formatter("json").format(record))
    assert (entry["message"], entry["level"], entry["call_id"], "\n" in line) == ("from a\nb", "info", "7\n", False)


def test_a_log_that_nobody_reads_holds_nothing_up():
    script = (
        "import logging, ivr.service.logs\n"
        "with ivr.service.logs.logging_as('json'):\n"
        "    for _ in range(20_000): logging.error('x' * 100)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 0
