// Stands before every kernel, behind the definition of `real`.
// No kernel uses atomics or depends on the order of its threads, so each run gives the same bits.
typedef long long int64;

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define INFINITE real(__int_as_float(0x7F800000))
#define NOT_A_NUMBER real(__int_as_float(0x7FC00000))

#define FOR_EACH(i, count) \
    for (int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x; i < (count); \
         i += int64(gridDim.x) * blockDim.x)

// Unlike fmax and fmin, these let NaN pass, as numpy does.
INLINE real maximum(real a, real b) { return a > b || a != a ? a : b; }
INLINE real minimum(real a, real b) { return a < b || a != a ? a : b; }
INLINE real sign(real a) { return a != a ? a : real((a > 0) - (a < 0)); }

// A gradient is written, or added to the one that another reader of the value has left.
INLINE void put(real* gradient, real value, int add) { *gradient = add ? *gradient + value : value; }
