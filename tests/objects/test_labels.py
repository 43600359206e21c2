"""Labels, and all that follows from them, against SciPy and scikit-image under any tiling."""

import re
from dataclasses import replace

import numpy as np
import pytest
from cases import case
from objects.masks import HARD, blobs, checkerboard
from scipy import ndimage
from skimage import morphology, segmentation

import clstream as cs
from clstream.device import discovery
from clstream.errors import BudgetError, InputError, JobError
from clstream.graph.forest import roots_after_joining
from clstream.graph.kinds.components import Connectivity, Pieces, piece_type
from clstream.graph.kinds.reductions import filled


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def smallest_budget(*arrays):
    with pytest.raises(BudgetError) as refusal:
        cs.plan(*arrays, device_memory=1)
    return re.search(r"Raise device_memory to ([\d.]+ \w+)", str(refusal.value))[1]


@pytest.mark.tiny
@pytest.mark.portable
def test_every_kernel(tile_limit, monkeypatch):
    # On a GPU, union-find reads parents without atomics by design, which Oclgrind would report.
    device = replace(discovery.choose("auto"), kind="CPU")
    monkeypatch.setattr(discovery, "choose", lambda *_: device)
    tile_limit(1)
    mask = blobs((11, 37))
    labels, count = cs.label(mask)
    found = cs.compute(labels, count, cs.binary_fill_holes(mask))
    same(found[0], ndimage.label(mask)[0])
    assert found[1] == ndimage.label(mask)[1]
    same(found[2], ndimage.binary_fill_holes(mask))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [case(n, is_extra=n >= 3) for n in range(8)])
def test_any_mask_and_structure_under_budgets_down_to_the_smallest(seed):
    rng = np.random.default_rng(seed)
    ndim = [1, 2, 3, 3, 2, 4, 3, 5][seed]
    shape = tuple(rng.integers(0.6 * (side := 6000 ** (1 / ndim)), 1.4 * side, ndim))
    mask = blobs(shape, seed) if seed % 2 else rng.random(shape) < rng.uniform(0.3, 0.7)
    structure = rng.random((3,) * ndim) < 0.9 / ndim
    structure |= np.flip(structure)
    structure[(1,) * ndim] = True
    lazy = *cs.label(mask, structure), cs.binary_fill_holes(mask, structure)
    expected = *ndimage.label(mask, structure), ndimage.binary_fill_holes(mask, structure)
    assert cs.plan(*lazy, device_memory=smallest_budget(*lazy)).tiles > 8
    for budget in (smallest_budget(*lazy), "100KiB", None):
        labels, count, full = cs.compute(*lazy, device_memory=budget)
        same(labels, expected[0])
        assert count == expected[1]
        same(full, expected[2])


@pytest.mark.parametrize("corners_touch", [False, True])
@pytest.mark.parametrize("name", HARD)
def test_hard_masks_in_the_smallest_tiles(name, corners_touch, tile_limit):
    tile_limit(1)
    mask = HARD[name]
    structure = np.ones((3,) * mask.ndim) if corners_touch else None
    labels, count = cs.label(mask, structure)
    assert labels.plan().tiles >= 40
    found = cs.compute(labels, count, cs.binary_fill_holes(mask, structure))
    same(found[0], ndimage.label(mask, structure)[0])
    assert found[1] == ndimage.label(mask, structure)[1]
    same(found[2], ndimage.binary_fill_holes(mask, structure))


@pytest.mark.parametrize("axes", [(1, 2), (0,), ()])
def test_objects_connect_along_the_axes_only(axes, tile_limit):
    tile_limit(500)
    values = np.where(blobs((6, 20, 40)), np.float32(np.nan), 0)
    structure = ndimage.generate_binary_structure(3, 1)
    for axis in {0, 1, 2} - set(axes):
        np.moveaxis(structure, axis, 0)[[0, 2]] = False
    same(cs.label(values, axes=axes)[0].compute(), ndimage.label(values, structure)[0])


@pytest.mark.parametrize("shape", [(), (0, 4), (1,), (1, 1, 1), (5, 1)])
def test_arrays_with_hardly_any_elements(shape):
    mask = np.ones(shape, bool)
    labels, count = cs.compute(*cs.label(mask))
    same(labels, ndimage.label(mask)[0])
    assert count == ndimage.label(mask)[1]
    if shape and not mask.size:
        same(cs.clear_border(mask).compute(), mask)


def test_labels_under_views_and_windows(tile_limit):
    tile_limit(300)
    mask = blobs((45, 45))
    labels, expected = cs.label(mask)[0], ndimage.label(mask)[0]
    lazy = labels[5:40:3, ::-1], labels + labels.T, cs.maximum_filter(labels, 5, mode="wrap")
    right = (
        expected[5:40:3, ::-1],
        expected + expected.T,
        ndimage.maximum_filter(expected, 5, mode="wrap"),
    )
    for found, wanted in zip(cs.compute(*lazy), right, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_labels_count_and_table_take_two_passes(tmp_path, tile_limit):
    tile_limit(2000)
    mask = blobs((20, 20, 40))
    labels, count = cs.label(mask)
    table = cs.regionprops_table(labels, properties=["label", "num_pixels"])
    pairs = (labels, "labels.npy"), (count, "count.npy"), (table, "objects.csv")
    outputs = [cs.Output(result, tmp_path / name) for result, name in pairs]
    chunked = cs.Output(labels, tmp_path / "labels.h5::/x", chunks=(4, 4, 8), compression="gzip")
    assert cs.plan(chunked, transfer="pinned").schedule[1]["depends_on_data"]
    plan = cs.plan(*outputs)
    assert "a table with a row for each object" in str(plan)
    assert [entry["depends_on_data"] for entry in plan.schedule] == [False, True]
    assert str(plan).count("depends on the data. The job") == 1
    assert "is set aside for a list" in plan.notes[-1]
    report = cs.store(*outputs)
    assert (report.passes, report.tiles_resumed) == (2, 0)
    expected, objects = ndimage.label(mask)
    same(np.load(tmp_path / "labels.npy"), expected)
    assert np.load(tmp_path / "count.npy") == objects
    sizes = np.loadtxt(tmp_path / "objects.csv", delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_array_equal(sizes, np.bincount(expected.ravel())[1:])
    assert count.plan().passes == 1


def test_the_type_is_scipys_and_has_to_hold_every_number(tmp_path):
    huge = cs.Array(filled((2, 2**30 - 1), True, np.dtype(bool)))
    assert (cs.label(huge)[0].dtype, cs.label(huge[:, 1:])[0].dtype) == (np.int64, np.int32)
    mask = np.arange(512) % 2
    same(cs.label(mask[:510], output="u1")[0].compute(), ndimage.label(mask[:510], output="u1")[0])
    with pytest.raises(JobError, match="256 objects, and uint8 can number only 255"):
        cs.label(mask, output="u1")[0].compute()
    with pytest.raises(JobError, match="256 objects, and uint8 can number only 255"):
        cs.label(mask)[0].store(tmp_path / "narrow.npy", dtype="u1")
    assert not (tmp_path / "narrow.npy").exists()
    cs.label(mask)[0].store(tmp_path / "wide.npy", dtype="u2")
    same(np.load(tmp_path / "wide.npy"), ndimage.label(mask, output="u2")[0])


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.T[::-1],
        lambda x: cs.relabel_sequential(x)[0],
        lambda x: cs.expand_labels(cs.clear_border(x)),
        lambda x: cs.watershed(x * 0.0, x),
    ],
)
def test_labels_are_not_merged_by_a_narrow_output_after_later_steps(step, tmp_path):
    labels = step(cs.label(checkerboard((30, 30)))[0])
    with pytest.raises(JobError, match="above 255, so uint8 would merge objects"):
        labels.store(tmp_path / "narrow.npy", dtype="u1")
    assert not (tmp_path / "narrow.npy").exists()
    labels.store(tmp_path / "wide.npy", dtype="u2")
    same(np.load(tmp_path / "wide.npy"), labels.compute().astype("u2"))


def test_host_memory_goes_to_objects_and_not_to_volume():
    shape = (96, 96, 96)
    assert cs.label(np.ones(shape, bool))[1].compute(host_memory="2MiB") == 1
    with pytest.raises(BudgetError, match="'label' has found more objects than fit in host_memory"):
        cs.label(checkerboard(shape))[1].compute(host_memory="2MiB")


def test_pieces_are_named_beyond_32_bits():
    shape, cross = (3000, 2048, 2048), ndimage.generate_binary_structure(3, 1)
    node = Pieces(
        name="label",
        shape=(),
        dtype=piece_type(np.dtype("i8")),
        inputs=(filled(shape, True, np.dtype(bool)),),
        connectivity=Connectivity.of(cross, shape),
        weighed=False,
    )
    block = node.connectivity.block
    tile = tuple(range((n - 1) // size * size, n) for n, size in zip(shape, block, strict=True))
    last = np.prod([len(span) + 1 for span in tile]) - 1
    rows = node.rows(np.int32([last, last]).view("u1"), tile, True)
    assert rows.tolist() == [[3000 * 2048 * 2048 - 1] * 2]
    position = np.ravel_multi_index([len(span) - 1 for span in tile], block)
    assert node.result(rows).tolist() == [
        (np.prod(node.connectivity.counts(shape)) - 1, position, 1)
    ]


def test_the_host_joins_a_long_shuffled_chain():
    order = np.random.default_rng(0).permutation(50_000)
    pairs = np.delete(np.stack([order[:-1], order[1:]]), 19_999, axis=1)
    roots = roots_after_joining(len(order), *pairs)
    assert set(roots[order[:20_000]]) == {order[:20_000].min()}
    assert set(roots[order[20_000:]]) == {order[20_000:].min()}


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        ("binary_propagation", {"border_value": 1}),
        ("binary_propagation", {"axes": (1,)}),
        ("binary_dilation", {"iterations": 0, "structure": [[0, 1, 0], [0, 1, 1], [0, 0, 0]]}),
        ("binary_dilation", {"iterations": 0, "structure": [[1, 0, 0]], "border_value": 1}),
        ("binary_erosion", {"iterations": -1}),
        ("binary_erosion", {"iterations": -1, "origin": (0, 1), "border_value": 1}),
        ("binary_closing", {"iterations": 0}),
    ],
    ids=str,
)
def test_repeating_until_nothing_changes(function, keywords, tile_limit):
    tile_limit(600)
    seeds = np.random.default_rng(0).random((30, 40)) < 0.02
    x, mask = ~seeds if "erosion" in function else seeds, blobs((30, 40), share=0.5)
    found = getattr(cs, function)(x, mask=mask, **keywords).compute()
    same(found, getattr(ndimage, function)(x, mask=mask, **keywords))
    assert 0 < found.sum() < found.size


def test_a_dilation_that_goes_round_in_a_cycle_is_stopped():
    with pytest.raises(JobError, match="would never end"):
        cs.binary_propagation([0, 1, 0], [1, 0, 1]).compute()


@pytest.mark.parametrize("on_labels", [False, True])
@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        (morphology.remove_small_objects, {"max_size": 9}),
        (morphology.remove_small_objects, {"max_size": 12, "connectivity": 2}),
        (morphology.remove_small_holes, {"max_size": 9}),
        (segmentation.clear_border, {}),
        (segmentation.clear_border, {"buffer_size": 3, "bgval": 1}),
        (segmentation.clear_border, {"mask": blobs((50, 70), 5, share=0.97)}),
    ],
)
@pytest.mark.filterwarnings("ignore:Any labeled images")
def test_selecting_objects_as_scikit_image_does(function, keywords, on_labels, tile_limit):
    tile_limit(500)
    x = blobs((50, 70), share=0.45)
    if on_labels:
        # Neighbouring labels touch, and one label may have several parts.
        x = (x * (1 + np.add.outer(np.arange(50) // 4 * 7, np.arange(70) // 5) % 70)).astype("i2")
    expected = function(x, **keywords)
    same(getattr(cs, function.__name__)(x, **keywords).compute(), expected)
    assert not np.array_equal(expected, x.astype(expected.dtype))


def test_relabelling_sparse_labels(tile_limit):
    tile_limit(50)
    labels = np.random.default_rng(0).choice([0, 3, 90, 17, 1000], (9, 20)).astype("i4")
    expected = segmentation.relabel_sequential(labels, 5)
    for found, right in zip(cs.compute(*cs.relabel_sequential(labels, 5)), expected, strict=True):
        same(found, np.asarray(right))
    sparse = labels.astype("u8") << 50
    same(cs.relabel_sequential(sparse, 5)[0].compute(), expected[0].astype("u8"))
    same(cs.relabel_sequential(0 * labels)[0].compute(), 0 * labels)
    with pytest.raises(JobError, match="cannot be negative"):
        cs.relabel_sequential(-labels)[0].compute()
    with pytest.raises(JobError, match="which int8 cannot hold"):
        cs.relabel_sequential(np.int8([1, 5]), 127)[0].compute()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: cs.label(x, np.ones((5, 5))), "length 3"),
        (lambda x: cs.label(x, np.tri(3)), "symmetric"),
        (lambda x: cs.label(x, np.ones(3)), "needs 2 axes"),
        (lambda x: cs.label(x, output=np.empty((4, 4), int)), "only a type"),
        (lambda x: cs.regionprops_table(cs.label(x)), r"label\(...\)\[0\]"),
        (lambda x: cs.asarray(np.ones((5, 3)))[cs.label(x)[0]], "each column in turn"),
        (lambda x: cs.remove_small_objects(x * 1.0), "mask or integer labels"),
        (lambda x: cs.clear_border(x, 4), "buffer_size"),
        (lambda x: cs.clear_border(x, mask=x[1:]), "mask must be bool and have the shape"),
        (lambda x: cs.relabel_sequential(x, 0), "offset"),
    ],
)
def test_bad_arguments_are_refused_at_once(call, message):
    with pytest.raises(InputError, match=message):
        call(np.eye(4, dtype=bool))
