{# The checksum of a chunk is combined from those of its stretches, in any order. `checksum` gives
   the share of the bytes `from` to `to`, which are followed by `after` more in their chunk. #}

% if wrapper == "zlib"
#define ADLER 65521u

static uint checksum(__global const ulong *words, uint from, uint to, bool is_first, uint after) {
    uint sum = is_first, sums = 0;
    for (uint at = from; at < to; at += 8) {
        ulong bytes = eight_at(words, at);
        for (uint left = min(8u, to - at); left; left--, bytes >>= 8) {
            sum += bytes & 255;
            sums += sum;
        }
    }
    sum %= ADLER;
    return sum | (sums % ADLER + sum * (after % ADLER)) % ADLER << 16;
}

static uint combined(uint a, uint b) {
    return ((a & 65535) + (b & 65535)) % ADLER | ((a >> 16) + (b >> 16)) % ADLER << 16;
}
% else
// A CRC is a polynomial over two elements. Its highest bit is the constant term.
static uint times_x(uint a) { return a >> 1 ^ (a & 1 ? 0xedb88320u : 0); }

static uint product(uint a, uint b) {
    uint sum = 0;
    for (; a; a <<= 1, b = times_x(b)) sum ^= a >> 31 ? b : 0;
    return sum;
}

static uint checksum(__global const ulong *words, uint from, uint to, bool is_first, uint after) {
    uint crc = is_first ? ~0u : 0;
    for (uint at = from; at < to; at += 8) {
        ulong bytes = eight_at(words, at);
        for (uint left = min(8u, to - at); left; left--, bytes >>= 8) {
            crc ^= bytes & 255;
            for (int bit = 0; bit < 8; bit++) crc = times_x(crc);
        }
    }
    for (uint power = 1u << 23; after; after >>= 1, power = product(power, power))
        if (after & 1) crc = product(crc, power);
    return crc;
}

static uint combined(uint a, uint b) { return a ^ b; }
% endif
