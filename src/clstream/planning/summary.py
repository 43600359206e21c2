"""The public `Plan` describes an `ExecutionPlan` to its user."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from html import escape
from itertools import groupby
from math import prod
from typing import Any, Self

from clstream.graph.axis_text import show_axes
from clstream.graph.builders.packing import PackedRead
from clstream.graph.io import Sink, Source
from clstream.graph.nodes import ordered
from clstream.graph.selections import underlying
from clstream.planning.execution_plan import ExecutionPlan
from clstream.planning.limits import Limits
from clstream.planning.passes import Pass
from clstream.planning.steps import Step
from clstream.units import show_bytes, show_shape

_WIDTH = 80
_MOST_LISTED = 24
_WASTEFUL = 2
_DEPENDS_ON_DATA = (
    "depends on the data. The job plans again when it gets here, and may then add passes."
)


class Plan:
    """A plan says what a job would do.

    Print it, or take `as_dict()`, whose keys are also attributes.
    """

    def __init__(
        self,
        plan: ExecutionPlan,
        limits: Limits,
        device: str,
        disk_bytes: int,
        notes: Sequence[str],
    ) -> None:
        self._plan = plan
        self._reads = [step for pass_ in plan.passes for step, _ in pass_.reads]
        sinks = [sink for _, sink in plan.goals if sink]
        self.device, self.transfer, self.queues = device, limits.transfer, limits.queues
        self.passes = len(plan.passes)
        self._slabs = Counter(id(sweep.pass_) for sweep in plan.sweeps)
        self._tiles: Counter[int] = Counter()
        for pass_, region, *_ in plan.sweeps:
            self._tiles[id(pass_)] += pass_.grid.count(region)
        self.tiles = self._tiles.total()
        self.bytes_read = sum(pass_.bytes_read for pass_ in plan.passes)
        self.bytes_loaded = sum(p.loaded_bytes(i) for p in plan.passes for i in p.program.loads)
        self.bytes_written = sum(prod(sink.shape) * sink.dtype.itemsize for sink in sinks)
        self.chunks_decoded = round(
            sum(d.decodes for p in plan.passes for d in p.decodings.values())
        )
        self.planned_device_bytes, self.device_memory = plan.device_bytes, limits.device_memory
        self.planned_host_bytes, self.host_memory = plan.host_bytes, limits.host_memory
        self.disk_bytes, self.scratch_bytes = disk_bytes, plan.scratch_bytes
        self.inputs = [_stored(s) | {"axes": show_axes(s.dims)} for s in self._sources()]
        self.outputs = list(map(_stored, sinks))
        self.schedule = [self._described(pass_, {}, ()) for pass_ in plan.passes]
        self.notes = list(notes)
        if room := max((pass_.set_aside for pass_ in plan.passes), default=0):
            self.notes.append(
                f"The host memory includes {show_bytes(room)} that is set aside for a list whose "
                "length depends on the data. Only what the list needs is really used."
            )
        self.warnings = list(dict.fromkeys(text for p in plan.passes for text in _advice(p)))

    def as_dict(self) -> dict[str, Any]:
        """Return the plan's attributes by name, as `clstream plan --json` prints them.

        >>> cs.arange(5).plan().as_dict()["passes"]
        1
        """
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _named(self, names: Mapping[str, str]) -> Self:
        """Call nodes by the steps of a config that made them. `names` is by key, in order."""
        nodes = {node.key: node for node in self._plan.grouping.nodes}
        steps: dict[str, str] = {}
        for key in filter(nodes.__contains__, names):
            for node in ordered([nodes[key]], stop=lambda node: node.key in steps):
                steps.setdefault(node.key, names[key])
        self.schedule = [self._described(pass_, steps, names) for pass_ in self._plan.passes]
        return self

    def _sources(self) -> list[Source]:
        sources = (s for step in self._reads if step.source for s in underlying(step.source))
        return list({source.token: source for source in sources}.values())

    def _described(
        self, pass_: Pass, names: Mapping[str, str], own: Container[str]
    ) -> dict[str, Any]:
        decodings = pass_.decodings.values()
        computed = [step for step in pass_.program.steps if step.role == "compute" and step.work]
        return {
            "purpose": self._purpose(pass_, names, own),
            "steps": _step_names(computed, names),
            "kernels": len(computed),
            "tiles": self._tiles[id(pass_)],
            "slabs": self._slabs[id(pass_)],
            "tile": list(pass_.grid.tile),
            "halo": list(pass_.program.halo),
            "device_bytes": pass_.layout.device_bytes,
            "host_bytes": pass_.host_bytes,
            "bytes_read": pass_.bytes_read,
            "bytes_written": pass_.bytes_written,
            "decodes_per_chunk": max((d.decodes / d.chunks for d in decodings), default=None),
            "depends_on_data": any(node.provisional for node, _ in pass_.targets),
        }

    def _purpose(self, pass_: Pass, names: Mapping[str, str], own: Container[str]) -> str:
        grouping = self._plan.grouping
        reasons: dict[str, dict[str, None]] = defaultdict(dict)
        for node, sink in pass_.targets:
            name = names.get(node.key)
            if sink:
                form, name = "write {}", sink.name
            elif node in grouping.returned:
                form = "compute {}"
            else:
                place = "memory" if node in self._plan.in_memory else "scratch"
                form = f"keep {{}} (in {place})"
                if node.name == "read":
                    name = f"a copy of {name or 'the input'}"
                elif name and node.key not in own:
                    form, name = f"find {{}} for {name} (in {place})", node.name
            reasons[form][name or grouping.purpose(node)] = None
        return "; ".join(form.replace("{}", ", ".join(found), 1) for form, found in reasons.items())

    def _lines(self) -> Iterator[str]:
        queues = f"{self.queues} queue{'s' * (self.queues > 1)}"
        yield from _field("Device", f"{self.device}; {self.transfer}, {queues}", 0)
        packed = {s.source.name for s in self._reads if isinstance(s.node, PackedRead) and s.source}
        for title, arrays in (("Inputs", self.inputs), ("Outputs", self.outputs)):
            yield from ["", title] if arrays else []
            for array in arrays[:_MOST_LISTED]:
                yield f"  {array['location']}"
                size = _size(array)
                unpacked = "; unpacked by its attributes" * (array["location"] in packed)
                yield from _field("", f"{size}; {array['route']}{unpacked}", 4, 0)
                if array.get("axes"):
                    yield from _field("", f"axes {array['axes']}", 4, 0)
            if len(arrays) > _MOST_LISTED:
                yield f"  and {len(arrays) - _MOST_LISTED} more"
        for number, entry in enumerate(self.schedule, 1):
            yield ""
            yield from _field(f"Pass {number}", entry["purpose"], 0)
            yield from _pass_lines(entry)
        yield ""
        device = f"{show_bytes(self.planned_device_bytes)} of {show_bytes(self.device_memory)}"
        host = f"{show_bytes(self.planned_host_bytes)} of {show_bytes(self.host_memory)}"
        yield from _field("Memory", f"device {device}; host {host}", 0)
        yield from _field("Data", _traffic(self.bytes_read, self.bytes_written), 0)
        if self.disk_bytes or self.scratch_bytes:
            disk, scratch = show_bytes(self.disk_bytes), show_bytes(self.scratch_bytes)
            extra = f", and {scratch} of scratch" if self.scratch_bytes else ""
            yield from _field("Disk", f"needs at most {disk}{extra}", 0)
        for label, texts in (("Note", self.notes), ("Advice", self.warnings)):
            for text in texts:
                yield from _field(label, text, 0)


def _stored(array: Source | Sink) -> dict[str, Any]:
    return {
        "location": array.name,
        "shape": list(array.shape),
        "dtype": "table" if array.dtype.names else str(array.dtype),
        "bytes": prod(array.shape) * array.dtype.itemsize,
        "route": array.route,
    }


def _size(array: Mapping[str, Any]) -> str:
    if array["dtype"] == "table":
        return "a table with a row for each object"
    return f"{show_shape(array['shape'])} {array['dtype']}, {show_bytes(array['bytes'])}"


def _step_names(steps: Sequence[Step], names: Mapping[str, str]) -> list[str]:
    """Steps that are one kernel are in brackets."""
    kernels = []
    for step in steps:
        fused = [*{names.get(x.key, x.name): None for x in step.fused or [step.node]}]
        kernels.append(f"({', '.join(fused)})" if len(fused) > 1 else fused[0])
    return [name for name, _ in groupby(kernels)]


def _pass_lines(entry: dict[str, Any]) -> Iterator[str]:
    steps = entry["steps"][:_MOST_LISTED] + ["..."] * (len(entry["steps"]) > _MOST_LISTED)
    kernels = f"; {entry['kernels']:,} kernels" * (entry["kernels"] > 1)
    yield from _field("steps", (", ".join(steps) or "copy") + kernels)
    halo = f"; halo {', '.join(map(str, entry['halo']))}" * any(entry["halo"])
    slabs = f"; in {entry['slabs']:,} slabs" * (entry["slabs"] > 1)
    yield from _field("tiles", f"{entry['tiles']:,} of {show_shape(entry['tile'])}{halo}{slabs}")
    sizes = show_bytes(entry["device_bytes"]), show_bytes(entry["host_bytes"])
    yield from _field("memory", "device {}; host {}".format(*sizes))
    decodes = entry["decodes_per_chunk"]
    decoding = f"; {decodes:.2f} decodes a chunk" if decodes else ""
    yield from _field("data", _traffic(entry["bytes_read"], entry["bytes_written"]) + decoding)
    if entry["depends_on_data"]:
        yield from _field("note", _DEPENDS_ON_DATA)


def _traffic(read: int, written: int) -> str:
    amounts = (("reads", read), ("writes", written))
    return ", ".join(f"{verb} {show_bytes(n)}" for verb, n in amounts if n) or "no file is used"


def _field(label: str, text: str, indent: int = 2, column: int = 10) -> list[str]:
    head = (" " * indent + label).ljust(column)
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=head,
        subsequent_indent=" " * len(head),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _advice(pass_: Pass) -> Iterator[str]:
    for entry in pass_.decodings.values():
        if entry.decodes > _WASTEFUL * entry.chunks:
            source = entry.source
            yield (
                f"The chunks of {source.name} ({show_shape(source.chunks or ())}) cut across the "
                f"tiles, so each is decoded {entry.decodes / entry.chunks:.0f} times. Raise "
                f"host_memory, or store a copy in chunks nearer {show_shape(pass_.grid.tile)}."
            )
    if pass_.repetition > _WASTEFUL:
        yield (
            f"Halos make up most of each tile, so work is done {pass_.repetition:.0f} times over. "
            "More device_memory allows larger tiles."
        )
