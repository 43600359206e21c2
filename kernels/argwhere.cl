{# This kernel lists the true elements of a mask. A work-item reserves room for its whole run at once. #}
% include "base.cl"

typedef struct { int size, run; } geometry;

CLS_SCALAR __kernel void argwhere(const geometry g, __global uint *out, __global const uchar *restrict mask) {
    const int start = get_global_id(0) * g.run, stop = min(start + g.run, g.size);
    uint found = 0;
    for (int i = start; i < stop; i++) found += mask[i] != 0;
    if (!found) return;
    uint next = {{ header }} + atomic_add(out, found);
    for (int i = start; i < stop; i++)
        if (mask[i]) out[next++] = i;
}
