// Where the chip's threads differ from the host's processor. riscv.py turns a kernel's instructions into these calls.
#pragma once

#define CHIPLESS_HELPER extern "C" inline

CHIPLESS_HELPER void chipless_fence() {
#ifdef ARCH_BLACKHOLE
    chipless::model::invalidate_l1_cache();
#endif
}

// The operations are those of semaphores.py. Memory that is not L1 is the thread's own.
CHIPLESS_HELPER uint32_t chipless_update(uint32_t operation, uint32_t* word, uint32_t b) {
    if (!(uint64_t(word) >> 32)) return chipless::model::atomic_update(operation, word, b);
    const uint32_t a = *word;
    const bool less = int32_t(a) < int32_t(b);
    const uint32_t results[] = {b, a + b, a - b, a & b, a | b, a ^ b, less ? b : a, less ? a : b,
                                a < b ? b : a, a < b ? a : b, ~(a & b)};
    return *word = results[operation], a;
}

CHIPLESS_HELPER void chipless_before_exchange(void* word) {
    constexpr uint32_t COMPARE_AND_EXCHANGE = 11;
    if (!(uint64_t(word) >> 32)) chipless::model::atomic_update(COMPARE_AND_EXCHANGE, word, 0u);
}

// On the chip, a uint32_t times a size_t has the type of the first. Here it has 64 bits.
namespace chipless {
template <class A, class B>
concept WordAndSize = (std::is_same_v<A, uint32_t> && std::is_same_v<B, size_t>) ||
                      (std::is_same_v<A, size_t> && std::is_same_v<B, uint32_t>);
}
namespace std {
template <class A, chipless::WordAndSize<A> B> constexpr size_t min(A a, B b) { return b < a ? b : a; }
template <class A, chipless::WordAndSize<A> B> constexpr size_t max(A a, B b) { return a < b ? b : a; }
}  // namespace std
