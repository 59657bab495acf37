// What CUDA gives a kernel, for the host. It includes nothing that is slow to compile.
#define __global__
#define __device__
#define __forceinline__ inline

struct Index { unsigned x; };
static thread_local Index blockIdx, threadIdx, blockDim, gridDim;

#define MATHS(name) \
    static inline float name(float x) { return __builtin_##name##f(x); } \
    static inline double name(double x) { return __builtin_##name(x); }
MATHS(sqrt) MATHS(exp) MATHS(expm1) MATHS(log) MATHS(log1p) MATHS(tanh)
MATHS(sin) MATHS(cos) MATHS(erf) MATHS(fabs) MATHS(floor)
static inline float pow(float x, float y) { return __builtin_powf(x, y); }
static inline double pow(double x, double y) { return __builtin_pow(x, y); }
static inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

static thread_local void (*shim_thread)(void**);
static thread_local void** shim_arguments;

// Threads run last to first, which shows up a kernel that counts on their order.
#ifndef SHUFFLES
static void shim_block() {
    for (threadIdx.x = blockDim.x; threadIdx.x--;) shim_thread(shim_arguments);
}
#else
// The 32 lanes of a warp are coroutines, which hand over to each other at every shuffle.
#include <ucontext.h>
static thread_local ucontext_t shim_scheduler, shim_lanes[32];
static thread_local char shim_stacks[32][1 << 15];
static thread_local double shim_offered[32], shim_agreed[32];
static thread_local unsigned shim_waiting;

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int distance) {
    if (mask != 0xFFFFFFFFu) __builtin_trap();
    unsigned lane = threadIdx.x % 32;
    shim_offered[lane] = value;
    shim_waiting++;
    swapcontext(&shim_lanes[lane], &shim_scheduler);
    return (T)shim_agreed[lane ^ distance];
}

static void shim_block() {
    for (unsigned first = 0; first < blockDim.x; first += 32) {
        for (int lane = 0; lane < 32; lane++) {
            getcontext(&shim_lanes[lane]);
            shim_lanes[lane].uc_stack = {shim_stacks[lane], 0, sizeof shim_stacks[lane]};
            shim_lanes[lane].uc_link = &shim_scheduler;
            makecontext(&shim_lanes[lane], [] { shim_thread(shim_arguments); }, 0);
        }
        do {
            shim_waiting = 0;
            for (int lane = 32; lane--;) {
                threadIdx.x = first + lane;
                swapcontext(&shim_scheduler, &shim_lanes[lane]);
            }
            if (shim_waiting % 32) __builtin_trap();  // some lanes left while others shuffle
            __builtin_memcpy(shim_agreed, shim_offered, sizeof shim_agreed);
        } while (shim_waiting);
    }
}
#endif

template <unsigned... Places> struct ShimPlaces {};
template <class... Types, unsigned... Places>
static void shim_call(void (*kernel)(Types...), void** arguments, ShimPlaces<Places...>) {
    kernel(*(Types*)arguments[Places]...);
}
template <class... Types> static void shim_call(void (*kernel)(Types...), void** arguments) {
    shim_call(kernel, arguments, ShimPlaces<__integer_pack(sizeof...(Types))...>{});
}
template <class... Types> static const char* shim_types(void (*)(Types...)) {
    return __PRETTY_FUNCTION__;
}

#define EXPORT(kernel) \
    extern "C" const char* types_of_##kernel() { return shim_types(kernel); } \
    extern "C" void launch_##kernel(unsigned blocks, unsigned threads, void** arguments) { \
        gridDim.x = blocks, blockDim.x = threads, shim_arguments = arguments; \
        shim_thread = [](void** all) { shim_call(kernel, all); }; \
        for (blockIdx.x = blocks; blockIdx.x--;) shim_block(); \
    }
