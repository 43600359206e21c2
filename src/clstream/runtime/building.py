"""This module compiles the kernels of a pass in several threads."""

import re
from concurrent.futures import ThreadPoolExecutor

from clstream.codegen.custom import CustomKernel
from clstream.codegen.kernel import Kernel
from clstream.codegen.pass_kernels import PassKernels
from clstream.device.executor import Executor
from clstream.device.programs import BuildError, Program
from clstream.errors import InputError, blame


def build(executor: Executor, kernels: PassKernels, threads: int) -> dict[int, Program]:
    """Return the program of each step that has a kernel."""
    programs = {step: executor.program(k.source, k.name) for step, k in kernels.by_step.items()}
    if not all(program.is_built for program in programs.values()):
        with ThreadPoolExecutor(threads, "clstream-build") as pool:
            list(pool.map(_compile, programs.values(), kernels.by_step.values()))
    return programs


def _compile(program: Program, kernel: Kernel) -> None:
    try:
        program.build()
    except BuildError as error:
        if isinstance(kernel, CustomKernel):
            raise blame(_users_mistake(kernel, str(error)), kernel.node.key) from None
        raise


def _users_mistake(kernel: CustomKernel, log: str) -> InputError:
    """Return the compiler's errors, each with the user's own file, line and text."""
    signature = kernel.node.signature
    lines, messages = signature.text.split("\n"), []
    # PoCL puts the severity before the place, and other compilers after it.
    for before, line, text in re.findall(r"^(.*?):(\d+):\d+\S*(.*)$", log, re.M):
        if "error" in before + text and 0 < (number := kernel.users_line(int(line))) <= len(lines):
            messages += [
                f"{signature.places[number - 1]}: {text.strip()}",
                f"    {lines[number - 1].strip()}",
            ]
    details = "\n".join(messages) or log
    return InputError(f"Kernel '{signature.name}' does not compile:\n{details}")
