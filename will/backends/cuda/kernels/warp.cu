// Sums and maxima over the 32 lanes of a warp. Every lane must call, and gets the result.
constexpr int WARP = 32;

template <class Number> INLINE Number warp_sum(Number value) {
    for (int distance = WARP / 2; distance; distance /= 2)
        value += __shfl_xor_sync(0xFFFFFFFFu, value, distance);
    return value;
}

INLINE real warp_maximum(real value) {
    for (int distance = WARP / 2; distance; distance /= 2)
        value = maximum(value, __shfl_xor_sync(0xFFFFFFFFu, value, distance));
    return value;
}
