"""This backend checks that a cluster's workers can run a plan, and then runs it there."""

import os
from collections.abc import Sequence
from math import prod
from typing import Any
from uuid import uuid4

import cloudpickle

from clstream.cluster.distributed.batches import BatchSpec, check_kernels
from clstream.cluster.distributed.dispatch import dispatch
from clstream.cluster.distributed.survey import ask_workers, survey
from clstream.errors import InputError
from clstream.graph.io import Sink, Source
from clstream.graph.kinds.blocks import Blocks
from clstream.graph.regions import Region
from clstream.graph.sequences import SequenceSource
from clstream.options import Options
from clstream.planning.execution_plan import ExecutionPlan
from clstream.planning.passes import Pass
from clstream.runtime.parts import parts_of
from clstream.runtime.reporting.events import Listener, PassFinished
from clstream.runtime.results import Target
from clstream.runtime.resume.job_state import JobState
from clstream.runtime.runner import Streamer
from clstream.runtime.scheduler import PassInputs
from clstream.storage.adapters.dask_source import DaskSource
from clstream.units import show_bytes


class ClusterBackend:
    """This is the `Backend` of a job that has a dask.distributed client."""

    def __init__(self, client: Any, options: Options) -> None:
        self._client = client
        self._options = options.model_copy(update={"scheduler": None})
        self.name, self.limits = survey(client, self._options)

    def check(self, plan: ExecutionPlan) -> None:
        for _, sink in plan.goals:
            if sink and sink.path is None:
                raise InputError(
                    f"Workers cannot write to an open array ({sink.name}). Give a location on a "
                    "file system that they share, or run on one device."
                )
        reads = (source for pass_ in plan.passes for _, source in pass_.reads)
        for source in {part.token: part for read in reads for part in parts_of(read)}.values():
            self._check_source(source)
        for node in (node for node in plan.grouping.nodes if isinstance(node, Blocks)):
            try:
                cloudpickle.dumps(node.function)
            except Exception as error:
                raise InputError(
                    f"map_overlap: the function cannot be sent to workers ({error}). Let it load "
                    "its model when it is first called, or run on one device."
                ) from error
        for pass_ in plan.passes:
            if pass_.program.users_kernels:
                checking = self._client.submit(check_kernels, pass_, self._options, pure=False)
                if mistake := checking.result():
                    raise mistake

    def streamer(self, plan: ExecutionPlan, job_state: JobState, listener: Listener) -> Streamer:
        def run(
            pass_: Pass, region: Region, inputs: PassInputs, targets: Sequence[Target]
        ) -> PassFinished:
            spec = BatchSpec(
                uuid4().hex,
                pass_,
                inputs,
                [job_state.remote(p) if m and isinstance(p, Sink) else None for _, p, m in targets],
                [target.missing for target in targets],
                self._options,
                plan.device_bytes,
            )
            return dispatch(self._client, spec, region, targets, job_state, listener)

        return run

    def _check_source(self, source: Source) -> None:
        size = prod(source.shape) * source.dtype.itemsize
        if isinstance(source, DaskSource):
            raise InputError(
                f"Workers read their own tiles, which they cannot do from {source.name}. Use "
                "to_dask() to stay in dask's graph, or run on one device."
            )
        is_sent = not (source.files or source.is_remote or isinstance(source, SequenceSource))
        if is_sent and size > self.limits.largest_sent:
            raise InputError(
                f"{source.name} ({show_bytes(size)}) is too large to send to every worker. Store "
                "it on a file system that they share, or run on one device."
            )
        for path in source.files[:1]:
            answers = ask_workers(self._client, os.path.exists, path.absolute())
            for worker, exists in answers.items():
                if not exists:
                    raise InputError(
                        f"Worker {worker} cannot see {path}. Put it on a file system that the "
                        "workers share, at the same path."
                    )
