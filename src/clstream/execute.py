"""A job goes from its checks, through its plans and passes, to its published outputs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from numpy.typing import NDArray

from clstream.cluster.distributed.profiler import stop_profilers
from clstream.device.opencl import OutOfMemoryError
from clstream.errors import BudgetError, InputError, JobError
from clstream.graph.io import Sink
from clstream.graph.kinds.blocks import check_tokens
from clstream.graph.nodes import Host, Node, ordered
from clstream.options import Options
from clstream.planning.execution_plan import ExecutionPlan
from clstream.planning.grouping import Goal
from clstream.planning.limits import Limits
from clstream.planning.planner import make_plan
from clstream.planning.summary import Plan
from clstream.runtime.local import LocalBackend
from clstream.runtime.memo import Memo
from clstream.runtime.provenance import sources_of
from clstream.runtime.reporting import notices, progress
from clstream.runtime.reporting.events import Event, Listener, Notice
from clstream.runtime.reporting.report import Report, Reporter
from clstream.runtime.resume.job_state import JobState, check_names
from clstream.runtime.resume.scratch_folder import ScratchFolder
from clstream.runtime.resume.summation import provenances_of, tap_by_tap
from clstream.runtime.runner import Runner, Streamer
from clstream.runtime.stages import Stages
from clstream.storage.output.checks import OutputChecks


class Backend(Protocol):
    """A backend runs passes, on a device of this process or on a cluster."""

    name: str
    limits: Limits

    def check(self, plan: ExecutionPlan) -> None:
        """Refuse a plan that would fail on this backend."""

    def streamer(self, plan: ExecutionPlan, job_state: JobState, listener: Listener) -> Streamer:
        """Return the function that runs the passes of this plan."""


class Job:
    """A job stores some outputs and computes some values, with passes that they share.

    `store`, `compute`, `plan` and a config each make one. It holds no state between its runs.
    """

    def __init__(
        self,
        outputs: Sequence[tuple[Node, Sink]],
        values: Mapping[str, Node],
        options: Options,
        given: Mapping[Node, NDArray[Any]] | None = None,
    ) -> None:
        """`given` has the results that are at hand, and need not be computed."""
        self._outputs, self._values, self._options = outputs, values, options
        self._given = given or {}
        self._roots = [*(node for node, _ in outputs), *values.values()]

    def plan(self) -> Plan:
        """Make every check that `run` makes before it starts, and describe the passes."""
        checks = self.checks()
        with self._backend() as backend:
            execution = self._execution(checks, backend, recalls=False)
        notes = [*notices.already_done(checks), *checks.notes, *execution.notes]
        plan = Plan(execution.plan, backend.limits, backend.name, checks.disk_bytes, notes)
        plan.warnings[:0] = notices.cautions(ordered(self._roots))
        return plan

    def run(self, listeners: Sequence[Listener] = ()) -> Report:
        """Do the work that is left, publish the outputs, and return a report with the values."""
        started, options = time.perf_counter(), self._options
        checks = self.checks()
        with ExitStack() as stack:
            backend = stack.enter_context(self._backend())
            # A job with outputs may be resumed, and must then find its values on disk.
            execution = self._execution(checks, backend, recalls=not self._outputs)
            limits = backend.limits
            report = Report(backend.name, limits.transfer, limits.queues, 0)
            listeners = [Reporter(report, limits.threads), notices.print_notices, *listeners]
            if progress.wanted(options.progress):
                listeners.append(stack.enter_context(closing(progress.Progress())))
            publish = partial(_tell, listeners)
            job_state = stack.enter_context(
                JobState(checks, scratch=options.scratch, sync=options.sync)
            )
            for text in (*notices.already_done(checks), *execution.notes, *job_state.notes):
                publish(Notice(text))
            for text in dict.fromkeys(
                [*notices.cautions(ordered(self._roots)), *job_state.warnings]
            ):
                publish(Notice(text, warning=True))
            listeners.append(job_state.counts.listen)
            for node, sink in self._outputs:
                job_state.counts.adopt(node, job_state.old_nans(sink))
            values = execution.run(job_state, publish, report)
            failed = notices.failed_checks(self._outputs, execution.checked, job_state.counts)
            for text in failed:
                publish(Notice(text, warning=True))
            job_state.publish()
            if not failed:  # A job that recalled these results would miss the warnings.
                execution.memo.commit()
        report.values = dict(
            zip(self._values, map(_returned, self._values.values(), values), strict=True)
        )
        report.seconds = time.perf_counter() - started
        return report

    def checks(self) -> OutputChecks:
        """Refuse outputs that would fail later or lose data. This writes nothing."""
        check_tokens(self._roots)
        sinks = [sink for _, sink in self._outputs]
        provenances = provenances_of(self._outputs, self._values.values())
        sources, options = sources_of(ordered(self._roots)), self._options
        checks = OutputChecks(
            sinks, sources, provenances, overwrite=options.overwrite, threads=options.threads
        )
        check_names(checks, options.scratch)
        return checks

    @contextmanager
    def _backend(self) -> Iterator[Backend]:
        stop_profilers()
        if self._options.scheduler is None and self._options.device != "all":
            yield LocalBackend(self._options, notices.say_once)
        else:
            from clstream.cluster.distributed.connection import cluster_backend

            with cluster_backend(self._options, notices.say_once) as backend:
                yield backend

    def _execution(self, checks: OutputChecks, backend: Backend, recalls: bool) -> "_Execution":
        goals = [Goal(node, sink) for node, sink in self._outputs if sink not in checks.done]
        goals += map(Goal, self._values.values())
        return _Execution(goals, checks, backend, self._options, self._given, recalls)


class _Execution:
    """This is one run of a job. It holds the current plan, and makes the next one.

    It plans again after each stage, and when the device has less memory than the plan needs.
    """

    def __init__(
        self,
        goals: Sequence[Goal],
        checks: OutputChecks,
        backend: Backend,
        options: Options,
        given: Mapping[Node, NDArray[Any]],
        recalls: bool,
    ) -> None:
        self.checked: list[Node] = []
        """The nodes of the finished stages that count values for a warning."""
        self.notes: list[str] = []
        self._backend, self._limits = backend, backend.limits
        self._folder = partial(ScratchFolder, checks, options.scratch, options.sync)
        folder = self._folder()
        self._tap_by_tap = any(p.table_sums is False for p in checks.provenances.values())
        device = backend.name, backend.limits.doubles, self._tap_by_tap
        self.memo = Memo((goal.node for goal in goals), checks.inputs, device)
        given = {**given, **(self.memo.recalled() if recalls else {})}
        self._stages = Stages(goals, lambda node: folder.saved(node.key), given)
        self.plan = self._planned()

    def run(self, job_state: JobState, publish: Listener, report: Report) -> list[NDArray[Any]]:
        """Run all stages, and return the values of the goals that have no sink."""
        stages = self._stages
        while True:
            runner = Runner(self.plan, job_state, self.memo, publish, stages.passes)
            if stages.forget_if_lost(runner.unfinished, job_state):
                self.plan = self._planned()
                continue
            try:
                runner.run(self._backend.streamer(self.plan, job_state, publish))
            except OutOfMemoryError as error:
                self._halve(error)
                report.passes = stages.passes
                publish(notices.less_memory(self.plan))
                continue
            report.planned_device_bytes = max(report.planned_device_bytes, self.plan.device_bytes)
            self.checked += (x.standing_for(x, ()) for x in self.plan.grouping.nodes if x.checks)
            if stages.is_last:
                return runner.finish()
            stages.advance(self.plan, runner.results, job_state)
            self.plan = self._planned()

    def _planned(self) -> ExecutionPlan:
        folder, stages = self._folder(), self._stages
        goals = tap_by_tap(stages.goals) if self._tap_by_tap else stages.goals
        plan = make_plan(goals, self._limits, folder.keys() - stages.keys)
        try:
            if plan.scratch_bytes or (folder.is_kept and plan.kept):
                folder.check(plan.scratch_bytes + stages.scratch_bytes * folder.is_kept)
        except InputError as refusal:
            if not self._limits.spare_scratch:
                raise
            self._limits = replace(self._limits, spare_scratch=False)
            self.notes.append(f"{refusal} This job goes on with less scratch, and is slower.")
            return self._planned()
        self._backend.check(plan)
        return plan

    def _halve(self, error: Exception) -> None:
        self._limits = replace(self._limits, device_memory=self.plan.device_bytes // 2)
        try:
            self.plan = self._planned()
        except BudgetError:
            raise JobError(f"{error} Close other programs that use it, and run again.") from error


def _returned(node: Node, value: NDArray[Any]) -> Any:
    """Copy what the host has computed, because it may be a view of the graph's own tables."""
    return (value.copy() if isinstance(node, Host) else value)[()]


def _tell(listeners: Sequence[Listener], event: Event) -> None:
    for listener in listeners:
        listener(event)
