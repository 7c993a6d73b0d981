"""The measurements as a Markdown page."""

import platform
import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from sim.benchmarks.papers import segmental, variants


def page(measured: Mapping[str, Any], command: str) -> str:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"percent": lambda rate: f"{100 * rate:.1f}", "published": _published}
    template = environment.from_string(resources.files(__package__).joinpath("page.md.jinja").read_text("utf-8"))
    return template.render(**measured, command=command, processor=_processor(), forsyth=variants, mason=segmental)


def _published(percent: float | None) -> str:
    return "–" if percent is None else f"{percent:.2f}"


def _processor() -> str:
    described = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    return name[1] if name else platform.machine()
