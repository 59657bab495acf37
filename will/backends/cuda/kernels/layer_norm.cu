// Layer norm. Given: WIDTH, EPSILON and warp.cu. A warp takes a token, a lane every 32nd channel.
#define FOR_EACH_CHANNEL(c, i) for (int c = i % WARP; c < WIDTH; c += WARP)

// `statistics` gets each token's mean, and 1 / its standard deviation.
KERNEL layer_norm(const real* xs, const real* weight, const real* bias, real* statistics, real* ys,
                  int64 tokens) {
    FOR_EACH(i, tokens * WARP) {
        int64 token = i / WARP;
        const real* x = xs + token * WIDTH;
        real sum = 0, squares = 0;
        FOR_EACH_CHANNEL(c, i) sum += x[c];
        real mean = warp_sum(sum) / WIDTH;
        FOR_EACH_CHANNEL(c, i) squares += (x[c] - mean) * (x[c] - mean);
        real inverse = 1 / sqrt(warp_sum(squares) / WIDTH + EPSILON);
        FOR_EACH_CHANNEL(c, i)
            ys[token * WIDTH + c] = (x[c] - mean) * inverse * weight[c] + bias[c];
        if (i % WARP == 0) statistics[2 * token] = mean, statistics[2 * token + 1] = inverse;
    }
}

INLINE real normal(const real* x, const real* statistics, int64 at) {
    return (x[at] - statistics[at / WIDTH * 2]) * statistics[at / WIDTH * 2 + 1];
}

KERNEL layer_norm_backward(const real* x, const real* statistics, const real* dy,
                           const real* weight, real* dx, int add, int64 tokens) {
    FOR_EACH(i, tokens * WARP) {
        int64 token = i / WARP, first = token * WIDTH;
        real offset = 0, tilt = 0;
        FOR_EACH_CHANNEL(c, i) {
            offset += dy[first + c] * weight[c];
            tilt += dy[first + c] * weight[c] * normal(x, statistics, first + c);
        }
        offset = warp_sum(offset) / WIDTH, tilt = warp_sum(tilt) / WIDTH;
        FOR_EACH_CHANNEL(c, i) {
            real along = normal(x, statistics, first + c) * tilt;
            real centred = dy[first + c] * weight[c] - offset - along;
            put(dx + first + c, centred * statistics[2 * token + 1], add);
        }
    }
}

// The parts of the gradients of weight and bias (see sums.cu).
KERNEL layer_norm_parts(const real* x, const real* statistics, const real* dy, double* of_weight,
                        double* of_bias, int64 threads, int64 count) {
    FOR_EACH(thread, threads) {
        double weight = 0, bias = 0;
        for (int64 i = thread; i < count; i += threads)
            weight += dy[i] * normal(x, statistics, i), bias += dy[i];
        of_weight[thread] = weight, of_bias[thread] = bias;
    }
}
