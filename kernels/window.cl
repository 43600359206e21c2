{# Both small and large windows include this. `axes` describes the window along each of the kernel's axes. #}
% from "geometry.cl" import strided, position
% include "base.cl"
% include "edges.cl"
% if keyed
%   include "keys.cl"
% endif
% block helpers
% endblock

typedef struct {
    int length[{{ rank }}];
{{ strided("out", rank) }}
{{ strided("in", rank) }}
    cls_axis axis[{{ rank }}];
} geometry;

{# A small window has vectors of its own. #}
{{ "CLS_SCALAR " if not tables }}__kernel void window(
    const geometry g, __global {{ result }} *restrict out, __global const {{ item }} *restrict in,
    const {{ result }} edge
% for table in tables
    , __global const {{ table }} *restrict {{ ["taps", "heights"][loop.index0] }}
% endfor
) {
{{ position(rank, run, width) }}
% for a in range(rank)
    const int p{{ a }} = i{{ a }} + g.axis[{{ a }}].first;
% endfor
    in += g.in_offset;
% block body
% endblock
}
