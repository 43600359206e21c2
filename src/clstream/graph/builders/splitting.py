"""These methods split one histogram into classes, as scikit-image's thresholds do.

Each takes the counts of even bins, and returns positions that count from the first occupied bin.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.fingerprint import tagged

Counts = NDArray[np.int64]
MOST_ROUNDS = 1000


def _occupied(counts: Counts) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the positions and the counts of the bins that are not empty."""
    places = np.flatnonzero(counts)
    return places - places[:1], counts[places].astype(np.float64)


def best_split(offsets: NDArray[Any], weights: NDArray[np.float64]) -> int:
    """Return the last entry of the lower class, where the variance between two is greatest."""
    lower, upper = weights.cumsum()[:-1], weights[::-1].cumsum()[-2::-1]
    moments = weights * offsets
    gap = moments.cumsum()[:-1] / lower - moments[::-1].cumsum()[-2::-1] / upper
    return int(np.argmax(lower * upper * gap**2))


@tagged("otsu's split")
def otsu(counts: Counts) -> Any:
    places, weights = _occupied(counts)
    return places[best_split(places, weights)] if len(places) > 1 else 0


@tagged("triangle split")
def triangle(counts: Counts) -> Any:
    """Find the bin furthest below the line from the peak to the end of its longer side."""
    places, weights = _occupied(counts)
    if len(places) < 2:
        return 0
    heights = np.zeros(places[-1] + 1)
    heights[places] = weights
    peak, last = int(heights.argmax()), int(places[-1])
    is_flipped = peak < last - peak
    side = heights[:peak:-1] if is_flipped else heights[:peak]
    # Scaling changes no maximum, but its rounding breaks ties as scikit-image does.
    length = np.sqrt(heights[peak] ** 2 + len(side) ** 2)
    steps = int(
        np.argmax(heights[peak] / length * np.arange(len(side)) - len(side) / length * side)
    )
    return last - steps if is_flipped else steps


def li_step(below: Any, above: Any) -> Any:
    """Return Li's next threshold, given the means of the two classes above the least element."""
    return (below - above) / (np.log(below) - np.log(above))


@tagged("li's split")
def li(counts: Counts, tolerance: float) -> Any:
    """Start at the mean, and take Li's steps until one is within `tolerance`."""
    places, weights = _occupied(counts)
    if len(places) < 2:
        return 0
    sizes, sums = weights.cumsum(), (weights * places).cumsum()
    level = sums[-1] / sizes[-1]
    for _ in range(MOST_ROUNDS):
        last = np.searchsorted(places, level, "right") - 1
        if not last:
            break
        above = (sums[-1] - sums[last]) / (sizes[-1] - sizes[last])
        previous, level = level, li_step(sums[last] / sizes[last], above)
        if abs(level - previous) <= tolerance:
            break
    return level


@tagged("multiple otsu splits")
def multiotsu(counts: Counts, classes: int, is_one_of_many: bool) -> Any:
    """Find the classes with the greatest variance between them, by dynamic programming."""
    places, weights = _occupied(counts)
    if len(places) < classes and is_one_of_many:
        # A blank frame must not end the job. Each value gets a class, and the rest stay empty.
        return np.append(places, [places.max(initial=0)] * classes)[: classes - 1]
    if len(places) < classes:
        raise InputError(
            f"threshold_multiotsu: the elements fall in only {len(places)} bins, which cannot make "
            f"{classes} classes. Ask for fewer classes, or for more nbins."
        )
    # scikit-image puts the first bin at 1, and gives no score to a class that has only that bin.
    sizes, sums = (np.append(0, x.cumsum()) for x in (weights, weights * places.clip(1)))
    best = sums**2 / sizes.clip(1)
    is_first_apart = places[1] > 1
    best[1] *= is_first_apart
    starts = []
    for earlier in range(1, classes):
        best, start = _with_another_class(best, sizes, sums, earlier)
        starts.append(start)
    ends = [len(places)]
    for start in reversed(starts):
        ends.append(start[ends[-1]])
    last_bins = np.array(ends[:0:-1]) - 1
    if len(places) > classes and not last_bins[0] and is_first_apart:
        # An empty bin after the first gives that class its score back, so it joins the class.
        return np.append(1, places[last_bins[1:]])
    return places[last_bins]


def _with_another_class(
    best: NDArray[np.float64], sizes: NDArray[Any], sums: NDArray[Any], earlier: int
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """For each number of bins, return the best score with one more class, and where that starts.

    A later end never has an earlier start. So each round solves the ends halfway between those that
    are solved, and tries only the starts between theirs.
    """
    count = len(best) - 1
    scores, starts = np.full(count + 1, -np.inf), np.full(2 * count + 2, count - 1)
    starts[earlier] = earlier
    for step in 2 ** np.arange((count - earlier).bit_length())[::-1]:
        ends = np.arange(earlier + step, count + 1, 2 * step)
        first = starts[ends - step]
        lengths = np.minimum(starts[ends + step], ends - 1) - first + 1
        offsets = lengths.cumsum() - lengths
        tried = np.arange(lengths.sum()) + np.repeat(first - offsets, lengths)
        end = np.repeat(ends, lengths)
        found = best[tried] + (sums[end] - sums[tried]) ** 2 / (sizes[end] - sizes[tried])
        scores[ends] = np.maximum.reduceat(found, offsets)
        starts[ends] = np.minimum.reduceat(np.where(found == scores[end], tried, count), offsets)
    return scores, starts
