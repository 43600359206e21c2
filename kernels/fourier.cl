{# This is Stockham's Fourier transform, which needs no reordering. Each launch is one stage of a
   long transform, and is made of stages itself, between which a group exchanges elements in local
   memory. A `column` is one short transform, and `threads` work-items share it. #}
% include "base.cl"
% include "complex.cl"

typedef {{ real }} real;
typedef {{ pair }} pair;
#define make make_{{ pair }}
#define times multiply_{{ pair }}

static pair plus(pair a, pair b) { return make(a.re + b.re, a.im + b.im); }
static pair minus(pair a, pair b) { return make(a.re - b.re, a.im - b.im); }
static pair scaled(real factor, pair a) { return make(factor * a.re, factor * a.im); }
static pair added(pair sum, real factor, pair a) {
    return make(fma(factor, a.re, sum.re), fma(factor, a.im, sum.im));
}
// This multiplies by -i.
static pair quarter_turned(pair a) { return make(a.im, -a.re); }
// The inverse transform is the forward one with the parts exchanged before and after.
static pair directed(pair a) { return {{ "make(a.im, a.re)" if inverse else "a" }}; }

% for radix, statements in butterflies.items()
static __attribute__((always_inline)) void butterfly{{ radix }}(pair *v) {
%   for statement in statements
    {{ statement }};
%   endfor
}
% endfor

// Element `n` of block `b` exists if `n + b * hop` is from `low` to below `high`.
typedef struct { int offset, step, hop, low, high, stride[{{ rank }}]; } side;
typedef struct { int columns, counter, length[{{ rank }}]; side in, out; } geometry;

% macro find_column(order)
    int rest = column, in_at = g.in.offset, out_at = g.out.offset, block = 0, part = 0;
%   for axis in order | reverse
    {
        const int i = {{ "rest" if loop.last else "rest %% g.length[%d]" % axis }};
        rest /= g.length[{{ axis }}];
        in_at += i * g.in.stride[{{ axis }}];
        out_at += i * g.out.stride[{{ axis }}];
        {{ "block = i;" if axis == block_axis else "part = i;" if axis == line_axis }}
    }
%   endfor
    const int low = g.in.low - block * g.in.hop, high = g.in.high - block * g.in.hop;
% endmacro

{# A symmetric spectrum has the same real transform as twice its first half. #}
static pair element(__global const {{ item }} *in, int at, int n) {
% if item != pair
    return make(in[at], 0);
% elif result == pair
    return in[at];
% else
    return n == 0 || 2 * n == {{ length }} ? make(in[at].re, 0) : scaled(2, in[at]);
% endif
}

% for launch in launches
%   set is_first, is_last, parts = loop.first, loop.last, length // launch.length
%   set threads, columns = launch.threads, launch.columns
#undef SLOT
%   if launch.is_along
#define SLOT(i) (lane * {{ launch.slots }} + (i) + (i) / 32)
%   else
#define SLOT(i) (((i) + (i) / 32) * {{ columns }} + lane)
%   endif

CLS_SCALAR __kernel __attribute__((reqd_work_group_size({{ threads * columns }}, 1, 1))) void fourier{{ loop.index0 }}(
    const geometry g, __global {{ result if is_last else "pair" }} *restrict out,
    __global const {{ item if is_first else "pair" }} *restrict in, __global const pair *restrict twiddles
    {{ ", __global uint *counters" if counts and is_first }}
) {
%   if launch.stages | length > 1
    __local real shared[{{ launch.slots * columns }}];
%   endif
    const uint item = get_local_id(0);
    const uint lane = item {{ "/ %d" % threads if launch.is_along else "%% %d" % columns }};
    const uint thread = item {{ "%% %d" % threads if launch.is_along else "/ %d" % columns }};
    const int wanted = (uint)(get_global_id(0) / {{ threads * columns }}) * {{ columns }} + lane;
    const int column = min(wanted, g.columns - 1);
{{ find_column(launch.order) }}
    const int phase = part % {{ launch.before }};

{# This runs its body on each element `q` of each butterfly `j` that a work-item has in a stage. #}
%   macro each(stage, whole=false)
    _Pragma("unroll") for (uint round = 0; round < {{ stage.rounds }}; round++) {
        const uint j = thread + round * {{ threads }}, k = j % {{ stage.before }};
        if ({{ "j < %d" % stage.butterflies if stage.butterflies % threads else 1 }}) {
            {{ '_Pragma("unroll") for (uint q = 0; q < %d; q++)' % stage.radix if not whole }} {
{{ caller() }}
            }
        }
    }
%   endmacro

%   for stage in launch.stages
%     set v = "v%d[round]" % loop.index0
%     set target = "(j - k) * %d + k + q * %d" % (stage.radix, stage.before)
    pair v{{ loop.index0 }}[{{ stage.rounds }}][{{ stage.radix }}];
%     if loop.first
    {{ "real zero_if_finite = 0;" if counts and is_first }}
%       call each(stage)
                const int i = j + q * {{ stage.butterflies }}, n = part + i * {{ parts }};
%         if is_first
                pair x = make(0, 0);
                if (n >= low && n < high) x = element(in, in_at + n * g.in.step, n);
                {{ "zero_if_finite = fma(x.re, 0, fma(x.im, 0, zero_if_finite));" if counts }}
                {{ v }}[q] = directed(x);
%         else
                const pair twiddle = twiddles[{{ launch.table }} + i * {{ launch.before }} + phase];
                {{ v }}[q] = times(in[in_at + n * g.in.step], twiddle);
%         endif
%       endcall
    {{ "if (zero_if_finite != 0) atomic_or(counters + g.counter + 1, 1);" if counts and is_first }}
%     else
%       set last, earlier = loop.previtem, loop.index0 - 1
%       for name in ("re", "im")
    {{ "barrier(CLK_LOCAL_MEM_FENCE);" if earlier or name == "im" }}
%         call each(last)
                shared[SLOT((j - k) * {{ last.radix }} + k + q * {{ last.before }})] = v{{ earlier }}[round][q].{{ name }};
%         endcall
    barrier(CLK_LOCAL_MEM_FENCE);
%         call each(stage)
                {{ v }}[q].{{ name }} = shared[SLOT(j + q * {{ stage.butterflies }})];
%         endcall
%       endfor
%       call each(stage)
                if (q) {{ v }}[q] = times({{ v }}[q], twiddles[{{ stage.table }} + q * {{ stage.before }} + k]);
%       endcall
%     endif
%     call each(stage, whole=true)
                butterfly{{ stage.radix }}({{ v }});
%     endcall
%     if loop.last
    if (wanted != column) return;
    const int end = min(g.out.high - block * g.out.hop, g.out.low + {{ width }});
%       call each(stage)
                const int n = (part - phase) * {{ launch.length }} + phase + ({{ target }}) * {{ launch.before }};
%         if is_last
                const pair x = scaled({{ scale }}, directed({{ v }}[q]));
                if (n >= g.out.low && n < end) out[out_at + (n - g.out.low) * g.out.step] = x{{ ".re" if result != pair }};
%         else
                out[out_at + n * g.out.step] = {{ v }}[q];
%         endif
%       endcall
%     endif
%   endfor
}
% endfor

% if counts
// This ends at once unless a transform has met a value that is not finite. Blocks overlap,
// and the earlier block counts what they share. `out.hop` is 1 if block 0 is a line's first.
CLS_SCALAR __kernel void count_failures(const geometry g, __global const {{ item }} *in, __global uint *counters) {
    const int column = get_global_id(0);
    if (column >= g.columns || !counters[g.counter + 1]) return;
{{ find_column(range(rank) | list) }}
    uint failed = 0;
    for (int n = max(low, block < g.out.hop ? 0 : {{ overlap }}); n < min(high, {{ length }}); n++) {
        const pair x = element(in, in_at + n * g.in.step, n);
        failed += !isfinite(x.re) || !isfinite(x.im);
    }
    if (failed) atomic_add(counters + g.counter, failed);
}
% endif
