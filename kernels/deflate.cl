{# These kernels compress chunks. A work-group takes one segment of a chunk, which becomes one block
   with codes of its own. Each work-item takes one stretch of that segment. A match may reach back
   into earlier segments, and the blocks end at whole bytes, so that they join into one stream.
   Helpers that take `__local` memory are not static, because PoCL's compiler would crash. #}
% include "base.cl"

typedef struct {
    uint chunk_bytes, plane_bytes, segments_in_plane, segment_bytes, stretch_bytes;
    uint block_room, stream_room;
    // Images repeat at these distances: one element, one row and one plane back.
    uint usual[3];
} division;

enum { LANES = {{ lanes }}, HASH_BITS = 14, WINDOW = 32768 };
// A match takes about this many bits, and as many more as its distance has.
enum { MATCH_BITS = 5 };
enum { STORED_HEADER = 5, LONGEST_STORED = 65535 };

typedef struct { uint chunk, start, stop; } segment;

static segment segment_at(const division d, uint number) {
    const uint plane = number / d.segments_in_plane * d.plane_bytes;
    const uint start = plane + number % d.segments_in_plane * d.segment_bytes;
    const segment s = {plane - plane % d.chunk_bytes, start, min(start + d.segment_bytes, plane + d.plane_bytes)};
    return s;
}

static ulong eight_at(__global const ulong *words, uint at) {
    const uint shift = at % 8 * 8;
    return words[at / 8] >> shift | words[at / 8 + 1] << 1 << (63 - shift);
}

static void put_word(__global uchar *at, uint word) { vstore4(as_uchar4(word), 0, at); }

% include "checksums.cl"
% include "huffman.cl"

// The table has the last 16 bits of a position for each hash, two in a word. Of the positions in a
// batch that have one hash, the first stays. `seen` is what the word held before the batch.
void insert(__local uint *word, uint shift, uint seen, uint first, uint at) {
    while ((ushort)((seen >> shift) - first) > at - first) {
        const uint wanted = (seen & ~(65535u << shift)) | (at & 65535) << shift;
        const uint found = atomic_cmpxchg(word, seen, wanted);
        seen = found == seen ? wanted : found;
    }
}

// Return the distance to an entry of the table if the same four bytes lie there, and else 0.
static uint distance_to(__global const ulong *words, const segment s, uint at, uint entry) {
    const uint distance = (ushort)(at - entry);
    const bool is_near = distance - 1 < min(at - s.chunk, (uint)WINDOW);
    return is_near && (uint)eight_at(words, at - distance) == (uint)eight_at(words, at) ? distance : 0;
}

// For each position, find a distance at which the same four bytes lie, or else 0.
CLS_SCALAR __kernel __attribute__((reqd_work_group_size(LANES, 1, 1))) void find_matches(
    const division d, __global const ulong *restrict words, __global ushort *restrict distances
) {
    __local uint table[1 << (HASH_BITS - 1)];
    const uint lane = get_local_id(0);
    const segment s = segment_at(d, get_global_id(0) / LANES);
    for (uint n = lane; n < 1 << (HASH_BITS - 1); n += LANES) table[n] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint first = s.start - min(s.start - s.chunk, (uint)WINDOW); first < s.stop; first += LANES) {
        const uint at = min(first + lane, s.stop - 1), four = eight_at(words, at);
        const bool is_run = at > s.chunk && (uint)eight_at(words, at - 1) == four;
        const uint hash = four * 2654435761u >> (32 - HASH_BITS), shift = hash % 2 * 16;
        const uint earlier = table[hash / 2];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!is_run) insert(table + hash / 2, shift, earlier, first, at);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (at >= s.start && at == first + lane) {
            const uint nearest = is_run ? 1 : distance_to(words, s, at, table[hash / 2] >> shift);
            distances[at] = nearest ? nearest : distance_to(words, s, at, earlier >> shift);
        }
    }
}

static uint match_length(__global const ulong *words, uint at, uint distance, uint most) {
    for (uint length = 0; length < most; length += 8) {
        const ulong differing = eight_at(words, at + length) ^ eight_at(words, at + length - distance);
        if (differing) return min(most, length + (uint)(63 - clz(differing & -differing)) / 8);
    }
    return most;
}

// The whole group estimates the bits of each literal, from a sample of the bytes.
void estimate_costs(__global const uchar *bytes, const segment s, __local uint *counts, __local uchar *costs) {
    const uint lane = get_local_id(0), step = 17, samples = (s.stop - s.start) / step + 1;
    for (uint n = lane; n < 256; n += LANES) counts[n] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint at = s.start + lane * step; at < s.stop; at += LANES * step) atomic_inc(counts + bytes[at]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint n = lane; n < 256; n += LANES) costs[n] = 32 - clz(samples / (counts[n] + 1) | 1);
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Where few values occur, a short match takes more bits than its literals would.
bool saves_bits(__global const uchar *bytes, uint length, uint distance, __local const uchar *costs) {
    int saved = clz(distance) - 32 - MATCH_BITS;
    for (uint n = 0; n < length && saved <= 0; n++) saved += costs[bytes[n]];
    return saved > 0;
}

// Choose the tokens of a stretch, and count their symbols. They replace the distances: a literal is
// its byte, and a match is 256 plus its length, and then its distance. Return where they end.
uint parse(
    const division d, const segment s, __global const ulong *words, __global ushort *tokens,
    uint from, uint to, __local const uchar *costs, __local uint *counts
) {
    __global const uchar *bytes = (__global const uchar *)words;
    uint end = from;
    for (uint at = from; at < to;) {
        const uint most = min(258u, to - at), found = most < 4 ? 0 : tokens[at];
        uint distance = found, length = found ? match_length(words, at, found, most) : 1;
        for (int n = 0; n < 3 && found && length < most; n++) {
            const bool is_new = d.usual[n] != found && d.usual[n] <= min(at - s.chunk, (uint)WINDOW);
            const uint other = is_new ? match_length(words, at, d.usual[n], most) : 0;
            if (other > length) length = other, distance = d.usual[n];
        }
        if (found && saves_bits(bytes + at, length, distance, costs)) {
            atomic_inc(counts + length_token(length).symbol);
            atomic_inc(counts + distance_token(distance).symbol);
            tokens[end++] = 256 + length;
            tokens[end++] = distance;
            at += length;
        } else {
            atomic_inc(counts + (tokens[end++] = bytes[at++]));
        }
    }
    return end;
}

// Write the tokens of a stretch. The first and the last work-item also begin and end the block.
void put_stretch(
    writer *w, __global const ushort *tokens, uint from, uint end,
    __local const uint *codes, __local const uint *run_codes, bool is_last
) {
    if (get_local_id(0) == 0) put_header(w, codes, run_codes, is_last);
    for (uint at = from; at < end; at++) {
        const token literal = {tokens[at], 0, 0};
        put_token(w, codes, literal.symbol < 256 ? literal : length_token(literal.symbol - 256));
        if (literal.symbol >= 256) put_token(w, codes, distance_token(tokens[++at]));
    }
    const token last = {END, 0, 0};
    if (get_local_id(0) == LANES - 1) put_token(w, codes, last);
}

// The whole group copies a segment into stored blocks.
static void store_segment(__global const uchar *bytes, uint size, __global uchar *out, bool is_last) {
    for (uint at = get_local_id(0); at < size; at += LANES) {
        __global uchar *place = out + at + at / LONGEST_STORED * STORED_HEADER;
        place[STORED_HEADER] = bytes[at];
        if (at % LONGEST_STORED) continue;
        const uint length = min(size - at, (uint)LONGEST_STORED);
        place[0] = is_last && at + length == size;
        put_word(place + 1, length | ~length << 16);
    }
}

// Write the block of each segment. Its summary has its size and its share of the checksum.
CLS_SCALAR __kernel __attribute__((reqd_work_group_size(LANES, 1, 1))) void encode_blocks(
    const division d, __global const ulong *restrict words, __global ushort *restrict tokens,
    __global uint *restrict blocks, __global uint2 *restrict summaries
) {
    __local uint codes[SYMBOLS], run_codes[RUNS], bits[LANES], checksums[LANES];
    __local uchar costs[256];
    __local forest trees;
    const uint lane = get_local_id(0), number = get_global_id(0) / LANES;
    const segment s = segment_at(d, number);
    const uint from = min(s.start + lane * d.stretch_bytes, s.stop), to = min(from + d.stretch_bytes, s.stop);
    const uint after = s.chunk + d.chunk_bytes - to;
    const bool is_last = s.stop == s.chunk + d.chunk_bytes;
    __global uint *block = blocks + number * (d.block_room / 4);

    for (uint n = lane; n < d.block_room / 4; n += LANES) block[n] = 0;
    estimate_costs((__global const uchar *)words, s, codes, costs);
    // The first two distances always count, because a code needs two symbols.
    for (uint n = lane; n < SYMBOLS; n += LANES) codes[n] = n == END || n / 2 == LITERALS / 2;
    if (lane < RUNS) run_codes[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const uint end = parse(d, s, words, tokens, from, to, costs, codes);
    checksums[lane] = checksum(words, from, to, from == s.chunk, after);
    barrier(CLK_LOCAL_MEM_FENCE);

    make_codes(codes, LITERALS, 15, &trees);
    make_codes(codes + LITERALS, DISTANCES, 15, &trees);
    if (lane == 0)
        for (int at = 0; at < SYMBOLS;) run_codes[run_token(codes, &at).symbol]++;
    barrier(CLK_LOCAL_MEM_FENCE);
    make_codes(run_codes, RUNS, 7, &trees);

    writer counter = {0, 0, 0}, w = {block, 0, 0};
    put_stretch(&counter, tokens, from, end, codes, run_codes, is_last);
    bits[lane] = counter.at;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint total = 0, sum = 0;
    for (uint other = 0; other < LANES; other++) {
        if (other == lane) w.at = total;
        total += bits[other];
        sum = combined(sum, checksums[other]);
    }

    const uint coded = is_last ? (total + 7) / 8 : (total + 10) / 8 + 4, size = s.stop - s.start;
    const uint stored = size + STORED_HEADER * ((size + LONGEST_STORED - 1) / LONGEST_STORED);
    // Readers copy stored bytes many times faster than they decode, so codes must save a little.
    const bool is_coded = coded < stored - stored / 64;
    if (is_coded) {
        put_stretch(&w, tokens, from, end, codes, run_codes, is_last);
        if (lane == LANES - 1 && !is_last) pad_to_byte(&w);
        flush(&w);
    } else {
        store_segment((__global const uchar *)words + s.start, size, (__global uchar *)block, is_last);
    }
    if (lane == 0) summaries[number] = (uint2)(is_coded ? coded : stored, sum);
}

__constant uchar HEAD[] = { {{- head | join(", ") -}} };

// Join the blocks of each chunk. A chunk's room starts with the size of its stream.
CLS_SCALAR __kernel __attribute__((reqd_work_group_size(LANES, 1, 1))) void join_blocks(
    const division d, __global const uchar *restrict blocks,
    __global const uint2 *restrict summaries, __global uchar *restrict out
) {
    const uint lane = get_local_id(0), number = get_global_id(0) / LANES;
    const uint in_chunk = d.chunk_bytes / d.plane_bytes * d.segments_in_plane;
    __global uchar *room = out + number / in_chunk * d.stream_room, *stream = room + 4;
    uint at = sizeof HEAD, sum = summaries[number].y;
    for (uint earlier = number - number % in_chunk; earlier < number; earlier++) {
        at += summaries[earlier].x;
        sum = combined(sum, summaries[earlier].y);
    }
    const uint size = summaries[number].x;
    for (uint n = lane; n < size; n += LANES) stream[at + n] = blocks[number * d.block_room + n];
    if (lane || (number + 1) % in_chunk) return;
    for (uint n = 0; n < sizeof HEAD; n++) stream[n] = HEAD[n];
% if wrapper == "zlib"
    put_word(stream + at + size, as_uint(as_uchar4(sum).wzyx));
    put_word(room, at + size + 4);
% else
    put_word(stream + at + size, ~sum);
    put_word(stream + at + size + 4, d.chunk_bytes);
    put_word(room, at + size + 8);
% endif
}
