{# A complex number is a struct, so that `*` does not compile. On a vector type, `*` multiplies each part alone. #}
% for type, real in [("complex64", "float"), ("complex128", "double")]
{{ "#ifdef cl_khr_fp64" if loop.last }}
typedef struct __attribute__((aligned(2 * sizeof({{ real }})))) { {{ real }} re, im; } {{ type }};

static {{ type }} make_{{ type }}({{ real }} re, {{ real }} im) { return ({{ type }}){re, im}; }

static {{ type }} multiply_{{ type }}({{ type }} a, {{ type }} b) {
    return make_{{ type }}(fma(a.re, b.re, -a.im * b.im), fma(a.re, b.im, a.im * b.re));
}

// Smith's method squares nothing, so it overflows only where the quotient does.
static {{ type }} divide_{{ type }}({{ type }} a, {{ type }} b) {
    if (b.re == 0 && b.im == 0) return make_{{ type }}(a.re / fabs(b.re), a.im / fabs(b.re));
    if (fabs(b.re) < fabs(b.im)) {
        a = make_{{ type }}(a.im, -a.re);
        b = make_{{ type }}(b.im, -b.re);
    }
    const {{ real }} ratio = b.im / b.re, size = b.re + b.im * ratio;
    return make_{{ type }}((a.re + a.im * ratio) / size, (a.im - a.re * ratio) / size);
}

static {{ type }} sqrt_{{ type }}({{ type }} a) {
    if (isinf(a.im)) return make_{{ type }}(INFINITY, a.im);
    const {{ real }} large = sqrt(fabs(a.re) / 2 + hypot(a.re / 2, a.im / 2));
    const {{ real }} small = large == 0 ? 0 : fabs(a.im) / (2 * large);
    return make_{{ type }}(a.re < 0 ? small : large, copysign(a.re < 0 ? large : small, a.im));
}
{{ "#endif" if loop.last }}
% endfor
