// This is the arithmetic that NumPy has and OpenCL lacks.

% for name, type in integers.items()
#define saturate_{{ name }} convert_{{ type }}_sat
% endfor

// These take integers of any type. They avoid converting 64 bits to a float, which is slow on CPUs.
#define HAS_MORE_DIGITS(size, digits) (((size) >> (digits)) > ((size) & (0u - (size))) - 1u)
#define ROUGH(x) (((x) < 0 ? -1.0f : 1.0f) * rough_size(abs(x)))
static float rough_size(ulong size) { return (uint)(size >> 32) * 0x1p32f + (uint)size; }

static ulong whole_power(ulong base, ulong exponent) {
    ulong result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

// This returns whether a float is exactly a power. From 2**64 on, only powers of two are known to be.
#define IS_POWER(x, base, exponent) \
    ((x) < 0x1p64f ? (ulong)(x) == whole_power(base, exponent) : isfinite(x) && popcount(base) == 1)

// Operands come as magnitude and sign, and results wrap to two's complement.
% for name, type in [("uint32", "uint"), ("uint64", "ulong")]
static {{ type }} floor_divide_{{ name }}({{ type }} a, int a_negative, {{ type }} b, int b_negative) {
    if (b == 0) return 0;
    return a_negative == b_negative ? a / b : -(a / b + (a % b != 0));
}

static {{ type }} remainder_{{ name }}({{ type }} a, int a_negative, {{ type }} b, int b_negative) {
    if (b == 0) return 0;
    const {{ type }} rest = a_negative == b_negative || a % b == 0 ? a % b : b - a % b;
    return b_negative ? -rest : rest;
}
% endfor

% for name, type in [("float32", "float"), ("float64", "double")]
{{ "#ifdef cl_khr_fp64" if loop.last }}
static float round_to_half_{{ name }}({{ type }} x) {
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return vload_half(0, (const half *)&bits);
}

static {{ type }} remainder_{{ name }}({{ type }} a, {{ type }} b) {
    const {{ type }} rest = fmod(a, b);
    if (rest == 0) return copysign(rest, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static {{ type }} floor_divide_{{ name }}({{ type }} a, {{ type }} b) {
    if (b == 0) return a / b;
    const {{ type }} rest = fmod(a, b);
    const {{ type }} quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    if (quotient == 0) return copysign(quotient, a / b);
    return floor(quotient) + (quotient - floor(quotient) > 0.5f);
}
{{ "#endif" if loop.last }}
% endfor
