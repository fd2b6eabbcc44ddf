// The kernel's side of the link to the model. Each target's prelude includes it.
// A request is an opcode, then a (type, value) pair of words for each argument. toolchain/values.py reads the types.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <type_traits>

extern "C" {
// In runtime/threads.cpp. Each is called as a chipless::Sender. With the second, the kernel waits for the model's answer.
void chipless_send();
void chipless_ask();
// Written by instrumentation.py.
void chipless_construct();
}

namespace chipless {

enum Element : uint64_t { OTHER, VOID, CHAR, BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64 };
constexpr uint64_t HOST_SPACE = 255;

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

template <class T>
using Plain = std::conditional_t<std::is_class_v<T> && std::is_convertible_v<T, int64_t>, int64_t, T>;

// Each entry is a type code with the size of its value above it. A 0 ends them.
template <class... Arguments>
constexpr uint32_t TYPES[] = {
    1u << 31 | (std::is_null_pointer_v<Arguments> ? 0 : sizeof(Arguments) < 8 ? sizeof(Arguments) : 8) << 16 |
    Type<Arguments>::code..., 0};

// What would not travel in an integer register by itself.
template <class T> struct Bits {
    uint64_t word = 0;
    Bits(const T& value) { __builtin_memcpy(&word, __builtin_addressof(value), sizeof(T) < 8 ? sizeof(T) : 8); }
};

template <class T>
using InRegister = std::conditional_t<__is_scalar(T) && !__is_floating_point(T) && sizeof(T) <= 8, T, Bits<T>>;

// This code is unoptimised and instrumented, and each kernel compiles it anew. So it only passes the arguments on.
template <class Result, class... Arguments>
using Sender =
    std::conditional_t<__is_void(Result), void, uint64_t> (*)(uint64_t, const uint32_t*, InRegister<Arguments>...);

#define CHIPLESS_INSTRUCTION(Result, name, opcode)                                               \
    template <class... Arguments> Result name(Arguments... arguments) {                          \
        return Result(reinterpret_cast<chipless::Sender<Result, chipless::Plain<Arguments>...>>( \
            __is_void(Result) ? chipless_send : chipless_ask)(                                   \
            opcode, chipless::TYPES<chipless::Plain<Arguments>...>, arguments...));              \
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
