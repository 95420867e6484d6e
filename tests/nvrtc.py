"""NVIDIA's own compiler, through real CuPy. Neither needs a GPU."""

import re
from typing import NamedTuple

import numpy as np

from tests.conftest import unavailable
from tests.emulation import compile_fused
from tests.emulation.real_cupy import real_cupy


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str


def require_nvrtc():
    if real_cupy() is None:
        unavailable("CuPy is not installed. Install the test-cuda extra.")
    nvrtc = real_cupy().cuda.nvrtc
    try:
        version = nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        unavailable(f"NVRTC cannot be loaded ({error}). Install the test-cuda extra.")
    if version < (12, 8):
        unavailable(f"NVRTC {version} is too old for sm_120. Install the test-cuda extra.")
    return nvrtc


def compile_kernels(source, options, architecture):
    nvrtc = require_nvrtc()
    # CuPy adds these two to every RawModule's options.
    added = ("-ftz=true", "--device-as-default-execution-space")
    program = nvrtc.createProgram(source, "kernels.cu", (), ())
    try:
        nvrtc.compileProgram(program, [*options, *added, f"-arch=sm_{architecture}"])
        return Compiled(nvrtc.getCUBIN(program), nvrtc.getPTX(program).decode())
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)


def assert_fuses_in_float64(call):
    """CuPy's tracer has promotion rules of its own, and could narrow a result in silence.

    Before 14.3 it works in float16 wherever every operand is a scalar, which only 0 and 1 survive.
    """
    assert all(isinstance(argument, np.ndarray) for argument in call[1:])
    code = compile_fused(*call)
    assert not re.search(r"\bfloat\b", code)
    if "float16" in code:
        assert np.lib.NumpyVersion(real_cupy().__version__) < "14.3.0"
        assert set(re.findall(r"const double \w+ = (.+);", code)) <= {"0.0", "1.0"}
