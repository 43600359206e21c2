{# These kernels list the pieces of a tile. A record has the piece's first element, and the first
   element of its object within the tile. If it is weighed, it also counts the marked elements. #}
% include "components.cl"

#define RECORD(number) (out + {{ header // 4 }} + (number) * {{ 3 if weighed else 2 }})

% if weighed
CLS_SCALAR __kernel void weigh_pieces(
    const geometry g, __global const uint *restrict bits, __global const uint *restrict starts,
    __global const int *restrict parent, __global int *restrict weights
%   if has_marks
    , __global const uchar *restrict marks
%   endif
) {
    TAKE_WORD
    uint marked = bits[word];
%   if has_marks
    for (int i = 0; i < min(32, g.length[LAST] - x); i++) marked &= ~((uint)!marks[first + i] << i);
%   endif
    while (marked) {
        const int start = start_of_run(starts[word], 31 - clz(marked));
        atomic_add(weights + root_of(parent, first + start), popcount(marked >> start));
        marked &= (1u << start) - 1;
    }
}
% endif

CLS_SCALAR __kernel void list_pieces(
    const geometry g, __global int *out, __global const uint *restrict starts,
    __global const int *restrict parent
% if weighed
    , __global const int *restrict weights
% endif
) {
    TAKE_WORD
    for (uint left = starts[word]; left; left &= left - 1) {
        const int run = first + lowest_bit(left);
        if (parent[run] != run) continue;
        __global int *record = RECORD(atomic_inc(out));
        record[0] = run;
% if weighed
        record[2] = weights[run];
% endif
    }
}

// The host does not know the number of records, so each of the `workers` takes a share.
CLS_SCALAR __kernel void find_roots(const int workers, __global int *out, __global const int *restrict parent) {
    if (get_global_id(0) >= workers) return;
    for (int number = get_global_id(0); number < out[0]; number += workers)
        RECORD(number)[1] = root_of(parent, RECORD(number)[0]);
}
