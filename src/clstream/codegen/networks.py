"""A network of min and max selects a rank from several overlapping windows, without branches.

What neighbouring windows share is sorted once. Elements that can no longer be the answer are
dropped as soon as that is known, and an operation is never made twice.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

Tap = tuple[int, ...]
"""A tap is a position in a window. The windows are shifted along its first coordinate."""


class Network:
    """A network collects operations on named values, and writes them out as OpenCL statements."""

    def __init__(self, names: dict[Tap, str]) -> None:
        self._names = names
        self._operations: dict[tuple[str, str, str], str] = {}
        self._order = "min", "max"

    def select(self, windows: Sequence[frozenset[Tap]], rank: int) -> list[str]:
        """Return the name of the value at `rank` in each window."""
        from_top = len(windows[0]) - 1 - rank
        # A merge reaches its first elements in the fewest steps, so count from the nearer end.
        self._order = ("max", "min") if from_top < rank else ("min", "max")
        return self._select(windows, frozenset(), [], min(rank, from_top))

    def statements(self, wanted: Iterable[str]) -> list[str]:
        """Return the operations that `wanted` depend on, in order."""
        live, kept = set(wanted), []
        for (function, a, b), name in reversed(self._operations.items()):
            if name in live:
                live |= {a, b}
                kept.append(f"const key {name} = {function}({a}, {b})")
        return kept[::-1]

    def _select(
        self, windows: Sequence[frozenset[Tap]], seen: frozenset[Tap], kept: list[str], rank: int
    ) -> list[str]:
        shared = frozenset.intersection(*windows)
        added = self._sort(sorted(shared - seen))
        if len(windows) == 1:
            return [self._pick(kept, added, rank)]
        dropped = max(0, rank - (len(windows[0]) - len(shared)))
        kept = self._merge(kept, added)[dropped : rank + 1]
        halves = windows[: len(windows) // 2], windows[len(windows) // 2 :]
        return [
            name for half in halves for name in self._select(half, shared, kept, rank - dropped)
        ]

    def _sort(self, taps: list[Tap]) -> list[str]:
        if len(taps) < 2:
            return [self._names[tap] for tap in taps]
        # Splitting between planes lets other windows reuse each sorted plane.
        seams = [i for i in range(1, len(taps)) if taps[i][0] != taps[i - 1][0]]
        middle = seams[len(seams) // 2] if seams else len(taps) // 2
        return self._merge(self._sort(taps[:middle]), self._sort(taps[middle:]))

    def _merge(self, a: list[str], b: list[str]) -> list[str]:
        """Merge two sorted lists with Batcher's odd-even method."""
        if not a or not b:
            return a or b
        if len(a) == len(b) == 1:
            return [self._first(*a, *b), self._last(*a, *b)]
        even, odd = self._merge(a[::2], b[::2]), self._merge(a[1::2], b[1::2])
        pairs = list(zip(odd, even[1:], strict=False))
        middle = [order(*pair) for pair in pairs for order in (self._first, self._last)]
        return [even[0], *middle, *odd[len(pairs) :], *even[len(pairs) + 1 :]]

    def _pick(self, a: list[str], b: list[str], rank: int) -> str:
        """Return the value at `rank` of two sorted lists, without merging them.

        Each way to take `rank + 1` values from their fronts has a last value. The result is the
        one of these that sorts first.
        """
        takes = range(max(0, rank + 1 - len(b)), min(len(a), rank + 1) + 1)
        ends = [reduce(self._last, a[:n][-1:] + b[: rank + 1 - n][-1:]) for n in takes]
        return reduce(self._first, ends)

    def _first(self, a: str, b: str) -> str:
        return self._add(self._order[0], a, b)

    def _last(self, a: str, b: str) -> str:
        return self._add(self._order[1], a, b)

    def _add(self, function: str, a: str, b: str) -> str:
        operation = function, min(a, b), max(a, b)
        return self._operations.setdefault(operation, f"m{len(self._operations)}")
