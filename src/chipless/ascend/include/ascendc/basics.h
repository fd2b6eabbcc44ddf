// Positions, constants and type traits, and the ways in which these headers speak to the model.
#pragma once

namespace AscendC {

enum class TPosition : uint8_t {
    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC, SPM, SHM = SPM, TSCM, C2PIPE2GM,
    C2PIPE2LOCAL, MAX,
};
using QuePosition = TPosition;
enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX };

constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8, PAD_SIZE = 4;
constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr int32_t BLOCK_CUBE = 16, DEFAULT_C0_SIZE = 32, DEFAULT_BLK_NUM = 8, DEFAULT_BLK_STRIDE = 1;
constexpr int32_t MAX_REPEAT_TIMES = 255, ONE_REPEAT_BYTE_SIZE = 256, TOTAL_VEC_LOCAL_SIZE = 184 * 1024;
constexpr uint32_t TOTAL_UB_SIZE = 192 * 1024;
constexpr uint64_t MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {}, FULL_MASK = ~0ull;

// A tensor of these holds two in each byte, the first in the low half.
struct int4b_t {
    int4b_t() = default;
    int4b_t(int32_t value) : storage(value & 15) {}
    operator int8_t() const { return (storage ^ 8) - 8; }
    uint8_t storage;
};

template <class Left, class Right> using IsSameType = std::is_same<Left, Right>;
template <bool test, class Then, class Else> using Conditional = std::conditional<test, Then, Else>;
template <class Element> using PrimT = Element;
namespace Std {
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::is_same, std::is_same_v;
}

// As in AscendC, these drop the high half of a 64-bit argument.
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (a + b - 1) / b : 0; }
constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

constexpr Hardware GetPhyType(TPosition position) {
    switch (position) {
        case TPosition::GM: case TPosition::CO2: return Hardware::GM;
        case TPosition::A1: case TPosition::B1: case TPosition::C1: case TPosition::TSCM: case TPosition::SPM:
            return Hardware::L1;
        case TPosition::A2: return Hardware::L0A;
        case TPosition::B2: return Hardware::L0B;
        case TPosition::CO1: return Hardware::L0C;
        case TPosition::C2: return Hardware::BIAS;
        case TPosition::C2PIPE2GM: return Hardware::FIXBUF;
        case TPosition::MAX: return Hardware::MAX;
        default: return Hardware::UB;
    }
}

namespace lowering {

template <class Element> constexpr bool packed = among<Element, int4b_t>;
template <class Element> constexpr uint32_t bits = packed<Element> ? 4 : sizeof(Element) * 8;
template <class Element> constexpr uint64_t bytes(uint64_t count) { return count * bits<Element> / 8; }
template <class Element> constexpr uint32_t per_block = ONE_BLK_SIZE * 8 / bits<Element>;
template <class Element> constexpr uint32_t per_repeat = per_block<Element> * DEFAULT_BLK_NUM;
template <class Element> using Unsigned = std::conditional_t<sizeof(Element) == 2, uint16_t, uint32_t>;
// For a parameter that converts to the tensors' type, and takes no part in deducing it.
template <class Element> using Like = std::enable_if_t<true, Element>;

template <class Element> uint64_t bits_of(Element value) {
    uint64_t word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    return word;
}

// The number that chips.py gives the memory's address space.
constexpr uint64_t space_of(Hardware memory) { return uint64_t(memory) + 1; }

// A mixed kernel runs one source on both kinds of core, and each skips the other's operations.
inline bool runs_on(Hardware memory) {
    if ((memory == Hardware::UB) == (g_coreType == AIV)) return true;
    ascendc_skip(space_of(memory));
    return false;
}

// AscendC compiles such a call, and leaves its result unwritten.
inline void reject_type(const char* call, const char* fix) {
    spell(call), reject(" does nothing for these element types on A2/A3", fix);
}

template <class Element> void require_16_or_32(const char* call) {
    if constexpr (sizeof(Element) != 2 && sizeof(Element) != 4) reject_type(call, "use elements of 16 or 32 bits.");
}

template <class... Fields> constexpr auto into(Fields&... fields) {
    return [&](auto... values) { ((fields = static_cast<Fields>(values)), ...); };
}

}  // namespace lowering
}  // namespace AscendC

// A cube core skips vector operations, so there AscendC does not look at their types.
#define CHIPLESS_VECTOR_TYPES(Name, ...) \
    static_assert(g_coreType == AIC || lowering::among<Element, __VA_ARGS__>, #Name " takes only " #__VA_ARGS__)

// A constructor that takes the fields named, in that order.
#define CHIPLESS_TAKES(Name, count, ...)                                             \
    template <class... Values, std::enable_if_t<sizeof...(Values) == count, int> = 0> \
    constexpr Name(Values... values) { lowering::into(__VA_ARGS__)(values...); }
