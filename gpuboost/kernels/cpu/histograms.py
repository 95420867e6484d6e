"""Exact sums of fixed-point gradients by node, column and bin.

A histogram is (planes, cells, 2), and column `c` owns the cells from `first_cell[c]`.
"""

from gpuboost.kernels.cpu.compiler import add_pair, copy_eight, index, inlined, prefetch
from gpuboost.kernels.cpu.forking import part, shared
from gpuboost.kernels.cpu.routing import Partition
from gpuboost.kernels.layout import Array

WORD_COLUMNS = 4
PIECE_WORDS = 8
"""A row's bins are gathered in pieces of this many words, which may read into the next row."""
STRIP_WORDS = 32
"""Gathered together: two cache lines of a row, whose cells fit the second-level cache."""
BATCH_ROWS = 512
"""Gathered, then added a word at a time, so that the cells in use stay in the first cache."""
PREFETCH_STRIDE = 32
"""Rows added between requests for the next batch, which so loads while this one is added."""


@inlined
def add_word(
    histogram: Array,
    first_cell: Array,
    words: Array,
    word: int,
    pairs: Array,
    start: int,
    stop: int,
) -> None:
    columns = (
        histogram[first_cell[0] :],
        histogram[first_cell[1] :],
        histogram[first_cell[2] :],
        histogram[first_cell[3] :],
    )
    for row in range(index(start), index(stop)):
        bins = index(words[row, word])
        byte = index(255)
        places = (bins & byte, bins >> index(8) & byte, bins >> index(16) & byte, bins >> index(24))
        add_pair(columns, places, pairs, row)


@inlined
def add_rows(
    histogram: Array,
    rows: Array,
    words_by_row: Array,
    first_word: int,
    end_word: int,
    first_cell: Array,
    gradients: Array,
    words: Array,
    pairs: Array,
) -> None:
    n_outputs, row_words = len(gradients), index(words_by_row.shape[1])
    for strip in range(first_word, end_word, STRIP_WORDS):
        n_words = min(STRIP_WORDS, end_word - strip)
        per_stride = PREFETCH_STRIDE // n_words + 1
        for start in range(0, len(rows), BATCH_ROWS):
            batch, later = rows[start:][:BATCH_ROWS], rows[start + BATCH_ROWS :][:BATCH_ROWS]
            n_rows, n_requested = len(batch), 0
            for first in range(0, n_words, PIECE_WORDS):
                piece, offset = words[first // PIECE_WORDS], index(strip + first)
                for entry in range(index(n_rows)):
                    source_at = index(batch[entry]) * row_words + offset
                    copy_eight(piece, entry * index(PIECE_WORDS), words_by_row, source_at)
            for plane in range(len(histogram)):
                if plane < n_outputs:
                    own = gradients[plane]
                    for entry in range(index(n_rows)):
                        row = batch[entry]
                        pairs[entry, 0], pairs[entry, 1] = own[row, 0], own[row, 1]
                else:
                    for entry in range(index(n_rows)):
                        pairs[entry, 0], pairs[entry, 1] = 0, 1
                for word in range(n_words):
                    cells, piece = (
                        first_cell[(strip + word) * WORD_COLUMNS :],
                        words[word // PIECE_WORDS],
                    )
                    for first in range(0, n_rows, PREFETCH_STRIDE):
                        for row in later[n_requested : n_requested + per_stride]:
                            at = index(row) * row_words + index(strip)
                            prefetch(words_by_row, at)
                            prefetch(words_by_row, at + index(n_words // 2))
                            prefetch(words_by_row, at + index(n_words - 1))
                            prefetch(gradients, index(row) * index(2))
                        n_requested += per_stride
                        stop = min(n_rows, first + PREFETCH_STRIDE)
                        add_word(
                            histogram[plane], cells, piece, word % PIECE_WORDS, pairs, first, stop
                        )


@shared
def build_histograms(
    share: int,
    n_shares: int,
    shares_columns: bool,
    first_segment: int,
    end_segment: int,
    partition: Partition,
    listed_rows: Array,
    words_by_row: Array,
    first_cell: Array,
    gradients: Array,
    histograms: Array,
    spares: Array,
    spare_slots: Array,
    all_words: Array,
    all_pairs: Array,
) -> None:
    """Overwrite the histograms, for an equal share of either the columns or the listed rows.

    If a share starts inside a segment, that part goes to its spare histogram, and `spare_slots`
    says where it belongs. A segment with no rows is left as it was.
    """
    _, row_start, slot, _, segment_leaf, n_listed = partition
    n_entries, n_words = 0, words_by_row.shape[1]
    for segment in range(first_segment, end_segment):
        n_entries += n_listed[segment]
    first_word, end_word = part(n_words, share, n_shares) if shares_columns else (0, n_words)
    to_skip, stop = (0, n_entries) if shares_columns else part(n_entries, share, n_shares)
    to_add, words, pairs = stop - to_skip, all_words[share], all_pairs[share]
    spare_slots[share] = -1
    for segment in range(first_segment, end_segment):
        count = min(to_add, n_listed[segment] - to_skip)
        if count <= 0:
            to_skip -= min(to_skip, n_listed[segment])
            continue
        leaf = segment_leaf[segment]
        histogram = histograms[slot[leaf]]
        if to_skip:
            histogram, spare_slots[share] = spares[share], slot[leaf]
        first, end = first_cell[first_word * WORD_COLUMNS], first_cell[end_word * WORD_COLUMNS]
        for plane in range(len(histogram)):
            cells = histogram[plane]
            for cell in range(index(first), index(end)):
                cells[cell, 0], cells[cell, 1] = 0, 0
        rows = listed_rows[row_start[leaf] + to_skip :][:count]
        add_rows(
            histogram, rows, words_by_row, first_word, end_word, first_cell, gradients, words, pairs
        )
        to_skip, to_add = 0, to_add - count


@shared
def add_spares(
    share: int, n_shares: int, spares: Array, n_cells: int, spare_slots: Array, histograms: Array
) -> None:
    start, stop = part(n_cells, share, n_shares)
    for spare in range(len(spares)):
        if spare_slots[spare] >= 0:
            for plane in range(spares.shape[1]):
                cells, own = histograms[spare_slots[spare], plane], spares[spare, plane]
                for cell in range(index(start), index(stop)):
                    add_pair((cells,), (cell,), own, cell)
