// What `chipless ascend cc` rewrites kernels and their launches into. host/cc/kernels.py writes the calls.
#pragma once

extern "C" {
// In host/acl.cpp. `caller` is the return address of the program's own line.
void chipless_configure(int64_t blocks, void* stream, const void* caller);
void chipless_launch(const char* bundle, uint64_t bundle_size, int* sent_by, const char* fields, uint64_t size);
// Never defined. Its calls list a file's kernels in the IR.
void chipless_offer(const char* key, void (*entry)(void**), const void* signature, int definition);
}

namespace chipless {

template <auto function> struct Entry {
    static constexpr auto kernel = function;
    static inline Kernel<decltype(kernel)> signature;
    static void run(void** words) { Kernel<decltype(kernel)>::run(kernel, words); }
};

struct Bundle {
    const char* start;
    uint64_t size;
};

namespace {
// This file's kernels, built for the device.
Bundle bundle();
int bundle_sent_by;

template <class... Arguments> void request_launch(const char* key, const Arguments&... arguments) {
    const uint64_t key_size = __builtin_strlen(key);
    char fields[8 + key_size + (0 + ... + (8 + sizeof(Arguments)))], *next = fields;
    const auto add = [&](const void* data, uint64_t size) {
        __builtin_memcpy(next, &size, 8);
        __builtin_memcpy(next + 8, data, size);
        next += 8 + size;
    };
    add(key, key_size);
    (add(&arguments, sizeof(Arguments)), ...);
    chipless_launch(bundle().start, bundle().size, &bundle_sent_by, fields, next - fields);
}
}  // namespace

// At a launch, a host's pointer becomes a __gm__ pointer.
template <class T> auto on_device(T value) {
    if constexpr (Type<T>::code >> 8 == HOST_SPACE) return (__gm__ std::remove_pointer_t<T>*)uint64_t(value);
    else return value;
}

// Under ascendc.cmake, a launch is a call of a generated function that returns a status.
#ifdef CHIPLESS_LAUNCH_HAS_STATUS
using LaunchResult = uint32_t;
#else
using LaunchResult = void;
#endif

template <class Call> struct Launch {
    Call call;
    int64_t blocks;
    void* stream = nullptr;
    Launch(Call call, int64_t blocks) : call(call), blocks(blocks) {}
    template <class Control> Launch(Call call, int64_t blocks, Control) : Launch(call, blocks) {}
    template <class Control, class Stream, class... Rest>
    Launch(Call call, int64_t blocks, Control, Stream stream, Rest...) : call(call), blocks(blocks), stream((void*)stream) {}
    template <class... Arguments> __attribute__((noinline)) LaunchResult operator()(Arguments... arguments) {
        chipless_configure(blocks, stream, __builtin_return_address(0));
        call(on_device(arguments)...);
        return LaunchResult();
    }
};

// aclrtlaunch_ takes each pointer untyped, and each struct by its address on the host.
template <size_t place, class... Parameters>
__type_pack_element<place, Parameters...> parameter(void (*)(Parameters...));
template <auto kernel, size_t place, class T = decltype(parameter<place>(kernel))>
using Passed = std::conditional_t<std::is_pointer_v<T> || std::is_class_v<T>, const void*, T>;

template <class T, class U> T from_passed(U value) {
    if constexpr (std::is_class_v<T>) return *static_cast<const T*>(value);
    else if constexpr (std::is_pointer_v<T>) return (T)uint64_t(value);
    else return value;
}

template <class... Parameters, class... Arguments>
uint32_t launch_passed(void (*kernel)(Parameters...), uint32_t blocks, void* stream, const void* caller,
                       Arguments... arguments) {
    chipless_configure(blocks, stream, caller);
    kernel(from_passed<Parameters>(arguments)...);
    return 0;
}

}  // namespace chipless
