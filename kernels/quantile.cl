{# This kernel finds quantiles along the middle axis of a C array (outer, reduced, inner). One quantile
   needs no copy of the line. For several, a work-group sorts a copy of `width` lines side by side. #}
% from "select.cl" import select
% include "base.cl"
% include "keys.cl"

typedef struct { int outer, reduced, inner, table_length, quantiles; } geometry;

static {{ real }} between({{ real }} low, {{ real }} high, {{ weight }} weight) {
% if real != weight
    return low;
% else
    // This measures from the nearer end, as NumPy does.
    const {{ real }} step = high - low;
    return low == high ? low
         : !isfinite(step) ? low * (1 - weight) + high * weight
         : weight < 0.5f ? low + step * weight : high - step * (1 - weight);
% endif
}

% set parameters
    const geometry g, __global {{ real }} *restrict out, __global const {{ item }} *restrict in,
    __global const int *restrict ranks, __global const {{ weight }} *restrict weights
% endset

% if not width
%   macro each_key(visit)
    for (int i = 0; i < g.reduced; i++) {
        const key k = to_key(in[i * g.inner]);
        {{ visit }}
    }
%   endmacro

__kernel void quantile({{ parameters }}) {
    const int inner = get_global_id(0), outer = get_global_id(1);
    if (inner >= g.inner || outer >= g.outer) return;
    in += outer * g.reduced * g.inner + inner;
    out += outer * g.inner + inner;

    key least = LAST_KEY, most = 0;
    int nans = 0;
{{ each_key("nans += IS_NAN(k); least = min(least, k); most = IS_NAN(k) ? most : max(most, k);") }}
%   if kind == "f"
    if (nans >= g.table_length) {
        *out = NAN;
        return;
    }
%   endif
    const int rank = ranks[nans];
    key next = most;
%   call(visit) select("rank")
{{ each_key(visit) }}
%   endcall
    int reached = 0;
{{ each_key("reached += k <= least; next = k > least ? min(next, k) : next;") }}
    const key above = reached > rank + 1 || weights[nans] == 0 ? least : next;
    *out = between(from_key(least), from_key(above), weights[nans]);
}
% else
#define WIDTH {{ width }}
typedef {{ key }}{{ width if width > 1 else "" }} row;
%   set wait = "" if alone else "barrier(CLK_GLOBAL_MEM_FENCE);"
%   set load = "vload%d(%%s, sorted)" % width if width > 1 else "sorted[%s]"
%   set store = "vstore%d(%%s, %%s, sorted)" % width if width > 1 else "store(%s, %s, sorted)"
static void store(key value, int at, __global key *sorted) { sorted[at] = value; }

__kernel void quantile({{ parameters }}, __global key *sorted) {
    const int id = get_local_id(0), workers = get_local_size(0);
    const int lines = g.outer * g.inner, first = get_global_id(1) * WIDTH, n = g.reduced;
    sorted += first * n;

    int starts[WIDTH];
    for (int lane = 0; lane < WIDTH; lane++) {
        const int line = min(first + lane, lines - 1);
        starts[lane] = line / g.inner * n * g.inner + line % g.inner;
    }
    for (int at = id; at < n * WIDTH; at += workers)
        sorted[at] = to_key(in[starts[at % WIDTH] + at / WIDTH * g.inner]);
    {{ wait }}

    // This bitonic network always puts the smaller key first, so it needs no padding past the end.
    for (int block = 2; block < 2 * n; block *= 2)
    for (int gap = block / 2; gap; gap /= 2) {
        const int flipped = gap == block / 2 ? block - 1 : gap;
        for (int pair = id, i; (i = pair + (pair & -gap)) < n; pair += workers) {
            const int j = i ^ flipped;
            if (j >= n) continue;
            const row a = {{ load % "i" }}, b = {{ load % "j" }};
            {{ store % ("min(a, b)", "i") }};
            {{ store % ("max(a, b)", "j") }};
        }
        {{ wait }}
    }

    for (int at = id; at < g.quantiles * WIDTH; at += workers) {
        const int lane = at % WIDTH, which = at / WIDTH;
        if (first + lane >= lines) continue;
        __global const key *line = sorted + lane;
        __global {{ real }} *result = out + which * lines + first + lane;
        int nans = 0;
%   if kind == "f"
        if (IS_NAN(line[(n - 1) * WIDTH]))
            for (int step = 1 << (31 - clz(n)); step; step /= 2)
                if (nans + step <= n && IS_NAN(line[(n - nans - step) * WIDTH])) nans += step;
        if (nans >= g.table_length) {
            *result = NAN;
            continue;
        }
%   endif
        const int entry = which * g.table_length + nans, rank = ranks[entry];
        const key below = line[rank * WIDTH], above = line[(rank + (weights[entry] != 0)) * WIDTH];
        *result = between(from_key(below), from_key(above), weights[entry]);
    }
}
% endif
