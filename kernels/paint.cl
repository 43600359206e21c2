{# These kernels give each piece the table's value for its first element. The background becomes 0. #}
% include "components.cl"

// Each block has `capacity` entries of two numbers: a position in the block, or -1, and a value.
CLS_SCALAR __kernel void paint_roots(
    const geometry g, const int capacity, const int entries, __global {{ zeroed }} *restrict out,
    __global const {{ entry }} *restrict table
) {
    const int number = get_global_id(0);
    if (number >= entries || table[2 * number] < 0) return;
    int block = number / capacity, position = table[2 * number], index = 0, stride = 1;
    for (int axis = LAST; axis >= 0; axis--) {
        const int size = g.mask[axis] + 1, blocks = (g.length[axis] + size - 1) / size;
        index += (block % blocks * size + position % size) * stride;
        block /= blocks;
        position /= size;
        stride *= g.length[axis];
    }
    out[index] = table[2 * number + 1];
}

CLS_SCALAR __kernel void paint_starts(
    const geometry g, __global {{ zeroed }} *out, __global const uint *restrict starts,
    __global const int *restrict parent
) {
    TAKE_WORD
    for (uint left = starts[word]; left; left &= left - 1) {
        const int run = first + lowest_bit(left), root = root_of(parent, run);
        if (root != run) out[run] = out[root];
    }
}

CLS_SCALAR __kernel void paint_runs(
    const geometry g, const int size, __global {{ zeroed }} *out, __global const uint *restrict bits,
    __global const uint *restrict starts
) {
    const int index = get_global_id(0);
    if (index >= size) return;
    const int x = index % g.length[LAST], word = index / g.length[LAST] * g.words + x / 32, bit = x & 31;
    if (!(bits[word] >> bit & 1)) out[index] = 0;
    else if (!(starts[word] >> bit & 1)) out[index] = out[index - bit + start_of_run(starts[word], bit)];
}
