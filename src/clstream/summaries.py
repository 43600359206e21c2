"""These functions describe a lazy array, at a prompt and in a notebook."""

from html import escape

from clstream.graph.dims import Dims
from clstream.graph.nodes import Node, Read, ordered
from clstream.units import show_bytes

_MOST_SOURCES = 4


def as_text(node: Node, dims: Dims) -> str:
    size = "" if node.has_unknown_length else f", {show_bytes(node.nbytes)}"
    return f"<clstream.Array {_shape(node, dims)} {node.dtype}{size}>"


def as_html(node: Node, dims: Dims) -> str:
    names = list(dict.fromkeys(n.source.name for n in ordered([node]) if isinstance(n, Read)))
    if len(names) > _MOST_SOURCES:
        names[_MOST_SOURCES:] = [f"{len(names) - _MOST_SOURCES} more"]
    facts = {
        "shape": _shape(node, dims),
        "type": str(node.dtype),
        "size": "depends on the data" if node.has_unknown_length else show_bytes(node.nbytes),
        "last step": node.name,
        "reads": ", ".join(names) or "nothing",
    }
    rows = "".join(
        f'<tr><th>{name}</th><td style="text-align: left">{escape(fact)}</td></tr>'
        for name, fact in facts.items()
    )
    return f"<table><caption>clstream.Array (lazy)</caption>{rows}</table>"


def _shape(node: Node, dims: Dims) -> str:
    if not any(dim and dim.name for dim in dims):
        return str(node.shape)
    axes = zip(dims, node.shape, strict=True)
    return f"({', '.join(f'{dim.name}: {n}' if dim and dim.name else str(n) for dim, n in axes)})"
