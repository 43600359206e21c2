"""This module has the functions of `scipy.ndimage`: `import clstream.ndimage as ndi`.

Each is `cs.NAME` as well, apart from the statistics by label, such as `mean` and `variance`.
"""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from clstream.ops import namesakes as _namesakes
from clstream.ops.registry import ndimage_functions as _functions

globals().update(_functions())
__all__ = sorted(_functions())


def __getattr__(name: str) -> _Callable[..., _Any]:
    raise _namesakes.not_offered(name, __all__)
