"""Compiles the `.cu` files, and launches their kernels with checked arguments.

CuPy passes whatever it is given: a wrong dtype, a strided array or a 64-bit integer for an `int`
corrupts results in silence. So every launch is checked against the signature in the source.
"""

import functools
import re
from collections.abc import Mapping
from importlib import resources
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpuboost.kernels import layout

SHARED_CONSTANTS = {
    name: value
    for name, value in vars(layout).items()
    if name.isupper() and type(value) in (int, float)
}

C_TYPES: dict[str, np.dtype] = {
    "i8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
    "u16": np.dtype(np.uint16),
    "int": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "i64": np.dtype(np.int64),
    "u64": np.dtype(np.uint64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
VECTOR_TYPES = {
    "int2": ("int", 2),
    "uint2": ("u32", 2),
    "int4": ("int", 4),
    "longlong2": ("i64", 2),
}
INTEGERS = (int, np.integer)
SIGNATURE = re.compile(r"__global__ void __launch_bounds__\([^)]*\)\s*(\w+)\(([^)]*)\)")
INCLUDE = re.compile(r'#include "(.+)"\n')
PARAMETER_LIST = re.compile(r"#define (\w+_PARAMETERS)((?:.*\\\n)*.*)")
PARAMETER = re.compile(r"\s*(?:const )?(\w+)(\*?) (?:__restrict__ )?(\w+)\s*")


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype
    is_pointer: bool
    lanes: int


class Strided(NamedTuple):
    """Marks an array whose strides the kernel is given separately."""

    array: layout.Array


@functools.cache
def c_type(dtype: Any) -> str:
    return next(name for name, its in C_TYPES.items() if its == dtype)


def read_source(file: str) -> str:
    """Headers are pasted in here, since CuPy's cache does not notice when an included one
    changes."""

    def read(name: str) -> str:
        text = (resources.files(__package__) / name).read_text("utf-8")
        return INCLUDE.sub(lambda include: read(include[1]), text)

    return read("common.cuh") + read(file)


def compiler_options(variant: Mapping[str, object]) -> tuple[str, ...]:
    defines = SHARED_CONSTANTS | dict(variant)
    return ("-std=c++17", "--fmad=false", *(f"-D{name}={text}" for name, text in defines.items()))


class Module:
    """One variant of one `.cu` file, on one device."""

    def __init__(self, cupy: ModuleType, device: int, file: str, variant: dict[str, Any]) -> None:
        source = read_source(file)
        self._cupy, self._device = cupy, device
        self._module = cupy.RawModule(code=source, options=compiler_options(variant))
        self._kernels: dict[str, Any] = {}
        self._shared_bytes: dict[str, int] = {}  # more than 48 KB has to be asked for
        for macro, parameters in PARAMETER_LIST.findall(source):
            source = source.replace(macro, parameters.replace("\\", ""))
        self._signatures = {
            name: {
                parameter.name: parameter
                for parameter in (_parse_parameter(text, variant) for text in parameters.split(","))
            }
            for name, parameters in SIGNATURE.findall(source)
        }

    def check(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `arguments` that the kernel takes, in the form that CuPy passes rightly."""
        signature = self._signatures[name]
        return {
            its: self._check(name, signature[its], arguments[its])
            for its in signature.keys() & arguments.keys()
        }

    def launch(
        self,
        name: str,
        grid: tuple[int, ...],
        threads: int,
        arguments: Mapping[str, Any],
        shared_bytes: int = 0,
        checked: dict[str, Any] | None = None,
    ) -> None:
        """Launch on the current stream. Each parameter is looked up by name in `arguments`, and
        then among those that were `checked` earlier."""
        given = (checked or {}) | self.check(name, arguments)
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        if shared_bytes > self._shared_bytes.get(name, 0):
            self._kernels[name].max_dynamic_shared_size_bytes = shared_bytes
            self._shared_bytes[name] = shared_bytes
        in_order = tuple(map(given.__getitem__, self._signatures[name]))
        self._kernels[name](grid, (threads,), in_order, shared_mem=shared_bytes)

    def _check(self, kernel: str, parameter: Parameter, value: Any) -> Any:
        name, dtype, is_pointer, lanes = parameter
        if not is_pointer:
            # Through a Python number, NumPy raises on overflow where it would otherwise wrap.
            if isinstance(value, INTEGERS):
                return dtype.type(int(value))
            if isinstance(value, float) and dtype.kind == "f":
                return dtype.type(value)
            fault = f"must be a scalar {dtype}, not {type(value).__name__}"
        elif value is None:
            return None
        else:
            array = value.array if (is_strided := type(value) is Strided) else value
            if not isinstance(array, self._cupy.ndarray) or array.data.device_id != self._device:
                fault = f"must be an array on GPU {self._device}"
            elif array.dtype != dtype:
                fault = f"must hold {dtype}, not {array.dtype}"
            elif not is_strided and not array.flags.c_contiguous:
                fault = "must be contiguous"
            elif lanes > 1 and array.data.ptr % (lanes * dtype.itemsize):
                fault = "is not aligned"
            else:
                return array
        raise TypeError(f"Kernel {kernel}: argument {name} {fault}.")


def _parse_parameter(text: str, variant: Mapping[str, Any]) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if match is None:
        raise TypeError(f"Cannot read the kernel parameter {text.strip()!r}.")
    type_name, star, name = match.groups()
    element, lanes = VECTOR_TYPES.get(type_name, (variant.get(type_name, type_name), 1))
    return Parameter(name, C_TYPES[element], bool(star), lanes)


@functools.cache
def load_module(cupy: ModuleType, device: int, file: str, **variant: Any) -> Module:
    return Module(cupy, device, file, variant)


def blocks_for(count: int, per_block: int) -> int:
    return max(1, -(-count // per_block))
