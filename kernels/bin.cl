{# This kernel takes the mean or an extreme of every `factor` elements along one axis. The last bin may have fewer. #}
% from "geometry.cl" import strided, position, index
% include "base.cl"
% include "sums.cl"

typedef struct {
    int length[{{ rank }}];
{{ strided("out", rank) }}
{{ strided("in", rank) }}
    int factor, step, available;
} geometry;

__kernel void bin(
    const geometry g, __global {{ real }} *restrict out, __global const {{ item }} *restrict in
) {
{{ position(rank) }}
    in += {{ index("in", rank, none) }};
    const int count = min(g.factor, g.available - i{{ axis }} * g.factor);
% if operation == "mean"
    {{ real }}2 sum = 0;
    for (int k = 0; k < count; k++) sum = added(sum, in[k * g.step] * {{ scale }});
    out[{{ index("out", rank) }}] = rounded(sum) / (count * {{ scale }});
% else
    {{ real }} extreme = NAN;
    for (int k = 0; k < count; k++) extreme = f{{ operation }}(extreme, ({{ real }})in[k * g.step]);
    out[{{ index("out", rank) }}] = extreme;
% endif
}
