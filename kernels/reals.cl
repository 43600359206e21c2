{# This arithmetic on `real` rounds as double precision does, on any device.
   `real` is "double", "long" where every value is a whole number below 2**53, or else "emulated". #}
% if real == "emulated"
// The value is x * 2**y, and x has 53 bits.
typedef long2 real;

// The lowest bit of `digits` must be set if any lower ones were lost. Ties round to even.
static real rounded(long digits, long exponent) {
    if (!digits) return (real)(0, -9999);
    ulong size = abs(digits);
    const int extra = 11 - (int)clz(size);
    if (extra <= 0) size <<= -extra;
    else size = (size + (1ul << (extra - 1)) - 1 + (size >> extra & 1)) >> extra;
    return (real)(digits < 0 ? -(long)size : (long)size, exponent + extra);
}

static real times(real a, real b) {
    const ulong p = abs(a.x) << 10, q = abs(b.x) << 10;
    const long size = mul_hi(p, q) | (p * q != 0);
    return rounded((a.x < 0) != (b.x < 0) ? -size : size, a.y + b.y + 44);
}

static real plus(real a, real b) {
    const real large = a.y < b.y ? b : a, small = a.y < b.y ? a : b;
    const int gap = min(large.y - small.y, 63l);
    const long digits = small.x * 256, is_cut = (digits & ((1ul << gap) - 1)) != 0;
    return rounded(large.x * 256 + (digits >> gap | is_cut), large.y - 8);
}

static real minus(real a, real b) { return plus(a, (real)(-b.x, b.y)); }
static real whole(long n) { return rounded(n, 0); }
static int at_most(real a, real b) { return minus(a, b).x <= 0; }

// The bits are those of a finite double.
static real from_bits(long bits) {
    const long exponent = bits >> 52 & 2047, digits = (bits & ((1l << 52) - 1)) | 1l << 52;
    return rounded(!exponent ? 0 : bits < 0 ? -digits : digits, exponent - 1075);
}

static real from_float(float x) {
    int exponent;
    const float digits = frexp(x, &exponent);
    return rounded((long)(digits * 0x1p24f), exponent - 24);
}

// These two take numbers below 2**62.
static long floored(real a) { return a.y < 0 ? a.x >> min(-a.y, 63l) : a.x * (1l << a.y); }
#define APPROXIMATE(type, a) ldexp((float)(a).x, (int)(a).y)
% else
typedef {{ real }} real;

static real times(real a, real b) { return a * b; }
static real plus(real a, real b) { return a + b; }
static real minus(real a, real b) { return a - b; }
static real whole(long n) { return n; }
static int at_most(real a, real b) { return a <= b; }
static real from_bits(long bits) { return as_{{ real }}(bits); }
static real from_float(float x) { return x; }
static long floored(real a) { return {{ "floor(a)" if real == "double" else "a" }}; }
#define APPROXIMATE(type, a) ((type)(a))
% endif

% if real == "double"
static float root(real square) { return (float)sqrt(square); }
% else
// A device's own square root may be a few bits off, so it only serves as a first guess.
static float root(real square) {
    long digits = {{ "square" if real == "long" else "square.x" }};
    const int exponent = {{ "0" if real == "long" else "square.y" }};
    if (!digits) return 0;
    int shift = (int)clz(digits) - 10;
    shift += (exponent - shift) & 1;
    digits <<= shift;
    int guess = sqrt((float)digits);
    guess += (int)((float)(digits - (long)guess * guess) / (2.0f * guess));
    while ((long)guess * guess > digits) guess--;
    while ((long)(guess + 1) * (guess + 1) <= digits) guess++;
    const int is_cut = (long)guess * guess != digits;
    return ldexp(convert_float_rte(guess | is_cut), (exponent - shift) / 2);
}
% endif
