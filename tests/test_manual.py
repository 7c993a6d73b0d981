"""The README, the changelog and the manual lead only to things that exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*ROOT.glob("*.md"), *MANUAL, *ROOT.glob("verifier/models/*/README.md"), ROOT / "sim/voices/README.md"]
FOLDERS = "benchmarks|deploy|dialplans|docs|dopline|ivr|prompts|sim|tests|verifier|\\.ci"


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_anchor_and_path_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []
    paths = re.findall(rf"(?<![\w/.~-])(?:{FOLDERS})/[\w/.-]*[\w/]", page.read_text("utf-8"))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    assert set(re.findall(r"(?m)^\| \[.+\]\(docs/(.+)\)", prose(ROOT / "README.md"))) == {page.name for page in MANUAL}


def test_the_examples_import_names_that_exist():
    imports = [line for page in MANUAL for line in re.findall(r"(?m)^from \S+ import .+", page.read_text("utf-8"))]
    assert imports
    exec("\n".join(imports), {})
