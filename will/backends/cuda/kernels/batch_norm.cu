// Given: WIDTH, the number of features; EPSILON and MOMENTUM. For `parts`, see sums.cu.
// `population` counts one feature's values over all replicas; 0 asks for the running statistics.

// Parts of the sum of x; or, given those sums, of the squared distance from the mean.
KERNEL bn_parts(const real* x, const double* sums, int64 population, double* parts, int64 threads,
                int64 count) {
    FOR_EACH(thread, threads) {
        real mean = sums ? real(sums[thread % WIDTH] / population) : 0;
        double sum = 0;
        for (int64 i = thread; i < count; i += threads) {
            double distance = x[i] - mean;
            sum += sums ? distance * distance : distance;
        }
        parts[thread] = sum;
    }
}

KERNEL bn_statistics(const double* sums, const double* squares, int64 population,
                     real* running_mean, real* running_var, real* mean, real* inverse_deviation) {
    FOR_EACH(i, WIDTH) {
        real centre = running_mean[i], variance = running_var[i];
        if (population) {
            // The squares were taken about the rounded mean, which adds its error to each of them.
            centre = real(sums[i] / population);
            double rounding = sums[i] / population - centre;
            double spread = squares[i] - population * rounding * rounding;
            variance = real(spread / population);
            running_mean[i] += MOMENTUM * (centre - running_mean[i]);
            running_var[i] += MOMENTUM * (real(spread / (population - 1)) - running_var[i]);
        }
        mean[i] = centre;
        inverse_deviation[i] = 1 / sqrt(variance + EPSILON);
    }
}

KERNEL bn_forward(const real* x, const real* mean, const real* inverse_deviation,
                  const real* weight, const real* bias, real* y, int64 count) {
    FOR_EACH(i, count) {
        int64 at = i % WIDTH;
        y[i] = (x[i] - mean[at]) * (inverse_deviation[at] * weight[at]) + bias[at];
    }
}

// Parts of the sums of dy, and of dy times the normalised x: the gradients of bias and weight.
KERNEL bn_gradient_parts(const real* x, const real* dy, const real* mean,
                         const real* inverse_deviation, double* of_bias, double* of_weight,
                         int64 threads, int64 count) {
    FOR_EACH(thread, threads) {
        int64 at = thread % WIDTH;
        double plain = 0, weighted = 0;
        for (int64 i = thread; i < count; i += threads) {
            plain += dy[i];
            weighted += dy[i] * ((x[i] - mean[at]) * inverse_deviation[at]);
        }
        of_bias[thread] = plain, of_weight[thread] = weighted;
    }
}

KERNEL bn_backward(const real* x, const real* dy, const real* mean, const real* inverse_deviation,
                   const real* weight, const double* of_bias, const double* of_weight,
                   int64 population, real* dx, int add, int64 count) {
    FOR_EACH(i, count) {
        int64 at = i % WIDTH;
        real gradient = dy[i], normal = (x[i] - mean[at]) * inverse_deviation[at];
        if (population)
            gradient -= (real(of_bias[at]) + normal * real(of_weight[at])) / real(population);
        put(dx + i, gradient * (inverse_deviation[at] * weight[at]), add);
    }
}
