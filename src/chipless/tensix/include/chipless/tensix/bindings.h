// The types of the names in dfb::, tensor::, sem:: and scratch::, whether bindings= or tt-metal's own host declares
// them.
#pragma once

namespace binding_details {
// Only the calls that take no circular buffer read this, and those are not modelled.
struct LLKMetadata {
    uint8_t format = 0xFF, face_r_dim = 16, face_c_dim = 16, num_faces_r_dim = 2, num_faces_c_dim = 2;
};
}  // namespace binding_details

namespace internal {
// A name as a template's argument.
struct TemplateString {
    char value[65] = {};
    template <size_t SIZE> constexpr TemplateString(const char (&text)[SIZE]) {
        for (size_t i = 0; i < SIZE; ++i) value[i] = text[i];
    }
    constexpr bool operator==(const TemplateString& other) const { return !__builtin_strcmp(value, other.value); }
};
}  // namespace internal

enum class SemScope : uint8_t { LOCAL_NONATOMIC, DM_LOCAL_CACHED, EXTERNAL, COMPUTE_ATOMIC };
struct SemaphoreBindingToken {
    uint32_t id;
    SemScope scope = SemScope::LOCAL_NONATOMIC;
};

// Only later chips tell the patterns apart.
namespace dfb {
enum AccessPattern : uint8_t { STRIDED, ALL, BLOCKED, UNKNOWN };
}
#ifdef CHIPLESS_PLAIN_TOKENS
#define CHIPLESS_PATTERNS
#else
#define CHIPLESS_PATTERNS template <dfb::AccessPattern = dfb::UNKNOWN, dfb::AccessPattern = dfb::UNKNOWN>
#endif
CHIPLESS_PATTERNS struct DFBBindingToken {
    uint32_t index;
    binding_details::LLKMetadata metadata = {};
    constexpr operator uint32_t() const { return index; }
};

struct ScratchpadBindingToken {
    uint32_t address_argument, size;
    binding_details::LLKMetadata metadata = {};
};

namespace chipless {

// The address is among the named arguments.
template <uint32_t FIRST_ARGUMENT, uint32_t ADDRESS_SLOT> struct Tensor {
    static constexpr uint32_t first = FIRST_ARGUMENT, first_common = 0;
    static uint32_t address() { return get_arg(Named{ADDRESS_SLOT}); }
};
template <class T> concept BoundTensor = requires { T::first_common, T::address(); };

template <class... Tensors> using sequence_tuple = std::tuple<Tensors...>;
using SemaphoreId = SemaphoreBindingToken;
using Ring = decltype(DFBBindingToken{0});

}  // namespace chipless

template <size_t FIRST, size_t FIRST_COMMON> struct TensorAccessorArgs;

namespace tensor_accessor {
// The address is a common argument, and any shapes that are left for run time follow it.
template <uint32_t FIRST, uint32_t ADDRESS_OFFSET> struct TensorBindingToken {
    binding_details::LLKMetadata metadata = {};
    static constexpr uint32_t first = FIRST, first_common = ADDRESS_OFFSET / 4 + 1, addr_crta_offset = ADDRESS_OFFSET;
    static uint32_t address() { return get_common_arg_val<uint32_t>(ADDRESS_OFFSET / 4); }
#ifndef COMPILE_FOR_TRISC
    using args_t = TensorAccessorArgs<FIRST, first_common>;
    static constexpr args_t args{};
#endif
};
// What get_token_if_present points to when there is no such tensor. Code that follows it compiles, and never runs.
struct NullTensorBindingToken {
    static constexpr uint32_t first = ~0u, first_common = 0;
    static uint32_t address() { return chipless::refuse("a tensor that is not bound"), 0; }
};
}  // namespace tensor_accessor

// Declared even when empty, so that the compiler names the argument or binding that is missing.
namespace args {}
namespace tensor {}
namespace sem {}
namespace scratch {}
