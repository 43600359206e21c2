// These are the boundary rules. The device has `held` elements of an axis, and positions count from
// the first of them. On that scale, the whole array runs from `low` to `high`.
typedef struct { int first, held, low, high; } cls_axis;

enum { CLS_REFLECT, CLS_MIRROR, CLS_NEAREST, CLS_WRAP, CLS_CONSTANT };

static int cls_inside(int p, cls_axis axis) { return p >= axis.low && p < axis.high; }

// This returns the position to read for `p`. Only a `far` window is longer than the array.
static int cls_fold(int p, cls_axis axis, int mode, int far) {
    const int n = axis.high - axis.low;
    const int period = mode == CLS_WRAP ? n : mode == CLS_MIRROR ? max(2 * n - 2, 1) : 2 * n;
    const int is_held = p >= 0 && p < axis.held;
    if (far && !is_held && mode != CLS_NEAREST && mode != CLS_CONSTANT)
        p = ((p - axis.low) % period + period) % period + axis.low;
    const int skip = mode == CLS_MIRROR;
    if (mode == CLS_WRAP)
        p = p < 0 ? p + n : p >= axis.held ? p - n : p;
    else if (mode == CLS_REFLECT || mode == CLS_MIRROR)
        p = p < axis.low ? 2 * axis.low - 1 + skip - p
          : p >= axis.high ? 2 * axis.high - 1 - skip - p : p;
    // This is the rule `nearest`. It also keeps a run's rows in bounds if they are past the region.
    return clamp(p, 0, axis.held - 1);
}
