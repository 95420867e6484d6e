"""Every kernel and every fused row function compiles for real GPUs."""

import re
from unittest import mock

import pytest

from tests import internals
from tests.conftest import emulation
from tests.emulation import usage
from tests.engine import classifier, regressor, table, uneven_weights
from tests.nvrtc import assert_fuses_in_float64, compile_kernels, require_nvrtc

OLDEST, *BETWEEN, NEWEST = 75, 80, 86, 89, 90, 100, 120


@pytest.mark.parametrize("architecture", [OLDEST, *BETWEEN, NEWEST])
@pytest.mark.parametrize("file", internals.kernel_files())
def test_kernels_compile_to_machine_code(file, architecture):
    source, variants = internals.kernel_source(file), internals.kernel_variants(file)
    for options in variants[:1] if architecture in BETWEEN else variants:
        cubin, ptx = compile_kernels(source, options, architecture)
        assert cubin.startswith(b"\x7fELF")
        assert re.search(r"\.entry (?!_Z)", ptx), 'CuPy finds only extern "C" kernels'
        # The CPU rounds after each multiplication, so a fused one would choose other splits.
        assert "fma.rn.ftz.f32" not in ptx


def test_nvrtc_refuses_code_that_only_the_host_compiler_takes():
    source = 'extern "C" __global__ void f(int* x, int n) { int a[n]; x[0] = sizeof a; }'
    with pytest.raises(RuntimeError, match="constant"):
        compile_kernels(source, (), OLDEST)


def use_every_row_function():
    X, y = table(50)
    for make, target in ((regressor, y), (classifier, y > 0)):
        model = make(n_estimators=1, device="cuda")
        model.set_params(eval_metric=internals.metric_names(model))
        for weight in (None, uneven_weights(50)):
            model.fit(X, target, weight, eval_set=[(X, target, weight)])
    internals.draw_uniform_rows("cuda", 50)


def test_real_cupy_compiles_every_fused_row_function():
    require_nvrtc()
    with emulation():
        use_every_row_function()
        calls = usage().fused_calls
    assert len(calls) >= 13
    for call in calls:
        assert_fuses_in_float64(call)


def test_a_fit_loads_only_variants_that_are_compiled_here():
    X, y = table(50)
    with (
        emulation() as cupy,
        internals.fresh_kernels(),
        mock.patch.object(cupy, "RawModule", wraps=cupy.RawModule) as loaded,
    ):
        for max_depth, dtype in ((3, "f4"), (9, "f8")):
            rows = cupy.asarray(X.astype(dtype))
            regressor(n_estimators=1, max_depth=max_depth, device="cuda").fit(rows, y).predict(rows)
    compiled = {
        (internals.kernel_source(file), frozenset(options))
        for file in internals.kernel_files()
        for options in internals.kernel_variants(file)
    }
    used = {(call.kwargs["code"], frozenset(call.kwargs["options"])) for call in loaded.mock_calls}
    assert used
    assert used <= compiled
