import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def plain(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_whatever_the_source_imports_is_declared():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project = settings["project"]
    own = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    lists = [
        project["dependencies"],
        *project["optional-dependencies"].values(),
        settings["dependency-groups"]["voices"],
    ]
    declared = {plain(requirement) for each in lists for requirement in each}
    providers = {"piper": ["piper-tts"], **packages_distributions()}
    modules = {name for package in own for path in (ROOT / package).rglob("*.py") for name in imported(path)}
    others = modules - {*own, *sys.stdlib_module_names}
    assert "numpy" in others
    assert {name for name in others if declared.isdisjoint(map(plain, providers.get(name, [name])))} == set()
