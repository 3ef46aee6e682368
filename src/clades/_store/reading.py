"""A report reads the same columns hundreds of times. While nothing is written, once is enough."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from .._types import Data

Reader = TypeVar("Reader", bound=Callable[..., Any])

_known: ContextVar[tuple[Any, dict[tuple, Any]]] = ContextVar("known", default=(None, {}))


@contextmanager
def only_reading(data: Data) -> Iterator[None]:
    """The promise that the block changes neither the cells of ``data`` nor its results."""
    token = _known.set(_known.get() if _known.get()[0] is data else (data, {}))
    try:
        yield
    finally:
        _known.reset(token)


def remembered(read: Reader) -> Reader:
    """``read``, which answers from memory for the data of ``only_reading``. Its other arguments must be hashable."""

    @wraps(read)
    def recall(data: Data, *arguments: Any) -> Any:
        held, answers = _known.get()
        if held is not data or data is None:
            return read(data, *arguments)
        if (read, arguments) not in answers:
            answers[read, arguments] = read(data, *arguments)
        return answers[read, arguments]

    return cast(Reader, recall)
