// Follows uninitialised device data through the kernel's own scalar code.
//
// Kernels are compiled with clang's callback-only memory sanitizer. It asks these functions where the metadata of an
// address lives: one shadow bit per bit, and one origin per four bytes. Only the running thread's stack has any, so a
// value that passes through a global is no longer followed. Locals start clean, unless local_variables.py marks them.
#pragma once
#include <stdint.h>
#include <string.h>

namespace taint {

constexpr size_t STACK_BYTES = 1 << 20;
// The shadow, the origins and the map of red zones follow the stack, each as large as it.
constexpr size_t METADATA_BYTES = 3 * STACK_BYTES;
constexpr size_t WIDEST_ACCESS = 1 << 12;

struct Metadata {
    char* shadow;
    uint32_t* origin;
};

inline char* stack;
alignas(64) inline char clean[WIDEST_ACCESS], discarded[WIDEST_ACCESS];

// The sanitizer passes the metadata of arguments and results through this. Nothing in it outlives a call's start.
struct CallState {
    static constexpr size_t WORDS = 100;

    uint64_t arguments[WORDS], result[WORDS], variadic[2 * WORDS + 1];
    uint32_t argument_origins[2 * WORDS], result_origin, spare;
};
alignas(64) inline CallState call_state;

// Which bytes of a value are uninitialised, and where they came from.
struct Unset {
    uint8_t bytes;
    uint32_t origin;

    // A byte goes by its lowest bit: bit-fields fill from there, and leave the spare high bits as they were.
    static Unset of(uint64_t shadow, uint32_t origin) {
        const uint8_t bytes = (shadow & 0x0101010101010101) * 0x0102040810204080 >> 56;
        return {bytes, bytes ? origin : 0};
    }
    static Unset of_argument(size_t index, uint64_t bits = ~0ull) {
        return of(call_state.arguments[index] & bits, call_state.argument_origins[2 * index]);
    }

    // The bits that a request's type word gains.
    uint64_t type_bits() const { return uint64_t(bytes) << 16 | uint64_t(origin) << 32; }
    uint64_t shadow() const {
        uint64_t all = 0;
        for (int byte = 0; bytes >> byte; ++byte) all |= (bytes >> byte & 1) * 0xFFull << 8 * byte;
        return all;
    }
};

inline bool tracked(const void* address, size_t size) {
    return size <= STACK_BYTES && uint64_t(address) - uint64_t(stack) <= STACK_BYTES - size;
}

inline Metadata locate(const void* address, size_t size, char* otherwise) {
    if (!tracked(address, size)) return {otherwise, reinterpret_cast<uint32_t*>(otherwise)};
    const uint64_t at = uint64_t(address);
    return {reinterpret_cast<char*>(at + STACK_BYTES), reinterpret_cast<uint32_t*>((at & ~3ull) + 2 * STACK_BYTES)};
}

// In threads.cpp. It does not return.
void overrun(uint32_t origin, int64_t index, int64_t length);

inline char* red_zones(const void* address) { return reinterpret_cast<char*>(uint64_t(address) + 3 * STACK_BYTES); }

inline uint64_t low_bytes(const void* at, uint32_t size) {
    uint64_t word = 0;
    if (size == 8) memcpy(&word, at, 8);
    else if (size == 4) memcpy(&word, at, 4);
    else
        while (size--) word = word << 8 | static_cast<const uint8_t*>(at)[size];
    return word;
}

inline bool is_zero(const char* bytes, size_t size) {
    uint64_t any = 0;
    for (; size >= 8; bytes += 8, size -= 8) any |= low_bytes(bytes, 8);
    return !(any | low_bytes(bytes, size));
}

inline void check(const void* address, size_t size) {
    if (!tracked(address, size)) return;
    const char* zones = red_zones(address);
    if (size > 8 && is_zero(zones, size)) return;
    const void* hit = size > 8 ? memchr(zones, 1, size) : size && zones[size - 1] ? zones + size - 1 : nullptr;
    if (hit) overrun(*locate(static_cast<const char*>(hit) - 3 * STACK_BYTES, 1, clean).origin, 0, 0);
}

inline Metadata access(const void* address, size_t size, char* otherwise) {
    check(address, size);
    return locate(address, size, otherwise);
}

inline Unset describe(const uint64_t* word) {
    const uint64_t shadow = low_bytes(locate(word, 8, clean).shadow, 8) & 0x0101010101010101;
    if (!shadow) return {};
    return Unset::of(shadow, *locate(reinterpret_cast<const char*>(word) + __builtin_ctzll(shadow) / 8, 1, clean).origin);
}

inline void mark(uint64_t* word, Unset unset) {
    const Metadata metadata = locate(word, 8, discarded);
    const uint64_t shadow = unset.shadow();
    memcpy(metadata.shadow, &shadow, 8);
    metadata.origin[0] = metadata.origin[1] = unset.origin;
}

// Most variables are a few words, for which a call of the C library costs more than the work.
inline void fill(void* address, size_t size, char mark) {
    if (!tracked(address, size)) return;
    char* shadow = static_cast<char*>(address) + STACK_BYTES;
    if (size == 4) memset(shadow, mark, 4);
    else if (size >= 8 && size <= 16) memset(shadow, mark, 8), memset(shadow + size - 8, mark, 8);
    else if (size > 16 && size <= 32) memset(shadow, mark, 16), memset(shadow + size - 16, mark, 16);
    else if (size == 1) *shadow = mark;
    else memset(shadow, mark, size);
}

inline void clear(void* address, size_t size) { fill(address, size, 0); }

inline void* move(void* to, const void* from, size_t size) {
    check(from, size), check(to, size);
    memmove(to, from, size);
    const char* shadow = static_cast<const char*>(from) + STACK_BYTES;
    if (!tracked(from, size) || is_zero(shadow, size)) return clear(to, size), to;
    if (!tracked(to, size)) return to;
    for (size_t at = 0; at < size; ++at)
        if (shadow[at])
            *locate(static_cast<char*>(to) + at, 1, discarded).origin =
                *locate(static_cast<const char*>(from) + at, 1, clean).origin;
    memmove(static_cast<char*>(to) + STACK_BYTES, shadow, size);
    return to;
}

}  // namespace taint

extern "C" {

#define ACCESS_OF(N)                                                                                        \
    taint::Metadata __msan_metadata_ptr_for_load_##N(void* at) { return taint::access(at, N, taint::clean); } \
    taint::Metadata __msan_metadata_ptr_for_store_##N(void* at) { return taint::access(at, N, taint::discarded); }
ACCESS_OF(1) ACCESS_OF(2) ACCESS_OF(4) ACCESS_OF(8)

taint::Metadata __msan_metadata_ptr_for_load_n(void* at, size_t n) { return taint::access(at, n, taint::clean); }
taint::Metadata __msan_metadata_ptr_for_store_n(void* at, size_t n) { return taint::access(at, n, taint::discarded); }
void* __msan_get_context_state() { return &taint::call_state; }
uint32_t __msan_chain_origin(uint32_t origin) { return origin; }
void __msan_poison_alloca(void* at, size_t size, char*) { taint::clear(at, size); }
void __msan_unpoison_alloca(void* at, size_t size) { taint::clear(at, size); }
void __msan_instrument_asm_store(void* at, size_t size) { taint::clear(at, size); }
void* __msan_memcpy(void* to, const void* from, size_t size) { return taint::move(to, from, size); }
void* __msan_memmove(void* to, const void* from, size_t size) { return taint::move(to, from, size); }

void* __msan_memset(void* to, int byte, size_t size) {
    taint::check(to, size);
    taint::clear(to, size);
    return memset(to, byte, size);
}

void __msan_set_origin(void* at, size_t size, uint32_t origin) {
    if (!taint::tracked(at, size)) return;
    uint32_t* origins = taint::locate(at, size, taint::discarded).origin;
#pragma clang loop vectorize(disable) unroll(disable)
    for (size_t done = 0; done < size; done += 4) *origins++ = origin;
}

}  // extern "C"
