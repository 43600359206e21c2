{# A group takes a square of pixels in `lanes` slices. For a few angles at a time, it copies the strip
   of the detector that the square lies under to local memory. #}
% include "base.cl"

typedef {{ real }} real;
typedef {{ real }}{{ lanes if lanes > 1 }} lanes;
typedef struct { int slices, rows, columns, top, left, radius, angles, width, first, last; } geometry;

#define SIDE {{ side }}
#define ANGLES {{ angles }}
#define STRIP {{ strip }}
#define PIXELS (SIDE * SIDE / {{ group }})
// Neighbouring work-items take a patch of 8 by 4 pixels, and so read few different elements.
#define COLUMN(n) ((n) % 8 + (n) / 32 % 4 * 8)
#define ROW(n) ((n) / 8 % 4 + (n) / 128 * 4)

__kernel __attribute__((reqd_work_group_size({{ group }}, 1, 1))) void backproject(
    const geometry g, __global real *restrict out, __global const real *restrict in,
    __global const real *restrict directions, const real centre
) {
    __local lanes strips[ANGLES * STRIP];
    // These are the cosine, the sine, and the fraction and the whole part of the square's position.
    __local {{ real }}4 lines[ANGLES];
    const int item = get_local_id(0), slice = get_global_id(2) * {{ lanes }};
    const int left = get_global_id(0) / {{ group }} * SIDE, top = get_global_id(1) * SIDE;
    const int x = g.left + left + SIDE / 2 - g.radius, y = g.top + top + SIDE / 2 - g.radius;
% if circle
    const long gap_x = max((int)abs(x) - SIDE / 2, 0), gap_y = max((int)abs(y) - SIDE / 2, 0);
    const int angles = gap_x * gap_x + gap_y * gap_y > (long)g.radius * g.radius ? 0 : g.angles;
% else
    const int angles = g.angles;
% endif

    lanes sums[PIXELS];
    for (int p = 0; p < PIXELS; p++) sums[p] = 0;
    for (int done = 0; done < angles; done += ANGLES) {
        const int count = min(ANGLES, angles - done);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int a = item; a < count; a += {{ group }}) {
            const real cosine = directions[2 * (done + a)], sine = directions[2 * (done + a) + 1];
            // With whole numbers taken out first, the position keeps all its digits.
            const real along = rint(x * cosine), down = rint(y * sine), axis = rint(centre);
            const real rest = fma(x, cosine, -along) - fma(y, sine, -down) + (centre - axis);
            const real middle = axis + along - down + rint(rest);
            lines[a] = ({{ real }}4)(cosine, sine, rest - rint(rest), middle);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int n = item; n < count * STRIP; n += {{ group }}) {
            const int at = (int)lines[n / STRIP].w + n % STRIP - STRIP / 2;
            lanes values = 0;
            if (at >= 0 && at < g.width) {
% for lane in range(lanes)
                values{{ ".s%d" % lane if lanes > 1 }} = in[(min(slice + {{ lane }}, g.slices - 1) * g.angles + done + n / STRIP) * g.width + at];
% endfor
            }
            strips[n] = values;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int a = 0; a < count; a++) {
            const {{ real }}4 line = lines[a];
            const real low = g.first - line.w, high = g.last - line.w;
            _Pragma("unroll") for (int p = 0; p < PIXELS; p++) {
                const int n = item + p * {{ group }};
                const real t = fma((real)(COLUMN(n) - SIDE / 2), line.x, fma((real)(SIDE / 2 - ROW(n)), line.y, line.z));
                const real knot = {{ "floor(t)" if order else "ceil(t - 0.5f)" }}, f = t - knot;
                const real counts = t >= low && t <= high ? 1 : 0;
                __local const lanes *taps = strips + a * STRIP + STRIP / 2 + (int)knot;
% if order == 0
                sums[p] = fma(taps[0], (lanes)counts, sums[p]);
% elif order == 1
                const real later = f * counts;
                sums[p] = fma(taps[1], (lanes)later, fma(taps[0], (lanes)(counts - later), sums[p]));
% else
                const real e = 1 - f;
                const lanes outer = taps[-1] * (e * e * e) + taps[2] * (f * f * f);
                const lanes inner = taps[0] * (4 + f * f * (3 * f - 6)) + taps[1] * (4 + e * e * (3 * e - 6));
                sums[p] = fma(outer + inner, (lanes)(counts / 6), sums[p]);
% endif
            }
        }
    }

    _Pragma("unroll") for (int p = 0; p < PIXELS; p++) {
        const int n = item + p * {{ group }}, row = top + ROW(n), column = left + COLUMN(n);
        if (row >= g.rows || column >= g.columns) continue;
% if circle
        const long across = x - SIDE / 2 + COLUMN(n), down = y - SIDE / 2 + ROW(n);
        if (across * across + down * down > (long)g.radius * g.radius) sums[p] = 0;
% endif
% for lane in range(lanes)
        if (slice + {{ lane }} < g.slices)
            out[((slice + {{ lane }}) * g.rows + row) * g.columns + column] = sums[p]{{ ".s%d" % lane if lanes > 1 }};
% endfor
    }
}
