"""This package makes the calls that differ between operating systems. No other package does.

`posix` serves Linux and macOS, and its docstrings say what each call does. `windows` has the same
names, and says only what differs.
"""

import sys

if sys.platform == "win32":
    from clstream.system.windows import *  # noqa: F403
else:
    from clstream.system.posix import *  # noqa: F403
