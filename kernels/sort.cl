{# This is a stable merge sort along the middle axis of a C array (outer, length, inner). Each launch
   gives every work-item a `stretch` of one line. The last one writes to `out`, and the others to
   the temporaries. #}
% include "base.cl"

typedef {{ item }} item;
typedef struct { int lane, step; } strides;
typedef struct { int outer, length, inner, run, stretch, is_last; strides from, to; } geometry;

% if kind == "f"
#define PRECEDES(a, b) (((a) < (b)) | (((b) != (b)) & ((a) == (a))))
% else
#define PRECEDES(a, b) ((a) < (b))
% endif

% set parameters
    const geometry g, __global {{ "long" if gives_order else "item" }} *restrict out,
    __global item *restrict values, {{ "__global int *restrict order," if gives_order }}
    __global const item *restrict in
% endset

% set take_stretch
    const int lane = get_global_id(0) % g.inner, outer = get_global_id(1);
    if (outer >= g.outer || get_global_id(0) / g.inner > (g.length - 1) / g.stretch) return;
    const int first = get_global_id(0) / g.inner * g.stretch, count = min(g.stretch, g.length - first);
    const int from = outer * g.length * g.inner + lane * g.from.lane;
    const int to = outer * g.length * g.inner + lane * g.to.lane + first * g.to.step;
% endset

% macro put(k, value, place)
        if (g.is_last) out[to + {{ k }} * g.to.step] = {{ place if gives_order else value }};
        else {
            values[to + {{ k }} * g.to.step] = {{ value }};
%   if gives_order
            order[to + {{ k }} * g.to.step] = {{ place }};
%   endif
        }
% endmacro

// Swapping only neighbours keeps equal elements in their order.
#define ORDER(i, j) { \
    const int swaps = (j < count) & PRECEDES(v##j, v##i), p = p##i; \
    const item v = v##i; \
    v##i = swaps ? v##j : v; v##j = swaps ? v : v##j; \
    p##i = swaps ? p##j : p; p##j = swaps ? p : p##j; }

__kernel void sort_runs({{ parameters }}) {
{{ take_stretch }}
% for k in range(run)
    item v{{ k }} = in[from + (first + min({{ k }}, count - 1)) * g.from.step];
    int p{{ k }} = first + {{ k }};
% endfor
% for round in range(run)
    {% for k in range(round % 2, run - 1, 2) %}ORDER({{ k }}, {{ k + 1 }}) {% endfor %}
% endfor
% for k in range(run)
    if ({{ k }} < count) {
{{ put(k, "v%d" % k, "p%d" % k) }}
    }
% endfor
}

#define AT(i) in[from + (i) * g.from.step]

__kernel void merge({{ parameters }}{{ ", __global const int *restrict places" if gives_order }}) {
{{ take_stretch }}
    const int start = first & -(2 * g.run);
    const int middle = min(start + g.run, g.length), stop = min(middle + g.run, g.length);

    // The merged elements before `first` are those before `i` and before `j`.
    int i = max(start, first - (stop - middle)), j;
    for (int high = min(first, middle); i < high;) {
        const int half_way = (i + high) / 2;
        const item a = AT(half_way), b = AT(middle + first - half_way - 1);
        if (PRECEDES(b, a)) high = half_way;
        else i = half_way + 1;
    }
    j = middle + first - i;

    item a = AT(min(i, stop - 1)), b = AT(min(j, stop - 1));
    for (int k = 0; k < count; k++) {
        const int is_second = (i >= middle) | ((j < stop) & PRECEDES(b, a));
        const int taken = is_second ? j : i;
{{ put("k", "is_second ? b : a", "places[from + taken * g.from.step]") }}
        const item next = AT(min(taken + 1, stop - 1));
        a = is_second ? a : next;
        b = is_second ? next : b;
        i += !is_second;
        j += is_second;
    }
}
