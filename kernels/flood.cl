{# These kernels apply the rules of a watershed, which graph/kinds/floods.py describes.
   `load` copies a region of the state to cells, with a border that never changes.
   Each launch of `flood` floods the blocks of one colour of a chessboard. No two of those touch, so nothing races. #}
% include "base.cl"
% set axes = range(rank)
% set types = {1: "uint", 2: "ulong"}

typedef struct __attribute__((aligned({{ 8 if cell_bytes % 16 else 16 }}))) {
    {{ types[height_words] }} height, level;
    uint steps;
    {{ types[label_words] }} label;
} cell;

// The cells have `length` and `stride`. A part of them, from `first` on, is loaded or stored.
typedef struct {
    int length[{{ rank }}], stride[{{ rank }}], first[{{ rank }}], count[{{ rank }}];
    int offset, word_stride, state_stride[{{ rank }}];
} geometry;

#define MARKER {{ marker }}u
#define UNREACHED {{ unreached }}u
#define MASKED {{ masked }}u

% macro position(lengths)
    int rest = get_global_id(0);
%   for axis in axes | reverse
    const int i{{ axis }} = rest % g.{{ lengths }}[{{ axis }}];
    rest /= g.{{ lengths }}[{{ axis }}];
%   endfor
    if (rest) return;
% endmacro

{% macro total(term) %}{% for axis in axes %} + {{ term.format(axis) }}{% endfor %}{% endmacro %}
{% macro moved(offsets, stride) %}0{% for axis in axes if offsets[axis] %} {{ "+" if offsets[axis] > 0 else "-" }} {{ stride.format(axis) }}{% endfor %}{% endmacro %}
% set members = [("height", height_words), ("level", height_words), ("steps", 1), ("label", label_words)]

static cell dry(uint steps) { return (cell){0, ({{ types[height_words] }})~0ul, steps, 0}; }

static int is_cheaper(cell a, cell b) { return a.level != b.level ? a.level < b.level : a.steps < b.steps; }

static cell better(cell a, cell b) {
    return is_cheaper(a, b) || (!is_cheaper(b, a) && a.label < b.label) ? a : b;
}

// This returns whether the rules change a cell, and puts its new value in `own`.
static int improves(const geometry g, __global const cell *at, cell *own) {
    *own = *at;
    if (own->steps == MARKER || own->steps == MASKED) return 0;
    cell best = dry(UNREACHED);
% for offsets in neighbours
    best = better(at[{{ moved(offsets, "g.stride[{0}]") }}], best);
% endfor
    if (best.steps == UNREACHED) return 0;
    best.height = own->height;
    best.steps = best.height > best.level ? 1 : best.steps + 1;
    best.level = max(best.level, best.height);
    // A cost never rises. Another tile may have found it by a path that this one does not show yet.
    if (is_cheaper(*own, best) || (!is_cheaper(best, *own) && best.label == own->label)) return 0;
    *own = best;
    return 1;
}

CLS_SCALAR __kernel void load(const geometry g, __global cell *cells, __global const uint *state) {
{{ position("length") }}
    cell c = dry(MASKED);
    if (1{% for axis in axes %} && (uint)(i{{ axis }} - g.first[{{ axis }}]) < g.count[{{ axis }}]{% endfor %}) {
        state += g.offset{{ total("(i{0} - g.first[{0}]) * g.state_stride[{0}]") }};
% for member, words in members
        c.{{ member }} = {{ "*state" if words == 1 else "upsample(state[g.word_stride], *state)" }};
        state += {{ words }} * g.word_stride;
% endfor
    }
    cells[get_global_id(0)] = c;
}

CLS_SCALAR __kernel void store(const geometry g, __global const cell *cells, __global uint *out) {
{{ position("count") }}
    const cell c = cells[0{{ total("(g.first[{0}] + i{0}) * g.stride[{0}]") }}];
    out += get_global_id(0);
% for member, words in members
%   for word in range(words)
    *out = c.{{ member }} >> {{ 32 * word }};
    out += g.word_stride;
%   endfor
% endfor
}

// The cells inside the border are `inner`. Along each axis, this many `blocks` cover them.
typedef struct { int inner[{{ rank }}], blocks[{{ rank }}], items[{{ rank }}]; } block_grid;

// `changed_in` holds the last launch that changed each block, and has a border of its own.
CLS_SCALAR __kernel void flood(
    const geometry cell_grid, const block_grid g, const int launch,
    __global cell *cells, __global int *changed_in
) {
{{ position("items") }}
    int block = 0;
% for axis in axes
%   if colours > 2
    const int b{{ axis }} = 2 * i{{ axis }} + (launch >> {{ axis }} & 1);
%   elif axis < rank - 1
    const int b{{ axis }} = i{{ axis }};
%   else
    const int b{{ axis }} = 2 * i{{ axis }} + ((launch{{ total("i{0}") }} - i{{ axis }}) & 1);
%   endif
    if (b{{ axis }} >= g.blocks[{{ axis }}]) return;
    block = block * (g.blocks[{{ axis }}] + 2) + b{{ axis }} + 1;
    const int block_stride{{ axis }} = 1{% for later in range(axis + 1, rank) %} * (g.blocks[{{ later }}] + 2){% endfor %};
    const int count{{ axis }} = min({{ edge }}, g.inner[{{ axis }}] - b{{ axis }} * {{ edge }});
    cells += (b{{ axis }} * {{ edge }} + (cell_grid.length[{{ axis }}] - g.inner[{{ axis }}]) / 2) * cell_grid.stride[{{ axis }}];
% endfor

    // A block needs work only if a neighbour has changed since its last turn.
    int latest = 0;
% for offsets in touching
    latest = max(latest, changed_in[block + {{ moved(offsets, "block_stride{0}") }}]);
% endfor
    if (latest <= launch - {{ colours + 1 }}) return;

    for (int backwards = 0, changes = 1; changes; backwards = !backwards) {
        changes = 0;
% for axis in axes
        for (int j{{ axis }} = 0; j{{ axis }} < count{{ axis }}; j{{ axis }}++)
% endfor
        {
            __global cell *at = cells{{ total("(backwards ? count{0} - 1 - j{0} : j{0}) * cell_grid.stride[{0}]") }};
            cell c;
            if (!improves(cell_grid, at, &c)) continue;
            *at = c;
            changes = 1;
        }
        if (changes) changed_in[block] = launch;
    }
}
