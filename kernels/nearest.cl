{# Each work-item finds the nearest positions for one line. Neighbouring work-items have neighbouring lines. #}
% include "positions.cl"
% from "geometry.cl" import index
% set last = fields | length - 1
% set along = fields[-1]

// A candidate lies `at` a place in the line, and its position is `height` away from the line.
typedef struct {
    position p;
    int at;
    real height;
} candidate;

#define CANDIDATE(c, from) (c.p = (from), c.at = FIELD(c.p, {{ last }}), c.height = HEIGHT(c.p))

% if metric == "euclidean"
// This is the test of Maurer, Qi and Raghavan (2003). It rounds in SciPy's order, for the same ties.
static int is_hidden(candidate u, candidate v, candidate w, real sampling) {
    const real a = times(whole(v.at - u.at), sampling), b = times(whole(w.at - v.at), sampling);
    const real c = plus(a, b);
    const real rise = minus(minus(times(c, v.height), times(b, u.height)), times(a, w.height));
    return !at_most(rise, times(times(a, b), c));
}

static int is_overtaken(candidate u, candidate v, int at, real sampling) {
    return !at_most(further(u.height, u.at - at, sampling), further(v.height, v.at - at, sampling));
}
% else
// This is the last place at which `u` is no worse than `v` (Meijster, Roerdink and Hesselink, 2000).
static long boundary(candidate u, candidate v) {
%   if metric == "taxicab"
    if (v.height - u.height >= v.at - u.at) return LONG_MAX;
    if (u.height - v.height > v.at - u.at) return -1;
    return (v.height - u.height + u.at + v.at) / 2;
%   else
    const long middle = (u.at + v.at) / 2;
    return u.height <= v.height ? max(u.at + v.height, middle) : min(v.at - u.height, middle);
%   endif
}

static int is_hidden(candidate u, candidate v, candidate w, real sampling) {
    return boundary(u, v) >= boundary(v, w);
}

static int is_overtaken(candidate u, candidate v, int at, real sampling) { return at > boundary(u, v); }
% endif

__kernel void nearest(
    const geometry g, __global position *restrict out, __global const {{ item }} *restrict in
    {{ ", __global position *restrict stack" if last }}
) {
    int rest = get_global_id(0);
% for axis in range(rank - 1, -1, -1) if axis != along
    const int i{{ axis }} = rest % g.length[{{ axis }}];
    rest /= g.length[{{ axis }}];
% endfor
    if (rest) return;
    const int i{{ along }} = 0, length = g.length[{{ along }}], in_step = g.in_stride[{{ along }}];
    int first = 0, step = 1;
% for axis in range(rank)
    first = first * g.length[{{ axis }}] + i{{ axis }};
    {{ "step *= g.length[%d];" % axis if axis > along }}
% endfor
    in += {{ index("in", rank, None) }};
    out += first;

% if not last
    position before = NOWHERE, after = NOWHERE;
    for (int i = 0; i < length; i++) out[i * step] = before = in[i * in_step] ? before : i;
    for (int i = length - 1; i >= 0; i--) {
        before = out[i * step];
        if (before == i) after = i;
        const int is_after = after != NOWHERE && (before == NOWHERE || after - i < i - before);
        out[i * step] = is_after ? after : before;
    }
% else
    // The stack holds the candidates that are nearest somewhere. Its top two are also in u and v.
    stack += get_global_id(0) * length;
    const real sampling = SAMPLING({{ last }});
    candidate u = {0}, v = {0}, w;
    int count = 0;
    {{ item }} ahead = in[0];
    for (int i = 0; i < length; i++) {
        const {{ item }} found = ahead;
        ahead = in[min(i + 1, length - 1) * in_step];
        if (found == ({{ item }})~0ul) continue;
        CANDIDATE(w, found | (position)i << g.shift[{{ last }}]);
        while (count >= 2 && is_hidden(u, v, w, sampling)) {
            v = u;
            if (--count >= 2) CANDIDATE(u, stack[count - 2]);
        }
        stack[count++] = w.p;
        u = v;
        v = w;
    }

    int next = 1;
    u.p = NOWHERE;
    if (count) CANDIDATE(u, stack[0]);
    if (next < count) CANDIDATE(v, stack[next]);
    for (int i = 0; i < length; i++) {
        while (next < count && is_overtaken(u, v, i, sampling)) {
            u = v;
            if (++next < count) CANDIDATE(v, stack[next]);
        }
        out[i * step] = u.p;
    }
% endif
}
