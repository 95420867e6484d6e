"""What a backend must provide. These operations are all that exists once per device."""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, Protocol, Self

import numpy as np

from gpuboost.kernels.layout import (
    Array,
    Batch,
    BinEdges,
    Candidates,
    DistinctValues,
    GrowerState,
    NodeTests,
    ObliviousTests,
    Paths,
    Queries,
)
from gpuboost.kernels.peers import HostPeers, Peers

RowFunction = Callable[..., tuple[Array, ...]]
"""`function(xp, *inputs)`, made only of elementwise operations."""


class RowSource(Protocol):
    """A table of floats that is read a stretch of rows at a time."""

    n_rows: int
    n_columns: int
    dtype: np.dtype
    on_device: bool

    def read(self, start: int, stop: int, space: Array | None = None) -> Array:
        """Rows that have to be put together go at the start of any flat `space`."""


class TreeKernels(Protocol):
    """The steps of growing a tree, bound to one fit's arrays. None of them reads to the host.

    `derivatives` is float64 (2 * outputs, rows): every output's gradients, then their Hessians.
    """

    def sketch(self, derivatives: Array, sketched: Array) -> None:
        """Project the gradients on random signs, and average the Hessians."""

    def start_tree(self, derivatives: Array, largest: Array, totals: Array) -> None:
        """Draw the tree's rows and columns, turn `derivatives` into fixed point, and set `Search`.

        Fills the zeroed `largest` and `totals` as an absolute `sum_over_workers` would.
        """

    def build_histograms(self, batch: Batch) -> None:
        """Sum gradients by column and bin for the batch's children that are built from rows."""

    def find_splits(self, batch: Batch) -> None:
        """Derive the other children's histograms, and score every candidate in every child.

        After a pass's last batch, take the splits that the policy wants as the new frontier.
        """

    def route(self, is_root: bool, next_batch: Batch | None) -> None:
        """Send the training rows through the frontier's splits, and plan any next pass."""

    def follow(self, bins: Array, leaf: Array, moved: Array | None, is_root: bool) -> None:
        """Send other rows through them. `moved` (columns, width) replaces each split's column."""

    def sum_leaves(self, derivatives: Array, is_refit: bool = False) -> None:
        """Fill the zeroed `Settling.leaf_sums`, in the units that `Tree.largest` and
        `Settling.totals` imply. Unless it `is_refit`, the tree started from these derivatives."""

    def settle_leaves(
        self, rate: float, is_refit: bool = False, values: Array | None = None
    ) -> None:
        """Turn the leaves' sums into their values times `rate`, their cover and their bounds.

        A refit does not look at the floors again. `values` (outputs, leaves), indexed by
        `Settling.leaf_group`, replaces the Newton step.
        """

    def add_leaves(self, leaf: Array, scores: Array) -> None:
        """Add each row's leaf value to `scores` (outputs, rows)."""


class Backend(Protocol):
    """An array module and its kernels. Use it inside `with`, which may be entered again."""

    name: str
    xp: ModuleType
    peers: Peers

    @property
    def histogram_budget(self) -> int:
        """In bytes."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: Any) -> None: ...

    def join(self, peers: HostPeers) -> None:
        """Until the `with` ends, this backend has only some of the rows, and `peers` the rest.

        `find_quantiles` and the tree kernels then cover them all. Other kernels stay local.
        """

    def to_host(self, array: Array) -> np.ndarray: ...

    def wait(self) -> None:
        """Until the work asked for so far is done."""

    def require_memory(self, n_bytes: int, purpose: str) -> None:
        """Raise MemoryError if the device cannot hold this much more."""

    def chunks(self, source: RowSource) -> Iterator[tuple[int, Array]]:
        """Yield (first row, rows on this device). A chunk is valid until the next is asked for."""

    def map_rows(
        self, function: RowFunction, inputs: Sequence[Any], outputs: Sequence[Array]
    ) -> None:
        """Write `function(xp, *inputs)` into `outputs`. Rows are the arrays' last axis."""

    def replayable(self, body: Callable[[], None]) -> Callable[[], None]:
        """`body`, made cheap to repeat. It must do the same launches each time, and no reads."""

    def find_largest(self, values: Array, largest: Array) -> None:
        """Raise `largest[k]` to the float64 bits of the greatest magnitude in `values[k]`."""

    def sum_fixed_point(self, values: Array, largest: Array, totals: Array, absolute: bool) -> None:
        """Add the sum of `values[k]` to `totals[k]`: two limbs of 31 bits below `largest[k]`.

        If `absolute`, the limbs are instead the sums of the magnitudes and of their squares.
        """

    def find_quantiles(
        self,
        values: Array,
        weight: Array | None,
        leaf: Array,
        leaf_group: Array,
        level: float,
        n_bytes: int,
        quantiles: Array,
    ) -> None:
        """Set `quantiles[g]` from the `values` of the rows with `leaf_group[leaf] == g`.

        `weight` is int32. Only the leading `n_bytes` of the float are found. Of several values
        that minimise the pinball loss, it is the one nearest 0.
        """

    def order_queries(self, scores: Array, queries: Queries, order: Array) -> None:
        """List each query's rows by falling score, ties in row order, in its stretch of `order`."""

    def sum_pairs(
        self,
        queries: Queries,
        order: Array | None,
        gains: Array,
        odds: Array,
        discounts: Array,
        derivatives: Array,
    ) -> None:
        """Write the derivatives of the logistic loss of pairs whose `gains` differ.

        `odds` is `exp(score)`. With an `order`, a pair needs one row in the first
        `len(discounts) - 1` places, and weighs its difference in gain times that in discount.
        Without, each row meets that many rows on either side of it, and every pair weighs 1.
        """

    def collect_distinct(self, values: Array, distinct: DistinctValues) -> None:
        """Add each column of `values` to its set, as bits of the values' own float type."""

    def sort_rows(self, values: Array) -> None:
        """Sort each row of contiguous floats in place, with NaN last."""

    def prepare_edges(self, edges: BinEdges) -> Any:
        """Put host `edges` on this device, in the form that `bin_values` takes."""

    def bin_values(self, values: Array, edges: Any, bins: Array, first_row: int) -> None:
        """Bin `values` (rows, input columns) into `bins` (columns, padded rows) from `first_row`.

        The edges have the values' float type, and `first_row` is a multiple of ROW_PADDING.
        """

    def histogram_bytes(self, candidates: Candidates, n_columns: int) -> int:
        """The size of one plane of one node's histogram, over any `n_columns` of the columns."""

    def tree_kernels(self, state: GrowerState) -> TreeKernels:
        """Allocate a fit's working space."""

    def predict(
        self,
        bins: Array,
        n_rows: int,
        forest: ObliviousTests | NodeTests,
        trees: range,
        scores: Array,
        first_row: int,
    ) -> None:
        """Add `trees` to `n_rows` of `scores` (outputs, rows), from `first_row` on."""

    def explain_paths(
        self, bins: Array, n_rows: int, paths: Paths, n_columns: int, with_pairs: bool, out: Array
    ) -> None:
        """Add each path's SHAP values to `out` (columns, outputs, rows).

        `with_pairs`, `out` is (columns * columns, outputs, rows), and gets half of each
        interaction at (i, j) for i < j, and the whole SHAP values at (i, i).
        """


def sum_over_workers(
    backend: Backend, values: Array, largest: Array, totals: Array, absolute: bool = False
) -> None:
    """Fill the zeroed `largest` and `totals` from every worker's rows, in the same units."""
    backend.find_largest(values, largest)
    backend.peers.maximum(largest)
    backend.sum_fixed_point(values, largest, totals, absolute)
    backend.peers.add(totals)
