{# These kernels find connected components by union-find. Each row is packed into words of 32 bits, and a work-item
   takes one word. The sets hold runs: a run is named by the index of its first element, and the root
   of a set is its smallest index. No run leaves its word or its cell. #}
% include "base.cl"

#define RANK {{ rank }}
#define LAST {{ rank - 1 }}

// Along each axis, `mask` is the block's length minus 1, and `phase` is the start within a block.
typedef struct { int length[RANK], phase[RANK], mask[RANK], words, all_words; } geometry;

% if shared_reads
// A checker for races accepts only an atomic operation here. On a GPU that is far slower.
#define LOAD(pointer) atomic_or(pointer, 0)
% else
#define LOAD(pointer) (*(pointer))
% endif

#define TAKE_WORD \
    const int word = get_global_id(0); \
    if (word >= g.all_words) return; \
    const int row = word / g.words, x = word % g.words * 32, first = row * g.length[LAST] + x;

static int lowest_bit(const uint bits) { return 31 - clz(bits & -bits); }

static int start_of_run(const uint starts, const int bit) { return 31 - clz(starts & ((2u << bit) - 1)); }

// A cell begins at the first and at the last layer of each block.
static bool begins_cell(const int position, const int mask) { return ((position + 1) & mask) <= 1; }

// Bit i says whether a cell begins at `position + i`, for i up to 32.
static ulong cell_starts(const int position, const int mask) {
    ulong found = 0;
    for (int i = -position & mask; i < 34; i += mask + 1) found |= 3UL << i;
    return found >> 1;
}

static int root_of(__global const int *parent, int run) {
    while (parent[run] != run) run = parent[run];
    return run;
}

// This finds a root while other work-items join sets, and halves the path on the way.
static int current_root(volatile __global int *parent, int run) {
    for (int above = LOAD(parent + run); above != run; above = LOAD(parent + run)) {
        const int further = LOAD(parent + above);
        if (further == above) return above;
        atomic_min(parent + run, further);
        run = further;
    }
    return run;
}

static void unite(volatile __global int *parent, int a, int b) {
    while (true) {
        a = current_root(parent, a);
        b = current_root(parent, b);
        if (a == b) return;
        const int high = max(a, b), low = min(a, b);
        a = atomic_cmpxchg(parent + high, high, low);
        if (a == high) return;
        b = low;
    }
}

// `zeroed` gets a zero at the start of each run.
CLS_SCALAR __kernel void find_runs(
    const geometry g, __global const {{ item }} *restrict in, __global uint *restrict bits,
    __global uint *restrict starts, __global int *restrict parent
% if zeroed
    , __global {{ zeroed }} *restrict zeroed
% endif
) {
    TAKE_WORD
    const int count = min(32, g.length[LAST] - x);
    uint own = 0;
    for (int i = 0; i < count; i++) own |= (uint)(in[first + i] != 0) << i;
% if has_runs
    uint joined = (own << 1) & ~(uint)cell_starts(g.phase[LAST] + x, g.mask[LAST]);
%   if by_value
    for (int i = 1; i < count; i++) joined &= ~((uint)(in[first + i] != in[first + i - 1]) << i);
%   endif
% else
    const uint joined = 0;
% endif
    bits[word] = own;
    starts[word] = own & ~joined;
    for (uint left = own & ~joined; left; left &= left - 1) {
        const int run = first + lowest_bit(left);
        parent[run] = run;
% if zeroed
        zeroed[run] = 0;
% endif
    }
}

% if neighbours
__constant char NEIGHBOURS[][RANK] = {
%   for offset in neighbours
    { {{ offset | join(", ") }} },
%   endfor
};

// Bit i of the result is that of the element at `x + i + step` in the row of `word`.
static uint shifted(__global const uint *words, const int word, const int step, const int x, const int length) {
    if (step < 0) return words[word] << 1 | (x ? words[word - 1] >> 31 : 0);
    if (step > 0) return words[word] >> 1 | (x + 32 < length ? words[word + 1] << 31 : 0);
    return words[word];
}

// This joins the runs that touch within a cell or, with `across`, those that touch across cells.
CLS_SCALAR __kernel void join_runs(
    const geometry g, __global const {{ item }} *restrict in, __global const uint *restrict bits,
    __global const uint *restrict starts, volatile __global int *parent, const int across
) {
    TAKE_WORD
    const uint own = bits[word], own_starts = starts[word];
    if (!own) return;
    int at[RANK];
    for (int axis = LAST - 1, rest = row; axis >= 0; axis--) {
        at[axis] = rest % g.length[axis];
        rest /= g.length[axis];
    }
    const ulong cells = cell_starts(g.phase[LAST] + x, g.mask[LAST]);
    for (int n = 0; n < {{ neighbours | length }}; n++) {
        int other_row = 0;
        bool is_inside = true, crosses = false;
        for (int axis = 0; axis < LAST; axis++) {
            const int step = NEIGHBOURS[n][axis], there = at[axis] + step;
            is_inside &= 0 <= there && there < g.length[axis];
            crosses |= step && begins_cell(g.phase[axis] + max(at[axis], there), g.mask[axis]);
            other_row = other_row * g.length[axis] + there;
        }
        if (!is_inside) continue;
        const int step = NEIGHBOURS[n][LAST], other_word = other_row * g.words + x / 32;
        const uint crossing = crosses ? ~0u : step ? (uint)(cells >> (step > 0)) : 0;
        uint touching = (other_row == row ? own_starts : own) & (across ? crossing : ~crossing);
        if (!touching) continue;
        touching &= shifted(bits, other_word, step, x, g.length[LAST]);
        // Two runs need to be joined only where they first touch.
        touching &= ~(touching << 1) | own_starts | shifted(starts, other_word, step, x, g.length[LAST]);
        for (; touching; touching &= touching - 1) {
            const int bit = lowest_bit(touching), there = x + bit + step;
            const uint other_starts = starts[other_row * g.words + there / 32];
            const int a = first + start_of_run(own_starts, bit);
            const int b = other_row * g.length[LAST] + (there & ~31) + start_of_run(other_starts, there & 31);
%   if by_value
            if (in[a] != in[b]) continue;
%   endif
            unite(parent, a, b);
        }
    }
}
% endif
