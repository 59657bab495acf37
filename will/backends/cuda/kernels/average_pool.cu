// Given: window.cu; DIVIDES, false for a plain sum; and COUNTS_PADDING.
// `collect` pools and `spread` is its transpose: each is the other's backward pass.
INLINE int places_counted(int start, int size, int before, int length, int after) {
    if (COUNTS_PADDING) return smaller(start + size, before + length + after) - start;
    return smaller(start + size, before + length) - larger(start, before);
}

INLINE real divisor(int64 position) {
    if (!DIVIDES) return 1;
    int stop = int(position % POSITIONS);
    int top = stop / COLUMN_STEPS * ROW_STRIDE, left = stop % COLUMN_STEPS * COLUMN_STRIDE;
    return real(places_counted(top, ROW_SIZE, ROW_BEFORE, ROW_LENGTH, ROW_AFTER) *
                places_counted(left, COLUMN_SIZE, COLUMN_BEFORE, COLUMN_LENGTH, COLUMN_AFTER));
}

KERNEL collect(const real* large, real* small, int add, int64 count) {
    FOR_EACH(i, count) {
        double sum = 0;  // a global pool adds up a whole image
        for (int place = 0; place < PLACES; place++) {
            int64 pixel = pixel_under(i / CHANNELS, place);
            if (pixel >= 0) sum += large[pixel * CHANNELS + i % CHANNELS];
        }
        put(small + i, real(sum) / divisor(i / CHANNELS), add);
    }
}

KERNEL spread(const real* small, real* large, int add, int64 count) {
    FOR_EACH(i, count) {
        real sum = sum_over_windows(i / CHANNELS, [=](int64 position, int) {
            return small[position * CHANNELS + i % CHANNELS] / divisor(position);
        });
        put(large + i, sum, add);
    }
}
