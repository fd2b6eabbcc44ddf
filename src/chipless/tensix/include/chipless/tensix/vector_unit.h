// The state of a thread's SFPU, and the entry points of model/vector_unit.cpp, which includes this too.
#pragma once
#include <stdint.h>

namespace chipless::vector {

constexpr uint32_t LANES = 32, REGISTERS = 16, DEEPEST_FLAGS = 8, REPLAY_SLOTS = 32, ADDRESS_MODES = 8;

struct Lanes {
    uint32_t bits[LANES];
    uint32_t origins[LANES];  // Not zero where the value is undefined.
    // SFPI's compiler fuses a product with a later sum.
    uint32_t is_product, factors[2][LANES];
};

// The part of DST that the thread holds, as 32x32 matrices. instructions/vector_unit.py lays it out alike.
struct Dst {
    uint32_t *values, *origins;
    bool* stored;
    uint32_t tiles, is_wide, is_float16, highest_tile;
};

struct AddressMode {
    int16_t step;
    bool clears, from_base, to_base;
};

struct Unit {
    Dst* (*open)();
    bool is_blackhole;
    bool is_ready, keeps_dst_open, uses_flags, records_and_runs, uses_upper_modes;
    Dst* dst;
    Lanes registers[REGISTERS], flags, stacked_flags[DEEPEST_FLAGS];
    bool stacked_uses[DEEPEST_FLAGS];
    uint32_t depth, branches, configuration[LANES], random[LANES];
    uint32_t first_row, row, base_row;
    AddressMode modes[ADDRESS_MODES];
    uint32_t replay[REPLAY_SLOTS], next_slot, slots_to_record;
};

// The top byte of an instruction. Those past 0xFF are ours, for what SFPI's compiler does in several.
enum Operation : uint32_t {
    NOP = 0x02, REPLAY = 0x04, SETRWC = 0x37, INCRWC, DMANOP = 0x60,
    LOAD = 0x70, LOADI, STORE, LUT, MULI, ADDI, DIVP2, EXEXP, EXMAN, IADD, SHFT, SETCC, MOV, ABS, AND, OR,
    NOT, LZ, SETEXP, SETMAN, MAD, ADD, MUL, PUSHC, POPC, SETSGN, ENCC, COMPC, TRANSP, XOR, STOCH_RND, SFPNOP,
    CAST, CONFIG, SWAP, LOADMACRO, SHFT2, LUTFP32, LE, GT, MUL24, ARECIP,
    STALLWAIT = 0xA2, SETC16 = 0xB2,
    SUM = 0x100, PRODUCT, LESSER, GREATER, BELOW, BELOW_UNSIGNED, EQUAL,
};

// Each returns null, or names what it does not model.
extern "C" {
const char* chipless_sfpu_issue(Unit& unit, uint32_t instruction);
// Of all lanes. `d` is the destination's old value, where an instruction reads that, or else its second operand.
const char* chipless_sfpu_compute(Unit& unit, uint32_t operation, uint32_t mode, int32_t immediate, Lanes& out,
                                  const Lanes& c, const Lanes& d, const Lanes& a);
const char* chipless_sfpu_move(Unit& unit, bool storing, uint32_t format, uint32_t mode, uint32_t row, Lanes& lanes);
// `table` stands for registers 0 to 6. The instruction is SFPLUT or SFPLUTFP32.
void chipless_sfpu_look_up(Unit& unit, uint32_t operation, uint32_t mode, Lanes& out, const Lanes* table);
void chipless_sfpu_seed(Unit& unit, uint32_t seed);
void chipless_sfpu_assign(Unit& unit, Lanes& to, const Lanes& from);
void chipless_sfpu_fill(Lanes& to, uint32_t bits);
void chipless_sfpu_start(Unit& unit);
}

}  // namespace chipless::vector
