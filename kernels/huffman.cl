{# These functions make and write the codes of a deflate block (RFC 1951). A code has its length
   above bit 16. Its bits lie below, in the order in which they are written. #}

enum { END = 256, LITERALS = 286, DISTANCES = 30, SYMBOLS = LITERALS + DISTANCES, RUNS = 19 };

// A token is a symbol and the extra bits that follow its code.
typedef struct { uint symbol, extra, extra_bits; } token;

static token length_token(uint length) {
    const uint n = length - 3, bits = n < 8 ? 0 : 29 - clz(n);
    const token longest = {285, 0, 0}, other = {257 + 4 * bits + (n >> bits), n % (1u << bits), bits};
    return length == 258 ? longest : other;
}

static token distance_token(uint distance) {
    const uint n = distance - 1, bits = n < 4 ? 0 : 30 - clz(n);
    const token result = {LITERALS + 2 * bits + (n >> bits), n % (1u << bits), bits};
    return result;
}

// A writer without `words` only counts. Neighbouring writers may share a word, which starts as 0.
typedef struct { __global uint *words; uint at; ulong pending; } writer;

static void put(writer *w, uint value, uint bits) {
    w->pending |= (ulong)value << w->at % 32;
    if (w->at % 32 + bits >= 32) {
        if (w->words) atomic_or(w->words + w->at / 32, (uint)w->pending);
        w->pending >>= 32;
    }
    w->at += bits;
}

void put_token(writer *w, __local const uint *codes, token t) {
    const uint code = codes[t.symbol];
    put(w, (code & 65535) | t.extra << (code >> 16), (code >> 16) + t.extra_bits);
}

static void flush(writer *w) {
    if (w->words && w->pending) atomic_or(w->words + w->at / 32, (uint)w->pending);
}

typedef struct {
    ushort order[LITERALS], parent[2 * LITERALS];
    uint weight[2 * LITERALS], next[17];
} forest;

// Join the two lightest trees until one is left. Then `weight` has each depth; return the greatest.
uint depths(__local forest *f, int leaves) {
    for (int leaf = 0, tree = leaves, made = leaves; made < 2 * leaves - 1; made++) {
        uint sum = 0;
        for (int child = 0; child < 2; child++) {
            const bool is_leaf = leaf < leaves && (tree == made || f->weight[leaf] <= f->weight[tree]);
            const int taken = is_leaf ? leaf++ : tree++;
            sum += f->weight[taken];
            f->parent[taken] = made;
        }
        f->weight[made] = sum;
    }
    uint deepest = f->weight[2 * leaves - 2] = 0;
    for (int node = 2 * leaves - 3; node >= 0; node--)
        deepest = max(deepest, f->weight[node] = f->weight[f->parent[node]] + 1);
    return deepest;
}

// The whole group replaces each count by a code. At least two counts are not zero.
void make_codes(__local uint *counts, int symbols, uint longest, __local forest *f) {
    for (int symbol = get_local_id(0); symbol < symbols; symbol += get_local_size(0)) {
        const uint count = counts[symbol];
        int rank = 0;
        for (int other = 0; other < symbols; other++)
            rank += counts[other] && counts[other] < count + (other < symbol);
        if (count) f->order[rank] = symbol;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        int leaves = 0;
        for (int symbol = 0; symbol < symbols; symbol++) leaves += counts[symbol] > 0;
        // Raising the smallest counts makes the longest codes shorter.
        uint least = 1;
        do {
            for (int leaf = 0; leaf < leaves; leaf++) f->weight[leaf] = max(counts[f->order[leaf]], least);
            least *= 2;
        } while (depths(f, leaves) > longest);

        for (int length = 0; length < 17; length++) f->next[length] = 0;
        for (int leaf = 0; leaf < leaves; leaf++) f->next[(counts[f->order[leaf]] = f->weight[leaf]) + 1]++;
        for (int length = 2; length < 16; length++) f->next[length] = (f->next[length] + f->next[length - 1]) * 2;
        for (int symbol = 0; symbol < symbols; symbol++) {
            const uint length = counts[symbol], code = length ? f->next[length]++ : 0;
            counts[symbol] = length << 16;
            for (uint bit = 0; bit < length; bit++) counts[symbol] |= (code >> bit & 1) << (length - 1 - bit);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Return the token for the lengths of the codes from `*at` on, and move past those that it covers.
token run_token(__local const uint *codes, int *at) {
    const uint length = codes[*at] >> 16;
    const int most = min(length ? 6 : 138, SYMBOLS - *at);
    int run = 1;
    while (run < most && codes[*at + run] >> 16 == length) run++;
    const bool is_run = run >= 3 && (!length || (*at && codes[*at - 1] >> 16 == length));
    const token single = {length, 0, 0}, repeat = {16, run - 3, 2};
    const token few_zeros = {17, run - 3, 3}, many_zeros = {18, run - 11, 7};
    *at += is_run ? run : 1;
    return !is_run ? single : length ? repeat : run < 11 ? few_zeros : many_zeros;
}

__constant uchar RUN_ORDER[RUNS] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};

void put_header(writer *w, __local const uint *codes, __local const uint *run_codes, bool is_last) {
    int listed = RUNS;
    while (listed > 4 && !run_codes[RUN_ORDER[listed - 1]]) listed--;
    put(w, is_last | 2 << 1 | (LITERALS - 257) << 3 | (DISTANCES - 1) << 8 | (listed - 4) << 13, 17);
    for (int n = 0; n < listed; n++) put(w, run_codes[RUN_ORDER[n]] >> 16, 3);
    for (int at = 0; at < SYMBOLS;) put_token(w, run_codes, run_token(codes, &at));
}

// A stored block starts at a whole byte, so an empty one lets the next segment start there.
static void pad_to_byte(writer *w) {
    put(w, 0, 3);
    put(w, 0, -w->at % 8);
    put(w, 0, 16);
    put(w, 65535, 16);
}
