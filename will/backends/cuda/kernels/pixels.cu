// Softmax for each pixel, and the sums of PixelCost. Given: WIDTH, HEIGHT, CLASSES and warp.cu.
// `lengths` is null unless the samples are padded.
#define FOR_EACH_CLASS(c) for (int c = 0; c < CLASSES; c++)

// Kept apart, since a large peak would round the logarithm away.
struct Normaliser {
    real peak, log_sum;

    INLINE real log_of(real logit) const { return logit - peak - log_sum; }
};

INLINE Normaliser normaliser_of(const real* logits) {
    real peak = -INFINITE, sum = 0;
    FOR_EACH_CLASS(c) peak = maximum(peak, logits[c]);
    FOR_EACH_CLASS(c) sum += exp(logits[c] - peak);
    return {peak, log(sum)};
}

INLINE bool is_real(const int64* lengths, int64 pixel) {
    return !lengths || pixel % WIDTH < lengths[pixel / WIDTH / HEIGHT];
}

KERNEL pixel_softmax(const real* x, const int64* lengths, real* a, int64 pixels) {
    FOR_EACH(i, pixels) {
        Normaliser own = normaliser_of(x + i * CLASSES);
        FOR_EACH_CLASS(c)
            a[i * CLASSES + c] = is_real(lengths, i) ? exp(own.log_of(x[i * CLASSES + c])) : 0;
    }
}

KERNEL normalise(const real* x, real* normalisers, int64 pixels) {
    FOR_EACH(i, pixels) ((Normaliser*)normalisers)[i] = normaliser_of(x + i * CLASSES);
}

// One class of one pixel. `a` is 0 if the pixel does not count, and NaN if its id is no class.
struct Scored {
    real log_a, a;
    bool y;

    INLINE Scored(const real* normalisers, const real* x, const real* ids, const int64* lengths,
                  int64 pixel, int c) {
        real id = is_real(lengths, pixel) ? ids[pixel] : -1;
        log_a = ((const Normaliser*)normalisers)[pixel].log_of(x[pixel * CLASSES + c]);
        a = !(id >= 0) ? 0 : id < CLASSES && id == floor(id) ? exp(log_a) : NOT_A_NUMBER;
        y = id == c;
    }

    INLINE real by_log_a(const real* slopes) const {
        return a * slopes[2 * CLASSES] + (y ? a * slopes[CLASSES] - slopes[0] : 0);
    }
};

// A warp takes one class of one row.
KERNEL class_sums(const real* normalisers, const real* x, const real* ids, const int64* lengths,
                  real* sums, int64 warps) {
    FOR_EACH(i, warps * WARP) {
        int64 row = i / WARP / CLASSES;
        int c = int(i / WARP % CLASSES);
        real terms[4] = {};
        for (int64 pixel = row * WIDTH + i % WARP; pixel < (row + 1) * WIDTH; pixel += WARP) {
            Scored own(normalisers, x, ids, lengths, pixel, c);
            if (own.y) terms[0] -= own.log_a, terms[1] += own.a, terms[3] += 1;
            terms[2] += own.a;
        }
        for (int kind = 0; kind < 4; kind++) {
            real sum = warp_sum(terms[kind]);
            if (i % WARP == 0) sums[(row * 4 + kind) * CLASSES + c] = sum;
        }
    }
}

KERNEL logit_gradients(const real* normalisers, const real* x, const real* ids, const int64* lengths,
                       const real* all_slopes, real* dx, int add, int64 pixels) {
    FOR_EACH(i, pixels) {
        const real* slopes = all_slopes + i / WIDTH / HEIGHT * 3 * CLASSES;
        real total = 0;
        FOR_EACH_CLASS(c) total += Scored(normalisers, x, ids, lengths, i, c).by_log_a(slopes + c);
        FOR_EACH_CLASS(c) {
            Scored own(normalisers, x, ids, lengths, i, c);
            put(dx + i * CLASSES + c, own.by_log_a(slopes + c) - own.a * total, add);
        }
    }
}
