{# This kernel writes a window out tap by tap. A work-item loads what `run` neighbouring rows need, once.
   It does `width` columns at once, as vectors. Offsets count from the window's first corner,
   at p0, p1... #}
% extends "window.cl"
% from "geometry.cl" import stride, index, store
% block body
%   set x = rank - 1
%   for a in range(x)
    int {% for k in offsets[a] %}at{{ a }}_{{ k }}{{ ", " if not loop.last }}{% endfor %};
    if (p{{ a }} >= 0 && p{{ a }} + {{ offsets[a][-1] }} < g.axis[{{ a }}].held) {
%     for k in offsets[a]
        at{{ a }}_{{ k }} = (p{{ a }} + {{ k }}) * g.in_stride[{{ a }}];
%     endfor
    } else {
%     for k in offsets[a]
        at{{ a }}_{{ k }} = cls_fold(p{{ a }} + {{ k }}, g.axis[{{ a }}], {{ axes[a].rule }}) * g.in_stride[{{ a }}];
%     endfor
    }
%   endfor
%   for row in rows
    const int row{{ loop.index0 }} = {% for k in row %}at{{ loop.index0 }}_{{ k }}{{ " + " if not loop.last }}{% endfor %};
%   endfor

%   set step = stride("in", x, rank, last)
%   set span = offsets[x][-1] + width
    {{ result }}{{ lanes }} {{ taps.values() | join(", ") }};
    if ({{ (width == 1 or last == 1) | int }} && p{{ x }} >= 0 && p{{ x }} + {{ span }} <= g.axis[{{ x }}].held) {
%   for tap, name in taps.items()
%     set start = "in + row%d + p%d * %s" % (rows[tap[:-1]], x, step)
%     if lanes
        {{ name }} = convert_{{ result }}{{ lanes }}(vload{{ lanes }}(0, {{ start }} + {{ tap[x] }}));
%     else
        {{ name }} = ({{ start }})[{{ tap[x] }} * {{ step }}];
%     endif
%   endfor
    } else {
        const int rows[] = { {% for row in rows %}row{{ loop.index0 }}, {% endfor %} };
        {{ result }} lines[{{ rows | length }}][{{ span }}];
        // A GPU keeps these arrays in registers if the loop is unrolled. A CPU would only compile longer.
        #pragma unroll {{ 1 if cpu }}
        for (int k = 0; k < {{ span }}; k++) {
            const int column = cls_fold(p{{ x }} + k, g.axis[{{ x }}], {{ axes[x].rule }}) * {{ step }};
            const int is_edge = {{ axes[x].is_constant | int }} && !cls_inside(p{{ x }} + k, g.axis[{{ x }}]);
            {{ "#pragma unroll" if not cpu }}
            for (int r = 0; r < {{ rows | length }}; r++) lines[r][k] = is_edge ? edge : in[rows[r] + column];
        }
%   for tap, name in taps.items()
%     set place = "lines[%d] + %d" % (rows[tap[:-1]], tap[x])
        {{ name }} = {{ "vload%s(0, %s)" % (lanes, place) if lanes else "*(%s)" % place }};
%   endfor
    }
%   for a in range(x) if axes[a].is_constant
%     for tap, name in taps.items()
    if (!cls_inside(p{{ a }} + {{ tap[a] }}, g.axis[{{ a }}])) {{ name }} = edge;
%     endfor
%   endfor

%   for statement in statements
    {{ statement }};
%   endfor
    out += {{ index("out", rank) }};
%   for value in results
    if (i{{ x - 1 }} + {{ loop.index0 }} < g.length[{{ x - 1 }}])
        store({{ value }}, out + {{ loop.index0 }} * g.out_stride[{{ x - 1 }}], g.length[{{ x }}] - i{{ x }});
%   endfor
% endblock

% block helpers
{{ store("store", result, lanes) }}
% endblock
