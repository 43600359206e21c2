{# This kernel computes a window of any size. It loops over a table of taps. #}
% extends "window.cl"
% from "geometry.cl" import stride, index
% from "select.cl" import select

{# This runs `visit` with each `value` under the window, and its place `tap` in the tables. #}
% macro each_tap(visit)
    {
    int tap = 0;
%   for a in range(rank)
    for (int k{{ a }} = 0; k{{ a }} < {{ axes[a].size }}; k{{ a }}++{{ ", tap++" if loop.last }}) {
%     if loop.last
        if (taps[tap] == 0) continue;
%     endif
        const int at{{ a }} = {{ "at%d + " % (a - 1) if a }}{{ stride("in", a, rank, last) }} *
            {{ "cls_fold(p%d + k%d, g.axis[%d], %s)" % (a, a, a, axes[a].rule) if axes[a].size > 1 else "p%d" % a }};
%   endfor
        {{ result }} value = in[at{{ rank - 1 }}];
%   for a in range(rank) if axes[a].is_constant
        value = cls_inside(p{{ a }} + k{{ a }}, g.axis[{{ a }}]) ? value : edge;
%   endfor
%   if keyed
        const key k = to_key(value);
%   endif
        {{ visit }}
    {{ "}" * rank }}
    }
% endmacro

% block helpers
%   if task == "correlate"
%     with real = result
%       include "sums.cl"
%     endwith
%   endif
% endblock

% block body
%   if task == "correlate"
    {{ result }}2 sum = 0;
{{ each_tap("sum = added(sum, taps[tap] * value);") }}
    out[{{ index("out", rank) }}] = rounded(sum){{ division }};
%   elif task == "envelope"
%     set sign, beats = ("-", ">") if node.greatest else ("", "<")
    {{ result }} best = {{ sign }}{{ "INFINITY" if kind == "f" else "LONG_MAX" }};
{{ each_tap("value += heights[tap]; best = value %s best || value != value ? value : best;" % beats) }}
    out[{{ index("out", rank) }}] = best;
%   elif node.skips_nan
    key least = LAST_KEY, most = 0;
    int valid = 0;
{{ each_tap("valid += !IS_NAN(k); least = min(least, k); most = IS_NAN(k) ? most : max(most, k);") }}
%     call(visit) select("valid / 2")
{{ each_tap(visit) }}
%     endcall
    out[{{ index("out", rank) }}] = from_key(least);
%   else
    key least = LAST_KEY, most = 0;
{{ each_tap("least = min(least, k); most = max(most, k);") }}
    if (IS_NAN(most)) least = most;
%     call(visit) select(node.rank)
{{ each_tap(visit) }}
%     endcall
    out[{{ index("out", rank) }}] = from_key(least);
%   endif
% endblock
