"""Values that a series of reviews shares in memory, such as the version that lies between two.

Outside `sharing`, nothing is kept.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

KEPT = 3  # of each kind: what a sum starts from, a commit's parent, and the commit

_VALUES: ContextVar[dict[str, dict[Hashable, Any]] | None] = ContextVar("values", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    with _VALUES.set({}):
        yield


def is_sharing() -> bool:
    return _VALUES.get() is not None


def shared[Value](kind: str, key: Callable[[], Hashable], make: Callable[[], Value]) -> Value:
    """`make()`, unless it was made lately. `key()` must tell apart all that it depends on."""
    if (kinds := _VALUES.get()) is None:
        return make()
    values, name = kinds.setdefault(kind, {}), key()
    values[name] = values.pop(name) if name in values else make()
    if len(values) > KEPT:
        del values[next(iter(values))]
    return values[name]
