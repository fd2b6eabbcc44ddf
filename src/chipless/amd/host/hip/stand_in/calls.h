// Asking the device, and HIP's way of failing.
#pragma once

#include <stddef.h>

#include "hip/parts/keywords.h"
// Results are chained with ?:, which makes an int of an enumeration.
#include "hip/parts/api_types.h"
#define hipError_t int

#pragma GCC visibility push(default)
#include "hip/hip_runtime_api.h"
#pragma GCC visibility pop

#define CHIPLESS_SERVICE "hip"
#define CHIPLESS_SERVER "chipless.amd.host.hip.service"
#define CHIPLESS_SETTINGS ""
#include "chipless_device.h"

#define HERE CHIPLESS_CALLER
#define CHIPLESS_NAME(name, value) case name: return #name;
using namespace chipless;

namespace {

// As in ../requests.py, which says what each takes.
enum HipCode : uint32_t {
    FINISH = FIRST_OWN, UNMODELLED, PROPERTIES, LOCATE, REGISTER, UNREGISTER, FILL_PATTERN, STREAM_SETTINGS, ELAPSED,
    LOAD, UNLOAD, FUNCTION, VARIABLE, BIND_MANAGED, OCCUPANCY, LAUNCH, COMPILE,
};
constexpr uint64_t AWAITED = 1ull << 62;

thread_local hipError_t last_error;

hipError_t fail(hipError_t error) { return last_error = error; }

hipError_t call(Caller caller, Request request, Reply& reply) {
    return ask_device(caller, request, reply) ? fail(hipError_t(reply.status)) : hipSuccess;
}

hipError_t call(Caller caller, Request request) {
    Reply reply;
    return call(caller, request, reply);
}

hipError_t refuse(Caller caller, const char* why, hipError_t error = hipErrorInvalidValue) {
    return call(caller, {REFUSE, {}, why, strlen(why)}), fail(error);
}

// `what` is empty for the whole call.
hipError_t unmodelled(Caller caller, const char* what) { return call(caller, {UNMODELLED, {}, what, strlen(what)}); }

template <class T, class U> hipError_t give(Caller caller, T* place, U value) {
    if (!place) return refuse(caller, "the pointer for its result is null");
    *place = T(value);
    return hipSuccess;
}

// For a request whose value is the call's result.
template <class T> hipError_t fetch(Caller caller, T* place, Request request) {
    Reply reply;
    return give(caller, place, 0ul) ?: call(caller, request, reply) ?: give(caller, place, reply.values[0]);
}

hipError_t device_zero(Caller caller, int device) {
    return device ? refuse(caller, "the model has one device, number 0", hipErrorInvalidDevice) : hipSuccess;
}

// Guards the lists of modules, kernels, variables, graphs and registered memory.
pthread_mutex_t lists = PTHREAD_MUTEX_INITIALIZER;
struct Lock {
    Lock() { pthread_mutex_lock(&lists); }
    ~Lock() { pthread_mutex_unlock(&lists); }
};

template <class T> T* push(T*& list, T item) {
    item.next = list;
    return list = static_cast<T*>(memcpy(malloc(sizeof item), &item, sizeof item));
}

template <class T, class Test> void remove_from(T*& list, Test is_removed) {
    for (T** link = &list; T* item = *link;)
        if (is_removed(*item)) *link = item->next, free(item);
        else link = &item->next;
}

}  // namespace
