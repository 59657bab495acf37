// Softmax with cross-entropy, from the logits. Given: CLASSES, SMOOTHING and warp.cu.
// A warp takes a sample, and each lane every 32nd class.
#define FOR_EACH_CLASS(at, i) \
    for (int64 at = i / WARP * CLASSES + i % WARP; at < (i / WARP + 1) * CLASSES; at += WARP)

INLINE real smoothed(real target) { return (1 - SMOOTHING) * target + SMOOTHING / CLASSES; }

struct LogSoftmax {
    real peak, log_sum;

    INLINE LogSoftmax(const real* x, int64 i) {
        peak = -INFINITE;
        FOR_EACH_CLASS(at, i) peak = maximum(peak, x[at]);
        peak = warp_maximum(peak);
        real sum = 0;
        FOR_EACH_CLASS(at, i) sum += exp(x[at] - peak);
        log_sum = log(warp_sum(sum));
    }

    INLINE real of(real logit) const { return logit - peak - log_sum; }
};

KERNEL cross_entropy(const real* x, const real* target, real* loss, int64 samples) {
    FOR_EACH(i, samples * WARP) {
        LogSoftmax log_softmax(x, i);
        real sum = 0;
        FOR_EACH_CLASS(at, i) sum -= smoothed(target[at]) * log_softmax.of(x[at]);
        sum = warp_sum(sum);
        if (i % WARP == 0) loss[i / WARP] = sum;
    }
}

KERNEL cross_entropy_backward(const real* x, const real* target, const real* sample_weight, real* dx,
                              int add, int64 samples) {
    FOR_EACH(i, samples * WARP) {
        LogSoftmax log_softmax(x, i);
        real mass = 0;
        FOR_EACH_CLASS(at, i) mass += smoothed(target[at]);
        mass = warp_sum(mass);
        FOR_EACH_CLASS(at, i) {
            real gradient = exp(log_softmax.of(x[at])) * mass - smoothed(target[at]);
            put(dx + at, gradient * sample_weight[i / WARP], add);
        }
    }
}
