"""The files that `dopline init` writes. In them, `@name` stands for a setting."""

from importlib.resources import files
from string import Template


class _Template(Template):
    delimiter = "@"  # Asterisk has its own use for "$"


def render(name: str, **values: str) -> str:
    return _Template(files(__name__).joinpath(name).read_text("utf-8")).substitute(values)
