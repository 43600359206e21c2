"""This module indexes chunks that were written to a new HDF5 file without the library.

HDF5 has no call that adopts a chunk where it lies, and handing the chunks to it would copy them
all again under its lock. So the index is written here: a "version 1 B-tree" of the HDF5 file
format specification. Writing it twice does no harm.
"""

import re
import struct
from contextlib import closing
from math import prod
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from clstream.errors import JobError
from clstream.graph.regions import Shape, ceil_div
from clstream.storage.io.raw import write_from
from clstream.storage.io.samples import Extent
from clstream.storage.output.base import ChunkTable
from clstream.storage.output.spool import Tail

_CHILDREN = 64
_NODE = struct.Struct("<4sBBHQQ")  # signature, kind, level, children, left and right siblings
_NOWHERE = (1 << 64) - 1
# A version 0 superblock with 8-byte addresses, and where it states the file's size.
_SUPERBLOCK = b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08"
_END_OF_FILE_AT = 40


def root_address(dataset: h5py.Dataset) -> int:
    """Make HDF5 write the tree's root for a new dataset, and return the root's address.

    The answer is 0 if this release of HDF5 has laid the file out in a way that is not known here.
    """
    dataset.id.write_direct_chunk((0,) * dataset.ndim, b"\0")
    dataset.file.flush()
    header = h5py.h5o.get_info(dataset.id)
    lengths = (*dataset.chunks, dataset.dtype.itemsize)
    # The layout message: version 3, chunked, the count of lengths, the root, the lengths.
    before, after = bytes([3, 2, len(lengths)]), struct.pack(f"<{len(lengths)}I", *lengths)
    with Path(dataset.file.filename).open("rb") as file:
        is_known = file.read(len(_SUPERBLOCK)) == _SUPERBLOCK
        file.seek(header.addr)
        messages = file.read(header.hdr.space.total)
        if found := re.search(re.escape(before) + b"(.{8})" + re.escape(after), messages, re.S):
            address = file.seek(int.from_bytes(found[1], "little"))
            if is_known and file.read(5) == b"TREE\1":
                return address
    return 0


def write_index(
    path: Path, root: int, shape: Shape, chunks: Shape, itemsize: int, chunk_table: ChunkTable
) -> None:
    """Build the tree from its leaves up. Its root replaces the one that HDF5 made."""
    keys = _Keys(shape, chunks, itemsize, chunk_table)
    entry = np.dtype([("key", keys.dtype), ("child", "<u8")])
    node_bytes = _node_bytes(len(shape))
    children, level = chunk_table[:, 0], 0
    with closing(Tail(path)) as tail:
        while True:
            count = ceil_div(len(children), _CHILDREN)
            first = root if count == 1 else tail.claim(count * node_bytes)
            nodes = range(first, first + count * node_bytes, node_bytes)
            for index, address in enumerate(nodes):
                own = children[index * _CHILDREN :][:_CHILDREN]
                entries = np.zeros(_CHILDREN + 1, entry)
                entries["child"][: len(own)] = own
                # A key is the first chunk below a child; one more key closes the node.
                firsts = (index * _CHILDREN + np.arange(len(own) + 1)) * _CHILDREN**level
                entries["key"][: len(own) + 1] = keys.of(firsts)
                sides = (address - node_bytes, address + node_bytes)
                siblings = (side if side in nodes else _NOWHERE for side in sides)
                node = _NODE.pack(b"TREE", 1, level, len(own), *siblings) + entries.tobytes()
                write_from(tail.file, address, [memoryview(node)[:node_bytes]])
            if count == 1:
                break
            children, level = np.array(nodes, np.uint64), level + 1
    with path.open("r+b") as file:
        file.seek(_END_OF_FILE_AT)
        file.write(struct.pack("<Q", path.stat().st_size))


def rewritten(root: int, ndim: int) -> list[Extent]:
    """Return the stretches of a new file that `write_index` writes over."""
    return [(_END_OF_FILE_AT, 8), (root, _node_bytes(ndim))]


def _node_bytes(ndim: int) -> int:
    key = 8 + 8 * (ndim + 1)
    return _NODE.size + _CHILDREN * (key + 8) + key


def check_index(dataset: h5py.Dataset, chunk_table: ChunkTable) -> None:
    """Check that HDF5 itself finds every chunk in the tree."""
    found = dataset.id.get_num_chunks(), dataset.id.get_storage_size()
    if found != (len(chunk_table), chunk_table[:, 1].sum()):
        raise JobError(
            f"{dataset.file.filename} is damaged: HDF5 does not find the chunks of {dataset.name}. "
            "Remove it and run the job again."
        )


class _Keys:
    def __init__(self, shape: Shape, chunks: Shape, itemsize: int, chunk_table: ChunkTable) -> None:
        self._grid = tuple(map(ceil_div, shape, chunks))
        self._lengths = np.array([*chunks, itemsize])
        self._sizes = chunk_table[:, 1]
        self.dtype = np.dtype([("size", "<u4"), ("mask", "<u4"), ("at", "<u8", (len(shape) + 1,))])

    def of(self, numbers: NDArray[np.int64]) -> NDArray[np.void]:
        """Return the keys of chunks by number. A number past the end gets a key just beyond it."""
        beyond = numbers >= prod(self._grid)
        numbers = np.minimum(numbers, prod(self._grid) - 1)
        indices = np.stack(np.unravel_index(numbers, (*self._grid, 1)), axis=1)
        keys = np.zeros(len(numbers), self.dtype)
        keys["size"] = np.where(beyond, 0, self._sizes[numbers])
        keys["at"] = (indices + beyond[:, None]) * self._lengths
        return keys
