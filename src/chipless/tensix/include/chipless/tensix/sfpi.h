// SFPI: vectors of 32 lanes as C++ values, with DST and the SFPU's registers, and v_if. sfpi_library.h has its
// functions.
#pragma once
#include "instructions.h"

#define sfpi_inline inline

namespace chipless::vector {

inline Lanes compute(Operation operation, uint32_t mode, const Lanes& c, const Lanes& d, const Lanes& a,
                     int32_t immediate = 0) {
    Lanes result;
    if (auto refusal = chipless_sfpu_compute(unit(), operation, mode, immediate, result, c, d, a)) refuse(refusal);
    return result;
}
inline Lanes compute(Operation operation, uint32_t mode, const Lanes& c, const Lanes& d) {
    return compute(operation, mode, c, d, d);
}
inline Lanes compute(Operation operation, uint32_t mode, const Lanes& c, int32_t immediate = 0) {
    return compute(operation, mode, c, c, c, immediate);
}
inline Lanes filled(uint32_t bits) {
    Lanes result;
    return chipless_sfpu_fill(result, bits), result;
}

// A new value has all its lanes. An assignment changes only those that v_if has left on.
struct Value {
    Lanes lanes;
    Value(const Lanes& lanes = filled(0)) : lanes(lanes) {}
    Value(const Value&) = default;
    void operator=(const Value& other) { chipless_sfpu_assign(unit(), lanes, other.lanes); }
    const Lanes& get() const { return lanes; }
};

enum Coding { TWOS_COMPLEMENT, UNSIGNED, MAGNITUDE, SIGN_AND_MAGNITUDE };

template <class T> concept Whole = std::is_integral_v<T> || std::is_enum_v<T>;
template <class T> concept IntegerVector = requires { T::Vector::CODING; };
template <class A, class B>
concept IntegerPair = (IntegerVector<A> && (IntegerVector<B> || Whole<B>)) || (Whole<A> && IntegerVector<B>);

}  // namespace chipless::vector

#define CHIPLESS_UPDATE(symbol) \
    auto& operator symbol##=(const auto& other) { return *this = *this symbol other; }
#define CHIPLESS_COUNTING(symbol)                                                 \
    auto operator symbol##symbol() { return *this symbol## = 1; }                 \
    auto operator symbol##symbol(int) {                                           \
        const auto before = *this;                                                \
        return *this symbol## = 1, before;                                        \
    }

namespace sfpi {

namespace unit = chipless::vector;

struct sFloat16b {
    uint16_t bits;
    explicit sFloat16b(unit::Whole auto bits) : bits(bits) {}
    explicit sFloat16b(float value) : bits(__builtin_bit_cast(uint32_t, value) >> 16) {}
    uint32_t get() const { return bits; }
};
struct sFloat16a {
    uint16_t bits;
    explicit sFloat16a(uint32_t bits) : bits(bits) {}
    uint32_t get() const { return bits; }
};
using s2vFloat16a = sFloat16a;
using s2vFloat16b = sFloat16b;

struct vFloat : unit::Value {
    using Vector = vFloat;
    static constexpr uint32_t FORMAT = 0;
    vFloat() = default;
    vFloat(const unit::Lanes& lanes) : Value(lanes) {}
    vFloat(float value) : Value(unit::filled(__builtin_bit_cast(uint32_t, value))) {}
    vFloat(sFloat16b value) : Value(unit::filled(value.get() << 16)) {}
    vFloat(sFloat16a value)
        : Value(unit::filled(value.get() >> 15 << 31 | ((value.get() & 0x7FFF) + (112 << 10)) << 13)) {}
    vFloat& operator+=(const vFloat& other) { return *this = unit::compute(unit::SUM, 0, lanes, other.lanes); }
    vFloat& operator-=(const vFloat& other) { return *this = unit::compute(unit::SUM, 1, lanes, other.lanes); }
    vFloat& operator*=(const vFloat& other) { return *this = unit::compute(unit::PRODUCT, 0, lanes, other.lanes); }
    CHIPLESS_COUNTING(+) CHIPLESS_COUNTING(-)
};

template <uint32_t STORED_AS> struct NarrowFloat : vFloat {
    using Vector = NarrowFloat;
    static constexpr uint32_t FORMAT = STORED_AS;
    NarrowFloat() = default;
    explicit NarrowFloat(const unit::Lanes& lanes) : vFloat(lanes) {}
};
using vFloat16a = NarrowFloat<1>;
using vFloat16b = NarrowFloat<2>;

inline vFloat operator+(const vFloat& a, const vFloat& b) { return unit::compute(unit::SUM, 0, a.lanes, b.lanes); }
inline vFloat operator-(const vFloat& a, const vFloat& b) { return unit::compute(unit::SUM, 1, a.lanes, b.lanes); }
inline vFloat operator*(const vFloat& a, const vFloat& b) { return unit::compute(unit::PRODUCT, 0, a.lanes, b.lanes); }
inline vFloat operator-(const vFloat& a) { return unit::compute(unit::MOV, 1, a.lanes); }
inline vFloat operator+(const vFloat& a) { return a; }

template <unit::Coding CODED_AS, uint32_t WIDTH = 32> struct Integer : unit::Value {
    using Vector = Integer;
    static constexpr unit::Coding CODING = CODED_AS;
    static constexpr uint32_t BITS = WIDTH;
    // Wormhole's loads turn sign and magnitude into two's complement, and its stores turn it back.
    static constexpr uint32_t FORMAT = BITS < 32                         ? (CODING == unit::UNSIGNED ? 6 : 8)
                                       : CODING == unit::TWOS_COMPLEMENT ? 12
                                                                         : 4;
    Integer() = default;
    Integer(const unit::Lanes& lanes) : Value(lanes) {}
    Integer(unit::Whole auto value) : Value(unit::filled(value)) {}
    template <unit::Coding OTHER, uint32_t OTHER_WIDTH>
    Integer(const Integer<OTHER, OTHER_WIDTH>& other) : Value(other) {}
    CHIPLESS_UPDATE(+) CHIPLESS_UPDATE(-) CHIPLESS_UPDATE(&) CHIPLESS_UPDATE(|) CHIPLESS_UPDATE(^)
    CHIPLESS_UPDATE(<<) CHIPLESS_UPDATE(>>) CHIPLESS_COUNTING(+) CHIPLESS_COUNTING(-)
};
using vInt = Integer<unit::TWOS_COMPLEMENT>;
using vUInt = Integer<unit::UNSIGNED>;
using vUInt16 = Integer<unit::UNSIGNED, 16>;
using vUInt8 = Integer<unit::UNSIGNED, 8>;
using vMag = Integer<unit::MAGNITUDE>;
using vSMag = Integer<unit::SIGN_AND_MAGNITUDE>;
using vSMag16 = Integer<unit::SIGN_AND_MAGNITUDE, 16>;
using vSMag8 = Integer<unit::SIGN_AND_MAGNITUDE, 8>;

}  // namespace sfpi

namespace chipless::vector {

template <class T> Lanes lanes_of(const T& operand) {
    if constexpr (Whole<T>) return filled(operand);
    else if constexpr (std::is_floating_point_v<T>) return sfpi::vFloat(operand).lanes;
    else return typename T::Vector(operand).lanes;
}

template <class T> constexpr bool has_coding(Coding coding) {
    if constexpr (!IntegerVector<T>) return false;
    else return T::Vector::CODING == coding;
}

// Signed if an operand is, unless the other is unsigned.
template <class A, class B = A>
using Mixed = std::conditional_t<(has_coding<A>(TWOS_COMPLEMENT) || has_coding<B>(TWOS_COMPLEMENT)) &&
                                     !has_coding<A>(UNSIGNED) && !has_coding<B>(UNSIGNED), sfpi::vInt, sfpi::vUInt>;

}  // namespace chipless::vector

namespace sfpi {

#define CHIPLESS_INTEGER(Result, symbol, ...)                                                          \
    template <class A, class B> requires unit::IntegerPair<A, B> Result operator symbol(const A& x, const B& y) { \
        using namespace unit;                                                                          \
        const Lanes a = lanes_of(x), b = lanes_of(y);                                                  \
        return __VA_ARGS__;                                                                            \
    }
#define CHIPLESS_MIXED unit::Mixed<A, B>
#define CHIPLESS_SHIFTED std::conditional_t<unit::has_coding<A>(unit::MAGNITUDE), vMag, unit::Mixed<A>>
CHIPLESS_INTEGER(CHIPLESS_MIXED, +, compute(IADD, 0, a, b))
CHIPLESS_INTEGER(CHIPLESS_MIXED, -, compute(IADD, 2, a, b))
CHIPLESS_INTEGER(CHIPLESS_MIXED, &, compute(AND, 0, a, b))
CHIPLESS_INTEGER(CHIPLESS_MIXED, |, compute(OR, 0, a, b))
CHIPLESS_INTEGER(CHIPLESS_MIXED, ^, compute(XOR, 0, a, b))
CHIPLESS_INTEGER(unit::Mixed<A>, <<, compute(SHFT, 0, b, a))
CHIPLESS_INTEGER(CHIPLESS_SHIFTED, >>,
                 compute(SHFT, has_coding<A>(TWOS_COMPLEMENT) * 2, compute(IADD, 2, filled(0), b), a))
template <unit::IntegerVector A> unit::Mixed<A> operator-(const A& a) { return 0 - a; }
template <unit::IntegerVector A> unit::Mixed<A> operator~(const A& a) { return a ^ ~0u; }

struct vBool {
    unit::Lanes lanes;
    vBool(const unit::Lanes& lanes) : lanes(lanes) {}
    vBool(const unit::IntegerVector auto& value) : vBool(value != 0) {}
    friend vBool operator!(const vBool& a) { return unit::compute(unit::XOR, 0, a.lanes, unit::filled(1)); }
    friend vBool operator&&(const vBool& a, const vBool& b) { return unit::compute(unit::AND, 0, a.lanes, b.lanes); }
    friend vBool operator||(const vBool& a, const vBool& b) { return unit::compute(unit::OR, 0, a.lanes, b.lanes); }
};

// Assumed: that the compiler's comparison of integers is right even where their difference overflows.
#define CHIPLESS_BELOW(a, b) vBool(compute(std::is_same_v<Mixed<A, B>, vInt> ? BELOW : BELOW_UNSIGNED, 0, a, b))
CHIPLESS_INTEGER(vBool, ==, compute(EQUAL, 0, a, b))
CHIPLESS_INTEGER(vBool, !=, !vBool(compute(EQUAL, 0, a, b)))
CHIPLESS_INTEGER(vBool, <, CHIPLESS_BELOW(a, b))
CHIPLESS_INTEGER(vBool, >, CHIPLESS_BELOW(b, a))
CHIPLESS_INTEGER(vBool, >=, !CHIPLESS_BELOW(a, b))
CHIPLESS_INTEGER(vBool, <=, !CHIPLESS_BELOW(b, a))

// Floats are compared by the bits of their difference, and with a constant zero by their own. So -0 is less than 0.
#define CHIPLESS_COMPARISON(symbol, mirrored)                                                          \
    inline vBool operator symbol(const vFloat& a, const vFloat& b) { return vInt((a - b).lanes) symbol 0; } \
    inline vBool operator symbol(const vFloat& a, float b) { return b ? a symbol vFloat(b) : vInt(a.lanes) symbol 0; } \
    inline vBool operator mirrored(float b, const vFloat& a) { return operator symbol(a, b); }
CHIPLESS_COMPARISON(==, ==)
CHIPLESS_COMPARISON(!=, !=)
CHIPLESS_COMPARISON(<, >)
CHIPLESS_COMPARISON(>, <)
CHIPLESS_COMPARISON(<=, >=)
CHIPLESS_COMPARISON(>=, <=)

// The lanes of one v_if. A condition is worked out before its own branch narrows them.
class Branches {
   public:
    Branches() : outer(unit::unit().flags), outer_is_used(unit::state.uses_flags) {
        unit::state.flags = left.lanes, unit::state.uses_flags = true, ++unit::state.branches;
    }
    ~Branches() { unit::state.flags = outer, unit::state.uses_flags = outer_is_used, --unit::state.branches; }
    void narrow(const vBool& condition) { unit::state.flags = (vBool(unit::state.flags) && condition).lanes; }
    void otherwise() { left = left && !vBool(unit::state.flags), unit::state.flags = left.lanes; }

   private:
    unit::Lanes outer;
    bool outer_is_used;
    vBool left = outer_is_used ? outer : unit::filled(true);
};

#define v_block { sfpi::Branches chipless_branches;
#define v_and(...) chipless_branches.narrow(__VA_ARGS__)
#define v_endblock }
#define v_if(...) v_block v_and(__VA_ARGS__); {
#define v_elseif(...) } chipless_branches.otherwise(), v_and(__VA_ARGS__); {
#define v_else } chipless_branches.otherwise(); {
#define v_endif } }

template <class T> concept AnyVector = std::is_base_of_v<unit::Value, T>;

enum class DataLayout { Default, FSrcB, F32, F16a, F16b, I32, U32, U16, SM32, SM16, M32, LO16, HI16 };
constexpr uint32_t SFP_DESTREG_STRIDE = 2, SFP_LREG_COUNT = 8;

template <DataLayout LAYOUT = DataLayout::Default> struct DstVector {
    int32_t row, addressing = 7;

    template <DataLayout OTHER = LAYOUT> constexpr DstVector<OTHER> mode(int32_t number = -1) const {
        return {row, number < 0
                         ? addressing
                         : number % 8 + 4 * (number < 4 && !unit::state.is_blackhole && unit::state.uses_upper_modes)};
    }
    template <AnyVector T> operator T() const { return T(move<T>(false, unit::filled(0))); }
    template <AnyVector T> void operator=(const T& value) const { move<T>(true, value.lanes); }
    template <class T> requires(!AnyVector<T> && AnyVector<typename T::Vector>)
    void operator=(const T& constant) const {
        *this = typename T::Vector(constant);
    }
    void operator=(const vFloat& value) const { move<vFloat>(true, value.lanes); }
    void operator=(const DstVector& other) const { *this = vFloat(other); }
    void operator=(int32_t value) const { *this = vInt(value); }
    void operator=(uint32_t value) const { *this = vUInt(value); }
    void operator=(double value) const { *this = vFloat(float(value)); }
    void operator+=(const vFloat& other) const { *this = vFloat(*this) + other; }
    void operator-=(const vFloat& other) const { *this = vFloat(*this) - other; }
    void operator*=(const vFloat& other) const { *this = vFloat(*this) * other; }

    template <class T> unit::Lanes move(bool storing, unit::Lanes lanes) const {
        constexpr uint32_t FORMATS[] = {T::FORMAT, 0, 3, 1, 2, 4, 4, 6, 4, 8, 4, 9, 7};
        constexpr bool RECODES = (LAYOUT == DataLayout::I32 && unit::has_coding<T>(unit::SIGN_AND_MAGNITUDE)) ||
                                 (LAYOUT == DataLayout::SM32 && unit::has_coding<T>(unit::TWOS_COMPLEMENT));
        if (RECODES && storing) lanes = unit::compute(unit::CAST, 3, lanes);
        const bool uses_flags = unit::unit().uses_flags;
        if (unit::state.slots_to_record) chipless::refuse("recording what SFPI's compiler would emit");
        unit::state.uses_flags &= storing;
        const char* refusal = chipless_sfpu_move(unit::state, storing, FORMATS[int(LAYOUT)], addressing, row, lanes);
        unit::state.uses_flags = uses_flags, unit::conclude(refusal);
        return RECODES ? unit::compute(unit::CAST, 3, lanes) : lanes;
    }
};

constexpr struct {
    constexpr DstVector<> operator[](int32_t index) const { return {int32_t(index * SFP_DESTREG_STRIDE)}; }
    void operator+=(int32_t count) const { unit::unit().row += count * SFP_DESTREG_STRIDE; }
    void operator-=(int32_t count) const { *this += -count; }
    void operator++(int) const { *this += 1; }
    void operator++() const { *this += 1; }
} dst_reg;

enum class LRegs : uint8_t { LReg0, LReg1, LReg2, LReg3, LReg4, LReg5, LReg6, LReg7, LRegCount };

struct Register {
    uint32_t number;
    void in_use() const {}  // SFPI's compiler then leaves it alone, as the model always does.
    template <AnyVector T> operator T() const { return T(unit::unit().registers[number]); }
    void operator=(const unit::Value& value) const {
        chipless_sfpu_assign(unit::unit(), unit::state.registers[number], value.lanes);
    }
};
constexpr struct {
    constexpr Register operator[](LRegs number) const { return {uint32_t(number)}; }
} l_reg;

template <class T> struct Constant {
    using Vector = T;
    uint32_t number;
    operator T() const { return unit::unit().registers[number]; }
    unit::Lanes get() const { return unit::unit().registers[number]; }
    void operator=(const T& value) const { unit::unit().registers[number] = value.lanes; }
    void operator=(sFloat16b value) const { *this = vFloat(value); }
};
constexpr Constant<vFloat> vConst0p8373{8}, vConst0{9}, vConst1{10}, vConstNeg1{11};
constexpr Constant<vFloat> vConstFloatPrgm0{12}, vConstFloatPrgm1{13}, vConstFloatPrgm2{14};
constexpr Constant<vInt> vConstIntPrgm0{12}, vConstIntPrgm1{13}, vConstIntPrgm2{14}, vConstTileId{15};

}  // namespace sfpi

#include "sfpi_library.h"
