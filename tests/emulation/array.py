"""`cupy.ndarray`. It wraps a NumPy array, so that nothing can take it for one."""

import operator
from types import SimpleNamespace

import numpy as np

from . import functions, memory, operations, transfers
from .device import Device
from .machine import thread

BINARY_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "true_divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
# These have no reflected or in-place form.
OTHER_OPERATORS = {
    "lt": "less",
    "le": "less_equal",
    "eq": "equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "neg": "negative",
    "invert": "invert",
}
METHODS_AS_FUNCTIONS = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "cumprod", "cumsum"),
    *("diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round"),
    *("searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "var"),
)


def _method(name, arrange=lambda *args: args):
    return lambda *args, **kwargs: functions.lookup(name)(*arrange(*args), **kwargs)


def with_operators(cls):
    for symbol, name in BINARY_OPERATORS.items():
        setattr(cls, f"__{symbol}__", _method(name))
        setattr(cls, f"__r{symbol}__", _method(name, lambda self, other: (other, self)))
        setattr(cls, f"__i{symbol}__", _method(name, lambda self, other: (self, other, self)))
    for symbol, name in OTHER_OPERATORS.items():
        setattr(cls, f"__{symbol}__", _method(name))
    return cls


def _with_methods(cls):
    for name in METHODS_AS_FUNCTIONS:
        setattr(cls, name, _method(name))
    for name in ("shape", "dtype", "strides", "flags", "size", "nbytes", "ndim", "itemsize"):
        setattr(cls, name, property(operator.attrgetter(f"_host.{name}")))
    return cls


@with_operators
@_with_methods
class ndarray:
    __slots__ = ("__weakref__", "_allocation", "_host")
    __array_priority__ = 100
    __hash__ = None
    __abs__ = _method("absolute")
    __pos__ = _method("positive")
    __matmul__ = _method("matmul")
    __divmod__ = _method("divmod")

    def __init__(self, shape, dtype=float, *, order="C"):
        # Accounting comes first, so that an absurd size fails as it does on a device.
        self._allocation = memory.allocate(np.broadcast_to(np.empty((), dtype), shape).nbytes)
        self._host = memory.scramble(np.empty(shape, dtype, order))

    @classmethod
    def wrap(cls, host, allocation):
        self = object.__new__(cls)
        self._host, self._allocation = host, allocation
        return self

    @property
    def device(self):
        return Device(self._allocation.device_id)

    @property
    def data(self):
        pointer = self._host.ctypes.data if self.size else 0
        return SimpleNamespace(ptr=pointer, device_id=self._allocation.device_id)

    @property
    def T(self):
        return self.transpose()

    def transpose(self, *axes):
        return operations.compute(np.ndarray.transpose, self, *axes)

    def reshape(self, *shape, order="C"):
        return operations.compute(np.ndarray.reshape, self, *shape, order=order, layout="K")

    def flatten(self, order="C"):
        return operations.compute(np.ndarray.flatten, self, order)

    def view(self, dtype=None):
        return self.wrap(self._host.view(self.dtype if dtype is None else dtype), self._allocation)

    def copy(self, order="C"):
        if self.device.id != thread.device:
            return transfers.copy_between_devices(self, order)
        return operations.compute(np.ndarray.copy, self, order, layout="K")

    def astype(self, dtype, order="K", *, copy=True):
        return operations.compute(functions.cast, self, dtype, order, copy, layout="K")

    def clip(self, min=None, max=None, out=None):
        return functions.lookup("clip")(self, min, max, out=out)

    def fill(self, value):
        if isinstance(value, ndarray) and value.ndim:
            raise ValueError("non-scalar cupy.ndarray cannot be used for fill")
        self[...] = value

    def sort(self, axis=-1, kind=None):
        operations.mutate(np.ndarray.sort, self, axis, functions.stable(kind))

    def __getitem__(self, index):
        return operations.compute(operator.getitem, self, _device_index(index))

    def __setitem__(self, index, value):
        if isinstance(value, list | tuple | np.ndarray):
            if np.ndim(value):
                raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
            value = value[()]
        operations.mutate(operator.setitem, self, _device_index(index), value)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __repr__(self):
        return f"emulated {self._host!r}"

    def set(self, arr, stream=None):
        transfers.upload(self, arr, stream)

    def get(self, stream=None, order="C", out=None, blocking=True):
        return transfers.download(self, stream, order, out, blocking)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get().tobytes(order)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __reduce__(self):
        return transfers.make_array, (self.get(order="A"),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if ufunc.__name__ in OTHER_OPERATORS.values():
            # NumPy turns a scalar on the left of a comparison into a 0-d array.
            inputs = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
        return getattr(functions.lookup(ufunc.__name__), method)(*inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        if function.__module__ != "numpy":
            return NotImplemented
        return functions.lookup(function.__name__)(*args, **kwargs)

    @property
    def __cuda_array_interface__(self):
        return transfers.export_interface(self)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return transfers.export_dlpack(self, stream)

    def __dlpack_device__(self):
        return transfers.DLPACK_CUDA, self.device.id


def _device_index(index):
    parts = list(index) if isinstance(index, tuple) else [index]
    for position, part in enumerate(parts):
        if isinstance(part, list | np.ndarray):
            # CuPy takes host indices, at the price of a copy.
            is_empty_list = isinstance(part, list) and not part
            part = parts[position] = transfers.asarray(part, int if is_empty_list else None)
        if isinstance(part, ndarray) and part.dtype == bool:
            operations.wait_for_host_read("indexing by a mask")
    # With an ellipsis, NumPy gives a 0-d view where it would give a scalar.
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...)
