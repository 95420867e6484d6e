"""Puts a function through real CuPy's fusion tracer and NVRTC, neither of which needs a GPU."""

import sys
from unittest import mock

import numpy as np
from packaging.version import Version

from . import fusion
from .real_cupy import real_cupy

HEADERS = ("cupy/carray.cuh", "cupy/math_constants.h")


def compile_fused(function, *examples, arch="75"):
    """Compile `function` as `cupy.fuse` would, and return the body of the kernel.

    NumPy arrays among `examples` stand for device arrays of their dtype and dimensions. The
    function may call either real CuPy or the stand-in. With `arch=None` it is only traced.
    """
    cupy = real_cupy()
    with mock.patch.dict(sys.modules, cupy=cupy):
        if isinstance(function, fusion.Fusion | cupy._core.fusion.Fusion):
            kernel = _trace(cupy, function.func, function.name, examples)
        else:
            kernel = _trace(cupy, function, "fused", examples)
        if arch:
            _compile(cupy, kernel, arch)
    return kernel.operation


class _RealTracer:
    def call(self, name, args, kwargs):
        return getattr(real_cupy(), name)(*args, **kwargs)


def _trace(cupy, function, name, examples):
    # The tracer never reads an array, so its memory need not exist.
    nowhere = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(512, 512, None, 0), 0)
    args = [
        cupy.ndarray((1,) * a.ndim, a.dtype, nowhere) if isinstance(a, np.ndarray) else a
        for a in examples
    ]
    state = cupy._core._fusion_thread_local.thread_local
    state.history, state.is_old_fusing = cupy._core.fusion._FusionHistory(), True
    try:
        with fusion.tracing(_RealTracer()):
            kernel, _ = state.history.get_fusion(function, args, name)
    finally:
        state.history, state.is_old_fusing = None, False
    if not isinstance(kernel, cupy.ElementwiseKernel):
        raise TypeError("a fused function must not reduce")
    return kernel


def _compile(cupy, kernel, arch):
    # CuPy's own loop around the body needs a device, so the body gets plain references instead.
    parameters = ", ".join(
        f"{'const ' * parameter.is_const}{parameter.ctype}& {parameter.name}"
        for parameter in kernel.in_params + kernel.out_params
    )
    source = "".join(f"#include <{header}>\n" for header in HEADERS)
    source += f'{kernel.preamble}\nextern "C" __global__ void {kernel.name}({parameters})'
    source += f"{{\n{kernel.operation}\n}}"
    core, nvrtc = cupy._core.core, cupy.cuda.nvrtc
    options = ["--std=c++17", "--device-as-default-execution-space", "-w", f"-arch=sm_{arch}"]
    options += [f"-I{core._get_header_dir_path()}", *core._get_cccl_include_options()]
    if Version(cupy.__version__) < Version("14.3"):  # its headers then need the toolkit's
        options += [its for its in core.assemble_cupy_compiler_options(()) if its.startswith("-I")]
    program = nvrtc.createProgram(source, "fused.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
