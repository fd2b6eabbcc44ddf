// dim3, and float4 with its kin.
#pragma once

struct dim3 {
    unsigned x, y, z;
    CHIPLESS_BOTH constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

template <class T, unsigned N> struct HIP_vector_type;
template <class T> struct HIP_vector_type<T, 1> { T x; };
template <class T> struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> { T x, y; };
template <class T> struct HIP_vector_type<T, 3> { T x, y, z; };
template <class T> struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> { T x, y, z, w; };

namespace chipless {
// A parameter of this type takes no part in deducing T, so that atomicAdd(&total, 1) works for any total.
template <class T> struct Same { using type = T; };
template <class T> using same = typename Same<T>::type;

template <unsigned N, class T> CHIPLESS_BOTH HIP_vector_type<T, N> splat(T value) {
    HIP_vector_type<T, N> all;
    all.x = value;
    if constexpr (N > 1) all.y = value;
    if constexpr (N > 2) all.z = value;
    if constexpr (N > 3) all.w = value;
    return all;
}
}  // namespace chipless

#define CHIPLESS_VECTOR HIP_vector_type<T, N>
#define CHIPLESS_FOR_VECTORS template <class T, unsigned N> CHIPLESS_BOTH
#define CHIPLESS_OPERATOR(op)                                                                                       \
    CHIPLESS_FOR_VECTORS CHIPLESS_VECTOR& operator op##=(CHIPLESS_VECTOR& a, CHIPLESS_VECTOR b) {                   \
        a.x op## = b.x;                                                                                             \
        if constexpr (N > 1) a.y op## = b.y;                                                                        \
        if constexpr (N > 2) a.z op## = b.z;                                                                        \
        if constexpr (N > 3) a.w op## = b.w;                                                                        \
        return a;                                                                                                   \
    }                                                                                                               \
    CHIPLESS_FOR_VECTORS CHIPLESS_VECTOR& operator op##=(CHIPLESS_VECTOR& a, chipless::same<T> b) {                 \
        return a op## = chipless::splat<N>(b);                                                                      \
    }                                                                                                               \
    CHIPLESS_FOR_VECTORS CHIPLESS_VECTOR operator op(CHIPLESS_VECTOR a, CHIPLESS_VECTOR b) { return a op## = b; }   \
    CHIPLESS_FOR_VECTORS CHIPLESS_VECTOR operator op(CHIPLESS_VECTOR a, chipless::same<T> b) { return a op## = b; } \
    CHIPLESS_FOR_VECTORS CHIPLESS_VECTOR operator op(chipless::same<T> a, CHIPLESS_VECTOR b) {                      \
        return chipless::splat<N>(a) op b;                                                                          \
    }
CHIPLESS_OPERATOR(+)
CHIPLESS_OPERATOR(-)
CHIPLESS_OPERATOR(*)
CHIPLESS_OPERATOR(/)
CHIPLESS_OPERATOR(&)
CHIPLESS_OPERATOR(|)
CHIPLESS_OPERATOR(^)
#undef CHIPLESS_OPERATOR
CHIPLESS_FOR_VECTORS CHIPLESS_VECTOR operator-(CHIPLESS_VECTOR a) { return a * T(-1); }

#define CHIPLESS_VECTORS(name, T)                                             \
    using name##1 = HIP_vector_type<T, 1>;                                    \
    using name##2 = HIP_vector_type<T, 2>;                                    \
    using name##3 = HIP_vector_type<T, 3>;                                    \
    using name##4 = HIP_vector_type<T, 4>;                                    \
    CHIPLESS_BOTH name##1 make_##name##1(T x) { return {x}; }                 \
    CHIPLESS_BOTH name##2 make_##name##2(T x, T y) { return {x, y}; }         \
    CHIPLESS_BOTH name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    CHIPLESS_BOTH name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CHIPLESS_VECTORS(char, char)
CHIPLESS_VECTORS(uchar, unsigned char)
CHIPLESS_VECTORS(short, short)
CHIPLESS_VECTORS(ushort, unsigned short)
CHIPLESS_VECTORS(int, int)
CHIPLESS_VECTORS(uint, unsigned)
CHIPLESS_VECTORS(long, long)
CHIPLESS_VECTORS(ulong, unsigned long)
CHIPLESS_VECTORS(longlong, long long)
CHIPLESS_VECTORS(ulonglong, unsigned long long)
CHIPLESS_VECTORS(float, float)
CHIPLESS_VECTORS(double, double)
#undef CHIPLESS_VECTORS
