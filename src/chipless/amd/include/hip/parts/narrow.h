// What __half and __hip_bfloat16 share: a class around one of the compiler's 16-bit floats, and a pair of them.
#pragma once

#define CHIPLESS_NARROW_ARITHMETIC(T, Pair, op, name)                                         \
    CHIPLESS_BOTH T operator op(T a, T b) { return T::of(a.value op b.value); }               \
    CHIPLESS_BOTH T& operator op##=(T& a, T b) { return a = a op b; }                         \
    CHIPLESS_BOTH Pair operator op(Pair a, Pair b) { return Pair::of(a.both() op b.both()); } \
    CHIPLESS_BOTH Pair& operator op##=(Pair& a, Pair b) { return a = a op b; }                \
    CHIPLESS_BOTH T __h##name(T a, T b) { return a op b; }                                    \
    CHIPLESS_BOTH Pair __h##name##2(Pair a, Pair b) { return a op b; }
#define CHIPLESS_NARROW_COMPARISON(T, op, name)                             \
    CHIPLESS_BOTH bool operator op(T a, T b) { return a.value op b.value; } \
    CHIPLESS_BOTH bool __h##name(T a, T b) { return a op b; }
#define CHIPLESS_NARROW_FUNCTION(T, Pair, name, function)                          \
    CHIPLESS_DEVICE T h##name(T a) { return function(a); }                         \
    CHIPLESS_DEVICE Pair h2##name(Pair a) { return {h##name(a.x), h##name(a.y)}; }

#define CHIPLESS_NARROW(T, Pair, Native, name, Raw, atomic)                                                        \
    struct T {                                                                                                     \
        Native value;                                                                                              \
        T() = default;                                                                                             \
        template <class From, class = char[__is_arithmetic(From) ? 1 : -1]>                                        \
        CHIPLESS_BOTH constexpr T(From from) : value(from) {}                                                      \
        CHIPLESS_BOTH operator float() const { return value; }                                                     \
        static CHIPLESS_BOTH T of(Native native) { return native; }                                                \
    };                                                                                                             \
    struct alignas(4) Pair {                                                                                       \
        typedef Native Both __attribute__((ext_vector_type(2)));                                                   \
        typedef Raw Bits __attribute__((ext_vector_type(2)));                                                      \
        T x, y;                                                                                                    \
        Pair() = default;                                                                                          \
        CHIPLESS_BOTH constexpr Pair(T x, T y) : x(x), y(y) {}                                                     \
        CHIPLESS_BOTH Both both() const { return {x.value, y.value}; }                                             \
        static CHIPLESS_BOTH Pair of(Both both) { return {T::of(both.x), T::of(both.y)}; }                         \
    };                                                                                                             \
    CHIPLESS_NARROW_ARITHMETIC(T, Pair, +, add)                                                                    \
    CHIPLESS_NARROW_ARITHMETIC(T, Pair, -, sub)                                                                    \
    CHIPLESS_NARROW_ARITHMETIC(T, Pair, *, mul)                                                                    \
    CHIPLESS_NARROW_ARITHMETIC(T, Pair, /, div)                                                                    \
    CHIPLESS_NARROW_COMPARISON(T, ==, eq)                                                                          \
    CHIPLESS_NARROW_COMPARISON(T, !=, neu)                                                                         \
    CHIPLESS_NARROW_COMPARISON(T, <, lt)                                                                           \
    CHIPLESS_NARROW_COMPARISON(T, <=, le)                                                                          \
    CHIPLESS_NARROW_COMPARISON(T, >, gt)                                                                           \
    CHIPLESS_NARROW_COMPARISON(T, >=, ge)                                                                          \
    CHIPLESS_NARROW_FUNCTION(T, Pair, sqrt, sqrtf)                                                                 \
    CHIPLESS_NARROW_FUNCTION(T, Pair, rsqrt, rsqrtf)                                                               \
    CHIPLESS_NARROW_FUNCTION(T, Pair, exp, expf)                                                                   \
    CHIPLESS_NARROW_FUNCTION(T, Pair, exp2, exp2f)                                                                 \
    CHIPLESS_NARROW_FUNCTION(T, Pair, log, logf)                                                                   \
    CHIPLESS_NARROW_FUNCTION(T, Pair, log2, log2f)                                                                 \
    CHIPLESS_NARROW_FUNCTION(T, Pair, floor, floorf)                                                               \
    CHIPLESS_NARROW_FUNCTION(T, Pair, ceil, ceilf)                                                                 \
    CHIPLESS_NARROW_FUNCTION(T, Pair, rint, rintf)                                                                 \
    CHIPLESS_NARROW_FUNCTION(T, Pair, trunc, truncf)                                                               \
    CHIPLESS_NARROW_FUNCTION(T, Pair, rcp, __frcp_rn)                                                              \
    CHIPLESS_NARROW_FUNCTION(T, Pair, sin, sinf)                                                                   \
    CHIPLESS_NARROW_FUNCTION(T, Pair, cos, cosf)                                                                   \
    CHIPLESS_BOTH T operator-(T a) { return T::of(-a.value); }                                                     \
    CHIPLESS_BOTH T __hneg(T a) { return -a; }                                                                     \
    CHIPLESS_BOTH Pair __hneg2(Pair a) { return Pair::of(-a.both()); }                                             \
    CHIPLESS_BOTH bool __hne(T a, T b) { return a < b || a > b; }                                                  \
    CHIPLESS_BOTH bool __hisnan(T a) { return a != a; }                                                            \
    CHIPLESS_BOTH T __habs(T a) { return T::of(__builtin_elementwise_abs(a.value)); }                              \
    CHIPLESS_BOTH T __hmax(T a, T b) { return T::of(__builtin_elementwise_max(a.value, b.value)); }                \
    CHIPLESS_BOTH T __hmin(T a, T b) { return T::of(__builtin_elementwise_min(a.value, b.value)); }                \
    CHIPLESS_BOTH Pair __hmax2(Pair a, Pair b) { return Pair::of(__builtin_elementwise_max(a.both(), b.both())); } \
    CHIPLESS_BOTH Pair __hmin2(Pair a, Pair b) { return Pair::of(__builtin_elementwise_min(a.both(), b.both())); } \
    CHIPLESS_BOTH T __hfma(T a, T b, T c) { return T::of(__builtin_elementwise_fma(a.value, b.value, c.value)); }  \
    CHIPLESS_BOTH Pair __hfma2(Pair a, Pair b, Pair c) {                                                           \
        return Pair::of(__builtin_elementwise_fma(a.both(), b.both(), c.both()));                                  \
    }                                                                                                              \
    CHIPLESS_BOTH T __float2##name(float x) { return x; }                                                          \
    CHIPLESS_BOTH T __float2##name##_rn(float x) { return x; }                                                     \
    CHIPLESS_BOTH T __double2##name(double x) { return x; }                                                        \
    CHIPLESS_BOTH T __int2##name##_rn(int x) { return x; }                                                         \
    CHIPLESS_BOTH float __##name##2float(T a) { return a; }                                                        \
    CHIPLESS_BOTH int __##name##2int_rz(T a) { return float(a); }                                                  \
    CHIPLESS_BOTH int __##name##2int_rn(T a) { return __builtin_rintf(a); }                                        \
    CHIPLESS_BOTH short __##name##_as_short(T a) { return __builtin_bit_cast(short, a); }                          \
    CHIPLESS_BOTH unsigned short __##name##_as_ushort(T a) { return __builtin_bit_cast(unsigned short, a); }       \
    CHIPLESS_BOTH T __short_as_##name(short bits) { return __builtin_bit_cast(T, bits); }                          \
    CHIPLESS_BOTH T __ushort_as_##name(unsigned short bits) { return __builtin_bit_cast(T, bits); }                \
    CHIPLESS_BOTH Pair make_##name##2(T x, T y) { return {x, y}; }                                                 \
    CHIPLESS_BOTH Pair __halves2##name##2(T x, T y) { return {x, y}; }                                             \
    CHIPLESS_BOTH Pair __##name##2##name##2(T x) { return {x, x}; }                                                \
    CHIPLESS_BOTH Pair __float2##name##2_rn(float x) { return {x, x}; }                                            \
    CHIPLESS_BOTH Pair __floats2##name##2_rn(float x, float y) { return {x, y}; }                                  \
    CHIPLESS_BOTH Pair __float22##name##2_rn(float2 a) { return {a.x, a.y}; }                                      \
    CHIPLESS_BOTH float2 __##name##22float2(Pair a) { return {a.x, a.y}; }                                         \
    CHIPLESS_BOTH T __low2##name(Pair a) { return a.x; }                                                           \
    CHIPLESS_BOTH T __high2##name(Pair a) { return a.y; }                                                          \
    CHIPLESS_BOTH float __low2float(Pair a) { return a.x; }                                                        \
    CHIPLESS_BOTH float __high2float(Pair a) { return a.y; }                                                       \
    CHIPLESS_DEVICE T atomicAdd(T* address, T a) { return T::of(atomicAdd(&address->value, a.value)); }            \
    CHIPLESS_DEVICE Pair atomicAdd(Pair* address, Pair a) {                                                        \
        auto old = atomic((Pair::Bits*)address, __builtin_bit_cast(Pair::Bits, a));                                \
        return __builtin_bit_cast(Pair, old);                                                                      \
    }                                                                                                              \
    CHIPLESS_DEVICE T unsafeAtomicAdd(T* address, T a) { return atomicAdd(address, a); }                           \
    CHIPLESS_DEVICE Pair unsafeAtomicAdd(Pair* address, Pair a) { return atomicAdd(address, a); }
