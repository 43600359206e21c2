{# These kernels measure the objects of a dense tile. graph/kinds/measures.py describes the records.

   `claim` gives each label a record, through a hash table. A slot's owner is the position of some
   element with that label, so 32-bit atomics serve 64-bit labels.

   A sweep then adds up in three stages, so that the work-items do not all wait for the record of
   one large object: in registers while the label stays the same, in local memory for the work-group, and
   last in the record. The first record to claim a local entry keeps it. #}
% include "base.cl"
% include "keys.cl"

#define WORDS {{ node.record_bytes // 4 }}
#define ENTRIES {{ entries }}
#define DIGIT_BITS {{ node.digit_bits }}
#define UNCLAIMED 0xffffffffu
#define RECORD(number) (out + {{ header }} + (size_t)(number) * WORDS)
#define IS_BACKGROUND(label) ({{ "label < 1" if node.has_background else "0" }})

typedef {{ label }} label_type;
typedef struct {
    ulong origin[{{ rank }}], stride[{{ rank }}];
    int length[{{ rank }}], size, slots, pitch, depth, row, plane;
} geometry;

% set parameters
    const geometry g, __global uint *out, __global uint *owners, __global uint *numbers,
    __global const label_type *restrict labels
%   if has_values
    , __global const {{ item }} *restrict values
%   endif
% endset

{# A work-item takes `depth` elements that are `pitch` apart. #}
% set each_element
    const int band = get_global_id(1) * g.pitch * g.depth;
    const int stop = get_global_id(0) < g.pitch ? min(band + g.pitch * g.depth, g.size) : 0;
    for (int i = band + get_global_id(0); i < stop; i += g.pitch)
% endset

static uint first_slot(ulong label, uint slots) {
    const ulong mixed = label * 0x9e3779b97f4a7c15ul;
    return mul_hi((uint)(((mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15ul) >> 32), slots);
}

// This returns the digit of high * 2**64 + low that starts at bit `place`, which may be negative.
static ulong digit(ulong high, ulong low, int place) {
    if (place >= 128 || place <= -DIGIT_BITS) return 0;
    const ulong bits = place >= 64 ? high >> (place - 64)
        : place > 0 ? low >> place | high << (64 - place) : low << -place;
    return bits & ((1ul << DIGIT_BITS) - 1);
}

CLS_SCALAR __kernel void claim({{ parameters }}) {
{{ each_element }} {
        const label_type label = labels[i];
        if (IS_BACKGROUND(label)) continue;
        // Only the first element of each label has to claim a record.
        if (i >= 1 && labels[i - 1] == label) continue;
        if (i >= g.row && labels[i - g.row] == label) continue;
        if (i >= g.plane && labels[i - g.plane] == label) continue;
        for (uint slot = first_slot(label, g.slots);; slot = slot + 1 == g.slots ? 0 : slot + 1) {
            const uint owner = atomic_cmpxchg(owners + slot, 0, i + 1);
            if (!owner) {
                const uint number = numbers[slot] = atomic_inc(out);
                __global uint *record = RECORD(number);
                record[0] = (uint)(ulong)label;
                record[1] = (uint)((ulong)label >> 32);
                for (int word = 2; word < WORDS; word++) record[word] = 0;
            }
            if (!owner || labels[owner - 1] == label) break;
        }
    }
}

// A 64-bit sum is two words, and the work-item that overflows the lower one adds the carry.
% for space in ("global", "local")
static void add_{{ space }}(__{{ space }} uint *sum, ulong term) {
%   if alone and space == "local"
    term += upsample(sum[1], sum[0]);
    sum[0] = (uint)term;
    sum[1] = (uint)(term >> 32);
%   else
    const uint low = (uint)term;
    const uint high = (uint)(term >> 32) + (low && atomic_add(sum, low) + low < low);
    if (high) atomic_add(sum + 1, high);
%   endif
}

static void raise_{{ space }}(__{{ space }} uint *maximum, uint word) {
%   if alone and space == "local"
    *maximum = max(*maximum, word);
%   else
    if (word) atomic_max(maximum, word);
%   endif
}
% endfor

% for words, sums, digits in sweeps
%   macro add_to(space, record)
%     for offset in digits
        add_{{ space }}({{ record }} + {{ offset }}, sum{{ offset }});
%     endfor
%     for word in words
        raise_{{ space }}({{ record }} + {{ word.offset }}, most{{ word.offset }});
%     endfor
%   endmacro

%   set hand_over
    if (number != UNCLAIMED) {
        const uint entry = number % ENTRIES;
        const uint holder = atomic_cmpxchg(holders + entry, UNCLAIMED, number);
        if (holder == UNCLAIMED || holder == number) {
{{ add_to("local", "shared + entry * WORDS") }}
        } else {
{{ add_to("global", "RECORD(number)") }}
        }
    }
%   endset

CLS_SCALAR __kernel void sweep{{ loop.index0 }}({{ parameters }}) {
    __local uint holders[ENTRIES], shared[ENTRIES * WORDS];
    const int id = get_local_id(0), workers = get_local_size(0);
    for (int entry = id; entry < ENTRIES; entry += workers) holders[entry] = UNCLAIMED;
    for (int word = id; word < ENTRIES * WORDS; word += workers) shared[word] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint number = UNCLAIMED;
    label_type current = 0;
%   for offset in digits
    ulong sum{{ offset }} = 0;
%   endfor
%   for word in words
    uint most{{ word.offset }} = 0;
%   endfor
{{ each_element }} {
        const label_type label = labels[i];
        if (IS_BACKGROUND(label)) continue;
        if (number == UNCLAIMED || label != current) {
{{ hand_over }}
%   for offset in digits
            sum{{ offset }} = 0;
%   endfor
%   for word in words
            most{{ word.offset }} = 0;
%   endfor
            uint slot = first_slot(label, g.slots);
            while (labels[owners[slot] - 1] != label) slot = slot + 1 == g.slots ? 0 : slot + 1;
            number = numbers[slot];
            current = label;
        }

        uint rest = i;
        ulong position = 0;
%   for axis in range(rank - 1, -1, -1)
        const ulong factor_{{ axis }} = g.origin[{{ axis }}] + rest{{ " %% g.length[%d]" % axis if axis else "" }};
        const ulong key_first{{ axis }} = ~factor_{{ axis }}, key_last{{ axis }} = factor_{{ axis }};
        rest /= g.length[{{ axis }}];
        position += factor_{{ axis }} * g.stride[{{ axis }}];
%   endfor
%   if has_values
        const {{ item }} x = values[i];
        // Zeros of both signs are equal, and NaN is both the least and the greatest.
        const key key_max = to_key(x == 0 ? ({{ item }})0 : x);
        const key key_min = IS_NAN(key_max) ? key_max : ~key_max;
        const ulong key_argmin = ~position, key_argmax = ~position;
%     if mantissa
        const key bits = as_{{ key }}(x), one = (key)1 << {{ mantissa }}, magnitude = bits & ~SIGN_BIT;
        const bool is_negative = bits >= SIGN_BIT;
        const int key_exponent = max((int)(magnitude >> {{ mantissa }}), 1);
        const ulong factor_value = magnitude < one ? magnitude : (magnitude & (one - 1)) | one;
        const uint key_plus_infinity = isnan(x) || x == INFINITY;
        const uint key_minus_infinity = isnan(x) || x == -INFINITY;
%     else
        const bool is_negative = {{ "x < 0" if kind == "i" else "false" }};
        const ulong factor_value = is_negative ? -(ulong)x : (ulong)x;
%     endif
%   endif

%   for word in words
        if (true{% for tie in word.ties %} && {{ tie.key }} == RECORD(number)[{{ tie.offset }}]{% endfor %})
            most{{ word.offset }} = max(most{{ word.offset }}, {{ word.key }});
%   endfor
%   for sum in sums
        {
%     set a = "factor_%s" % sum.factors[0] if sum.factors else "1ul"
%     set b = "factor_%s" % sum.factors[1] if sum.factors[1:] else "1ul"
            const ulong low = {{ a }} * {{ b }}, high = {{ "mul_hi(%s, %s)" % (a, b) if sum.bits > 64 else 0 }};
%     if sum.floats
            const int last_bit = {{ sum.floats }} * RECORD(number)[{{ offsets.exponent }}] + {{ sum.bits - 1 }};
            const int top = last_bit - last_bit % DIGIT_BITS - {{ sum.floats }} * key_exponent;
%     else
            const int top = {{ sum.digits - 1 }} * DIGIT_BITS;
%     endif
%     for place in range(sum.digits)
%       set term = "digit(high, low, top - %d * DIGIT_BITS)" % place
            sum{{ offsets[sum.name] + 2 * place }} += {{ "is_negative ? -%s : " % term if sum.factors.count("value") == 1 else "" }}{{ term }};
%     endfor
        }
%   endfor
    }
{{ hand_over }}

    barrier(CLK_LOCAL_MEM_FENCE);
    for (int entry = id; entry < ENTRIES; entry += workers) {
        if (holders[entry] == UNCLAIMED) continue;
        __local const uint *totals = shared + entry * WORDS;
%   for offset in digits
        sum{{ offset }} = upsample(totals[{{ offset + 1 }}], totals[{{ offset }}]);
%   endfor
%   for word in words
        most{{ word.offset }} = totals[{{ word.offset }}];
%   endfor
{{ add_to("global", "RECORD(holders[entry])") }}
    }
}
% endfor
