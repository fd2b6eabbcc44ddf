// Compile-time and runtime arguments, by position and by name, and the names that bindings= gives.
#pragma once

enum class SemScope : uint8_t { LOCAL_NONATOMIC, DM_LOCAL_CACHED, EXTERNAL, COMPUTE_ATOMIC };
struct SemaphoreBindingToken {
    uint32_t id;
    SemScope scope = SemScope::LOCAL_NONATOMIC;
};

// Only later chips tell the patterns apart.
namespace dfb {
enum AccessPattern : uint8_t { STRIDED, ALL, BLOCKED, UNKNOWN };
}
template <dfb::AccessPattern = dfb::UNKNOWN, dfb::AccessPattern = dfb::UNKNOWN> struct DFBBindingToken {
    uint32_t index;
    constexpr operator uint32_t() const { return index; }
};

namespace chipless {

enum Table : uint32_t { OWN, COMMON, NAMED };

template <class T> T argument(Table table, uint32_t index) {
    static_assert(sizeof(T) == 4, "a runtime argument has 32 bits");
    return __builtin_bit_cast(std::remove_cv_t<T>, uint32_t(model::argument(table, index)));
}

// Each list ends with a spare entry, so that none is empty.
constexpr uint32_t positional[] = {CHIPLESS_ARGUMENTS 0};
constexpr struct {
    const char* name;
    uint32_t value;
} named[] = {CHIPLESS_NAMED_ARGUMENTS{nullptr, 0}};

struct Words {
    const uint32_t* first;
    uint32_t count;
    constexpr const uint32_t& operator[](uint32_t index) const { return first[index]; }
    constexpr const uint32_t& back() const { return first[count - 1]; }
    constexpr uint32_t size() const { return count; }
};

// Not constexpr, so that the compiler's message about a missing name says this.
inline uint32_t this_name_is_missing_from_compile_args() { return refuse("a name that compile_args lacks"), 0; }

struct Constant {
    uint32_t value;
};
struct Named {
    uint32_t slot;
};
template <uint32_t FIRST_ARGUMENT, uint32_t ADDRESS_SLOT> struct Tensor {};
#ifdef CHIPLESS_STANDARD_LIBRARY
template <class... Tensors> using Sequence = std::tuple<Tensors...>;
#endif
using SemaphoreId = SemaphoreBindingToken;
using Ring = DFBBindingToken<>;

}  // namespace chipless

constexpr chipless::Words kernel_compile_time_args{chipless::positional, sizeof chipless::positional / 4 - 1};

template <uint32_t INDEX> constexpr uint32_t get_ct_arg() {
    static_assert(INDEX < kernel_compile_time_args.size(), "this argument is missing from compile_args");
    return chipless::positional[INDEX];
}
#define get_compile_time_arg_val(...) get_ct_arg<(__VA_ARGS__)>()

constexpr uint32_t get_named_compile_time_arg_val(const char* name) {
    for (const auto& entry : chipless::named)
        if (entry.name && __builtin_strcmp(entry.name, name) == 0) return entry.value;
    return chipless::this_name_is_missing_from_compile_args();
}

template <class T> T get_arg_val(int index) { return chipless::argument<T>(chipless::OWN, index); }
template <class T> T get_common_arg_val(int index) { return chipless::argument<T>(chipless::COMMON, index); }
inline uint32_t get_arg_addr(uint32_t index) { return chipless::model::argument_address(chipless::OWN, index); }
inline uint32_t get_common_arg_addr(uint32_t index) {
    return chipless::model::argument_address(chipless::COMMON, index);
}
inline uint32_t get_vararg(uint32_t index) { return get_arg_val<uint32_t>(index); }
inline uint32_t get_common_vararg(uint32_t index) { return get_common_arg_val<uint32_t>(index); }

constexpr uint32_t get_arg(chipless::Constant argument) { return argument.value; }
inline uint32_t get_arg(chipless::Named argument) {
    return chipless::argument<uint32_t>(chipless::NAMED, argument.slot);
}

namespace experimental {
using ::get_arg;
}

// Declared even when empty, so that the compiler names the argument or binding that is missing.
namespace args {}
namespace tensor {}
namespace sem {}
namespace scratch {}
CHIPLESS_BINDINGS
