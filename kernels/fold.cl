{# This kernel finds sums, moments, extremes and their places along the middle axis of a C array (outer, reduced, inner).
   A line is cut into parts that the host merges. Parts interleave in bands of {{ band }}, so that
   neighbouring work-items read neighbouring elements even where `inner` is 1. #}
% include "base.cl"

% if field != "pair"
typedef {{ field }} field;
static field widened({{ item }} x) { return x; }
static field plus(field a, field b) { return a + b; }
static field squared(field a) { return a * a; }
% else
// Without doubles, a number is a float and the error of that float.
%   with real = "float"
%     include "sums.cl"
%   endwith
typedef float2 field;
%   if kind == "f"
static field widened(float x) { return (field)(x, 0); }
%   else
static field widened({{ item }} x) {
    const float high = convert_float_rtz(x);
    return (field)(high, x - ({{ item }})high);
}
%   endif
static field plus(field a, field b) { return added(a, b.x) + (field)(0, b.y); }
static field squared(field a) {
    const field exact = added((field)(a.x, 0), a.y);
    const float high = exact.x * exact.x;
    return (field)(high, fma(exact.x, exact.x, -high) + 2 * exact.x * exact.y);
}
% endif

% if "place" in node.fields
%   include "keys.cl"
% endif

typedef struct { int outer, reduced, inner, parts; } geometry;

__kernel void fold(const geometry g, __global field *restrict out, __global const {{ item }} *restrict in) {
    const int lane = get_global_id(0), band = get_global_id(1), outer = get_global_id(2);
    const int width = min({{ band }}, g.parts - band * {{ band }}) * g.inner;
    if (lane >= width || outer >= g.outer) return;
    const int start = band * {{ band * part }};
    const int stop = min({{ band * part }}, g.reduced - start) * g.inner;
    in += (outer * g.reduced + start) * g.inner;

    field count = 0, shift = 0, total = 0, squares = 0, best = 0, place = 0, extreme = widened(in[lane]);
    int taken = 0;
    for (int row = 0; row < stop; row += width) {
        if (row + lane >= stop) break;
        const {{ item }} x = in[row + lane];
% if "place" in node.fields
        // The two zeros are equal. NaN is the best element, unless it is skipped.
        const key k = {{ "~" if node.operation == "min" }}to_key(x == 0 ? 0 : x);
        const field merit = x != x ? {{ "0" if node.skips_nan else "LAST_KEY" }} : k;
        place = !row || merit > best ? row + lane : place;
        best = max(best, merit);
% elif node.operation in ("min", "max")
        const int beats = x {{ "<" if node.operation == "min" else ">" }} extreme;
%   set nan_wins = "extreme != extreme" if node.skips_nan else "x != x" if kind == "f" else "false"
        extreme = beats || {{ nan_wins }} ? x : extreme;
% else
%   if node.skips_nan
        if (isnan(x)) continue;
%   endif
%   if "squares" in node.fields
        // Deviations from the part's first element are small, and so are their errors.
        shift = taken ? shift : widened(x);
        const field deviation = plus(widened(x), -shift);
        total = plus(total, deviation);
        squares = plus(squares, squared(deviation));
%   else
        total = plus(total, widened(x));
%   endif
        taken++;
% endif
    }
% if "place" in node.fields
    place = start + (int)place / g.inner;
% endif
    count{{ ".x" if field == "pair" }} = taken;

    out += (outer * g.parts + band * {{ band }}) * g.inner + lane;
% for name in node.fields
    out[{{ loop.index0 }} * g.outer * g.parts * g.inner] = {{ name }};
% endfor
}
