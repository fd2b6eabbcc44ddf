// The SFPU's instructions, for kernels that are written on them or on SFPI. They run inside the kernel's own thread.
//
// Documented in tt-isa-documentation, one page for each. What only Blackhole has is as in Tenstorrent's simulator,
// ttsim, and so are the last bits of a multiply-add.
#include "../include/chipless/tensix/vector_unit.h"

#include <initializer_list>

using namespace chipless::vector;

namespace {

using u32 = uint32_t;

constexpr u32 SIGN = 1u << 31, EXPONENT = 0xFFu << 23, MANTISSA = (1u << 23) - 1, ONE = 0x3F800000,
              QUIET_NAN = 0x7FC00000;
constexpr u32 WRITABLE = 8, FIRST_PROGRAMMABLE = 11, LANE_CONFIGURATION = 15, ROWS_OF_A_TILE = 64, ROWS_OF_DST = 1024;
constexpr u32 UNLOADED = ~1u;  // The origin of what a register holds at the start. vector_unit.py knows it too.
constexpr u32 HALF_REBIAS = 112, BELOW_A_HALF = (1 << 13) - 1;
constexpr u32 FIRST_ROW_REGISTER = 1, ADDRESS_MODE_BASE_REGISTER = 2;

enum Configuration : u32 {
    TRACKS_INDICES = 4, CAPTURES_INDICES = 8, BLOCKS_STORES = 16, BLOCKS_LOADS = 32, LOADS_ODD = 64, STORES_ODD = 128,
    REVERSES_SWAPS = 256,
};
enum Format : u32 {
    AS_DST,
    FP16,
    BF16,
    FP32,
    INT32,
    INT8,
    UINT16,
    HI16,
    INT16,
    LO16,
    ZERO = 11,
    INT32_SM,
    LO16_ONLY = 14,
    HI16_ONLY
};

#define EACH_LANE for (u32 lane = 0; lane < LANES; ++lane)

constexpr u32 field(u32 word, int lowest, int bits) { return word >> lowest & (1u << bits) - 1; }
constexpr int32_t signed_field(u32 word, int bits) { return int32_t(word << (32 - bits)) >> (32 - bits); }
constexpr u32 most(u32 a, u32 b) { return a > b ? a : b; }
constexpr u32 flushed(u32 x) { return x & EXPONENT ? x : x & SIGN; }
constexpr u32 exponent_of(u32 x) { return field(x, 23, 8); }
constexpr u32 with_exponent(u32 x, u32 exponent) { return (x & ~EXPONENT) | (exponent << 23 & EXPONENT); }
// Between sign and magnitude, and two's complement. It is its own inverse.
constexpr u32 recoded(u32 x) { return x & SIGN ? SIGN | -x : x; }
// -NaN < -inf < -0 < 0 < inf < NaN.
constexpr int32_t rank(u32 x) { return x & SIGN ? x ^ ~SIGN : x; }

constexpr bool is_nan(u32 x) { return (x & ~SIGN) > EXPONENT; }
constexpr u32 significand(u32 x) { return exponent_of(x) ? (x & MANTISSA) + MANTISSA + 1 : 0; }

// The bits that it drops leave a one behind, unless nothing else is left.
int32_t aligned(u32 sign, u32 magnitude, int32_t by) {
    const u32 kept = by < 32 ? magnitude >> by : 0, sticky = kept && kept << by != magnitude;
    return sign ? -(kept | sticky) : kept | sticky;
}

// It is not fused: the product keeps only three bits more than a float32. On Wormhole a NaN has the sum's bits mixed
// in.
u32 multiply_add(const Unit& unit, u32 a, u32 b, u32 c) {
    constexpr int GUARD = 3, TOP = 255;
    const bool tidy = unit.is_blackhole, infinite = most(exponent_of(a), exponent_of(b)) == TOP;
    const uint64_t product = uint64_t(significand(a)) * significand(b);
    const u32 sign = (a ^ b) & SIGN;
    int32_t exponent = exponent_of(a) + exponent_of(b) - 127;
    const bool overflows = infinite || exponent >= TOP, vanishes = !product || exponent < 0;
    const bool cancels = c == ((sign ^ SIGN) | EXPONENT) && (tidy ? infinite : overflows);
    const bool invalid = is_nan(a) || is_nan(b) || (infinite && !product) || cancels;
    const u32 nan = invalid || is_nan(c) ? (invalid ? sign : c & SIGN) | EXPONENT | 1 : 0, zero = tidy ? sign & c : nan;
    if (nan && tidy) return QUIET_NAN;
    if (!nan && (overflows || exponent_of(c) == TOP)) return exponent_of(c) == TOP ? c : sign | EXPONENT;
    if (!nan && vanishes) return exponent_of(c) ? c : zero;

    exponent = vanishes ? 0 : exponent < TOP ? exponent : TOP;
    int32_t top = most(exponent, exponent_of(c));
    const u32 kept = vanishes ? 0 : product >> (23 - GUARD) | bool(field(product, 0, 23 - GUARD));
    const int32_t sum =
        aligned(sign, kept, top - exponent) + aligned(c & SIGN, significand(c) << GUARD, top - exponent_of(c));
    if (!sum) return zero;
    u32 magnitude = __builtin_abs(sum);
    int32_t excess = 8 - GUARD - __builtin_clz(magnitude);
    top += excess;
    if (top >= TOP) return nan ?: (sum & SIGN) | EXPONENT;
    if (top < 0 && !tidy) return nan;
    if (top <= 0 && tidy) top = 0, ++excess;
    magnitude = excess > 0 ? magnitude >> excess | bool(magnitude & (tidy * excess | 1)) : magnitude << -excess;
    const u32 cut = top << 23 | field(magnitude, GUARD, 23), bits = cut + (field(magnitude, 0, GUARD) + cut % 2 > 4);
    return exponent_of(bits) ? (nan ?: sum & SIGN) | bits : tidy ? sum & SIGN : nan;
}

// A sum or a difference in SFPI, with either operand fused if it is a product.
u32 sum(const Unit& unit, const Lanes& c, const Lanes& d, u32 sign, u32 lane) {
    if (c.is_product) return multiply_add(unit, c.factors[0][lane], c.factors[1][lane], d.bits[lane] ^ sign);
    if (d.is_product) return multiply_add(unit, d.factors[0][lane] ^ sign, d.factors[1][lane], c.bits[lane]);
    return multiply_add(unit, ONE ^ sign, d.bits[lane], c.bits[lane]);
}

u32 stepped(u32 state) { return ~u32(__builtin_popcount(state & 0x80200003)) << 31 | state >> 1; }

u32 next_random(Unit& unit, u32 lane) {
    const u32 state = unit.random[lane];
    return unit.random[lane] = stepped(state), state;
}

u32 shifted(u32 x, int32_t by, bool arithmetic) {
    return by >= 0 ? x << (by & 31) : arithmetic ? int32_t(x) >> (-u32(by) & 31) : x >> (-u32(by) & 31);
}

// SFP_STOCH_RND. A fraction of 23 bits that reaches `threshold` rounds up.
u32 narrowed(u32 x, u32 mode, u32 shift, u32 threshold) {
    if (mode < 2) {
        const u32 dropped = mode ? 16 : 13, low = field(x, 0, dropped);
        if (exponent_of(x) % 255 == 0) return exponent_of(x) ? x & ~MANTISSA : 0;
        return x - low + (u32(low << (23 - dropped) >= threshold) << dropped);
    }
    constexpr u32 LARGEST[] = {0, 0, 255, 127, 255, 127, 65535, 32767};
    const int32_t exponent = exponent_of(x) - 127;
    uint64_t fixed = uint64_t(x & ~SIGN) << 23 >> (shift & 31);
    if (mode != 4 && mode != 5) {
        if (exponent < -1) return 0;
        fixed = exponent >= 16 ? uint64_t(1) << 40 : uint64_t((x & MANTISSA) + MANTISSA + 1) << (exponent + 1) >> 1;
    }
    const uint64_t whole = (fixed >> 23) + ((fixed & MANTISSA) >= threshold);
    return (whole < LARGEST[mode] ? whole : LARGEST[mode]) | (whole && mode & 1 ? x & SIGN : 0);
}

u32 coarse_reciprocal(u32 x) {
    if (exponent_of(x) == 0 || exponent_of(x) >= 253) return (x & SIGN) | (exponent_of(x) ? 0 : EXPONENT);
    const u32 mantissa = u32(65536.0 / (257 + 2 * field(x, 16, 7)) + 0.5) - 128;
    return (x & SIGN) | (253 - exponent_of(x)) << 23 | mantissa << 16;
}

// A table's coefficients: a sign, three bits of negative exponent and four of mantissa, or a float16 without specials.
u32 from_byte(u32 x) { return x == 0xFF ? 0 : x >> 7 << 31 | (127 - field(x, 4, 3)) << 23 | field(x, 0, 4) << 19; }
u32 from_half(u32 x) {
    return x >> 15 << 31 | (field(x, 10, 5) == 31 ? 0 : HALF_REBIAS + field(x, 10, 5)) << 23 | field(x, 0, 10) << 13;
}

enum Reads : u32 { C = 1, D = 2, A = 4 };

// The instructions that work lane by lane. Returns which operands it read, or zero if it is none of them.
u32 in_lane(Unit& unit, u32 operation, u32 mode, int32_t immediate, u32 lane, u32 c, u32 d, u32 a, u32& out) {
    const bool given = mode & 1;
    switch (operation) {
        case MAD: case ADD: case MUL:
            return out = multiply_add(unit, a ^ (mode & 1) << 31, d, c ^ (mode & 2) << 30), A | C | D;
        case MULI: return out = multiply_add(unit, immediate << 16, d ^ (mode & 2) << 30, 0), D;
        case ADDI: return out = multiply_add(unit, immediate << 16, ONE, d ^ (mode & 2) << 30), D;
        case PRODUCT: return out = multiply_add(unit, c, d, 0), C | D;
        case DIVP2:
            out = given && exponent_of(c) == 255 ? c : with_exponent(c, immediate + given * exponent_of(c));
            return C;
        case EXEXP: return out = exponent_of(c) - 127 * !given, C;
        case EXMAN: return out = (c & MANTISSA) | !given << 23, C;
        case IADD: return out = given ? c + immediate : mode & 2 ? c - d : c + d, given ? C : C | D;
        case SHFT:
            out = shifted(mode & 4 ? c : d, given ? immediate : int32_t(c), mode & 2);
            return !given ? C | D : mode & 4 ? C : D;
        case MOV: return out = c ^ given << 31, C;
        case ABS: return out = given ? c > (SIGN | EXPONENT) ? c : c & ~SIGN : c & SIGN ? -c : c, C;
        case AND: return out = c & d, C | D;
        case OR: return out = c | d, C | D;
        case XOR: return out = c ^ d, C | D;
        case NOT: return out = ~c, C;
        case LZ: return c &= mode & 4 ? ~SIGN : ~0u, out = c ? __builtin_clz(c) : 32, C;
        case SETEXP:
            return out = with_exponent(c, given ? immediate : mode & 2 ? exponent_of(d) : d), given ? C : C | D;
        case SETMAN: return out = (c & ~MANTISSA) | ((given ? immediate << 11 : d) & MANTISSA), given ? C : C | D;
        case SETSGN: return out = (c & ~SIGN) | (given ? u32(immediate) << 31 : d & SIGN), given ? C : C | D;
        case STOCH_RND: {
            const u32 how = immediate >> 8, kind = mode & 7, by_register = (kind == 4 || kind == 5) && mode < 8;
            const u32 noise = next_random(unit, lane), threshold = how == 1 ? noise & MANTISSA
                                                                   : how    ? MANTISSA + 1
                                                                            : 1 << 22;
            return out = narrowed(c, kind, by_register ? d : immediate, threshold), by_register ? C | D : C;
        }
        case CAST:
            if (mode == 0) return out = (c & SIGN) | __builtin_bit_cast(u32, float(c & ~SIGN)), C;
            return out = mode == 2 && c & SIGN ? -c : recoded(c), mode == 1 ? 0 : C;
        case LE: return out = -u32(rank(d) <= rank(c)), C | D;
        case GT: return out = -u32(rank(d) > rank(c)), C | D;
        case MUL24: return out = uint64_t(a & MANTISSA) * (d & MANTISSA) >> 23 * given & MANTISSA, A | D;
        case ARECIP: return out = coarse_reciprocal(c), mode ? 0 : C;
        case LESSER: return out = rank(c) < rank(d) ? c : d, C | D;
        case GREATER: return out = rank(c) > rank(d) ? c : d, C | D;
        case BELOW: return out = int32_t(c) < int32_t(d), C | D;
        case BELOW_UNSIGNED: return out = c < d, C | D;
        case EQUAL: return out = c == d, C | D;
    }
    return 0;
}

bool is_enabled(const Unit& unit, u32 lane) {
    const bool masked = field(unit.configuration[lane % 8], 12 + lane / 8, 1);
    return !masked && (!unit.uses_flags || unit.flags.bits[lane]);
}

// Whether a lane is written at all may be undefined too.
void put(const Unit& unit, u32 lane, u32& bits, u32& origin, u32 new_bits, u32 new_origin) {
    if (is_enabled(unit, lane)) bits = new_bits, origin = new_origin;
    if (unit.uses_flags) origin = most(origin, unit.flags.origins[lane]);
}

void write(Unit& unit, u32 number, const Lanes& from) {
    if (number < WRITABLE) chipless_sfpu_assign(unit, unit.registers[number], from);
}

template <class Test> void set_flags(Unit& unit, const Lanes& from, Test test) {
    EACH_LANE {
        if (!is_enabled(unit, lane)) continue;
        unit.flags.origins[lane] = most(unit.uses_flags ? unit.flags.origins[lane] : 0, from.origins[lane]);
        unit.flags.bits[lane] = test(from.bits[lane], unit.flags.bits[lane]);
    }
}

// The model keeps a 16-bit integer in the low half of a word, and a bfloat16 in the high half. The chip keeps either in
// the same 16 bits, with a float's exponent last.
u32 as_integer(u32 word) {
    return word & 0xFFFF ? word & 0xFFFF : (word >> 16 & 0x8000) | field(word, 16, 7) << 8 | exponent_of(word);
}
u32 as_float(u32 word) {
    return word & 0xFFFF ? (word & 0x8000) << 16 | field(word, 0, 8) << 23 | field(word, 8, 7) << 16 : word;
}

bool loaded(const Unit& unit, u32 format, u32 word, u32& lane) {
    if (unit.dst->is_wide) {
        lane = format == ZERO ? 0 : format == INT32_SM && !unit.is_blackhole ? recoded(word) * (word != SIGN) : word;
        if (format == BF16) lane &= ~0xFFFFu;
        return format == AS_DST || format == BF16 || format == FP32 || format == INT32 || format == INT32_SM ||
               format == ZERO;
    }
    switch (format) {
        case AS_DST: return lane = unit.dst->is_float16 ? word : as_float(word), true;
        case FP16: return lane = word, unit.dst->is_float16;
        case BF16: return lane = as_float(word), !unit.dst->is_float16;
        case UINT16: case LO16: return lane = as_integer(word), true;
        case HI16: return lane = as_integer(word) << 16, true;
        case INT16: return lane = (as_integer(word) & 0x8000) << 16 | (as_integer(word) & 0x7FFF), true;
        case LO16_ONLY: return lane = (lane & ~0xFFFFu) | as_integer(word), true;
        case HI16_ONLY: return lane = (lane & 0xFFFF) | as_integer(word) << 16, true;
        case ZERO: return lane = 0, true;
    }
    return false;
}

bool stored(const Unit& unit, u32 format, u32 lane, u32& word) {
    if (unit.dst->is_wide) {
        switch (format) {
            case AS_DST: case FP32: return word = flushed(lane), true;
            case BF16: return word = flushed(lane) & ~0xFFFFu, true;
            case INT32: return word = lane, true;
            case INT32_SM: return word = unit.is_blackhole ? lane : recoded(lane), true;
            case LO16: case UINT16: return word = lane & 0xFFFF, true;  // Where the model's packer takes a uint16 from.
        }
        return false;
    }
    switch (format == AS_DST ? unit.dst->is_float16 ? FP16 : BF16 : format) {
        case BF16: return word = flushed(lane) & ~0xFFFFu, !unit.dst->is_float16;
        case FP16: {
            const u32 beyond = (HALF_REBIAS + 32) << 23, size = (lane & ~SIGN) < beyond ? lane & ~SIGN : beyond - 1;
            return word = (lane & SIGN) | (exponent_of(lane) > HALF_REBIAS ? size & ~BELOW_A_HALF : 0),
                   unit.dst->is_float16;
        }
        case UINT16: case LO16_ONLY: return word = lane & 0xFFFF, true;
        case HI16_ONLY: return word = lane >> 16, true;
        case INT16: return word = lane >> 31 << 15 | (lane & 0x7FFF), true;
        case ZERO: return word = 0, true;
    }
    return false;
}

void step(Unit& unit, AddressMode mode) {
    if (mode.clears) unit.row = unit.base_row = 0;
    else if (mode.to_base) unit.base_row = unit.row += mode.step;
    else if (mode.from_base) unit.row = unit.base_row += mode.step;
    else unit.row += mode.step;
}

const char* load_immediate(Unit& unit, u32 number, u32 mode, u32 half) {
    Lanes result = {};
    EACH_LANE {
        const u32 old = unit.registers[number].bits[lane];
        switch (mode) {
            case 0: result.bits[lane] = half << 16; break;
            case 1: result.bits[lane] = half >> 15 << 31 | ((half & 0x7FFF) + (112 << 10)) << 13; break;
            case 2: result.bits[lane] = half; break;
            case 4: result.bits[lane] = int16_t(half); break;
            case 8: result.bits[lane] = half << 16 | (old & 0xFFFF); break;
            case 10: result.bits[lane] = (old & ~0xFFFFu) | half; break;
            default: return "SFPLOADI in this mode";
        }
    }
    return write(unit, number, result), nullptr;
}

void exchange(Lanes& a, Lanes& b, u32 lane, bool swaps, u32 doubt) {
    const u32 bits[] = {a.bits[lane], b.bits[lane]}, origins[] = {a.origins[lane], b.origins[lane]};
    a.is_product = b.is_product = false;
    a.bits[lane] = bits[swaps], a.origins[lane] = most(origins[swaps], doubt);
    b.bits[lane] = bits[!swaps], b.origins[lane] = most(origins[!swaps], doubt);
}

const char* swap(Unit& unit, u32 c, u32 d, u32 mode) {
    constexpr u32 ROWS_WHERE_D_IS_LESS[] = {0, 0xF, 0x3, 0x5, 0x9, 0x1, 0x2, 0x4, 0x8, 0x0};
    if (mode > 9) return "SFPSWAP in this mode";
    Lanes first = unit.registers[c], second = unit.registers[d];
    EACH_LANE {
        const u32 configuration = unit.configuration[lane];
        const bool is_less = rank(first.bits[lane]) < rank(second.bits[lane]);
        const bool wanted = field(ROWS_WHERE_D_IS_LESS[mode], lane / 8, 1) ^ bool(configuration & REVERSES_SWAPS);
        const u32 doubt = mode ? most(first.origins[lane], second.origins[lane]) : 0;
        exchange(first, second, lane, !mode || is_less == wanted, doubt);
        if (configuration & TRACKS_INDICES && is_enabled(unit, lane))
            exchange(unit.registers[4 + c % 4], unit.registers[4 + d % 4], lane, !mode || is_less == wanted, doubt);
    }
    const u32 writable = unit.configuration[0] & TRACKS_INDICES ? 4 : WRITABLE;
    if (c < writable) write(unit, c, first);
    if (d < writable) write(unit, d, second);
    return nullptr;
}

// Lane `lane` of the result comes from lane `from(lane)`, or is zero if there is no such lane.
template <class From> Lanes shuffled(const Lanes& lanes, From from) {
    Lanes result = {};
    EACH_LANE if (const u32 other = from(lane); other < LANES)
        result.bits[lane] = lanes.bits[other], result.origins[lane] = lanes.origins[other];
    return result;
}

const char* shift_lanes(Unit& unit, int32_t immediate, u32 c, u32 d, u32 mode) {
    Lanes *all = unit.registers, result = {};
    if (mode == 1) result = shuffled(all[0], [](u32 lane) { return lane + 8; });
    if (mode == 2 || mode == 3) result = shuffled(all[c], [](u32 lane) { return lane % 8 ? lane - 1 : lane + 7; });
    if (mode == 4) result = shuffled(all[c], [](u32 lane) { return lane % 8 ? lane - 1 : LANES; });
    // On Wormhole, the lane that is shifted in keeps a value from an earlier rotation.
    if (mode == 4 && !unit.is_blackhole) for (u32 lane = 0; lane < LANES; lane += 8) result.origins[lane] = UNLOADED;
    if (mode == 5 || mode == 6)
        chipless_sfpu_compute(unit, SHFT, mode == 6, immediate, result, all[c], all[immediate & 15], result);
    if (mode > 6) return "SFPSHFT2 in this mode";
    for (u32 number = 0; mode < 3 && number < 3; ++number) write(unit, number, all[number + 1]);
    return write(unit, mode < 3 ? 3 : d, result), nullptr;
}

void transpose(Unit& unit) {
    for (u32 first : {0, 4}) {
        Lanes results[4] = {};
        for (u32 number = 0; number < 4; ++number) EACH_LANE {
            const Lanes& from = unit.registers[first + lane / 8];
            results[number].bits[lane] = from.bits[number * 8 + lane % 8];
            results[number].origins[lane] = from.origins[number * 8 + lane % 8];
        }
        for (u32 number = 0; number < 4; ++number) write(unit, first + number, results[number]);
    }
}

void configure(Unit& unit, u32 half, u32 target, u32 mode) {
    constexpr float DEFAULTS[] = {-1, 1.0f / 65536, -0.67487759f, -0.34484843f};
    const Lanes& source = unit.registers[0];
    EACH_LANE {
        if ((mode & 8 && !field(half, lane % 8 * 2, 1)) || (unit.uses_flags && !unit.flags.bits[lane % 8])) continue;
        if (u32& old = unit.configuration[lane], value = mode & 1 ? half : source.bits[lane % 8];
            target == LANE_CONFIGURATION) {
            old = (mode & 6) == 2 ? old | value : (mode & 6) == 4 ? old & value : mode & 6 ? old ^ value : value;
        } else if (target >= FIRST_PROGRAMMABLE) {
            unit.registers[target].bits[lane] =
                mode & 1 ? __builtin_bit_cast(u32, DEFAULTS[target - FIRST_PROGRAMMABLE]) : value;
            unit.registers[target].origins[lane] = mode & 1 ? 0 : source.origins[lane % 8];
        }
    }
}

const char* change_flags(Unit& unit, u32 operation, u32 immediate, const Lanes& c, u32 mode) {
    Lanes& flags = unit.flags;
    if (operation == SETCC) {
        const bool on = unit.uses_flags && mode < 8;
        set_flags(unit, mode & 9 ? Lanes{} : c, [=](int32_t x, bool) {
            return on && (mode & 1 ? immediate & 1 : (mode & 2 ? x != 0 : x < 0) != (mode >= 4));
        });
    } else if (operation == ENCC) {
        unit.uses_flags = mode & 2 ? immediate & 1 : unit.uses_flags ^ (mode & 1);
        chipless_sfpu_fill(flags, !(mode & 8) || immediate & 2);
    } else if (operation == COMPC) {
        const Lanes* outer = unit.depth ? &unit.stacked_flags[unit.depth - 1] : nullptr;
        const bool on = unit.uses_flags && (!outer || unit.stacked_uses[unit.depth - 1]);
        EACH_LANE flags.bits[lane] = on && (!outer || outer->bits[lane]) && !flags.bits[lane];
    } else if (mode || unit.depth == (operation == PUSHC ? DEEPEST_FLAGS : 0)) {
        return "SFPPUSHC or SFPPOPC in this mode, or past the end of their stack,";
    } else if (operation == PUSHC) {
        unit.stacked_flags[unit.depth] = flags, unit.stacked_uses[unit.depth++] = unit.uses_flags;
    } else {
        flags = unit.stacked_flags[--unit.depth], unit.uses_flags = unit.stacked_uses[unit.depth];
    }
    return nullptr;
}

const char* arithmetic(Unit& unit, u32 word) {
    const u32 operation = word >> 24;
    u32 mode = field(word, 0, 4), d = field(word, 4, 4), c = field(word, 8, 4), second = d;
    int32_t immediate = signed_field(word >> 12, 12);
    const bool multiplies = operation == MAD || operation == ADD || operation == MUL || operation == MUL24;
    if (multiplies || operation == STOCH_RND || ((operation == AND || operation == OR) && mode == 1))
        second = field(word, 12, 4);
    if (operation == MULI || operation == ADDI) immediate = field(word, 8, 16);
    if (operation == STOCH_RND) immediate = field(word, 21, 3) << 8 | field(word, 16, 5);
    if ((multiplies || operation == MULI || operation == ADDI) && mode > 3) return "an SFPU operand that LREG7 names";
    if (!unit.is_blackhole && (multiplies || operation == SHFT)) mode &= operation == SHFT;

    Lanes result, *all = unit.registers;
    if (operation == MOV && mode & 8) {
        if (c != 9 && c != LANE_CONFIGURATION) return "SFPMOV from the macros' registers";
        result = {};
        EACH_LANE
            result.bits[lane] = c != 9                   ? unit.configuration[lane]
                                : is_enabled(unit, lane) ? next_random(unit, lane)
                                                         : 0;
    } else if (auto why = chipless_sfpu_compute(unit, operation, mode, immediate, result, all[c], all[second],
                                                all[field(word, 16, 4)])) {
        return why;
    }
    const bool compares = operation == LE || operation == GT;
    if (compares && mode & 6) return "SFPLE or SFPGT on the stack of flags";
    const Lanes source = all[c];
    if (operation == MOV && mode == 2 && d < WRITABLE) all[d] = result;
    else if (!compares || mode & 8) write(unit, d, result);

    if (compares && mode & 1) set_flags(unit, result, [](u32 x, bool) { return x != 0; });
    if ((operation != IADD && operation != EXEXP && operation != LZ) || d >= WRITABLE) return nullptr;
    const bool sets = operation == IADD ? !(mode & 4) : mode & 2, inverts = mode & 8, counts = operation == LZ;
    const u32 looked_at = !counts ? SIGN : mode & 4 ? ~SIGN : ~0u;
    if (sets || inverts)
        set_flags(unit, counts ? source : result,
                  [=](u32 x, bool old) { return (sets ? bool(x & looked_at) : old) != inverts; });
    return nullptr;
}

const char* run(Unit& unit, u32 word) {
    const u32 operation = word >> 24, mode = field(word, 0, 4), d = field(word, 4, 4), c = field(word, 8, 4);
    switch (operation) {
        case NOP: case DMANOP: case SFPNOP: case STALLWAIT: return nullptr;
        case SETRWC: {
            const u32 relative = field(word, 18, 4), from = relative & 8 ? unit.row : relative & 4 ? unit.base_row : 0;
            if (word & 4 || relative & 8) unit.row = unit.base_row = from + field(word, 14, 4);
            return nullptr;
        }
        case INCRWC: return step(unit, {int16_t(field(word, 14, 4)), false, bool(field(word, 20, 1))}), nullptr;
        case SETC16:
            if (field(word, 16, 8) == FIRST_ROW_REGISTER) return unit.first_row = field(word, 0, 16), nullptr;
            if (field(word, 16, 8) == ADDRESS_MODE_BASE_REGISTER) return unit.uses_upper_modes = word & 1, nullptr;
            return "SETC16 of this register";
        case LOAD: case STORE: {
            const u32 number = field(word, 20, 4), bits = unit.is_blackhole ? 3 : 2;
            const u32 addressing = field(word, 16 - bits, bits) + 4 * (unit.uses_upper_modes && !unit.is_blackhole);
            if (number >= WRITABLE && operation == LOAD) return step(unit, unit.modes[addressing]), nullptr;
            return chipless_sfpu_move(unit, operation == STORE, field(word, 16, 4), addressing, field(word, 0, 10),
                                      unit.registers[number]);
        }
        case LOADI: return load_immediate(unit, field(word, 20, 4), field(word, 16, 4), field(word, 0, 16));
        case SETCC: case ENCC: case COMPC: case PUSHC: case POPC:
            return change_flags(unit, operation, field(word, 12, 12), unit.registers[c], mode);
        case SWAP: return swap(unit, c, d, mode);
        case SHFT2: return shift_lanes(unit, signed_field(word >> 12, 12), c, d, mode);
        case TRANSP: return transpose(unit), nullptr;
        case CONFIG: return configure(unit, field(word, 8, 16), d, mode), nullptr;
        case LOADMACRO: return "SFPLOADMACRO";
        case LUT: case LUTFP32: {
            const u32 how = operation == LUT ? field(word, 16, 4) : mode;
            if (how & 8) return "an SFPU operand that LREG7 names";
            Lanes result;
            chipless_sfpu_look_up(unit, operation, how, result, unit.registers);
            return write(unit, operation == LUT ? field(word, 20, 4) : d, result), nullptr;
        }
    }
    if (operation > CONFIG && !unit.is_blackhole) return "an instruction that only Blackhole has";
    return arithmetic(unit, word);
}

}  // namespace

extern "C" {

void chipless_sfpu_fill(Lanes& to, u32 bits) {
    to = {};
    EACH_LANE to.bits[lane] = bits;
}

void chipless_sfpu_seed(Unit& unit, u32 seed) {
    EACH_LANE seed = stepped(seed);
    EACH_LANE unit.random[LANES - 1 - lane] = seed = stepped(stepped(seed));
}

// As the firmware leaves it. Assumed: that the generators start as if seeded with zero.
void chipless_sfpu_start(Unit& unit) {
    for (Lanes& each : unit.registers) EACH_LANE each.bits[lane] = QUIET_NAN, each.origins[lane] = UNLOADED;
    u32 number = WRITABLE;
    for (u32 constant : {__builtin_bit_cast(u32, 0.8373f), 0u, ONE, SIGN | ONE})
        chipless_sfpu_fill(unit.registers[number++], constant);
    chipless_sfpu_fill(unit.flags, true), unit.uses_flags = true;
    EACH_LANE unit.registers[15].bits[lane] = 2 * lane, unit.registers[15].origins[lane] = 0;
    chipless_sfpu_seed(unit, 0);
    unit.is_ready = true;
}

void chipless_sfpu_assign(Unit& unit, Lanes& to, const Lanes& from) {
    EACH_LANE put(unit, lane, to.bits[lane], to.origins[lane], from.bits[lane], from.origins[lane]);
    to.is_product = from.is_product && !unit.branches;
    if (to.is_product)
        EACH_LANE
            to.factors[0][lane] = from.factors[0][lane], to.factors[1][lane] = from.factors[1][lane];
}

const char* chipless_sfpu_compute(Unit& unit, u32 operation, u32 mode, int32_t immediate, Lanes& out, const Lanes& c,
                                  const Lanes& d, const Lanes& a) {
    out.is_product = operation == PRODUCT || (operation == MOV && c.is_product);
    EACH_LANE {
        u32 reads = C | D, bits;
        if (operation == SUM) bits = sum(unit, c, d, mode << 31, lane);
        else reads = in_lane(unit, operation, mode, immediate, lane, c.bits[lane], d.bits[lane], a.bits[lane], bits);
        if (!reads) return "this instruction of the coprocessor, or this mode of it,";
        if (out.is_product) {
            out.factors[0][lane] = operation == MOV ? c.factors[0][lane] ^ mode << 31 : c.bits[lane];
            out.factors[1][lane] = operation == MOV ? c.factors[1][lane] : d.bits[lane];
        }
        const u32 origin = most(reads & C ? c.origins[lane] : 0, reads & D ? d.origins[lane] : 0);
        out.origins[lane] = most(origin, reads & A ? a.origins[lane] : 0), out.bits[lane] = bits;
    }
    return nullptr;
}

void chipless_sfpu_look_up(Unit& unit, u32 operation, u32 mode, Lanes& out, const Lanes* table) {
    const bool in_one_word = operation == LUT || (mode & 10) == 10, has_six = !in_one_word && mode & 2;
    const float second_halves[] = {0.5f, 1.5f, mode & 1 ? 4.0f : 3.0f};
    out.is_product = false;
    EACH_LANE {
        const u32 x = table[3].bits[lane], size = x & ~SIGN, line = (size >= ONE) + (exponent_of(x) > 127);
        const Lanes &slopes = table[line], &intercepts = table[line + 4 * !in_one_word];
        u32 slope = slopes.bits[lane], intercept = intercepts.bits[lane];
        if (operation == LUT) {
            slope = from_byte(field(slope, 8, 8)), intercept = from_byte(field(intercept, 0, 8));
        } else if (mode & 2) {
            const u32 half = 16 * (has_six && size >= __builtin_bit_cast(u32, second_halves[line]));
            slope = from_half(field(slope, has_six ? half : 16, 16)), intercept = from_half(field(intercept, half, 16));
        }
        const u32 result = multiply_add(unit, slope, size, intercept);
        out.bits[lane] = mode & 4 ? (result & ~SIGN) | (x & SIGN) : result;
        out.origins[lane] = most(table[3].origins[lane], most(slopes.origins[lane], intercepts.origins[lane]));
    }
}

// A vector is four rows of a face, and their even or their odd columns.
const char* chipless_sfpu_move(Unit& unit, bool storing, u32 format, u32 mode, u32 offset, Lanes& lanes) {
    Dst& dst = *(unit.dst ? unit.dst : unit.dst = unit.open());
    const u32 address = (unit.first_row + unit.row + offset) % ROWS_OF_DST, tile = address / ROWS_OF_A_TILE;
    step(unit, unit.modes[mode]);
    dst.highest_tile = most(dst.highest_tile, tile);
    if (tile >= dst.tiles) return nullptr;  // The model reports it.
    EACH_LANE {
        const u32 configuration = unit.configuration[lane], row = (address & ~3) + lane / 8, face = row / 16 % 4;
        const u32 column =
            lane % 8 * 2 + (address & 2 || unit.configuration[lane % 8] & (storing ? STORES_ODD : LOADS_ODD));
        const u32 at = (tile * 32 + face / 2 * 16 + row % 16) * 32 + face % 2 * 16 + column;
        if (configuration & (storing ? BLOCKS_STORES : BLOCKS_LOADS)) continue;
        u32 bits = lanes.bits[lane];
        if (!(storing ? stored(unit, format, lanes.bits[lane], bits) : loaded(unit, format, dst.values[at], bits)))
            return dst.is_wide ? "the SFPU's use of a 32-bit DST in this format"
                               : "the SFPU's use of a 16-bit DST in this format";
        if (storing) {
            put(unit, lane, dst.values[at], dst.origins[at], bits, lanes.origins[lane]);
            dst.stored[at] |= is_enabled(unit, lane) || (unit.uses_flags && unit.flags.origins[lane]);
        } else {
            put(unit, lane, lanes.bits[lane], lanes.origins[lane], bits, dst.origins[at]), lanes.is_product = false;
            if (configuration & TRACKS_INDICES && configuration & CAPTURES_INDICES)
                return "the capture of DST's indices";
        }
    }
    return nullptr;
}

const char* chipless_sfpu_issue(Unit& unit, u32 word) {
    if (unit.slots_to_record) {
        unit.replay[unit.next_slot++ % REPLAY_SLOTS] = word, --unit.slots_to_record;
        return unit.records_and_runs ? run(unit, word) : nullptr;
    }
    if (word >> 24 != REPLAY) return run(unit, word);
    const u32 first = field(word, 14, 5), count = field(word, 4, 6) ?: 64;
    if (word & 1)
        return unit.next_slot = first, unit.slots_to_record = count, unit.records_and_runs = word & 2, nullptr;
    for (u32 slot = first; slot < first + count; ++slot) {
        if (!unit.replay[slot % REPLAY_SLOTS]) return "a replay of instructions that this thread has not recorded";
        if (auto why = run(unit, unit.replay[slot % REPLAY_SLOTS])) return why;
    }
    return nullptr;
}

}  // extern "C"
