"""Building the kernels of passes, side by side."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from clstream.codegen.custom import USER_FILE, CustomKernel
from clstream.codegen.kernel import Kernel
from clstream.device.executor import Executor
from clstream.device.programs import BuildError, Program
from clstream.errors import InputError, blame


def build(executor: Executor, kernels: Iterable[Kernel], threads: int) -> list[Program]:
    def built(kernel: Kernel) -> Program:
        program = executor.program(kernel.source, kernel.name)
        try:
            program.build()
        except BuildError as error:
            if isinstance(kernel, CustomKernel):
                raise blame(_users_mistake(kernel, str(error)), kernel.node.key) from None
            raise
        return program

    with ThreadPoolExecutor(threads, "clstream-build") as pool:
        return list(pool.map(built, kernels))


def _users_mistake(kernel: CustomKernel, log: str) -> InputError:
    """The compiler's errors, each with the user's own file, line and text."""
    signature = kernel.node.signature
    lines, messages = signature.text.splitlines(), []
    # PoCL puts the severity before the place, and other compilers after it.
    for before, number, text in re.findall(rf"^(.*){USER_FILE}:(\d+):\d+\S*(.*)$", log, re.M):
        if "error" in before + text and int(number) <= len(lines):
            messages += [
                f"{signature.file}:{number}: {text.strip()}",
                f"    {lines[int(number) - 1].strip()}",
            ]
    details = "\n".join(messages) or log.replace(USER_FILE, signature.file)
    return InputError(f"Kernel '{signature.name}' does not compile:\n{details}")
