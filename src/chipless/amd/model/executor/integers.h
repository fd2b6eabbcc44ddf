// The primitive operations of arithmetic.py on integers and truth values, with the rules of definedness.py.
#pragma once
#include "lanewise.h"

namespace integers {

constexpr auto whole = [](auto marks) { return __builtin_bit_cast(decltype(marks), marks != 0); };
constexpr auto upwards = [](auto marks) { return marks | -marks; };  // A carry goes only that way.

constexpr auto OF_SUM = [](u32 i, auto a, auto b) { return upwards(a.marks(i) | b.marks(i)); };
constexpr auto OF_PRODUCT = [](u32 i, auto a, auto b) {
    return upwards(a.marks(i) | b.marks(i)) & whole(a.at(i) | a.marks(i)) & whole(b.at(i) | b.marks(i));
};
constexpr auto OF_AND = [](u32 i, auto a, auto b) {
    return (a.marks(i) | b.marks(i)) & (a.marks(i) | a.at(i)) & (b.marks(i) | b.at(i));
};
constexpr auto OF_OR = [](u32 i, auto a, auto b) {
    return (a.marks(i) | b.marks(i)) & (a.marks(i) | ~a.at(i)) & (b.marks(i) | ~b.at(i));
};
constexpr auto OF_XOR = [](u32 i, auto a, auto b) { return a.marks(i) | b.marks(i); };
constexpr auto OF_EQUAL = [](u32 i, auto a, auto b) {
    const auto unknown = a.marks(i) | b.marks(i);
    return (unknown != 0) & (((a.at(i) ^ b.at(i)) & ~unknown) == 0);
};
constexpr auto OF_CHOICE = [](u32 i, auto which, auto a, auto b) {
    const Words either = (a.at(i) ^ b.at(i)) | a.marks(i) | b.marks(i);
    return which.marks(i) ? either : which.at(i) ? a.marks(i) : b.marks(i);
};
template <auto shift>
constexpr auto OF_SHIFT = [](u32 i, auto a, auto count) {
    const auto moved = shift(__builtin_bit_cast(decltype(a.at(i)), a.marks(i)), count.at(i));
    return __builtin_bit_cast(decltype(a.marks(i)), moved) | whole(count.marks(i));
};

constexpr auto add = [](auto a, auto b) { return a + b; };
constexpr auto sub = [](auto a, auto b) { return a - b; };
constexpr auto mul = [](auto a, auto b) { return a * b; };
constexpr auto equal = [](auto a, auto b) { return a == b; };
constexpr auto unequal = [](auto a, auto b) { return a != b; };
constexpr auto less = [](auto a, auto b) { return a < b; };
constexpr auto at_most = [](auto a, auto b) { return a <= b; };
constexpr auto least = [](auto a, auto b) { return __builtin_elementwise_min(a, b); };
constexpr auto most = [](auto a, auto b) { return __builtin_elementwise_max(a, b); };
constexpr auto add_sat = [](auto a, auto b) { return __builtin_elementwise_add_sat(a, b); };
constexpr auto sub_sat = [](auto a, auto b) { return __builtin_elementwise_sub_sat(a, b); };
constexpr auto left = [](auto a, auto count) { return a << (count & (8 * sizeof a[0] - 1)); };
constexpr auto right = [](auto a, auto count) { return a >> (count & (8 * sizeof a[0] - 1)); };
constexpr auto choose = [](Words which, Words a, Words b) { return as<i32>(which) < 0 ? a : b; };
constexpr auto reversed = [](Words a) { return __builtin_elementwise_bitreverse(a); };

template <typename T>
constexpr auto leading_zeros = [](Chunk<T> a) {
    return by_lane<T>([](T x) { return __builtin_clzg(x, int(8 * sizeof x)); }, a);
};
template <typename T>
constexpr auto trailing_zeros = [](Chunk<T> a) {
    return by_lane<T>([](T x) { return __builtin_ctzg(x, int(8 * sizeof x)); }, a);
};
constexpr auto ones = [](auto a) { return __builtin_elementwise_popcount(a); };

constexpr auto permuted = [](Words high, Words low, Words selector) {
    Words result = {};
    for (u32 shift = 0; shift < 32; shift += 8) {
        const Words which = selector >> shift & 0xFF, byte = (which & 4 ? high : low) >> (which & 3) * 8;
        const Words sign = -((which & 2 ? high : low) >> ((which & 1) * 16 + 15) & 1);
        result |= ((which < 8 ? byte : which < 12 ? sign : as<u32>(which != 12)) & 0xFF) << shift;
    }
    return result;
};
constexpr auto OF_PERMUTED = [](u32 i, auto high, auto low, auto selector) {
    const Words moved = permuted(high.marks(i), low.marks(i), selector.at(i));
    return (moved & ~permuted(Words{}, Words{}, selector.at(i))) | whole(selector.marks(i));
};

inline Code copy(Code code, Wave& wave) {
    wave.result(code[0]).copy(wave.slot(code[1]));
    CONTINUE_AT(code + 2);
}

// Addresses are mostly these, so they do without joining the halves.
template <auto function, Step in_general>
Code by_halves(Code code, Wave& wave) {
    const Code start = code;
    const Result<u64> result(code, wave);
    const Source<u64> a(code, wave), b(code, wave);
    if ((a.state() & b.state()) != DEFINED) [[clang::musttail]] return in_general(start, wave);
    const u32 last = a.last | b.last;
    const Trail trail = a.trail() | b.trail();
    for_chunks(wave, last, [&](u32 i) {
        Words low = a.low.at(i), high = a.high.at(i);
        function(low, high, b.low.at(i), b.high.at(i));
        result.slots[0]->data[i] = low, result.slots[1]->data[i] = high;
    });
    for (Slot* slot : result.slots) slot->state = DEFINED, slot->last = last, slot->trail = trail;
    CONTINUE_AT(code);
}
constexpr auto add_halves = [](Words& low, Words& high, Words other_low, Words other_high) {
    low += other_low, high += other_high - as<u32>(low < other_low);
};
constexpr auto shift_halves = [](Words& low, Words& high, Words count, Words) {  // By 1 to 31.
    high = high << count | low >> (32 - count), low <<= count;
};
constexpr auto double_halves = [](Words& low, Words& high, Words power, Words) {  // From 2 on.
    shift_halves(low, high, all(u32(__builtin_ctz(power[0]))), Words{});
};

// An index that is widened as its sign says, times two to a power from 1 to 31.
inline Code scale(Code code, Wave& wave) {
    const u32 count = *code++;
    const Result<u64> result(code, wave);
    const Source<i32> index(code, wave);
    const Trail trail = index.trail();
    const u8 state = index.state() == DEFINED ? DEFINED : MARKED;
    if (state != DEFINED) [[unlikely]] {
        for (u32 chunk = index.last + 1; chunk--;) {
            const Words marks = index.marks(chunk);
            result.slots[0]->marks[chunk] = upwards(marks), result.slots[1]->marks[chunk] = whole(marks);
        }
    }
    for_chunks(wave, index.last, [&](u32 chunk) {
        const Chunk<i32> words = index.at(chunk);
        result.slots[0]->data[chunk] = as<u32>(words) << count;
        result.slots[1]->data[chunk] = as<u32>(words >> (32 - count));
    });
    for (Slot* slot : result.slots) slot->state = state, slot->last = index.last, slot->trail = trail;
    CONTINUE_AT(code);
}

#define ORDERED(T)                                                                                  \
    {"lt " #T, lanewise<less, WHOLE, u32, T, T>}, {"le " #T, lanewise<at_most, WHOLE, u32, T, T>},  \
    {"min " #T, lanewise<least, WHOLE, T, T, T>}, {"max " #T, lanewise<most, WHOLE, T, T, T>},      \
    {"shr " #T, lanewise<right, OF_SHIFT<right>, T, T, T>}
#define UNSIGNED(T)                                                                                 \
    {"sub " #T, lanewise<sub, OF_SUM, T, T, T>}, {"mul " #T, lanewise<mul, OF_PRODUCT, T, T, T>},   \
    {"eq " #T, lanewise<equal, OF_EQUAL, u32, T, T>}, {"shl " #T, lanewise<left, OF_SHIFT<left>, T, T, T>}, \
    {"ctpop " #T, lanewise<ones, WHOLE, T, T>}, {"ctlz " #T, lanewise<leading_zeros<T>, WHOLE, T, T>},      \
    {"cttz " #T, lanewise<trailing_zeros<T>, WHOLE, T, T>}, {"ne " #T, lanewise<unequal, OF_EQUAL, u32, T, T>}
#define SATURATING(T) \
    {"add_sat " #T, lanewise<add_sat, WHOLE, T, T, T>}, {"sub_sat " #T, lanewise<sub_sat, WHOLE, T, T, T>}

constexpr auto both = [](Words a, Words b) { return a & b; };
constexpr auto either = [](Words a, Words b) { return a | b; };
constexpr auto differ = [](Words a, Words b) { return a ^ b; };
constexpr auto OF_REVERSED = [](u32 i, auto a) { return reversed(a.marks(i)); };

constexpr NamedStep STEPS[] = {
    ORDERED(u32), ORDERED(i32), ORDERED(u64), ORDERED(i64), UNSIGNED(u32), UNSIGNED(u64),
    SATURATING(u32), SATURATING(i32),
    {"copy", copy},
    {"scale i32", scale},
    {"add u32", lanewise<add, OF_SUM, u32, u32, u32>},
    {"add u64", by_halves<add_halves, lanewise<add, OF_SUM, u64, u64, u64>>},
    {"short shl u64", by_halves<shift_halves, lanewise<left, OF_SHIFT<left>, u64, u64, u64>>},
    {"short mul u64", by_halves<double_halves, lanewise<mul, OF_PRODUCT, u64, u64, u64>>},
    {"and u32", lanewise<both, OF_AND, u32, u32, u32>},
    {"or u32", lanewise<either, OF_OR, u32, u32, u32>},
    {"xor u32", lanewise<differ, OF_XOR, u32, u32, u32>},
    {"select u32", lanewise<choose, OF_CHOICE, u32, u32, u32, u32>},
    {"perm u32", lanewise<permuted, OF_PERMUTED, u32, u32, u32, u32>},
    {"bitreverse u32", lanewise<reversed, OF_REVERSED, u32, u32>},
    {},
};

}  // namespace integers
