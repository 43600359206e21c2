"""A job's passes become a dask graph, with a task for each block and trees for reductions."""

from collections import defaultdict
from dataclasses import replace
from operator import getitem
from typing import Any

import dask.array as da
from dask.array.core import normalize_chunks
from dask.task_spec import DataNode, Task, TaskRef
from numpy.typing import NDArray

from clstream.cluster.dask_graph import tasks
from clstream.cluster.dask_graph.blocks import (
    Chunks,
    blocks_of,
    chosen_chunks,
    default_chunks,
    edges_of,
    source_chunks,
    without_empty,
)
from clstream.cluster.dask_graph.inputs import array_of, memory_array, pick, source_array
from clstream.cluster.dask_graph.specs import BlockSpec, Upstream
from clstream.errors import InputError, UnsupportedError
from clstream.graph.fingerprint import digest
from clstream.graph.kinds.blocks import Blocks, check_tokens
from clstream.graph.kinds.reductions import Reduce
from clstream.graph.kinds.reshapes import Regrouped
from clstream.graph.kinds.views import Gather
from clstream.graph.late import Late
from clstream.graph.nodes import Host, Node, Read, Reread, ordered, outline
from clstream.graph.regions import Region, periods
from clstream.options import Options
from clstream.planning.execution_plan import ExecutionPlan
from clstream.planning.expansion import expand
from clstream.planning.grouping import Goal
from clstream.planning.limits import Limits
from clstream.planning.passes import Pass
from clstream.planning.planner import make_plan
from clstream.runtime.parts import is_from_dask, is_in_files
from clstream.storage.io.readers import Index, shares
from clstream.units import GIB

_STATES_PER_TASK = 16


def as_dask_array(node: Node, chunks: Any, options: Options) -> Any:
    if options.scheduler is not None:
        raise InputError("to_dask takes no scheduler. Give it to the dask array's own compute.")
    _refuse_merges(node)
    check_tokens([node])
    if not node.size:
        blocks = chosen_chunks(chunks, node, _one_block(node))
        return da.empty(node.shape, dtype=node.dtype, chunks=blocks)
    # No device is known yet. Plan for a small one. Each task then picks its own tiles.
    limits = Limits(
        device_memory=int(options.device_memory or GIB),
        max_buffer=GIB,
        host_memory=1024 * GIB,
        transfer="pinned" if options.transfer == "auto" else options.transfer,
        queues=options.queues,
        threads=8,
    )
    root = expand([node], limits.table_room, doubles=False)[node]
    array = _Builder(make_plan([Goal(root)], limits), chunks, options).build()
    return array if chunks is None else array.rechunk(chosen_chunks(chunks, node, array.chunks))


def _refuse_merges(root: Node) -> None:
    for node in ordered([root]):
        if node.is_listing or isinstance(node, Late):
            raise UnsupportedError(
                f"to_dask cannot express '{node.name}', which needs a merge over all tiles. Store "
                "that step first, and open the stored array."
            )


class _Builder:
    """This builds the dask array of a plan's one goal, a pass at a time."""

    def __init__(self, plan: ExecutionPlan, chunks: Any, options: Options) -> None:
        self._plan, self._chunks, self._options = plan, chunks, options
        self._root = plan.goals[0].node
        self._nodes = {node: node for node in plan.grouping.nodes}
        self._arrays: dict[Node, Any] = {}
        self._constants: dict[Node, NDArray[Any]] = {}
        for node in self._nodes:
            if isinstance(node, Host) and all(x in self._constants for x in node.inputs):
                self._constants[node] = node.evaluate(*(self._constants[x] for x in node.inputs))

    def build(self) -> Any:
        root = self._root
        if isinstance(root, Read) and not is_from_dask(root.source):
            default = source_chunks(root.source)
            return source_array(root.source, chosen_chunks(self._chunks, root, default))
        for pass_ in self._plan.passes:
            # A pass that only copies needs no device.
            if not all(isinstance(self._nodes[x], Read | Reread) for x, _ in pass_.targets):
                self._add_pass(pass_)
        return self._array(root)

    def _array(self, wanted: Node) -> Any:
        """Return the dask array that a pass has made for a node, or derive it without a pass."""
        for node in ordered([self._nodes[wanted]], stop=self._arrays.__contains__):
            if node not in self._arrays:
                self._arrays[node] = self._without_pass(node)
        return self._arrays[wanted]

    def _without_pass(self, node: Node) -> Any:
        if isinstance(node, Read):
            return source_array(node.source)
        if isinstance(node, Gather):
            return pick(self._arrays[node.inputs[0]], node.axis, node.indices)
        if isinstance(node, Regrouped):
            array, (axis, indices, _) = self._arrays[node.inputs[0]], node.regrouping
            return (array if indices is None else pick(array, axis, indices)).reshape(node.shape)
        if isinstance(node, Blocks):
            return _call_by_blocks(node, [self._arrays[x] for x in node.inputs])
        if node in self._constants:
            return memory_array(self._constants[node], node.key, _one_block(node))
        assert isinstance(node, Host)
        inputs = [self._arrays[x].rechunk(-1) for x in node.inputs]
        name = f"{node.name}-{digest(node, [array.name for array in inputs])}"
        task = Task(
            (name, *[0] * node.ndim),
            tasks.evaluate_on_host,
            node.standing_for(node, []),
            list(map(_upstream, node.inputs, inputs)),
            *(TaskRef((array.name, *[0] * array.ndim)) for array in inputs),
        )
        return array_of(name, [task], _one_block(node), node.dtype, inputs)

    def _add_pass(self, pass_: Pass) -> None:
        program, results = pass_.program, [node for node, _ in pass_.targets]
        constants = {x.key: self._constants[x] for x in program.numbers if x in self._constants}
        loads = {index: program.steps[index].node for index in program.loads}
        loads = {
            i: x for i, x in loads.items() if not (isinstance(x, Read) and is_in_files(x.source))
        }
        numbers = [x for x in program.numbers if x not in self._constants]
        arrays = {x.key: self._array(x) for x in (*loads.values(), *numbers)}
        chunks = self._blocks(pass_, loads)

        # The node of a dask source holds the whole upstream graph, which is too large to send.
        steps = (
            replace(step, node=outline(step.node)) if index in loads else step
            for index, step in enumerate(program.steps)
        )
        made_of = [x.key for x in program.inputs], [array.name for array in arrays.values()]
        spec = BlockSpec(
            f"{results[0].name}-{digest(results, made_of, chunks, repr(self._options))}",
            replace(program, steps=tuple(steps)),
            tuple(map(max, chunks)),
            self._options,
            constants,
            {x.key: _upstream(x, arrays[x.key]) for x in (*loads.values(), *numbers)},
        )
        layer = [DataNode(f"plan-{spec.name}", spec), *_block_tasks(spec, chunks)]
        blocks = array_of(spec.name, layer, chunks, results[0].dtype, list(arrays.values()))
        for position, node in enumerate(results):
            own = blocks if len(results) == 1 else _pick_result(blocks, position, node)
            self._arrays[node] = _merge_states(node, own) if isinstance(node, Reduce) else own

    def _blocks(self, pass_: Pass, loads: dict[int, Node]) -> Chunks:
        followed = {
            index: self._arrays[x].chunks
            for index, x in loads.items()
            if (is_from_dask(x.source) if isinstance(x, Read) else not self._nodes[x].on_host)
        }
        chunks = default_chunks(pass_, followed)
        if not self._root.merged_axes and (self._root, None) in pass_.targets:
            chunks = chosen_chunks(self._chunks, self._root, chunks)
        return without_empty(chunks)


def _one_block(node: Node) -> Chunks:
    return tuple((length,) for length in node.shape)


def _upstream(node: Node, array: Any) -> Upstream:
    return Upstream(array.name, outline(node), edges_of(array.chunks))


def _block_tasks(spec: BlockSpec, chunks: Chunks) -> list[Task]:
    layer, plan = [], TaskRef(f"plan-{spec.name}")
    for place, region in blocks_of(chunks):
        places = _places_needed(spec, region)
        blocks = (TaskRef((spec.upstream[key].name, *there)) for key, there in places)
        layer.append(Task((spec.name, *place), tasks.run_block, plan, region, places, *blocks))
    return layer


def _places_needed(spec: BlockSpec, block: Region) -> list[tuple[str, Index]]:
    """List the upstream blocks that hold a block's inputs, with their halos."""
    places: dict[tuple[str, Index], None] = {
        (key, ()): None for key, x in spec.upstream.items() if not x.edges
    }
    for index, region in spec.program.regions(block).items():
        step = spec.program.steps[index]
        if step.role == "load" and (upstream := spec.upstream.get(step.node.key)):
            for _, piece in periods(region, step.node.shape):
                places |= {(step.node.key, s.place): None for s in shares(piece, upstream.edges)}
    return list(places)


def _call_by_blocks(node: Blocks, inputs: list[Any]) -> Any:
    """Make a task for each block of a user's function."""
    assert node.block
    name = f"{node.name}-{digest(node, [array.name for array in inputs])}"
    chunks = normalize_chunks(node.block.shape, node.shape)
    upstream, shared = list(map(_upstream, node.inputs, inputs)), f"function-{name}"
    layer: list[Any] = [DataNode(shared, node.standing_for(node, []))]
    for place, block in blocks_of(chunks):
        pieces = [piece for piece, _ in node.pieces(block)]
        touched = [{s.place for piece in pieces for s in shares(piece, x.edges)} for x in upstream]
        places = [(number, there) for number, own in enumerate(touched) for there in sorted(own)]
        blocks = (TaskRef((upstream[number].name, *there)) for number, there in places)
        given = TaskRef(shared), block, upstream, places
        layer.append(Task((name, *place), tasks.call_function, *given, *blocks))
    return array_of(name, layer, chunks, node.dtype, inputs)


def _pick_result(blocks: Any, position: int, node: Node) -> Any:
    name = f"{node.name}-{digest(blocks.name, position)}"
    layer = [
        Task((name, *place), getitem, TaskRef((blocks.name, *place)), position)
        for place, _ in blocks_of(blocks.chunks)
    ]
    return array_of(name, layer, blocks.chunks, node.dtype, [blocks])


def _merge_states(node: Reduce, states: Any) -> Any:
    """Merge the states in a tree for each block of the result."""
    token = digest(states.name)
    name, layer = f"{node.name}-finish-{token}", list[Task]()
    lines: dict[Region, list[Any]] = defaultdict(list)
    for place, region in blocks_of(states.chunks):
        lines[node.kept(region)].append((states.name, *place))
    kept = [lengths for axis, lengths in enumerate(states.chunks) if axis not in node.axes]
    chunks = (*kept, *((length,) for length in node.shape[len(kept) :]))
    for place, region in blocks_of(chunks):
        keys = lines[region]
        while len(keys) > _STATES_PER_TASK:
            groups = [
                keys[at : at + _STATES_PER_TASK] for at in range(0, len(keys), _STATES_PER_TASK)
            ]
            keys = [(f"{node.name}-merge-{token}", len(layer) + n) for n in range(len(groups))]
            for key, group in zip(keys, groups, strict=True):
                layer.append(Task(key, tasks.merge_states, node, *map(TaskRef, group)))
        layer.append(
            Task((name, *place), tasks.finish_reduction, node, region, *map(TaskRef, keys))
        )
    return array_of(name, layer, chunks, node.dtype, [states])
