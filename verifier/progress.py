"""Progress bars, shown on a terminal only."""

from collections.abc import Collection, Iterable
from typing import TypeVar, cast

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Collection[T], title: str) -> Iterable[T]:
    return cast(Iterable[T], tqdm(items, title, leave=False, disable=None))
