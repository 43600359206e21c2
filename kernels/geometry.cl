{# These macros find a work-item's element. The last two axes are OpenCL's first two dimensions, in
   reverse order. All other axes share its third. #}

% macro strided(name, rank)
    int {{ name }}_offset, {{ name }}_stride[{{ rank }}];
% endmacro

{# This defines i0, i1... and ends a work-item that is past the region. One does `run` rows of `width`. #}
% macro position(rank, run=1, width=1)
    const int i{{ rank - 1 }} = get_global_id(0) * {{ width }};
    const int i{{ rank - 2 }} = get_global_id(1) * {{ run }};
    int rest = get_global_id(2);
%   for axis in range(rank - 3, 0, -1)
    const int i{{ axis }} = rest % g.length[{{ axis }}];
    rest /= g.length[{{ axis }}];
%   endfor
    const int i0 = rest;
    if (i{{ rank - 1 }} >= g.length[{{ rank - 1 }}]) return;
    if (i{{ rank - 2 }} >= g.length[{{ rank - 2 }}] || i0 >= g.length[0]) return;
% endmacro

{# A last stride that is known to be 0 or 1 is written out, which lets CPUs vectorise. #}
{% macro stride(name, axis, rank, last) -%}
{{ last if axis == rank - 1 and last in (0, 1) else "g.%s_stride[%d]" % (name, axis) }}
{%- endmacro %}

{% macro index(name, rank, last=1) -%}
g.{{ name }}_offset{% for axis in range(rank) %} + i{{ axis }} * {{ stride(name, axis, rank, last) }}{% endfor %}
{%- endmacro %}


{# This defines a function that stores as many lanes of a vector as there is room for. #}
% macro store(name, type, lanes)
static void {{ name }}({{ type }}{{ lanes }} value, __global {{ type }} *out, int room) {
%   if lanes
    if (room >= {{ lanes }}) {
        vstore{{ lanes }}(value, 0, out);
        return;
    }
    {{ type }} values[{{ lanes }}];
    vstore{{ lanes }}(value, 0, values);
    for (int k = 0; k < room; k++) out[k] = values[k];
%   else
    *out = value;
%   endif
}
% endmacro
