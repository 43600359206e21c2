{# This kernel fills a tile from a cache of whole chunks. A chunk lies at its place in the array's
   grid, modulo the cache's own grid. A shuffled chunk has all its first bytes first. #}
% from "geometry.cl" import position

typedef struct {
    int length[{{ rank }}];
    uint start[{{ rank }}], period[{{ rank }}], chunk[{{ rank }}];
    uint element_stride[{{ rank }}], chunk_stride[{{ rank }}], chunk_bytes;
} geometry;

__kernel void undice(
    const geometry g, __global {{ bits }} *restrict out, __global const uchar *restrict cache
) {
{{ position(rank) }}
    uint number = 0, place = 0, target = 0;
% for axis in range(rank)
    const uint at{{ axis }} = (g.start[{{ axis }}] + i{{ axis }}) % g.period[{{ axis }}];
    number += at{{ axis }} / g.chunk[{{ axis }}] * g.chunk_stride[{{ axis }}];
    place += at{{ axis }} % g.chunk[{{ axis }}] * g.element_stride[{{ axis }}];
    target = target * g.length[{{ axis }}] + i{{ axis }};
% endfor
    __global const uchar *chunk = cache + (ulong)number * g.chunk_bytes;
    {{ bits }} value;
% if shuffle
    for (uint byte = 0; byte < sizeof value; byte++)
        ((uchar *)&value)[byte] = chunk[byte * (g.chunk_bytes / (uint)sizeof value) + place];
% else
    value = ((__global const {{ bits }} *)chunk)[place];
% endif
    out[target] = value{{ " != 0" if is_bool }};
}
