"""Settings that check themselves, whether they come from a file or from Python."""

from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from verifier.errors import InputError


def _whole(value: object) -> object:
    """NumPy's integers are not Python's."""
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _path(value: object) -> object:
    return Path(value) if isinstance(value, str) and value and value.isprintable() and "://" not in value else value


# The types that a setting may have: what each is called, and how it departs from pydantic's strict mode.
KINDS: dict[Any, tuple[str, Any]] = {
    bool: ("true or false, without quotes", None),
    int: ("a whole number, without quotes", BeforeValidator(_whole)),
    float: ("a number, without quotes", None),
    str: ("text in quotes", None),
    Path: ("a path in quotes", BeforeValidator(_path)),
    Path | None: ("a path in quotes", BeforeValidator(_path)),
    tuple[str, ...]: ('a list such as ["one", "two"]', Field(strict=False, fail_fast=True)),
}


def within(low: float, high: float) -> Any:
    """For `Annotated`, on a number."""
    low_text, high_text = (f"{limit:f}".rstrip("0").rstrip(".") for limit in (low, high))
    return Field(ge=low, le=high, description=f"from {low_text} to {high_text}")


class Settings:
    """The base of a frozen dataclass. A field of the wrong type, or out of its range, raises InputError."""

    def __post_init__(self) -> None:
        own_class: type = type(self)
        model = _model(own_class)
        try:
            vars(self).update(vars(model.model_validate(vars(self))))
        except ValidationError as error:
            mistake = error.errors()[0]
            name = str(mistake["loc"][0])
            if mistake["type"] in ("greater_than_equal", "less_than_equal"):
                wanted = f"{model.model_fields[name].description}, not {mistake['input']}"
            else:
                wanted = KINDS[kinds(own_class)[name]][0]
            raise InputError(f"{name} must be {wanted}") from None  # pydantic's error would repeat a password


def kinds(settings: type) -> dict[str, Any]:
    """The type of each field that a file may set."""
    return {name: kind for name, kind in get_type_hints(settings).items() if kind in KINDS}


@cache
def _model(settings: type) -> type[BaseModel]:
    hints = get_type_hints(settings, include_extras=True)
    fields: dict[str, Any] = {
        name: (Annotated[hints[name], KINDS[kind][1]], ...) for name, kind in kinds(settings).items()
    }
    return create_model(settings.__name__, __config__=ConfigDict(strict=True), **fields)
