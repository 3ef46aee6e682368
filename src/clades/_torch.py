"""Where and how torch runs, for the neural mode and the sequence models alike."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "The neural mode and the models of expression need PyTorch 2.4 or later, which is not installed. Run "
        "`pip install torch torchdiffeq captum`. Intel Macs have no such version; every other step works there.",
        name="torch",
    ) from None

_LOADING = threading.Lock()


def find_device(name: Any) -> torch.device:
    """The device that a user names, if it can be used."""
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (number.isdigit() or not number):
        raise ValueError(f'`device` must be "cpu", "cuda" or the like of "cuda:1", not {name!r}.')
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise ValueError(f'torch finds no CUDA device {str(name)!r}. Install a CUDA build of torch, or use "cpu".')
    if kind == "cuda":
        with _LOADING:  # the first call loads CUDA's linear algebra, and fails if two threads make it at once
            torch.linalg.inv(torch.ones((1, 1), device=name))
    return torch.device(name)


@contextmanager
def one_thread() -> Iterator[None]:
    """These models are too small to share between threads, and sums in a fixed order repeat exactly."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
