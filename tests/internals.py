"""The engine tests' only way past the public interface. When internals move, mend them here."""

import contextlib
import inspect
import itertools
import re
from dataclasses import fields
from importlib import resources
from unittest import mock

import numpy as np

from gpuboost import Dataset
from gpuboost.backend import to_host, training_backend
from gpuboost.data import bundles, edges
from gpuboost.hashing import uniform_rows
from gpuboost.kernels.cpu import backend as cpu_backend
from gpuboost.kernels.cpu.team import Team
from gpuboost.kernels.cuda import backend as cuda_backend
from gpuboost.kernels.cuda import launch, upload
from gpuboost.objectives.regression import SquaredError
from gpuboost.sums import exact_sums
from gpuboost.training.grower import Grower
from tests.oracle import Ensemble, Split, Tree

__all__ = ["Team"]

SAMPLE_ROWS = edges.SAMPLE_ROWS
KERNEL_OPTIONS = {
    "Real": ["float", "double"],
    "Leaf": ["u8", "u16"],
    "POLICY": range(3),
    "IS_PLAIN": [1, 0],
    "PER_THREAD": [1, 2],
    "GROUP_COLUMNS": [32, 16],
    "DEPTH": range(16, 0, -1),
}
"""Every value of each -D option. A file's variants are the product of the options it mentions."""


def ensemble_of(model):
    """A fitted estimator's trees, in the oracle's form."""
    forest, trees = model.model_.forest, []
    for number in range(forest.n_trees):
        levels = range(*forest.split_start[number : number + 2])
        leaves = slice(*forest.leaf_start[number : number + 2])
        splits = [
            Split(forest.feature[k], forest.threshold[k], forest.missing_left[k]) for k in levels
        ]
        values, cover = forest.leaf_values[leaves, 0], forest.leaf_cover[leaves]
        parents = None if forest.is_oblivious[number] else forest.parent[levels].tolist()
        trees.append(Tree(splits, forest.gain[levels], values, cover, parents))
    return Ensemble(forest.base_scores[0], trees)


def model_arrays(model):
    forest = model.model_.forest
    return {field.name: getattr(forest, field.name) for field in fields(forest)}


def _target_as_gradient(xp, target, score):
    return target, 1.0


def boost_derivatives(regressor, X, g, h):
    """The first tree that `regressor` grows from these gradients and Hessians."""
    with (
        mock.patch.object(SquaredError, "derivatives", staticmethod(_target_as_gradient)),
        # Weights multiply both derivatives. These must not be scaled to average 1.
        mock.patch("gpuboost.data.targets.total_weight", return_value=np.inf),
    ):
        return ensemble_of(regressor.fit(X, g / h, h)).trees[0]


@contextlib.contextmanager
def growers():
    """Yields a list that gains the grower of each fit."""
    made = []

    def make(*arguments):
        made.append(Grower(*arguments))
        return made[-1]

    with mock.patch("gpuboost.training.booster.Grower", make):
        yield made


def histogram_bytes(grower):
    kernels = grower.kernels
    if hasattr(kernels, "histograms"):
        return kernels.histograms.nbytes
    # A piece for each segment, beside those that only depend on the size of the GPU.
    return 2 * kernels._arguments["carries"].nbytes + kernels._arguments["kept"].nbytes


def pruned_splits(grower):
    """How many splits of the latest tree were made and then given up."""
    tree = grower.state.tree
    return int(to_host(tree.n_splits)[0]) - np.count_nonzero(to_host(tree.split_rank))


def searched_derivatives(grower):
    """The gradient and Hessian of each row, as the latest tree's splits were chosen from them."""
    kernels = grower.kernels
    pairs = (
        kernels._gradients if hasattr(kernels, "_gradients") else kernels._arguments["gradients"]
    )
    return (to_host(pairs)[0, : grower.shape.n_rows] * to_host(grower.state.search.steps)[0]).T


def count_byte_columns(dataset):
    return len(dataset.binned.bins)


def sparse_thresholds(dataset, feature):
    splits = dataset.binned.list_splits()
    return np.unique(splits.threshold[splits.feature == feature])


def room_for_bundles(n_bytes):
    return mock.patch.object(bundles, "ROOMY_CELLS", n_bytes)


def bin_edges(column, device="cpu", weight=None, **options):
    """The thresholds that training may choose from in one column."""
    dataset = Dataset(column[:, None], np.zeros(len(column)), weight, device=device, **options)
    found = dataset.binned.binning.edges
    return found[found < np.inf]


def metric_names(estimator):
    return list(estimator._new_task().metrics)


def exact_sum(values, device, n_jobs=1):
    with training_backend(device, n_jobs) as backend:
        return exact_sums(backend, backend.xp.asarray(values[None]))[0]


def draw_uniform_rows(device, n_rows):
    with training_backend(device, 1) as backend:
        return backend.to_host(uniform_rows(backend, np.uint64(1), n_rows))


@contextlib.contextmanager
def histogram_budget(n_bytes):
    with (
        mock.patch.object(cpu_backend.CpuBackend, "histogram_budget", n_bytes),
        mock.patch.object(cuda_backend.CudaBackend, "histogram_budget", n_bytes),
    ):
        yield


@contextlib.contextmanager
def chunks_of(n_bytes):
    """Makes small tables take the paths of large ones, which are read and sorted in pieces."""
    with (
        mock.patch.object(cpu_backend, "CHUNK_BYTES_PER_THREAD", n_bytes),
        mock.patch.object(cuda_backend, "DEVICE_CHUNK_BYTES", n_bytes),
        mock.patch.object(upload, "CHUNK_BYTES", n_bytes),
        mock.patch.object(edges, "SORTED_VALUES", n_bytes // 8),
    ):
        yield


def polling_every_fit():
    """Small fits then find the smaller child as large ones do."""
    return mock.patch("gpuboost.kernels.cuda.trees.MIN_POLLED_ROWS", 0)


def sample_of(n_rows):
    return mock.patch.object(edges, "SAMPLE_ROWS", n_rows)


def host_rows_predicted_on_gpu():
    return mock.patch("gpuboost.backend.MIN_GPU_PREDICTION_WORK", 0)


def instant_rounds():
    """Rounds seem to take no time, so the host looks in as seldom as it ever does."""
    return mock.patch("gpuboost.training.booster.SECONDS_PER_LOOK", 1e9)


@contextlib.contextmanager
def nvtx_ranges():
    """Yields the names of the `with nvtx.annotate(...)` blocks entered, and of decorators.

    With no profiler attached, a decorator leaves no trace, so those are read from the source.
    """
    names = set(re.findall(r'@nvtx.annotate\("(.+?)"', inspect.getsource(Grower)))

    def annotate(name, **options):
        names.add(name)
        return contextlib.nullcontext()

    with mock.patch("nvtx.annotate", annotate):
        yield names


def during_each_round(action):
    """Calls `action(a device array)` from the Python code of a CUDA fit's rounds."""
    replayable = cuda_backend.CudaBackend.replayable

    def with_action(backend, body):
        array = backend.xp.zeros(1)
        return replayable(backend, lambda: (body(), action(array)))

    return mock.patch.object(cuda_backend.CudaBackend, "replayable", with_action)


def kernel_files():
    names = (path.name for path in resources.files(launch.__package__).iterdir())
    return sorted(name for name in names if name.endswith(".cu"))


def kernel_source(file):
    return launch.read_source(file)


def kernel_variants(file):
    """The compiler options of each variant."""
    code = re.sub(r"//.*", "", kernel_source(file))
    names = [name for name in KERNEL_OPTIONS if re.search(rf"\b{name}\b", code)]
    choices = itertools.product(*(KERNEL_OPTIONS[name] for name in names))
    return [launch.compiler_options(dict(zip(names, its, strict=True))) for its in choices]


@contextlib.contextmanager
def fresh_kernels(replacements=None):
    """Loads kernels anew, with other sources for the files that `replacements` names."""
    sources = {file: kernel_source(file) for file in kernel_files()} | (replacements or {})
    launch.load_module.cache_clear()
    try:
        with mock.patch.object(launch, "read_source", sources.__getitem__):
            yield
    finally:
        launch.load_module.cache_clear()


def unchecked_launches():
    return mock.patch.object(launch.Module, "_check", lambda self, kernel, parameter, value: value)


def launch_find_largest(cupy, **arguments):
    module = launch.load_module(cupy, 0, "sums.cu")
    module.launch("find_largest", (1, 1), 256, arguments)
