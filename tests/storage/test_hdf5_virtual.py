"""Virtual datasets and links: data that is in other files, or should be."""

import h5py
import numpy as np
import pytest
from h5py import h5s
from storage.reading import assert_holds, noise, read

from clstream.errors import InputError, JobError
from clstream.storage.sources import as_source, open_source

S = np.s_


@pytest.fixture
def master(tmp_path):
    return tmp_path / "master.h5"


def module(master, name, values, **settings):
    with h5py.File(master.with_name(name), "w") as file:
        file.create_dataset("x", data=values, **settings)
    return h5py.VirtualSource(name, "x", values.shape)


def assemble(master, shape, mappings, dtype="u2"):
    layout = h5py.VirtualLayout(shape, dtype)
    for target, source in mappings:
        layout[target] = source
    with h5py.File(master, "w") as file:
        file.create_virtual_dataset("x", layout, fillvalue=77)


def assert_as_h5py(master, fast):
    with h5py.File(master) as file:
        expected = file["x"][...]
    source = open_source(f"{master}::/x")
    assert source.route.startswith("virtual") == fast
    assert_holds(source, expected, 20)


BLOCKS = h5py.MultiBlockSlice(start=1, stride=4, count=3, block=2)
LAYOUTS = {
    "stacked": ((12, 4, 5), [(S[:6], S[:]), (S[6:], S[:])], True),
    "modules with a gap": ((6, 11, 7), [(S[:, :4, 1:6], S[:]), (S[:, 6:10, 1:6], S[:])], True),
    "interleaved": ((18, 4, 5), [(S[::3], S[:]), (S[1::3], S[:])], True),
    "interleaved blocks": ((12, 4, 5), [(BLOCKS, S[:]), (S[::4], S[2:5])], True),
    "new axis": ((6, 2, 4, 5), [(S[:, 0], S[:]), (S[:, 1], S[:])], True),
    "planes": ((2, 6, 3), [(S[0], S[:, 2, 1:4]), (S[1], S[:, 0, :3])], True),
    "overlapping": ((9, 4, 5), [(S[:6], S[:]), (S[3:], S[:])], False),
    "overlapping lattices": ((18, 4, 5), [(S[::3], S[:]), (S[1:13:2], S[:])], False),
    "reshaped": ((12, 20), [(S[:6], S[:]), (S[6:], S[:])], False),
    "strided source": ((6, 4, 5), [(S[:3], S[::2]), (S[3:], S[1::2])], False),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(master, name):
    shape, pairs, fast = LAYOUTS[name]
    first = module(master, "a.h5", noise((6, 4, 5), ">u2"), chunks=(2, 4, 3), compression="gzip")
    second = module(master, "b.h5", noise((6, 4, 5), "u1", seed=1))
    sources = zip(pairs, (first, second), strict=True)
    assemble(master, shape, [(target, source[index]) for (target, index), source in sources])
    assert_as_h5py(master, fast)
    earlier = open_source(master)
    master.with_name("b.h5").unlink()
    with pytest.raises(JobError, match=r"b\.h5 cannot be read"):
        read(earlier)
    with pytest.raises(InputError, match=r"master\.h5::/x has no data for .*b\.h5 is missing"):
        read(open_source(master))


def test_a_narrowing_conversion_is_left_to_hdf5(master):
    assemble(master, (3,), [(S[:], module(master, "a.h5", np.array([-5, 5, 70000])))])
    assert_as_h5py(master, fast=False)


def test_only_regions_that_need_an_absent_source_are_refused(master):
    values = noise((4, 3))
    there, gone = module(master, "a.h5", values), h5py.VirtualSource("a.h5", "y", (4, 3))
    assemble(master, (8, 3), [(S[::2], there), (S[1::2], gone)])
    source = open_source(master)
    np.testing.assert_array_equal(read(source, (range(2, 3), range(3))), values[1:2])
    with pytest.raises(InputError, match=r"a\.h5::y does not exist"):
        source.require((range(2, 4), range(3)))


@pytest.mark.parametrize("index", [S[...], S[0:6]])
def test_a_source_that_stops_early(master, index):
    module(master, "a.h5", noise((4, 3)))
    assemble(master, (6, 3), [(S[:], h5py.VirtualSource("a.h5", "x", (6, 3))[index])])
    source = open_source(master)
    np.testing.assert_array_equal(read(source, (range(4), range(3))), noise((4, 3)))
    with pytest.raises(InputError, match=r"no data for \[4:6, 0:3\].*has shape 4 x 3"):
        read(source)


def unlimited(master, mappings):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    space = h5s.create_simple((0, 3), (h5s.UNLIMITED, 3))
    for start, stride, block, name, source_space in mappings:
        space.select_hyperslab((start, 0), (h5s.UNLIMITED, 1), (stride, 1), (block, 3))
        creation.set_virtual(space, name, b"x", source_space)
    with h5py.File(master, "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_UINT16, space, creation)


def test_numbered_source_files(master):
    for number in range(3):
        module(master, f"5%_{number}.h5", noise((2, 3), seed=number))
    unlimited(master, [(0, 2, 2, b"5%%_%b.h5", h5s.create_simple((2, 3)))])
    assert open_source(master).shape == (6, 3)
    assert_as_h5py(master, fast=True)


def test_growing_sources(master):
    growing = h5s.create_simple((0, 3), (h5s.UNLIMITED, 3))
    growing.select_hyperslab((0, 0), (1, 1), (1, 1), (h5s.UNLIMITED, 3))
    unlimited(master, [(0, 2, 1, b"a.h5", growing), (1, 2, 1, b"b.h5", growing)])
    module(master, "a.h5", noise((4, 3)))
    module(master, "b.h5", noise((3, 3), seed=1))
    assert open_source(master).shape == (7, 3)
    assert_as_h5py(master, fast=True)
    module(master, "b.h5", noise((2, 3), seed=1))
    with pytest.raises(InputError, match=r"no data for \[5:6, 0:3\]"):
        read(open_source(master))


@pytest.mark.windows
@pytest.mark.parametrize("index", [S[:3], S[::2]])
def test_a_virtual_source_of_a_virtual_dataset(master, index):
    assemble(master.with_name("middle.h5"), (6,), [(S[:], module(master, "a.h5", noise(6)))])
    assemble(master, (3,), [(S[:], h5py.VirtualSource("middle.h5", "x", (6,))[index])])
    assert_holds(open_source(master), noise(6)[index])
    assert set(open_source(master).files) == set(master.parent.iterdir())
    master.with_name("a.h5").unlink()
    with pytest.raises(InputError, match=r"a\.h5 is missing"):
        read(open_source(master))
    with h5py.File(master, "r+") as file, pytest.raises(InputError, match=r"a\.h5 is missing"):
        read(as_source(file["x"]))


def test_more_sources_than_are_kept_open(master):
    values = noise((70, 3))
    assemble(master, (70, 3), [(i, module(master, f"{i}.h5", values[i])) for i in range(70)])
    source = open_source(master)
    assert_holds(source, values, 1)
    module(master, "69.h5", noise(4))
    with pytest.raises(JobError, match=r"69\.h5 has changed"):
        read(source)
    assert open_source(master).token != source.token


def test_circles_are_refused(master):
    assemble(master, (3,), [(S[:], h5py.VirtualSource(".", "x", (3,)))])
    with h5py.File(master, "r+") as file:
        file["y"] = h5py.SoftLink("/y")
    with pytest.raises(InputError, match="is its own source"):
        read(open_source(f"{master}::x"))
    with pytest.raises(InputError, match="form a loop"):
        open_source(f"{master}::y")


@pytest.mark.windows
def test_links_are_followed_and_their_files_noted(master, monkeypatch):
    module(master, "a.h5", noise(5))
    with h5py.File(master.with_name("middle.h5"), "w") as file:
        file["g/far"] = h5py.ExternalLink("/moved/since/a.h5", "/x")
        file["g/near"] = h5py.SoftLink("far")
    with h5py.File(master, "w") as file:
        file["entry"] = h5py.ExternalLink("middle.h5", "/g")
        file["broken"] = h5py.SoftLink("/nothing")
    monkeypatch.chdir(master.parent)
    source = open_source("master.h5::entry/near")
    monkeypatch.chdir("..")
    assert [path.name for path in source.files] == ["master.h5", "middle.h5", "a.h5"]
    assert source.route == "parallel reads"
    assert_holds(source, noise(5))
    with pytest.raises(InputError, match="/nothing, which does not exist"):
        open_source(f"{master}::broken")
    master.with_name("a.h5").unlink()
    with pytest.raises(
        InputError, match=r"/g/far is a link into /moved/since/a\.h5, which is miss"
    ):
        open_source(f"{master}::entry/near")
