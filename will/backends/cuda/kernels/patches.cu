// Turns a convolution into a matrix product. Given: GROUPS, and window.cu.
// Patches are (position, group, place in the window, channel of the group).
constexpr int READS = CHANNELS / GROUPS;

KERNEL gather_patches(const real* x, real* patches, int64 count) {
    FOR_EACH(i, count) {
        int at = int(i % (PLACES * CHANNELS));
        int channel = at / (PLACES * READS) * READS + at % READS;
        int64 pixel = pixel_under(i / (PLACES * CHANNELS), at / READS % PLACES);
        patches[i] = pixel < 0 ? 0 : x[pixel * CHANNELS + channel];
    }
}

// The transpose. Each value collects its own terms, so no two threads write to one place.
KERNEL scatter_patches(const real* patches, real* dx, int add, int64 count) {
    FOR_EACH(i, count) {
        int channel = int(i % CHANNELS);
        real sum = sum_over_windows(i / CHANNELS, [=](int64 position, int place) {
            int64 group = position * GROUPS + channel / READS;
            return patches[(group * PLACES + place) * READS + channel % READS];
        });
        put(dx + i, sum, add);
    }
}
