{# This kernel counts the elements of each line into bins. A work-group takes one stretch of a line.
   Most data falls in few bins, so these count in local memory. The first bin to claim an entry keeps it. #}
% include "base.cl"
% include "keys.cl"

#define ENTRIES {{ entries }}
#define UNCLAIMED 0xffffffffu

typedef struct { int reduced, stretch, bins, shift; } geometry;

CLS_SCALAR __kernel void count(
    const geometry g, __global uint *restrict out, __global const {{ item }} *restrict in
% if table
    , __global const {{ table }} *restrict table
% endif
) {
    __local uint owners[ENTRIES], counts[ENTRIES];
    const int line = get_global_id(2), id = get_local_id(0), workers = get_local_size(0);
    for (int entry = id; entry < ENTRIES; entry += workers) {
        owners[entry] = g.bins <= ENTRIES ? entry : UNCLAIMED;
        counts[entry] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    in += line * g.reduced;
    out += line * g.bins;
% if not by_digit and has_table_rows
    table += line * (g.bins - 1);
% endif
    const int start = get_global_id(1) * g.stretch, stop = min(start + g.stretch, g.reduced);
    for (int i = start + id; i < stop; i += workers) {
        const {{ item }} x = in[i];
% if by_digit
        const key k = to_key(x);
        if (IS_NAN(k)) continue;
        const uint digits = g.bins / {{ prefixes }};
        uint bin = (k >> g.shift) & (digits - 1);
%   if table
        const key prefix = k >> g.shift >> (31 - clz(digits));
        __global const ulong *own = table + line * {{ prefixes }};
        uint first = 0;
        #pragma unroll
        for (uint left = {{ prefixes }}; left > 1; left -= left / 2)
            first += own[first + left / 2 - 1] < prefix ? left / 2 : 0;
        if (own[first] != prefix) continue;
        bin += first * digits;
%   endif
% else
%   if kind == "f"
        if (!isfinite(x)) continue;
%   endif
        uint bin = 0;
        for (uint left = g.bins - 1; left;) {
            const uint skipped = left / 2;
            const int is_above = table[bin + skipped] <= x;
            bin += is_above ? skipped + 1 : 0;
            left = is_above ? left - skipped - 1 : skipped;
        }
% endif
        const uint entry = bin % ENTRIES;
% if alone
        if (owners[entry] == UNCLAIMED) owners[entry] = bin;
        if (owners[entry] == bin) counts[entry]++;
% else
        const uint owner = atomic_cmpxchg(owners + entry, UNCLAIMED, bin);
        if (owner == UNCLAIMED || owner == bin) atomic_inc(counts + entry);
% endif
        else atomic_inc(out + bin);
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    for (int entry = id; entry < ENTRIES; entry += workers)
        if (counts[entry]) atomic_add(out + owners[entry], counts[entry]);
}
