// The second half of summing each channel over a batch. In the first, each of `threads` threads,
// a multiple of `width`, took every threads-th value, all of one channel, and left a part.
// Here a warp adds up one channel's parts. Either result may be null.
KERNEL sum_parts(const double* parts, int64 threads, int64 width, double* sums, real* rounded) {
    FOR_EACH(i, width * WARP) {
        int64 channel = i / WARP, lane = i % WARP;
        double sum = 0;
        for (int64 at = lane * width + channel; at < threads; at += WARP * width) sum += parts[at];
        sum = warp_sum(sum);
        if (lane == 0 && sums) sums[channel] = sum;
        if (lane == 0 && rounded) rounded[channel] = real(sum);
    }
}
