"""This module has the functions of `scipy.fft`, for any length: `cs.fft.rfft(x)`."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from clstream.ops import namesakes as _namesakes
from clstream.ops.registry import FFT as _FFT

globals().update(_FFT)
__all__ = sorted(_FFT)


def __getattr__(name: str) -> _Callable[..., _Any]:
    raise _namesakes.not_offered(name, __all__)
