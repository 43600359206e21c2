"""A Fourier transform is a series of short ones. Their lengths decide how it rounds.

These choices are part of a job's fingerprint, so they never change.
"""

from functools import cache
from itertools import count
from math import prod

LARGEST_PRIME = 31
"""A length with a larger prime factor is transformed as a convolution."""

_LARGEST_RADIX = 36
# A group's local memory holds one part of these lines. Lines that lie across others come several
# at a time, so that neighbouring work-items read neighbouring elements.
_BYTES_ALONG, _BYTES_ACROSS = 24576, 8192

Radices = tuple[tuple[int, ...], ...]
"""Each launch of a kernel has a tuple, with the length of each of its stages."""


def radices_of(length: int, part_bytes: int, is_last_axis: bool) -> Radices | None:
    """Return the stages of a transform, or None if the length has a large prime factor."""
    if prod(_small_primes(length)) != length:
        return None
    longest = (_BYTES_ALONG if is_last_axis else _BYTES_ACROSS) // part_bytes
    launches = (length,) if length <= longest else _balanced(length, _BYTES_ACROSS // part_bytes)
    return tuple(_balanced(part, _LARGEST_RADIX) for part in launches)


@cache
def fast_length(least: int) -> int:
    """Return a length from `least` up whose transform is quick."""
    lengths = [1]
    for prime in (2, 3, 5, 7):
        for length in lengths:
            if length * prime < 2 * least:
                lengths.append(length * prime)
    enough = (length for length in lengths if length >= least)
    return min(enough, key=lambda n: (n * (2 + len(_balanced(n, _LARGEST_RADIX))), n))


def _small_primes(length: int) -> list[int]:
    primes = []
    for prime in range(2, LARGEST_PRIME + 1):
        while length % prime == 0:
            primes.append(prime)
            length //= prime
    return primes


def _balanced(length: int, most: int) -> tuple[int, ...]:
    """Return few factors of `length` that are about equal and at most `most`, the largest first."""
    for parts in count(1):
        factors = [1] * parts
        for prime in reversed(_small_primes(length)):
            factors[factors.index(min(factors))] *= prime
        if max(factors) <= most:
            break
    return tuple(sorted(factors, reverse=True))
