"""This module writes a short Fourier transform as straight-line code, which needs no table."""

from collections.abc import Sequence
from functools import cache
from math import cos, isqrt, pi, sin

from clstream.codegen import text
from clstream.graph.nodes import DType


@cache
def butterfly(radix: int, real: DType) -> list[str]:
    """Return statements that transform `v[0]` to `v[radix - 1]`, with `fourier.cl`'s helpers."""
    writer = _Writer(real)
    results = writer.transform([writer.assign(f"v[{n}]") for n in range(radix)])
    return [*writer.statements, *(f"v[{n}] = {name}" for n, name in enumerate(results))]


class _Writer:
    def __init__(self, real: DType) -> None:
        self.statements: list[str] = []
        self._real = real

    def assign(self, expression: str) -> str:
        self.statements.append(f"const pair t{len(self.statements)} = {expression}")
        return f"t{len(self.statements) - 1}"

    def transform(self, values: Sequence[str]) -> list[str]:
        """Split the length into two factors, as Cooley and Tukey do, until it is a prime."""
        length = len(values)
        if length == 1:
            return list(values)
        if length == 2:
            return [self.assign(f"{way}({values[0]}, {values[1]})") for way in ("plus", "minus")]
        columns = next(n for n in range(isqrt(length), 0, -1) if length % n == 0)
        if columns == 1:
            return self._transform_odd(values)
        inner = [self.transform(values[column::columns]) for column in range(columns)]
        outer = [
            self.transform([self._turn(inner[c][row], c * row, length) for c in range(columns)])
            for row in range(length // columns)
        ]
        return [row[column] for column in range(columns) for row in outer]

    def _transform_odd(self, values: Sequence[str]) -> list[str]:
        """Transform an odd length. Mirrored elements and results share their cosines and sines."""
        length, first = len(values), values[0]
        half = range(1, length // 2 + 1)
        sums, differences = (
            [self.assign(f"{way}({values[n]}, {values[-n]})") for n in half]
            for way in ("plus", "minus")
        )
        results = [first] * length
        for term in sums:
            results[0] = self.assign(f"plus({results[0]}, {term})")
        for k in half:
            even, odd = first, ""
            for n, both, difference in zip(half, sums, differences, strict=True):
                cosine, sine = self._direction(n * k, length)
                even = self.assign(f"added({even}, {cosine}, {both})")
                odd = self.assign(
                    f"added({odd}, {sine}, {difference})"
                    if odd
                    else f"scaled({sine}, {difference})"
                )
            results[k] = self.assign(f"minus({even}, quarter_turned({odd}))")
            results[-k] = self.assign(f"plus({even}, quarter_turned({odd}))")
        return results

    def _turn(self, value: str, turns: int, length: int) -> str:
        if 4 * turns % length:
            return self.assign(f"times({value}, make({', '.join(self._direction(turns, length))}))")
        for _ in range(4 * turns // length):
            value = f"quarter_turned({value})"
        return value

    def _direction(self, turns: int, length: int) -> list[str]:
        angle = -2 * pi * (turns % length) / length
        return [text.literal(self._real.type(part(angle))) for part in (cos, sin)]
