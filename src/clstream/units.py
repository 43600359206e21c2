"""These functions format sizes and shapes for messages."""

from collections.abc import Iterable

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30


def show_bytes(count: float) -> str:
    """Format a size, such as `3.1 MiB`. The memory options accept this form."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if count < KIB or unit == "PiB":
            break
        count /= KIB
    return f"{count:.1f}".removesuffix(".0") + f" {unit}"


def show_shape(shape: Iterable[int]) -> str:
    return " x ".join(map(str, shape)) or "scalar"
