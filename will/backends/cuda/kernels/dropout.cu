// Draws the bits that will/noise.py defines. The backward pass is the same kernel, on dy.
INLINE unsigned mix(unsigned bits) {
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
    return bits ^ (bits >> 16);
}

// `first` is the place of x[0] in the whole batch of all replicas.
KERNEL dropout(const real* x, real* y, int add, const unsigned* rng_key, unsigned salt, unsigned cut,
               real kept_share, int64 first, int64 count) {
    FOR_EACH(i, count) {
        unsigned bits = mix(mix(unsigned(first + i) + rng_key[0]) ^ (rng_key[1] + salt));
        put(y + i, x[i] * real(bits >= cut) / kept_share, add);
    }
}
