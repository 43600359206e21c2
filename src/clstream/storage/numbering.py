"""This module orders a series of files by the numbers in their names, and finds gaps in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import pairwise
from os.path import splitext

Numbers = tuple[Decimal, ...]

_NUMBER = re.compile(r"(-?\d+(?:\.\d+)?)")
_YEAR = r"(?<!\d)(?P<year>(?:19|20)\d\d)"
_DATES = (
    rf"{_YEAR}[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d)(?!\d)",
    rf"(?<!\d)(?P<day>\d\d)[-_.](?P<month>\d\d)[-_.]{_YEAR}(?!\d)",
    rf"(?<!\d)(?P<month>\d\d)[-_.](?P<day>\d\d)[-_.]{_YEAR}(?!\d)",
    rf"{_YEAR}[-_.]?(?P<month>\d\d)(?!\d)",
)
_JOIN = "cs.concatenate([cs.open(name)[None] for name in names])"


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Return a key that sorts `t2` before `t10`."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more


def doubts_about(names: Sequence[str]) -> list[str]:
    """List the reasons why files, in this order, may not be one whole series."""
    series: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for name, stem in zip(names, _with_dates_counted(names), strict=True):
        parts = _NUMBER.split(stem)
        series[tuple(parts[::2])][name] = parts[1::2]
    doubts = [_strays(names, series)]
    for words, members in series.items():
        numbers = dict(zip(members, _values(words, list(members.values())), strict=True))
        doubts.append(_disorder(numbers) or _gap(numbers))
    return list(filter(None, doubts))[:2]


def _with_dates_counted(names: Sequence[str]) -> list[str]:
    """Remove the suffixes. If every name has a date, replace it by a count of days or months."""

    def count(found: re.Match[str]) -> str:
        day = date(int(found["year"]), int(found["month"]), int(found.groupdict().get("day", 1)))
        return f"#{day.toordinal() if 'day' in found.groupdict() else 12 * day.year + day.month}#"

    stems = [splitext(name)[0] for name in names]  # noqa: PTH122
    for form in _DATES:
        if all(re.search(form, stem) for stem in stems):
            with suppress(ValueError):
                return [re.sub(form, count, stem) for stem in stems]
    return stems


def _values(words: tuple[str, ...], texts: list[list[str]]) -> list[Numbers]:
    """Read each name's numbers. A hyphen that all have after a letter or digit is not a minus."""
    is_hyphen = [
        word[-1:] not in ("_", "=") and all(row[field].startswith("-") for row in texts)
        for field, word in enumerate(words[:-1])
    ]
    return [
        tuple(Decimal(text[skip:]) for text, skip in zip(row, is_hyphen, strict=True))
        for row in texts
    ]


def _strays(names: Sequence[str], series: dict[tuple[str, ...], dict[str, list[str]]]) -> str:
    """Describe the files that are named unlike the numbered majority."""
    words, members = max(series.items(), key=lambda item: len(item[1]))
    strays = [name for name in names if name not in members]
    # Cameras write run.tif, run_1.tif, run_2.tif.
    unnumbered = re.sub(r"[\W_]", "", "".join(words))
    if strays == [names[0]] and re.sub(r"[\W\d_]", "", splitext(names[0])[0]) == unnumbered:  # noqa: PTH122
        return ""
    if not strays or len(words) < 2 or len(members) <= len(strays):
        return ""
    return (
        f"it also matches {some_of(strays)}, unlike the {len(members)} files from "
        f"{next(iter(members))} on. Narrow the pattern if it should not."
    )


def _disorder(numbers: dict[str, Numbers]) -> str:
    """Describe two files whose order as whole numbers is not that of their values."""
    for (name, value), (following, next_value) in pairwise(numbers.items()):
        if value == next_value and value:
            return f"{name} and {following} have the same number. Remove one if it is a copy."
        if value > next_value:
            return (
                f"{name} comes before {following}, because signs, decimal points and dates do not "
                f"count in the order. For another order, list the names and use {_JOIN}."
            )
    return ""


def _gap(numbers: dict[str, Numbers]) -> str:
    """Describe the first place where a count skips a number."""
    names, rows = list(numbers), list(numbers.values())
    # Files are in groups that agree in all earlier numbers, such as the planes of one time.
    for field in range(len(rows[0])):
        groups: dict[Numbers, dict[Decimal, int]] = defaultdict(dict)
        for position, row in enumerate(rows):
            groups[row[:field]].setdefault(row[field], position)
        for group in groups.values():
            if (after := _after_gap(list(group))) is not None:
                position = group[after]
                return (
                    f"the numbers jump from {names[position - 1]} to {names[position]}, so every "
                    "later frame has a lower index than its number implies. Restore the files "
                    "that are missing, if any are."
                )
        if short := _short_group(list(groups.values())):
            return (
                f"the frames from {names[min(short.values())]} on lack a number that the other "
                "groups have, so the groups do not line up. Restore the files that are missing."
            )
    return ""


def _after_gap(values: list[Decimal]) -> Decimal | None:
    """Return the first value that follows a gap. Values that are not a count have no gaps."""
    steps = [following - value for value, following in pairwise(values)]
    if len(set(steps)) < 2:
        return None
    step = min(steps)
    is_mostly_regular = 2 * steps.count(step) > len(steps)
    is_mostly_there = sum(steps) < 2 * len(values) * step and not any(s % step for s in steps)
    if not (is_mostly_regular or is_mostly_there):
        return None
    # Times in the names may be uneven by less than a step.
    return next((v for v, s in zip(values[1:], steps, strict=True) if s >= 2 * step), None)


def _short_group(groups: list[dict[Decimal, int]]) -> dict[Decimal, int] | None:
    """Return a group that has only some of the numbers that the fullest groups have."""
    counts = Counter(frozenset(group) for group in groups)
    full = max(counts, key=len)
    if 2 * counts[full] < len(groups):
        return None
    return next((group for group in groups if group.keys() < full), None)
