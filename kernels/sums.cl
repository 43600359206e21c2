{# This sum of `real` also collects its rounding errors, so that it does not drift. #}
static {{ real }}2 added({{ real }}2 sum, {{ real }} x) {
    const {{ real }} total = sum.x + x, back = total - sum.x;
    return ({{ real }}2)(total, sum.y + ((sum.x - (total - back)) + (x - back)));
}

static {{ real }} rounded({{ real }}2 sum) { return isfinite(sum.x) ? sum.x + sum.y : sum.x; }
