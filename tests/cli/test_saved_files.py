"""Files as people save them give the clean table's model and predictions, or name the cure."""

import csv
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from gpuboost import load_model
from gpuboost.cli.main import make_parser
from gpuboost.cli.reading import read_table
from gpuboost.cli.spelling import Spelling
from tests.cli.common import FEATURES, SALES, as_text, fit_in_python, with_column, write

CLEAN = as_text()
HEADER, FIRST, REST = CLEAN.split("\n", 2)


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


SAME = {
    "clean": CLEAN,
    "semicolons": as_text(delimiter=";"),
    "tabs": as_text(delimiter="\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "all quoted": as_text(quoting=csv.QUOTE_ALL),
    "NA": as_text(gap="NA"),
    "spreadsheet gap": as_text(gap="#N/A"),
    "blank lines": f"{HEADER}\n{FIRST}\n\n{REST}\n\n",
    "padding": as_text(gap="NA").replace(",", " , "),
    "one padded cell": CLEAN.replace("Zürich", " Zürich ", 1),
    "no-break spaces": CLEAN.replace("New York", "New\xa0York", 9),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "title": f"Sales in 2024\n\n{CLEAN}",
    "exponents": as_text(number="{:.8e}".format),
    "year-first slashes": as_text(date="%Y/%m/%d"),
    "dotted dates": as_text(date="%d.%m.%Y"),
    "month names": as_text(date="%d %b %Y"),
    "midnights": as_text(date="%Y-%m-%dT00:00:00"),
}
# The file, what its refusal says, and the flags that settle it.
AMBIGUOUS = {
    "decimal comma": (
        as_text(delimiter=";", number=lambda its: str(its).replace(".", ",")),
        "'area'",
        ["--decimal", ","],
    ),
    "thousands commas": (as_text(number="{:,}".format), "'price'", ["--thousands", ","]),
    "thousands points": (
        as_text(number=european),
        "'area'",
        ["--decimal", ",", "--thousands", "."],
    ),
    "day first": (as_text(date="%d/%m/%Y"), "'day'", ["--date-format", "%d/%m/%Y"]),
    "month first": (as_text(date="%m/%d/%Y"), "'day'", ["--date-format", "%m/%d/%Y"]),
    "short year": (as_text(date="%d-%m-%y"), "'day'", ["--date-format", "%d-%m-%y"]),
    "short dotted year": (as_text(date="%d.%m.%y"), "'day'", ["--date-format", "%d.%m.%y"]),
    "question marks": (as_text(gap="?"), "row 6 has '?'", ["--missing", "?"]),
    "title in cells": (f"Sales,,,,,\n,,,,,\n{CLEAN}", "'Sales'", ["--skip-rows", "2"]),
    "latin-1": (CLEAN.encode("latin-1"), "encoding", ["--encoding", "latin-1"]),
    "utf-16": (CLEAN.encode("utf-16"), "encoding", ["--encoding", "utf-16"]),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 40), "line ends", ["--lenient"]),
}


@pytest.fixture(scope="module")
def expected():
    model = fit_in_python()
    assert all(column["used_as"] for column in model.describe_columns())
    return model


def assert_trained(outcome, expected):
    outcome.succeeded()
    model = load_model("model")
    assert model.model_.features.schema == expected.model_.features.schema
    np.testing.assert_array_equal(model.predict_proba(FEATURES), expected.predict_proba(FEATURES))


def assert_predicted(outcome, expected):
    assert outcome.column("probability_yes") == expected.predict_proba(FEATURES)[:, 1].tolist()


@pytest.mark.parametrize("name", SAME)
def test_same_as_the_clean_table(name, train, gpuboost, expected):
    assert_trained(train(write(SAME[name]), "--holdout", 0), expected)
    assert_predicted(gpuboost("predict", "model", "data.csv"), expected)


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_refusal_names_the_flag_that_settles_it(name, train, gpuboost, expected):
    content, cause, flags = AMBIGUOUS[name]
    train(write(content)).refused(cause, flags[0])
    assert_trained(train("data.csv", "--holdout", 0, *flags), expected)
    gpuboost("predict", "model", "data.csv").refused(flags[0])
    assert_predicted(gpuboost("predict", "model", "data.csv", *flags), expected)


def test_parquet(train, gpuboost, expected):
    pq.write_table(with_column("__index_level_0__", range(len(SALES))), "data.PARQUET")
    assert_trained(train("data.PARQUET"), expected)
    assert_predicted(gpuboost("predict", "model", "data.PARQUET"), expected)


@pytest.mark.parametrize("name", ["data[1].csv", "year=2024/data.csv"])
def test_a_path_means_only_itself(name, train, expected):
    write(SALES.slice(0, 20), "data1.csv")
    assert_trained(train(write(name=name)), expected)


def test_rows_of_bare_separators_do_not_train_but_keep_their_place(train, gpuboost, expected):
    assert_trained(train(write(f"{HEADER}\n{FIRST}\n,,,,,\n{REST},,,,,\n")), expected)
    chances = gpuboost("predict", "model", "data.csv").column("probability_yes")
    assert chances[:1] + chances[2:-1] == expected.predict_proba(FEATURES)[:, 1].tolist()


def test_a_line_of_spaces(train, expected):
    train(write(f"{HEADER}\n{FIRST}\n   \n{REST}")).refused("--lenient")
    assert_trained(train("data.csv", "--lenient"), expected)


def test_an_uneven_row_never_drops_others(train):
    train(write(f"{CLEAN}Oslo,2024-01-01,1,2,3,no,surplus\n")).refused("uneven", "--lenient")
    train("data.csv", "--no-header", target="column5").refused("--lenient")
    assert "Read 151 rows" in train("data.csv", "--lenient").succeeded().out


@pytest.mark.parametrize("row", ["Total,,{},,,", "Total,,{},,,yes", ",Total,{},,,yes"])
def test_totals_row(row, train, expected):
    total = row.format(sum(SALES["rooms"].to_pylist()))
    train(write(f"{CLEAN}{total}\n")).refused("totals row", "--skip-footer 1")
    assert_trained(train("data.csv", "--skip-footer", 1), expected)


def test_a_last_row_that_only_looks_like_totals_can_be_kept(train):
    write(f"{CLEAN}Oslo,,{sum(SALES['rooms'].to_pylist())},,,yes\n")
    assert "Read 151 rows" in train("data.csv", "--skip-footer", 0).succeeded().out


@pytest.mark.parametrize("spelling", ["{} kg", "${}", "{}%", "ca. {}"])
def test_numbers_with_units_are_refused_until_declared(spelling, train):
    prices = [str(its) for its in SALES["price"].to_pylist()]
    n_spelled = 1 if spelling.startswith("ca") else len(prices)
    write(with_column("price", [*map(spelling.format, prices[:n_spelled]), *prices[n_spelled:]]))
    train("data.csv").refused("'price'", "row 1 ", "--categorical-features")
    train("data.csv", "--categorical-features", "price").succeeded()
    assert load_model("model").describe_columns()[4]["read_as"] == "category"


def test_a_doubtful_column_draws_a_warning(train):
    outcome = train(write(with_column("rooms", ["1", "2", "many"] * 50)))
    assert outcome.status == 0
    assert outcome.err.startswith("gpuboost: warning: Column 'rooms' looks like numbers")


def test_a_misplaced_thousands_mark_is_not_dropped(train):
    train(write(with_column("price", ["1,5", "1,500"] * 75)), "--thousands", ",").refused("'1,5'")


def test_a_late_fraction_is_not_rounded(train, gpuboost):
    write("x,y\n" + "1,0\n2,0\n" * 15_000 + "1.5,100\n" * 2)
    train("data.csv", "--task", "regression", "--holdout", 0, target="y").succeeded()
    whole, fraction = load_model("model").predict([[2], [1.5]])
    assert whole < 1 < 50 < fraction


@pytest.mark.parametrize(
    ("spelling", "kind"),
    [
        ("2024-03-01T0{}:00:00+02:00", "zoned datetime"),
        ("0{}:30", "time of day"),
        ("00{}", "number"),
    ],
)
def test_other_kinds_of_column(spelling, kind, train, gpuboost):
    write(with_column("extra", [spelling.format(len(its)) for its in SALES["sold"].to_pylist()]))
    train("data.csv").succeeded()
    extra = load_model("model").describe_columns()[-1]
    assert (extra["read_as"], extra["used_as"]) == (kind, ["thresholds"])
    predicted = gpuboost("predict", "model", "data.csv").column("prediction", str)
    assert predicted == SALES["sold"].to_pylist()


@pytest.mark.parametrize(("content", "cause"), [("", "empty"), (HEADER + "\n", "no rows")])
def test_no_rows(content, cause, train):
    train(write(content)).refused(cause)


def test_late_codes_keep_their_leading_zeros(train, gpuboost):
    write("x,y\n" + "7,0\n8,0\n" * 15_000 + "007,100\n" * 2)
    flags = ("--task", "regression", "--holdout", 0, "--categorical-features", "x")
    train("data.csv", *flags, target="y").succeeded()
    write("x\n7\n007\n")
    plain, padded = gpuboost("predict", "model", "data.csv").column("prediction")
    assert plain < 1 < 50 < padded


@pytest.mark.parametrize("early", ["1", "-0", "1.5", "a", ""])
@pytest.mark.parametrize("late", ["2.5", "007", "00.5", "x", '"a""b"', "1_0", "9" * 20])
def test_a_late_cell_is_read_as_an_early_one_is(early, late):
    spelling = Spelling.from_arguments(make_parser().parse_args(["predict", "model", "data.csv"]))
    others, odd = f"{early},0\n" * 3000, f"{late},1\n"
    write("x,y\n" + odd + others)
    expected = read_table(Path("data.csv"), spelling)["x"]
    write("x,y\n" + others + odd)
    found = read_table(Path("data.csv"), spelling)["x"]
    assert (found.type, found[-1], found[0]) == (expected.type, expected[0], expected[-1])
