{# This kernel computes a run of per-element steps. With no steps, it is a copy. #}
% from "geometry.cl" import strided, position, index
% include "base.cl"
% if has_complex
%   include "complex.cl"
% endif
% if statements
%   include "numbers.cl"
% endif

typedef struct {
    int length[{{ rank }}];
{{ strided("out", rank) }}
% for x in arrays
{{ strided(x.name, rank) }}
% endfor
    int first_counter, group;
} geometry;

% set parameters
    const geometry g, __global {{ out.stored }} *restrict out
%   for x in arrays
    , __global const {{ x.stored }} *restrict {{ x.name }}
%   endfor
%   for name, type in numbers
    , const {{ type }} {{ name }}
%   endfor
%   if checks
    , __global uint *restrict counters
%   endif
% endset

% set element
%   for x in arrays
%     if x.stored == "half"
    const float {{ x.name }}_value = vload_half({{ index(x.name, rank, x.last) }}, {{ x.name }});
%     else
    const {{ x.stored }} {{ x.name }}_value = {{ x.name }}[{{ index(x.name, rank, x.last) }}];
%     endif
%   endfor
%   for statement in statements
    {{ statement }};
%   endfor
% endset

% set flag = "counters[g.first_counter + %d]" % (checks | length)
__kernel void map({{ parameters }}) {
{{ position(rank) }}
{{ element }}
% if out.stored == "half"
    vstore_half_rte({{ result }}, {{ index("out", rank) }}, out);
% else
    out[{{ index("out", rank) }}] = {{ result }};
% endif
% if checks
    // Work-items that race here all write the same value. With an atomic, CPUs cannot vectorise.
    if ({% for check in checks %}({{ check.code }}){{ " | " if not loop.last }}{% endfor %}) {{ flag }} = 1;
% endif
}

% if checks
// This ends at once unless a check has failed. Then it computes the elements again, and counts.
CLS_SCALAR __kernel void count_failures({{ parameters }}) {
    if (!{{ flag }}) return;
{{ position(rank, count_rows, count_columns) }}
    const int rows = min(i{{ rank - 2 }} + {{ count_rows }}, g.length[{{ rank - 2 }}]);
    const int columns = min(i{{ rank - 1 }} + {{ count_columns }}, g.length[{{ rank - 1 }}]);
    uint {% for _ in checks %}failed{{ loop.index0 }} = 0{{ ", " if not loop.last }}{% endfor %};
    for (int row = i{{ rank - 2 }}; row < rows; row++)
    for (int column = i{{ rank - 1 }}; column < columns; column++) {
    const int i{{ rank - 2 }} = row, i{{ rank - 1 }} = column;
{{ element }}
%   for check in checks
    failed{{ loop.index0 }} += ({{ check.code }}) != 0;
%   endfor
    }
%   for check in checks
    if (failed{{ loop.index0 }} && g.group == {{ check.group }})
        atomic_add(counters + g.first_counter + {{ loop.index0 }}, failed{{ loop.index0 }});
%   endfor
}
% endif
