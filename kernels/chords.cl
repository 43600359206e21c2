{# These kernels compute a wide extreme or sum from tables. A table is a C array of the padded region,
   so each load of a sweep is one offset for all elements, and a sweep needs neither axes nor edges.
   A `cell` is a key or a sum. The rounding errors of sums lie in a second plane. #}
% from "geometry.cl" import strided, position, stride, index, store
% from "cells.cl" import add, quotient
% include "base.cl"
% include "edges.cl"
% set sums = operation == "sum"
% set cell = result if sums else key
% set x = rank - 1
% if not sums
%   include "keys.cl"
// One more than NaN's key wraps to 0, so that NaN wins a minimum too.
#define LIFT ((key){{ (kind == "f" and operation == "min") | int }})
% endif

{% macro load(pointer, lanes) %}{{ "vload%s(0, %s)" % (lanes, pointer) if lanes else "*(%s)" % pointer }}{% endmacro %}
{{ store("store_cells", cell, lanes) }}
{{ store("store", result, lanes) }}

typedef struct { int count, stride[{{ rank }}]; } locating;

// This turns the flat index of each tap into its offset in a table.
__kernel void locate(const locating g, __global int *restrict offsets, __global const int *restrict taps) {
    const int i = get_global_id(0);
    if (i >= g.count) return;
    int rest = taps[i], offset = 0;
% for a in range(rank) | reverse
    offset += rest % {{ axes[a].size }} * g.stride[{{ a }}];
    rest /= {{ axes[a].size }};
% endfor
    offsets[i] = offset;
}

typedef struct {
    int plane, length[{{ rank }}];
{{ strided("out", rank) }}
{{ strided("in", rank) }}
    cls_axis axis[{{ rank }}];
} padding;

// This makes the first table, of single elements.
CLS_SCALAR __kernel void pad(
    const padding g, __global {{ cell }} *restrict out, __global const {{ item }} *restrict in,
    const {{ result }} edge
) {
{{ position(rank, 1, width) }}
% for a in range(rank)
    const int p{{ a }} = i{{ a }} + g.axis[{{ a }}].first;
% endfor
    in += g.in_offset;
% for a in range(x)
    in += cls_fold(p{{ a }}, g.axis[{{ a }}], {{ axes[a].rule }}) * g.in_stride[{{ a }}];
% endfor
    {{ result }}{{ lanes }} value;
    if ({{ (width > 1 and last == 1) | int }} && p{{ x }} >= 0 && p{{ x }} + {{ width }} <= g.axis[{{ x }}].held) {
        value = convert_{{ result }}{{ lanes }}({{ load("in + p%d" % x, lanes) }});
    } else {
        {{ result }} line[{{ width }}];
        for (int k = 0; k < {{ width }}; k++) {
            const int column = cls_fold(p{{ x }} + k, g.axis[{{ x }}], {{ axes[x].rule }});
            line[k] = in[column * {{ stride("in", x, rank, last) }}];
% if axes[x].is_constant
            if (!cls_inside(p{{ x }} + k, g.axis[{{ x }}])) line[k] = edge;
% endif
        }
        value = {{ load("line", lanes) }};
    }
% for a in range(x) if axes[a].is_constant
    if (!cls_inside(p{{ a }}, g.axis[{{ a }}])) value = edge;
% endfor
    out += {{ index("out", rank) }};
    const int room = g.length[{{ x }}] - i{{ x }};
% if sums
    store_cells({{ weight }} * value, out, room);
    store_cells(0, out + g.plane, room);
% else
    store_cells(to_key(value) + LIFT, out, room);
% endif
}

typedef struct { int plane, count, first, last, resumes; } sweeping;

// A work-item computes `depth` vectors. On a GPU they lie apart, so that neighbours' loads coalesce.
% set places = range(0, depth * spread * (vector or 1), spread * (vector or 1))
CLS_SCALAR __kernel void sweep(
    const sweeping g, __global {{ cell }} *restrict out, __global const {{ cell }} *restrict in,
    __global const int *restrict offsets
) {
    const int item = get_global_id(0), start = item / {{ spread }} * {{ places.stop }} + item % {{ spread }};
    if (start >= g.count) return;
    in += start;
    out += start;
% for k in places
    {{ cell }}{{ vector }} value{{ k }} = ({{ cell }}){{ "~0ul" if operation == "min" else 0 }}{{ ", error%d = 0" % k if sums }};
% endfor
    if (g.resumes) {
% for k in places
        value{{ k }} = {{ load("out + %d" % k, vector) }};
%   if sums
        error{{ k }} = {{ load("out + g.plane + %d" % k, vector) }};
%   endif
% endfor
    }
    for (int i = g.first; i < g.last; i++) {
        __global const {{ cell }} *from = in + offsets[i];
% for k in places
%   if sums
{{ add(cell ~ vector, "value%d" % k, "error%d" % k, load("from + %d" % k, vector), load("from + g.plane + %d" % k, vector)) }}
%   else
        value{{ k }} = {{ operation }}(value{{ k }}, {{ load("from + %d" % k, vector) }});
%   endif
% endfor
    }
% for k in places
%   for name, place in [("value", "out + %d" % k), ("error", "out + g.plane + %d" % k)][:1 + sums]
    {{ "vstore%s(%s%d, 0, %s)" % (vector, name, k, place) if vector else "*(%s) = %s%d" % (place, name, k) }};
%   endfor
% endfor
}

typedef struct {
    int plane, length[{{ rank }}];
{{ strided("out", rank) }}
{{ strided("in", rank) }}
} cropping;

CLS_SCALAR __kernel void crop(const cropping g, __global {{ result }} *restrict out, __global const {{ cell }} *restrict in) {
{{ position(rank, 1, width) }}
    in += {{ index("in", rank) }};
% if sums
    const {{ result }}{{ lanes }} sum = {{ load("in", lanes) }}, error = {{ load("in + g.plane", lanes) }};
    const {{ result }}{{ lanes }} value = {{ quotient(divisor) }};
% else
    const {{ result }}{{ lanes }} value = from_key({{ load("in", lanes) }} - LIFT);
% endif
    store(value, out + {{ index("out", rank) }}, g.length[{{ x }}] - i{{ x }});
}
