"""The few operations that differ between the CPU and the GPU."""

import importlib
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # NumPy or CuPy


def array_module(device: str) -> ModuleType:
    return importlib.import_module("cupy" if device == "cuda" else "numpy")


def synchronize(device: str) -> None:
    """Waits for the work of every stream, whichever library queued it."""
    if device == "cuda":
        array_module(device).cuda.Device().synchronize()


def is_on_gpu(data: Array) -> bool:
    return type(data).__module__.partition(".")[0] == "cupy"


def is_frame(data: Array) -> bool:
    return hasattr(data, "columns")


def is_sparse(data: Array) -> bool:
    return hasattr(data, "nnz")


def to_host(array: Array) -> np.ndarray:
    return array.get() if is_on_gpu(array) else array
