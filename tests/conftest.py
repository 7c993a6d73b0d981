import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def corpus():
    folder = Path(os.environ.get("DOPLINE_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
    if not (folder / "dev" / "words.csv").is_file():
        pytest.skip("needs real speech: set DOPLINE_CORPUS to the corpus folder")
    return folder


@pytest.fixture(scope="session")
def verifier():
    from verifier.engine import Verifier

    return Verifier.load()
