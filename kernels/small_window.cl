{# A window written out tap by tap. A work-item loads what `run` neighbouring rows need, once.
   Offsets count from the window's first corner, at p0, p1... #}
% extends "window.cl"
% from "geometry.cl" import stride, index
% block body
%   set x = rank - 1
%   for a in range(x)
    int {% for k in offsets[a] %}row{{ a }}_{{ k }}{{ ", " if not loop.last }}{% endfor %};
    if (p{{ a }} >= 0 && p{{ a }} + {{ offsets[a][-1] }} < g.axis[{{ a }}].held) {
%     for k in offsets[a]
        row{{ a }}_{{ k }} = (p{{ a }} + {{ k }}) * g.in_stride[{{ a }}];
%     endfor
    } else {
%     for k in offsets[a]
        row{{ a }}_{{ k }} = cls_fold(p{{ a }} + {{ k }}, g.axis[{{ a }}], {{ axes[a].rule }}) * g.in_stride[{{ a }}];
%     endfor
    }
%   endfor

%   macro rows(tap)
in{% for a in range(x) %} + row{{ a }}_{{ tap[a] }}{% endfor %}
%   endmacro
%   set step = stride("in", x, rank, last)
    {{ result }} {{ taps.values() | join(", ") }};
%   if axes[x].size > 1
    // One test for the whole work-group, so that its loads stay vectors on a CPU.
    const int from = get_global_offset(0) + get_group_id(0) * get_local_size(0);
    const int to = min(from + (int)get_local_size(0), g.length[{{ x }}]);
    if (from + g.axis[{{ x }}].first < 0
        || to + g.axis[{{ x }}].first + {{ offsets[x][-1] }} > g.axis[{{ x }}].held) {
%     for k in offsets[x]
        const int column{{ k }} = cls_fold(p{{ x }} + {{ k }}, g.axis[{{ x }}], {{ axes[x].rule }}) * {{ step }};
%     endfor
%     for tap, name in taps.items()
        {{ name }} = ({{ rows(tap) | trim }})[column{{ tap[x] }}];
%     endfor
    } else
%   endif
    {
%   for tap, name in taps.items()
        {{ name }} = ({{ rows(tap) | trim }} + p{{ x }} * {{ step }})[{{ tap[x] }} * {{ step }}];
%   endfor
    }
%   for a in range(rank) if axes[a].is_constant
%     for tap, name in taps.items()
    {{ name }} = cls_inside(p{{ a }} + {{ tap[a] }}, g.axis[{{ a }}]) ? {{ name }} : edge;
%     endfor
%   endfor

%   for statement in statements
    {{ statement }};
%   endfor
    out += {{ index("out", rank) }};
%   for value in results
    if (i{{ x - 1 }} + {{ loop.index0 }} < g.length[{{ x - 1 }}]) out[{{ loop.index0 }} * g.out_stride[{{ x - 1 }}]] = {{ value }};
%   endfor
% endblock
