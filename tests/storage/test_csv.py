"""Tables as CSV files: their text, and the promises that every output keeps."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from skimage import measure

import clstream as cs
from clstream import api
from clstream.errors import InputError, JobError
from clstream.options import Options
from clstream.runtime.reporting.events import PassStarted
from clstream.storage.csv import sink
from clstream.storage.csv.text import blocks, lines

NAMES = ["label", "area", "centroid"]


@pytest.fixture
def labels(raw):
    return cs.open("scan.h5::/data") // 100


@pytest.fixture
def table(labels):
    return cs.regionprops_table(labels, properties=NAMES)


def assert_holds_the_table(raw):
    with Path("t.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    right = measure.regionprops_table(raw // 100, properties=NAMES)
    assert header == list(right)
    np.testing.assert_allclose(np.array(rows, float).T, list(right.values()), rtol=1e-14)


def test_every_float_reads_back_the_same():
    rng = np.random.default_rng(0)
    powers = 10.0 ** np.arange(-9, 18)
    short = [0.0, -0.0, 0.1, -2.5, 1 / 3, 0.00125, 1e13, 123456.789, np.nan, np.inf, -np.inf, 1e300]
    values = np.concatenate(
        [
            short,
            *(np.nextafter(powers, end) for end in (0, powers, np.inf)),
            rng.normal(size=20_000) * 10 ** rng.uniform(-8, 16, 20_000),
            rng.integers(0, 10**6, 5000) / 10.0 ** rng.integers(0, 9, 5000),
            rng.integers(0, 2**62, 2000).view("f8"),
        ]
    )
    texts = lines(values.view([("x", "f8")])).decode().split()
    assert np.array(list(map(float, texts))).tobytes() == values.tobytes()
    assert texts[: len(short)] == list(map(repr, short))


def test_whole_numbers_keep_every_digit():
    rows = [(0, 2**64 - 1, 0.0), (-(2**63), 0, -7.0), (10_000, 100_000_001, 1e8), (-5, 9999, 1e20)]
    text = lines(np.array(rows, "i8, u8, f8")).decode()
    assert text == "".join(",".join(map(repr, row)) + "\n" for row in rows)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
def test_the_lowest_number_of_a_type_keeps_its_value(dtype):
    lowest = np.iinfo(dtype).min
    assert lines(np.array([(lowest,)], [("n", dtype)])).decode() == f"{lowest}\n"


def test_many_rows_keep_their_order():
    text = b"".join(blocks(np.arange(5000).view([("n", "i8")])))
    assert text.decode().split() == ["n", *map(str, range(5000))]


def test_a_table_and_its_labels_share_a_pass_and_are_recognised(raw, labels, table):
    outputs = cs.Output(labels, "labels.npy"), cs.Output(table, "t.csv")
    report = cs.store(*outputs)
    assert (report.passes, report.bytes_read) == (1, raw.nbytes)
    assert_holds_the_table(raw)
    assert {p.name for p in Path().iterdir()} == {"scan.h5", "labels.npy", "t.csv", "t.csv.json"}
    assert "regionprops_table" in json.loads(Path("t.csv.json").read_text())["clstream"]["steps"]
    assert cs.store(*outputs).bytes_read == 0


@pytest.mark.parametrize("change", ["another job", "edited", "no record"])
def test_another_file_is_replaced_only_with_overwrite(change, raw, labels, table):
    first = cs.regionprops_table(labels, properties=["area"]) if change == "another job" else table
    first.store("t.csv")
    if change == "edited":
        Path("t.csv").write_text(Path("t.csv").read_text().replace("1", "2"))
    if change == "no record":
        Path("t.csv.json").unlink()
    before = Path("t.csv").read_bytes()
    with pytest.raises(InputError, match="overwrite"):
        table.store("t.csv")
    assert Path("t.csv").read_bytes() == before
    table.store("t.csv", overwrite=True)
    assert_holds_the_table(raw)


def test_a_users_file_is_never_taken_for_the_record(table):
    Path("t.csv.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match="some other file"):
        table.store("t.csv", overwrite=True)
    assert Path("t.csv.json").read_text() == '{"mine": 1}'


@pytest.mark.parametrize("when", ["writing", "publishing"])
def test_a_failed_job_leaves_no_table_and_measures_only_once(when, raw, table, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(*((sink, "blocks") if when == "writing" else (sink.CsvFile, "publish")), fail)
        with pytest.raises(JobError, match="Free some space"):
            table.store("t.csv")
    assert not Path("t.csv").exists()
    Path("t.csv.partial").write_text("label,ar")
    assert table.store("t.csv").bytes_read == 0 or when == "publishing"
    assert_holds_the_table(raw)


def test_a_stopped_job_paints_under_another_budget_without_measuring_again(
    raw, labels, table, tile_limit
):
    def stop(event):
        if isinstance(event, PassStarted) and event.number == 2:
            raise KeyboardInterrupt

    outputs = cs.Output(table, "t.csv"), cs.Output(table.paint("area", labels, "i4"), "area.npy")
    with pytest.raises(KeyboardInterrupt):
        api.job(outputs, {}, Options()).run([stop])
    tile_limit(700)
    events = []
    api.job(outputs, {}, Options()).run([events.append])
    run = [e.purpose for e in events if isinstance(e, PassStarted) and e.resumed_bytes < e.nbytes]
    assert run[-1] == "area.npy"
    assert not any("regionprops_table" in purpose for purpose in run)
    assert_holds_the_table(raw)
    areas = np.r_[0, np.bincount(raw.ravel() // 100)[1:]]
    np.testing.assert_array_equal(np.load("area.npy"), areas[raw // 100])


def test_a_table_goes_only_to_csv(table):
    for target in ("t.h5::/table", np.empty(3)):
        with pytest.raises(InputError, match=r"stored in a \.csv file"):
            table.store(target)
    with pytest.raises(InputError, match="holds a whole table"):
        table["area"].store("t.csv")
    with pytest.raises(InputError, match="plain text"):
        cs.Output(table, "t.csv", compression="gzip")
