"""Built kernels."""

import threading
import warnings
from collections.abc import Mapping
from typing import Any

from clstream.codegen.kernel import Launch
from clstream.device.opencl import DeviceError, cl


class BuildError(DeviceError):
    """Its text is the compiler's."""


class Program:
    """One kernel, built at its first use. Any thread may launch it."""

    def __init__(self, context: Any, source: str, name: str) -> None:
        self._context, self._source, self.name = context, source, name
        self._kernel: Any = None
        self._largest_group = 1
        # A kernel object holds its arguments from when they are set until it is enqueued.
        self._lock = threading.Lock()

    def build(self) -> None:
        (device,) = self._context.devices
        is_exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = ["-cl-fp32-correctly-rounded-divide-sqrt"] if is_exact else []
        with self._lock:
            if self._kernel is not None:
                return
            # Some compilers narrate every build.
            warnings.filterwarnings("ignore", category=cl.CompilerWarning)
            try:
                # pyopencl's own cache leaves a lock behind if the process is killed.
                built = cl.Program(self._context, self._source).build(options, cache_dir=False)
                kernel = cl.Kernel(built, self.name)
            except cl.Error as error:
                raise BuildError(str(error)) from None
            query = cl.kernel_work_group_info.WORK_GROUP_SIZE
            self._largest_group = kernel.get_work_group_info(query, device)
            self._kernel = kernel

    def launch(self, queue: Any, launch: Launch, buffers: Mapping[int, Any]) -> list[Any]:
        with self._lock:
            for position, value in enumerate(launch.arguments):
                self._kernel.set_arg(position, buffers[value] if isinstance(value, int) else value)
            return [
                cl.enqueue_nd_range_kernel(queue, self._kernel, *part)
                for part in launch.ranges(self._largest_group)
            ]
