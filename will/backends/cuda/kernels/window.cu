// A window sliding over (N, H, W, C) images. Given: CHANNELS, and for ROW_ and COLUMN_ the fields
// of layers.window.Slide. A `position` counts the window's stops, over the whole batch.
constexpr int PIXELS = ROW_LENGTH * COLUMN_LENGTH;
constexpr int POSITIONS = ROW_STEPS * COLUMN_STEPS;
constexpr int PLACES = ROW_SIZE * COLUMN_SIZE;

INLINE int larger(int a, int b) { return a > b ? a : b; }
INLINE int smaller(int a, int b) { return a < b ? a : b; }

// The pixel under one place of the window, or -1 in the padding.
INLINE int64 pixel_under(int64 position, int place) {
    int stop = int(position % POSITIONS);
    int row = stop / COLUMN_STEPS * ROW_STRIDE + place / COLUMN_SIZE * ROW_DILATION - ROW_BEFORE;
    int column =
        stop % COLUMN_STEPS * COLUMN_STRIDE + place % COLUMN_SIZE * COLUMN_DILATION - COLUMN_BEFORE;
    if (row < 0 || row >= ROW_LENGTH || column < 0 || column >= COLUMN_LENGTH) return -1;
    return position / POSITIONS * PIXELS + row * COLUMN_LENGTH + column;
}

// The inverse: the sum of term(position, place) over all that lie on a pixel.
template <class Term> INLINE real sum_over_windows(int64 pixel, Term term) {
    int at = int(pixel % PIXELS);
    int row = at / COLUMN_LENGTH + ROW_BEFORE, column = at % COLUMN_LENGTH + COLUMN_BEFORE;
    int first_down = larger(row - ROW_REACH + ROW_STRIDE, 0) / ROW_STRIDE;
    int last_down = smaller(row / ROW_STRIDE, ROW_STEPS - 1);
    int first_across = larger(column - COLUMN_REACH + COLUMN_STRIDE, 0) / COLUMN_STRIDE;
    int last_across = smaller(column / COLUMN_STRIDE, COLUMN_STEPS - 1);
    real sum = 0;
    for (int down = first_down; down <= last_down; down++)
        for (int across = first_across; across <= last_across; across++) {
            int below = row - down * ROW_STRIDE, right = column - across * COLUMN_STRIDE;
            if (below % ROW_DILATION || right % COLUMN_DILATION) continue;
            sum += term(pixel / PIXELS * POSITIONS + down * COLUMN_STEPS + across,
                        below / ROW_DILATION * COLUMN_SIZE + right / COLUMN_DILATION);
        }
    return sum;
}
