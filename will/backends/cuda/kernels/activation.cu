// Bias and activation in one pass. Given: WIDTH, the length of the bias; and `value` and `slope`,
// generated from the op's own formulas. `bias` may be null, and x may be y.
KERNEL activate(const real* x, const real* bias, real* y, int64 count) {
    FOR_EACH(i, count) y[i] = value(bias ? x[i] + bias[i % WIDTH] : x[i]);
}

// The gradient at x, and the parts of the bias's gradient (see sums.cu). Either may be null.
KERNEL activate_backward(const real* x, const real* bias, const real* y, const real* dy, real* dx,
                         int add, double* parts, int64 threads, int64 count) {
    FOR_EACH(thread, threads) {
        real shift = bias ? bias[thread % WIDTH] : 0;
        double sum = 0;
        for (int64 i = thread; i < count; i += threads) {
            real gradient = dy[i] * slope(x[i] + shift, y[i]);
            if (dx) put(dx + i, gradient, add);
            if (parts) sum += gradient;
        }
        if (parts) parts[thread] = sum;
    }
}
