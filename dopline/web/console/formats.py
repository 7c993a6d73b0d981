"""The templates, and how they write figures."""

import zlib
from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ivr.results import explain

STATIC = Path(__file__).parent / "static"
# It changes with the files, so browsers may keep them.
STATIC_URL = f"/static/{zlib.crc32(b''.join(path.read_bytes() for path in sorted(STATIC.iterdir()))):08x}"
_NOTHING = "–"


def plain_percent(rate: float, digits: int = 6) -> str:
    return np.format_float_positional(100 * rate, digits, fractional=False, trim="-")


def percent(rate: float) -> str:
    return f"{plain_percent(round(rate, 6), 3 if rate > 0.1 else 2)}%"


def one_in(rate: float) -> str:
    return f"1 in {float(f'{1 / rate:.2g}'):,.0f}"


def signed(score: float | None) -> str:
    return _NOTHING if score is None else f"{score:+z.1f}".replace("-", "−")


def when(time: datetime | None) -> str:
    """console.js turns it into the reader's own time."""
    if time is None:
        return _NOTHING
    return Markup('<time datetime="{}">{}</time>').format(time.isoformat(), time.strftime("%d %b %Y, %H:%M:%S UTC"))


def words(name: str | None) -> str:
    return name.replace("-", " ").capitalize() if name else _NOTHING


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def load_templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        each.__name__: each for each in (plain_percent, percent, one_in, signed, when, words, counted, explain)
    }
    templates.filters["thousands"] = "{:,}".format
    templates.globals |= {"link": link, "static": STATIC_URL}
    for name in templates.list_templates():  # so that no page is slow the first time
        templates.get_template(name)
    return templates
