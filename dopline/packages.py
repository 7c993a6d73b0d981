"""Dopline's other packages have common names, which a file beside a user's script can hide."""

from importlib.util import find_spec
from pathlib import Path


def require_own(package: str) -> None:
    """ImportError if importing `package` would give anything but Dopline's. It runs none of that code."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return
    found = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
    if found.resolve() != (Path(__file__).parents[1] / package).resolve():
        raise ImportError(f"{found} hides Dopline's own package {package!r}: rename it", name=package)
