{# All kernels of distance transforms include this. `fields` lists the kernel's axes that have a field
   in a position. Euclidean distances stay squared, and are summed in SciPy's order. #}
% include "base.cl"
% include "reals.cl"
% from "geometry.cl" import strided

typedef {{ position }} position;
#define NOWHERE ((position)~0ul)

typedef struct {
    long sampling[{{ fields | length }}], within;
    int shift[{{ fields | length + 1 }}], start[{{ fields | length }}], length[{{ rank }}];
{{ strided("in", rank) }}
{{ strided("values", rank) }}
} geometry;

#define FIELD(p, k) ((int)((p) >> g.shift[k]) & ((1 << (g.shift[k + 1] - g.shift[k])) - 1))
#define SAMPLING(k) from_bits(g.sampling[k])

// This adds `steps` along one more axis to a distance.
static real further(real distance, int steps, real sampling) {
% if metric == "euclidean"
    const real length = {{ "whole(steps)" if real == "long" else "times(whole(steps), sampling)" }};
    return plus(distance, times(length, length));
% elif metric == "taxicab"
    return distance + abs(steps);
% else
    return max(distance, (real)abs(steps));
% endif
}

// This is the distance from the element (i0, i1...) to the position `p`, along the first fields.
% for name, count in [("HEIGHT", fields | length - 1), ("DISTANCE", fields | length)]
#define {{ name }}(p) {{ "further(" * count }}whole(0)
{%- for k in range(count) %}, FIELD(p, {{ k }}) - g.start[{{ k }}] - i{{ fields[k] }}, SAMPLING({{ k }})){% endfor %}
% endfor
