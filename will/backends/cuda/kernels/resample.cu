// Resizing, or its gradient: each new value is a weighted sum over a small window of old ones.
// Given: OLD_HEIGHT, OLD_WIDTH, HEIGHT, WIDTH, CHANNELS, TAPS_DOWN and TAPS_ACROSS.
KERNEL resample(const real* old, const int64* tops, const real* down, const int64* lefts,
                const real* across, real* result, int add, int64 count) {
    FOR_EACH(i, count) {
        int64 pixel = i / CHANNELS, row = pixel / WIDTH % HEIGHT, column = pixel % WIDTH;
        int64 corner = (pixel / WIDTH / HEIGHT * OLD_HEIGHT + tops[row]) * OLD_WIDTH + lefts[column];
        real sum = 0;
        for (int r = 0; r < TAPS_DOWN; r++) {
            const real* line = old + (corner + int64(r) * OLD_WIDTH) * CHANNELS + i % CHANNELS;
            real part = 0;
            for (int c = 0; c < TAPS_ACROSS; c++)
                part += across[column * TAPS_ACROSS + c] * line[c * CHANNELS];
            sum += down[row * TAPS_DOWN + r] * part;
        }
        put(result + i, sum, add);
    }
}
