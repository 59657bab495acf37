// Does to a batch what will/data/augmentation does, with its draws: a row of doubles for each sample.
// Given: random.cu; HEIGHT, WIDTH and CHANNELS; the types `stored` and `value`; CROPS and WARPS.
constexpr int64 SIZE = int64(HEIGHT) * WIDTH * CHANNELS;

struct Moves {
    double mirrors, upends, transposes, top, left, height, width, down, across, cosine, sine;
};

template <class T> INLINE T clip(T a, T low, T high) { return a < low ? low : a > high ? high : a; }
INLINE value blend(value first, value second, float weight) {
    return (second - first) * weight + first;
}

// One channel of one image. Each step reads the one before, so nothing is stored in between.
struct Plane {
    const stored* pixels;
    const Moves& moves;

    INLINE value flipped(int y, int x) const {
        int row = moves.transposes ? x : y, column = moves.transposes ? y : x;
        if (moves.upends) row = HEIGHT - 1 - row;
        if (moves.mirrors) column = WIDTH - 1 - column;
        return pixels[(int64(row) * WIDTH + column) * CHANNELS];
    }

    INLINE value cropped(int y, int x) const {
        if (y < 0 || y >= HEIGHT || x < 0 || x >= WIDTH) return 0;
        if (!CROPS) return flipped(y, x);
        double row = clip(moves.top * HEIGHT + moves.height * (y + 0.5) - 0.5, 0.0, HEIGHT - 1.0);
        double column = clip(moves.left * WIDTH + moves.width * (x + 0.5) - 0.5, 0.0, WIDTH - 1.0);
        int top = int(row), bottom = top + (top < HEIGHT - 1);
        int left = int(column), right = left + (left < WIDTH - 1);
        float down = float(row - top), across = float(column - left);
        return blend(blend(flipped(top, left), flipped(top, right), across),
                     blend(flipped(bottom, left), flipped(bottom, right), across), down);
    }

    INLINE value warped(int y, int x) const {
        if (!WARPS) return cropped(y + int(moves.down), x + int(moves.across));
        float middle = (HEIGHT - 1) / 2.0f, centre = (WIDTH - 1) / 2.0f;
        float cosine = float(moves.cosine), sine = float(moves.sine);
        float down = y + (float(moves.down) - middle), across = x + (float(moves.across) - centre);
        // Places count from 1, as on the host. __fmul_rn is never fused, so they round as there.
        float row = __fmul_rn(cosine, down) + (middle + 1) + __fmul_rn(sine, across);
        float column = centre + 1 - __fmul_rn(sine, down) + __fmul_rn(cosine, across);
        row = clip(row, 0.0f, HEIGHT + 1.0f), column = clip(column, 0.0f, WIDTH + 1.0f);
        int bottom = int(row), right = int(column);
        return blend(blend(cropped(bottom - 1, right - 1), cropped(bottom - 1, right), column - right),
                     blend(cropped(bottom, right - 1), cropped(bottom, right), column - right),
                     row - bottom);
    }
};

KERNEL move_images(const stored* images, const double* draws, value* moved, int64 count) {
    FOR_EACH(i, count) {
        int64 sample = i / SIZE, pixel = i % SIZE / CHANNELS;
        Plane plane{images + sample * SIZE + i % CHANNELS, ((const Moves*)draws)[sample]};
        moved[i] = plane.warped(int(pixel / WIDTH), int(pixel % WIDTH));
    }
}

// A row of draws: the sample's key, then each channel's brightness, then each one's contrast.
KERNEL jitter_images(const stored* images, const double* draws, unsigned salt, float noise_scale,
                     int unit, value* jittered, int64 count) {
    FOR_EACH(i, count) {
        const double* own = draws + i / SIZE * (1 + 2 * CHANNELS);
        unsigned bits = random_bits(unsigned(i % SIZE / 2), salt, unsigned(own[0]), salt);
        value result = value(images[i]) + short(i % SIZE % 2 ? bits >> 16 : bits) * noise_scale;
        result += value(own[1 + i % CHANNELS]);
        result *= value(own[1 + CHANNELS + i % CHANNELS]);
        jittered[i] = unit == 1 ? result : clip(result, value(0), value(unit));
    }
}

// A row of draws: the square's top and left.
KERNEL cut_out(real* images, const double* draws, int64 side, int64 count) {
    FOR_EACH(i, count) {
        int64 pixel = i % SIZE / CHANNELS;
        int64 down = pixel / WIDTH - int64(draws[i / SIZE * 2]);
        int64 across = pixel % WIDTH - int64(draws[i / SIZE * 2 + 1]);
        if (0 <= down && down < side && 0 <= across && across < side) images[i] = 0;
    }
}
