"""This module compiles kernels and launches them."""

import threading
import warnings
from collections.abc import Mapping
from typing import Any

from clstream.codegen.kernel import Launch
from clstream.device.binaries import build_program
from clstream.device.opencl import DeviceError, cl
from clstream.planning.steps import BufferName


class BuildError(DeviceError):
    """A kernel did not compile. The message is the compiler's."""


class Program:
    """A program is the compiled source of one `Kernel`. The `Executor` keeps it between jobs.

    Any thread may launch its functions.
    """

    def __init__(self, context: Any, source: str, name: str) -> None:
        self._context, self._source, self.name = context, source, name
        (self._device,) = context.devices
        self._longest_group = tuple(self._device.max_work_item_sizes[:3])
        # Each `__kernel` function is kept with the most work-items that its groups may have.
        self._functions: dict[str, tuple[Any, int]] = {}
        # A kernel object holds its arguments from when they are set until it is enqueued.
        self._lock = threading.Lock()

    @property
    def is_built(self) -> bool:
        return bool(self._functions)

    def build(self) -> None:
        device = self._device
        is_exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        # Compilers count their warnings on the terminal, unless they are told to give none.
        options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(is_exact)]
        with self._lock:
            if self.is_built:
                return
            # Some compilers print a report of every build.
            warnings.filterwarnings("ignore", category=cl.CompilerWarning)
            # Older releases of pyopencl warn if two programs have a function of the same name.
            warnings.filterwarnings("ignore", "Overwriting existing generated code in linecache")
            try:
                kernels = build_program(self._context, self._source, options).all_kernels()
            except cl.Error as error:
                raise BuildError(str(error)) from None
            query = cl.kernel_work_group_info.WORK_GROUP_SIZE
            self._functions = {
                kernel.function_name: (kernel, kernel.get_work_group_info(query, device))
                for kernel in kernels
            }

    def launch(self, queue: Any, launch: Launch, buffers: Mapping[BufferName, Any]) -> list[Any]:
        """Enqueue every part of a launch, and return their events."""
        kernel, largest_group = self._functions[launch.function or self.name]
        with self._lock:
            for position, value in enumerate(launch.arguments):
                kernel.set_arg(position, buffers[value] if isinstance(value, BufferName) else value)
            return [
                cl.enqueue_nd_range_kernel(queue, kernel, *part)
                for part in launch.ranges(largest_group, self._longest_group)
            ]
