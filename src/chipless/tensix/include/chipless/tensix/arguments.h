// Compile-time and runtime arguments, by position and by name.
#pragma once

namespace chipless {

enum Table : uint32_t { OWN, COMMON, NAMED };

template <class T> T argument(Table table, uint32_t index) {
    static_assert(sizeof(T) == 4, "a runtime argument has 32 bits");
    return __builtin_bit_cast(std::remove_cv_t<T>, uint32_t(model::argument(table, index)));
}

struct NamedConstant {
    const char* name;
    uint32_t value;
};

// descriptors.py defines these as constexpr, after our headers, so that all kernels share one precompiled header.
// Each list ends with a spare entry of zeros.
extern const uint32_t* const positional;
extern const NamedConstant* const named;

struct Words {
    const uint32_t* first;
    uint32_t count;
    constexpr const uint32_t& operator[](uint32_t index) const { return first[index]; }
    constexpr const uint32_t* data() const { return first; }
    constexpr const uint32_t* begin() const { return first; }
    constexpr const uint32_t* end() const { return first + count; }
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

}  // namespace chipless

extern const chipless::Words kernel_compile_time_args;

template <uint32_t INDEX> constexpr uint32_t get_ct_arg() {
    static_assert(INDEX < kernel_compile_time_args.size(), "this argument is missing from compile_args");
    return chipless::positional[INDEX];
}
#define get_compile_time_arg_val(...) get_ct_arg<(__VA_ARGS__)>()

constexpr uint32_t get_named_compile_time_arg_val(const char* name) {
    for (auto* entry = chipless::named; entry->name; ++entry)
        if (__builtin_strcmp(entry->name, name) == 0) return entry->value;
    return chipless::this_name_is_missing_from_compile_args();
}

template <class Text> constexpr auto get_named_compile_time_arg_val(Text name) -> decltype(name.data(), 0u) {
    for (auto* entry = chipless::named; entry->name; ++entry)
        if (name == entry->name) return entry->value;
    return chipless::this_name_is_missing_from_compile_args();
}

template <class T> T get_arg_val(int index) { return chipless::argument<T>(chipless::OWN, index); }
template <class T> T get_common_arg_val(int index) { return chipless::argument<T>(chipless::COMMON, index); }
inline uint32_t get_arg_addr(uint32_t index) { return chipless::model::argument_address(chipless::OWN, index); }
inline uint32_t get_common_arg_addr(uint32_t index) {
    return chipless::model::argument_address(chipless::COMMON, index);
}

constexpr uint32_t get_arg(chipless::Constant argument) { return argument.value; }
inline uint32_t get_arg(chipless::Named argument) {
    return chipless::argument<uint32_t>(chipless::NAMED, argument.slot);
}

// tt-metal's generated headers name arguments by these. An offset counts bytes.
namespace experimental {
template <class T> struct RtaArg {
    uint32_t byte_offset;
};
template <class T> struct CrtaArg {
    uint32_t byte_offset;
};
template <class T> struct CtaVal {
    T value;
};
template <class T> T get_arg(RtaArg<T> argument) { return get_arg_val<T>(argument.byte_offset / 4); }
template <class T> T get_arg(CrtaArg<T> argument) { return get_common_arg_val<T>(argument.byte_offset / 4); }
template <class T> constexpr T get_arg(CtaVal<T> argument) { return argument.value; }
using ::get_arg;
}  // namespace experimental
