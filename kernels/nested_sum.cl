{# This kernel computes a wide sum without tables. It adds up each cell of a table where it needs that cell. #}
% extends "window.cl"
% from "geometry.cl" import stride, index
% from "cells.cl" import add, quotient

{# This adds the cells of table number `level` that `loads` name, counted from the tap `start`. #}
% macro add_cells(sum, error, loads, level, start)
    for (int load{{ level }} = {{ loads.start }}; load{{ level }} < {{ loads.stop }}; load{{ level }}++) {
        const int tap{{ level }} = {{ start }} + taps[load{{ level }}];
        {{ result }} sum{{ level }} = 0, error{{ level }} = 0;
%   if level
{{ add_cells("sum%d" % level, "error%d" % level, growths[level - 1], level - 1, "tap%d" % level) }}
%   else
        int rest = tap0, at = 0, is_inside = 1, p;
%     for a in range(rank) | reverse
        p = p{{ a }} + rest % {{ axes[a].size }};
        rest /= {{ axes[a].size }};
        at += {{ stride("in", a, rank, last) }} * cls_fold(p, g.axis[{{ a }}], {{ axes[a].rule }});
%       if axes[a].is_constant
        is_inside &= cls_inside(p, g.axis[{{ a }}]);
%       endif
%     endfor
        sum0 = {{ weight }} * (is_inside ? ({{ result }})in[at] : edge);
%   endif
{{ add(result, sum, error, "sum%d" % level, "error%d" % level) }}
    }
% endmacro

% block body
    {{ result }} sum = 0, error = 0;
%   for loads, level in gathers
{{ add_cells("sum", "error", loads, level, 0) }}
%   endfor
    out[{{ index("out", rank) }}] = {{ quotient(divisor) }};
% endblock
