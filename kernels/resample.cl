{# This kernel samples a spline. `axes` describes each axis of the input. A position rounds as in
   double precision. It comes from the index in the whole array, so the tiles change no result. #}
% from "geometry.cl" import strided, position, index
% include "base.cl"
% include "reals.cl"

typedef {{ sample }} sample;

// The buffer has the elements from `start` on. Past the array's end, it may begin again.
typedef struct { long length, start, cell, offset, before, factor[{{ rank }}]; int held, stride; } input_axis;
typedef struct {
    input_axis in[{{ axes | length }}];
    long first[{{ rank }}];
    int in_offset, length[{{ rank }}];
{{ strided("out", rank) }}
% for name, _ in coordinates
{{ strided(name, rank) }}
% endfor
    int padding[{{ spare_words }}];
} geometry;

static long remainder_of(long a, long b) { return a % b + (a % b < 0 ? b : 0); }

// This returns the element that stands at a place beyond the edges.
static long folded(long at, long length) {
    if (at >= 0 && at < length) return at;
% if mode == "grid-constant"
    return -1;
% elif mode == "nearest"
    return at < 0 ? 0 : length - 1;
% elif mode == "grid-wrap"
    return remainder_of(at, length);
% else
    const long period = max(2 * length - {{ 0 if mode == "reflect" else 2 }}, 1l);
    at = remainder_of(at, period);
    return at < length ? at : period - {{ 1 if mode == "reflect" else 0 }} - at;
% endif
}

// This returns where an element is in the buffer, or OUTSIDE.
#define OUTSIDE INT_MIN
static int place(long at, long start, long length, int held, int stride) {
    if (at < 0) return OUTSIDE;
    at -= start;
    return (int)(at >= 0 && at < held ? at : remainder_of(at, length)) * stride;
}

% macro finish(value)
    { out[{{ index("out", rank) }}] = {{ "as_%s((sample)(%s))" % (result, value) if has_cells else value }}; return; }
% endmacro

{# Vectors gain only where neighbours read along one line. #}
{{ "CLS_SCALAR " if mixes_axes }}__kernel void resample(
    const geometry g, __global {{ result }} *restrict out, __global const {{ item }} *in,
    const sample outside
% for name, type in coordinates
    , __global const {{ type }} *restrict {{ name }}
% endfor
) {
{{ position(rank) }}
    int offset = g.in_offset;
% for axis in axes if not axis.is_sampled
%   if axis.follows is not none
    offset += i{{ axis.follows }} * g.in[{{ axis.number }}].stride;
%   endif
% endfor

    // For each axis, this finds the first tap, and how far the position is past a knot.
% set sampled = axes | selectattr("is_sampled") | list
% for axis in sampled
%   set a, length = axis.number, "g.in[%d].length" % axis.number
    long first{{ a }};
    {{ "sample" if axis.order else "float" }} past{{ a }};
    {
%   if coordinates
%     set type = coordinates[a][1]
        {{ type }} given = {{ coordinates[a][0] }}[{{ index(coordinates[a][0], rank, none) }}];
%     if type in ("float", "double")
        if ({{ "isnan(given)" if mode == "nearest" else "!(fabs(given) < 0x1p60f)" }}) {{ finish("outside") }}
        given = clamp(given, ({{ type }})-0x1p60f, ({{ type }})0x1p60f);
        real p = {{ "given" if type == "double" else "from_float(given)" }};
%     else
        real p = whole(clamp(convert_long_sat(given), -(1l << 60), 1l << 60));
%     endif
%   else
        real p = from_bits(g.in[{{ a }}].offset);
%     for term in axis.terms
%       set at = "whole(g.first[%d] + i%d)" % (term, term)
%       set at = "plus(%s, from_bits(g.in[%d].before))" % (at, a) if axis.has_before else at
        p = plus(p, times({{ at }}, from_bits(g.in[{{ a }}].factor[{{ term }}])));
%     endfor
%   endif
        {{ "p = plus(p, whole(%d));" % axis.padding if axis.padding }}
        const long below = floored(p);
        const bool is_after = below >= {{ length }} - 1 && !at_most(p, whole({{ length }} - 1));
%   if mode == "constant"
        if (below < 0 || is_after) {{ finish("outside") }}
%   endif
        // The knots of an even order lie halfway between the elements.
        const real q = {{ "p" if axis.order % 2 else "plus(p, from_float(0.5f))" }};
        long knot = floored(q);
        const real rest = minus(q, whole(knot));
        past{{ a }} = APPROXIMATE({{ "sample" if axis.order else "float" }}, rest);
%   if mode == "wrap"
        // The first and the last element are at one position.
        const long period = max({{ length }} - 1, 1l);
        if (is_after) knot -= below / period * period;
        else if (below < 0) knot += ((-below - !at_most(p, whole(below))) / period + 1) * period;
%   elif mode in ("mirror", "reflect") and not axis.order
        // SciPy mirrors the position and then rounds it, so a tie goes to the later element.
        if ((below < 0 || is_after) && at_most(rest, whole(0))) {
            const long other = folded(knot - 1, {{ length }});
            const bool is_turning = {{ "is_after && other == %s - 1" % length if mode == "mirror" else 0 }};
            if (other > folded(knot, {{ length }}) && !is_turning) knot--;
        }
%   endif
        first{{ a }} = knot - {{ axis.order // 2 }};
    }
% endfor

% if has_cells
%   for axis in sampled
%     set a = axis.number
%     set own = "clamp(first%d, 0l, g.in[%d].length - 1)" if mode == "grid-constant" else "folded(first%d, g.in[%d].length)"
    if ({{ own % (a, a) }} / g.in[{{ a }}].cell != {{ "g.first[%d] + i%d" % (axis.follows, axis.follows) if axis.follows is not none else 0 }}) {{ finish(0) }}
%   endfor
% endif

% for axis in sampled
%   set a, taps = axis.number, axis.order + 1
    int at{{ a }}[{{ taps }}];
    const long local{{ a }} = first{{ a }} - g.in[{{ a }}].start;
    if (first{{ a }} >= 0 && first{{ a }} + {{ taps }} <= g.in[{{ a }}].length && local{{ a }} >= 0 && local{{ a }} + {{ taps }} <= g.in[{{ a }}].held) {
%   for k in range(taps)
        at{{ a }}[{{ k }}] = ((int)local{{ a }} + {{ k }}) * g.in[{{ a }}].stride;
%   endfor
    } else {
%   for k in range(taps)
        at{{ a }}[{{ k }}] = place(folded(first{{ a }} + {{ k }}, g.in[{{ a }}].length), g.in[{{ a }}].start, g.in[{{ a }}].length, g.in[{{ a }}].held, g.in[{{ a }}].stride);
%   endfor
    }
%   if axis.order
    // This is de Boor's recursion for a B-spline.
    sample weight{{ a }}[{{ taps }}] = {1 - past{{ a }}, past{{ a }}};
%     for d in range(2, taps)
%       for k in range(d, -1, -1)
    weight{{ a }}[{{ k }}] = ({{ "(past%d + %d) * weight%d[%d]" % (a, d - k, a, k - 1) if k else 0 }} + ({{ k + 1 }} - past{{ a }}) * weight{{ a }}[{{ k }}]) * ((sample)1 / {{ d }});
%       endfor
%     endfor
%   endif
% endfor

% set can_miss = mode == "grid-constant"
    bool is_outside = false;
% for axis in sampled if not axis.order
    if ({{ "at%d[0] == OUTSIDE" % axis.number if can_miss else 0 }}) is_outside = true;
    else offset += at{{ axis.number }}[0];
% endfor
    if (is_outside) {{ finish("outside") }}

{# A tap without weight is left out, so that NaN does not pass through it. #}
% macro summed(rest, offset, name)
%   if rest
%     set a = rest[0].number
    sample {{ name }} = 0;
    {{ '_Pragma("unroll")' if rest | length < 3 }}
    for (int k{{ a }} = 0; k{{ a }} <= {{ rest[0].order }}; k{{ a }}++) {
        sample term{{ a }} = outside;
        if ({{ "at%d[k%d] != OUTSIDE" % (a, a) if can_miss else 1 }}) {
{{ summed(rest[1:], "%s + at%d[k%d]" % (offset, a, a), "inner%d" % a) }}
            term{{ a }} = inner{{ a }};
        }
        {{ name }} = weight{{ a }}[k{{ a }}] != 0 ? fma(weight{{ a }}[k{{ a }}], term{{ a }}, {{ name }}) : {{ name }};
    }
%   else
    const sample {{ name }} = in[{{ offset }}];
%   endif
% endmacro
{{ summed(sampled | selectattr("order") | list, "offset", "value") }}
{{ finish("value") }}
}
