{# A run of per-element steps. With none, a copy. #}
% from "geometry.cl" import strided, position, index
% include "base.cl"
% if statements
%   include "numbers.cl"
% endif

typedef struct {
    int length[{{ rank }}];
{{ strided("out", rank) }}
% for x in arrays
{{ strided(x.name, rank) }}
% endfor
    int count_offset;
} geometry;

__kernel void map(
    const geometry g, __global {{ out.stored }} *restrict out
% for x in arrays
    , __global const {{ x.stored }} *restrict {{ x.name }}
% endfor
% for name, type in numbers
    , const {{ type }} {{ name }}
% endfor
) {
{{ position(rank) }}
% for x in arrays
%   if x.stored == "half"
    const float {{ x.name }}_value = vload_half({{ index(x.name, rank, x.last) }}, {{ x.name }});
%   else
    const {{ x.stored }} {{ x.name }}_value = {{ x.name }}[{{ index(x.name, rank, x.last) }}];
%   endif
% endfor
% for statement in statements
    {{ statement }};
% endfor
% if out.stored == "half"
    vstore_half_rte({{ result }}, {{ index("out", rank) }}, out);
% else
    out[{{ index("out", rank) }}] = {{ result }};
% endif
% if counted
    if (isnan({{ counted }})) atomic_inc((__global uint *)out + g.count_offset);
% endif
}
