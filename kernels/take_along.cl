{# This kernel gives each element the one at its `place` in a whole line of `in`. #}
% from "geometry.cl" import strided, position, index
% include "base.cl"

typedef struct {
    int length[{{ rank }}];
{{ strided("out", rank) }}
{{ strided("in", rank) }}
{{ strided("places", rank) }}
    int line, step, counter;
} geometry;

__kernel void take_along(
    const geometry g, __global {{ bits }} *restrict out, __global const {{ bits }} *restrict in,
    __global const {{ place }} *restrict places, __global uint *counters
) {
{{ position(rank) }}
    const {{ place }} place = places[{{ index("places", rank, none) }}];
    const ulong at = {{ "place" if place[0] == "u" else "place < 0 ? (long)place + g.line : place" }};
    if (at >= g.line) atomic_or(counters + g.counter, 1);
    else out[{{ index("out", rank) }}] = in[{{ index("in", rank, none) }} + (int)at * g.step];
}
