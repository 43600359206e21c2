{# This kernel adds up blocks along the middle axis of a C array (outer, length, inner). A `float` sum
   is passed between the kernels with its rounding error, as the bits of a `ulong`. #}
% include "base.cl"

% if real == "ulong"
typedef ulong total;
#define added(sum, x) ((sum) + (x))
#define rounded(sum) (sum)
% else
%   include "sums.cl"
typedef {{ real }}2 total;
% endif

% if real == "float"
typedef ulong carry;
static carry packed(total sum) { return as_ulong(isfinite(sum.x) ? added((total)(sum.x, 0), sum.y) : (total)(sum.x, 0)); }
static total carried(total sum, carry c) { return added(sum, as_float2(c).x) + (total)(0, as_float2(c).y); }
% else
typedef {{ real }} carry;
#define packed rounded
#define carried added
% endif

typedef struct { int outer, length, inner, block, blocks; } geometry;

__kernel void scan(
    const geometry g, __global {{ result }} *restrict out, __global const {{ item }} *restrict in
    {{ ", __global const carry *restrict carries" if has_carries }}
) {
    const int lane = get_global_id(0) % g.inner, block = get_global_id(0) / g.inner, outer = get_global_id(1);
    if (block >= g.blocks || outer >= g.outer) return;
    const int own = (outer * g.blocks + block) * g.inner + lane;
    const int count = min(g.block, g.length - block * g.block);
    int at = (outer * g.length + block * g.block) * g.inner + lane;

    total sum = 0;
% if has_carries
    sum = carried(sum, carries[own]);
% endif
    for (int k = 0; k < count; k++, at += g.inner) {
% if gives == "carries"
        out[at] = packed(sum);
% endif
        sum = {{ "carried" if item == "ulong" else "added" }}(sum, in[at]);
% if gives == "sums"
        out[at] = rounded(sum);
% endif
    }
% if gives == "totals"
    out[own] = packed(sum);
% endif
}
