import pickle

import numpy as np
from storage.reading import assert_holds, noise

from clstream.storage.sources import as_source, open_source


def test_a_small_array_is_copied_and_known_by_its_contents():
    values = noise((4, 5))
    source = as_source(values)
    assert source.token == as_source(np.asfortranarray(values)).token
    values += 1
    assert_holds(source, values - 1)


def test_a_view_of_a_memory_map_pickles_as_its_place(tmp_path):
    values = noise((40, 200, 200))
    np.save(tmp_path / "a.npy", values)
    source = as_source(np.load(tmp_path / "a.npy", mmap_mode="r")[::-1, 3:].T)
    pickled = pickle.dumps(source)
    assert len(pickled) < 2000
    assert source.order == "F"
    assert_holds(pickle.loads(pickled), values[::-1, 3:].T, 1)


def test_fortran_order_is_told_to_the_planner(tmp_path):
    for order in "CF":
        np.save(tmp_path / "a.npy", np.zeros((3, 4), order=order))
        assert open_source(tmp_path / "a.npy").order == order


def test_true_arrives_as_one():
    assert_holds(as_source(np.array([0, 1, 255], "u1").view(bool)), [False, True, True])
