// Given: window.cu. The first maximum wins a tie, and the first NaN beats every number.
KERNEL max_pool(const real* x, real* y, int* winners, int64 count) {
    FOR_EACH(i, count) {
        real best = -INFINITE;
        int winner = 0;
        for (int place = 0; place < PLACES; place++) {
            int64 pixel = pixel_under(i / CHANNELS, place);
            if (pixel < 0) continue;
            real value = x[pixel * CHANNELS + i % CHANNELS];
            if (value > best || (value != value && best == best)) best = value, winner = place;
        }
        y[i] = best;
        if (winners) winners[i] = winner;
    }
}

KERNEL max_pool_backward(const real* dy, const int* winners, real* dx, int add, int64 count) {
    FOR_EACH(i, count) {
        real sum = sum_over_windows(i / CHANNELS, [=](int64 position, int place) {
            int64 at = position * CHANNELS + i % CHANNELS;
            return winners[at] == place ? dy[at] : real(0);
        });
        put(dx + i, sum, add);
    }
}
