"""This module follows a tutorial as a reader does, in the working directory."""

import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from clstream.cli import main

FENCE = re.compile(r"^```(\w*)(?: title=\"(.*)\")?\n((?s:.*?))^```$", re.MULTILINE)


def follow(page):
    """Run the commands and the Python of a page. Fail if the page shows something else."""
    names = {}
    for language, title, text in FENCE.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                _check(shown, _run(command), command)
        else:
            _check(text, Path(title).read_text(encoding="utf-8"), title)


def _run(command):
    program, *arguments = shlex.split(command)
    if program == "pip":
        return ""
    assert program == "clstream", command
    # In this process, so that each kernel is built only once.
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    return result.output


def _check(shown, real, source):
    """Look for each line that is shown. Three dots stand for any text, and a comment may follow."""
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert re.search(f"(?m)^{pattern}(  #.*)?$", real), f"{source} lacks {line!r}:\n{real}"
