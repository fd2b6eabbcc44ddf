// The kernel's side of the link to the model. Each target's prelude includes it.
// A request is an opcode, then a (type, value) pair of words for each argument. toolchain/values.py reads the types.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <type_traits>

extern "C" {
// In runtime/threads.cpp. With `reply`, the kernel waits for the model to run the request and answer.
void chipless_send(uint64_t opcode, const uint32_t* types, const void* const* places, uint64_t* reply);
// Written by instrumentation.py.
void chipless_construct();
}

namespace chipless {

enum Opcode : uint64_t { LOAD, STORE, ATOMIC };
enum Element : uint64_t { OTHER, VOID, CHAR, BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64 };
constexpr uint64_t HOST_SPACE = 255, LOW_SPACE = 1;

template <class T> constexpr uint64_t element() {
    if constexpr (std::is_void_v<T>) return VOID;
    else if constexpr (std::is_enum_v<T>) return element<std::underlying_type_t<T>>();
    else if constexpr (std::is_same_v<T, char>) return CHAR;
    else if constexpr (std::is_same_v<T, bool>) return BOOL;
    else if constexpr (std::is_same_v<T, _Float16>) return F16;
    else if constexpr (std::is_same_v<T, __bf16>) return BF16;
    else if constexpr (std::is_same_v<T, float>) return F32;
    else if constexpr (std::is_same_v<T, double>) return F64;
    else if constexpr (!std::is_integral_v<T>) return OTHER;
    else return sizeof(T) > 8 ? OTHER : I8 + 2 * __builtin_ctz(sizeof(T)) + std::is_unsigned_v<T>;
}

// A target specialises this for each of its address spaces.
template <class T> struct Type {
    static constexpr uint64_t code = element<T>();
};
template <class T> struct Type<T*> {
    static constexpr uint64_t code = HOST_SPACE << 8 | element<std::remove_cv_t<T>>();
};

// This code is unoptimised and instrumented, so it only says where the arguments are. The runtime reads them.
template <class T>
using Plain = std::conditional_t<std::is_class_v<T> && std::is_convertible_v<T, int64_t>, int64_t, T>;

// Each entry is a type code with the size of its value above it. A 0 ends them.
template <class... Arguments>
constexpr uint32_t TYPES[] = {
    1u << 31 | (std::is_null_pointer_v<Arguments> ? 0 : sizeof(Arguments) < 8 ? sizeof(Arguments) : 8) << 16 |
    Type<Arguments>::code..., 0};

template <size_t COUNT> struct Places {
    const void* at[COUNT + !COUNT];
};

#define CHIPLESS_PLACE __builtin_addressof(static_cast<const chipless::Plain<Arguments>&>(arguments))
#define CHIPLESS_ARGUMENTS \
    chipless::TYPES<chipless::Plain<Arguments>...>, chipless::Places<sizeof...(Arguments)>{{CHIPLESS_PLACE...}}.at

template <class Result> Result request(uint64_t opcode, const uint32_t* types, const void* const* places) {
    uint64_t reply = 0;
    chipless_send(opcode, types, places, std::is_void_v<Result> ? nullptr : &reply);
    if constexpr (!std::is_void_v<Result>) return Result(reply);
}

template <class Result, class... Arguments> Result call(uint64_t opcode, Arguments... arguments) {
    uint64_t reply = 0;
    chipless_send(opcode, CHIPLESS_ARGUMENTS, std::is_void_v<Result> ? nullptr : &reply);
    if constexpr (!std::is_void_v<Result>) return Result(reply);
}

#define CHIPLESS_INSTRUCTION(Result, name, opcode)                         \
    template <class... Arguments> Result name(Arguments... arguments) {    \
        return chipless::request<Result>(opcode, CHIPLESS_ARGUMENTS);      \
    }

template <class Function> struct Kernel;
template <class Result, class... Parameters> struct Kernel<Result (*const)(Parameters...)> {
    // The leading 1 keeps the IR from abbreviating the list. Each entry is a type code with its size above it.
    uint64_t signature[1 + sizeof...(Parameters)] = {1, (Type<Parameters>::code | sizeof(Parameters) << 16)...};

    template <class, size_t... I> struct Caller {
        static void call(Result (*kernel)(Parameters...), void** arguments) {
            kernel(*static_cast<std::remove_reference_t<Parameters>*>(arguments[I])...);
        }
    };

    static void run(Result (*kernel)(Parameters...), void** arguments) {
        chipless_construct();
        __make_integer_seq<Caller, size_t, sizeof...(Parameters)>::call(kernel, arguments);
    }
};

}  // namespace chipless

// instrumentation.py turns the kernel's loads, stores and copies into these calls. Space 0 is the kernel's own stack.
extern "C" __attribute__((used)) inline void chipless_move(uint64_t to_space, uint64_t to, uint64_t from_space,
                                                           uint64_t from, uint64_t size, uint64_t alignment,
                                                           uint64_t element) {
    const bool backwards = to_space && to_space == from_space && to > from;
    for (uint64_t done = 0; done < size; done += 8) {
        uint64_t bytes = size - done < 8 ? size - done : 8, at = backwards ? size - done - bytes : done, word = 0;
        const uint64_t needed = at ? 1 : alignment;
        if (from_space) word = chipless::call<uint64_t>(chipless::LOAD, from_space, from + at, bytes, needed, element);
        else __builtin_memcpy(&word, reinterpret_cast<void*>(from + at), bytes);
        if (to_space) chipless::call<void>(chipless::STORE, to_space, to + at, bytes, needed, element, word);
        else __builtin_memcpy(reinterpret_cast<void*>(to + at), &word, bytes);
    }
}

extern "C" __attribute__((used)) inline void chipless_fill(uint64_t space, uint64_t to, uint64_t byte, uint64_t size) {
    uint64_t word = byte * 0x0101010101010101;
    for (uint64_t done = 0; done < size; done += 8)
        chipless_move(space, to + done, 0, reinterpret_cast<uint64_t>(&word), size - done < 8 ? size - done : 8, 1, 0);
}

// The same two for a target whose pointers carry no address space.
extern "C" __attribute__((used)) inline void chipless_move_by_value(void* to, const void* from, uint64_t size) {
    const uint64_t to_space = uint64_t(to) >> 32 ? 0 : chipless::LOW_SPACE;
    const uint64_t from_space = uint64_t(from) >> 32 ? 0 : chipless::LOW_SPACE;
    if (to_space || from_space) chipless_move(to_space, uint64_t(to), from_space, uint64_t(from), size, 1, 0);
    else __builtin_memmove(to, from, size);
}

extern "C" __attribute__((used)) inline void chipless_fill_by_value(void* to, uint8_t byte, uint64_t size) {
    if (uint64_t(to) >> 32) __builtin_memset(to, byte, size);
    else chipless_fill(chipless::LOW_SPACE, uint64_t(to), byte, size);
}

extern "C" __attribute__((used)) inline void chipless_atomic() { chipless::call<uint64_t>(chipless::ATOMIC); }
