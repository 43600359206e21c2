{# These are the macros of a user's kernel. They use parameters that are added after the user's own. #}
% include "base.cl"
% include "edges.cl"

typedef struct {
    long start[{{ rank }}], shape[{{ rank }}];
    int length[{{ rank }}], inner[{{ rank }}], counter;
% for name, _ in arrays
    int offset_{{ name }}, stride_{{ name }}[{{ rank }}];
    cls_axis axis_{{ name }}[{{ rank }}];
% endfor
} cls_geometry;

#define CLS_READ __global const
#define CLS_AXIS(axis) (((axis) + {{ rank }}) % {{ rank }})
#define CLS_IN_TILE(axis) ((int)get_global_id(0) / cls.inner[axis] % cls.length[axis])
#define CLS_INDEX(axis) (cls.start[CLS_AXIS(axis)] + CLS_IN_TILE(CLS_AXIS(axis)))
#define CLS_SHAPE(axis) (cls.shape[CLS_AXIS(axis)])
#define CLS_CORE(name) cls_core_##name
% for name, length in cores
#define cls_core_{{ name }} {{ length }}
% endfor

% set offsets
{% for a in range(rank) %}, d{{ a }}{% endfor %}
%- endset
% if arrays
#define CLS_AT(x{{ offsets | trim }}) cls_at_##x(cls, cls_counters, cls_around_##x, cls_edge_##x{{ offsets | trim }})
% endif

% for name, type in arrays
static __attribute__((always_inline)) {{ type }} cls_at_{{ name }}(
    const cls_geometry cls, __global uint *counters, __global const {{ type }} *around, {{ type }} edge
    {{ offsets | replace(", ", ", int ") }}
) {
    int at = cls.offset_{{ name }}, inside = 1, p;
%   for axis in axes
%     set a = loop.index0
    if (abs(d{{ a }}) > {{ axis.size // 2 }}) atomic_or(counters + cls.counter, 1);
    p = CLS_IN_TILE({{ a }}) + cls.axis_{{ name }}[{{ a }}].first + d{{ a }};
    at += cls_fold(p, cls.axis_{{ name }}[{{ a }}], {{ axis.rule }}) * cls.stride_{{ name }}[{{ a }}];
%     if axis.is_constant
    inside &= cls_inside(p, cls.axis_{{ name }}[{{ a }}]);
%     endif
%   endfor
    return inside ? around[at] : edge;
}
% endfor

{{ text -}}
