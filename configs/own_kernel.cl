// An ordinary per-element kernel. It gives shot noise a spread of 1 at every brightness.
__kernel void anscombe(__global const float *counts, __global float *out, float gain) {
    size_t i = get_global_id(0);
    out[i] = 2.0f * sqrt(fmax(counts[i] / gain, 0.0f) + 0.375f);
}

// A kernel with a halo. It averages the neighbours of like value, so edges stay sharp.
__kernel void bilateral(__global const float *x, __global float *out, float spread) {
    float centre = CLS_AT(x, 0, 0, 0);
    float total = 0.0f, weights = 0.0f;
    for (int dy = -2; dy <= 2; dy++) {
        for (int dx = -2; dx <= 2; dx++) {
            float neighbour = CLS_AT(x, 0, dy, dx);
            float difference = (neighbour - centre) / spread;
            float weight = exp(-0.5f * difference * difference);
            total += weight * neighbour;
            weights += weight;
        }
    }
    out[get_global_id(0)] = total / weights;
}
