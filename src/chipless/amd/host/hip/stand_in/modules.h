// Code objects, and the kernels and variables in them. A program registers its own before main, and they go to the
// device only when a call needs them.
#pragma once
#include "../image_size.h"

// A hipFunction_t points to one, as ../modules.py has packed it. None is freed, so a stale one is safe to launch.
struct ihipModuleSymbol_t {
    uint64_t handle;
    uint32_t largest_block, registers, lds, scratch, most_dynamic_lds, kernarg_size, count;
    struct {
        uint32_t offset, size;
    } arguments[];
};

namespace {

struct FatBinary {
    const void* image;
    pid_t sent_by;
    uint64_t handle;
    FatBinary* next;
}* fat_binaries;

// What the program knows by an address on the host.
struct Symbol {
    const void* address;
    FatBinary* binary;
    const char* name;
    size_t managed_size;
    pid_t found_by;
    hipFunction_t function;
    Symbol* next;
} *kernels, *variables;

[[clang::no_destroy]] List<hipFunction_t> module_functions;

// The chip is chosen from all of them. The caller holds the lock.
void send_fat_binaries(Caller caller) {
    for (FatBinary* binary = fat_binaries; binary; binary = binary->next) {
        if (binary->sent_by == getpid()) continue;
        binary->sent_by = getpid();
        fetch(caller, &binary->handle, {LOAD, {}, binary->image, image_size(binary->image)});
        for (Symbol* each = variables; each; each = each->next)
            if (each->binary == binary && each->managed_size)
                call(caller,
                     {BIND_MANAGED, {binary->handle, *(const uint64_t*)each->address}, each->name, strlen(each->name)});
    }
}

Symbol* find(Symbol* list, const void* address) {
    while (list && list->address != address) list = list->next;
    return list;
}

hipError_t load(Caller caller, hipModule_t* module, const void* image, size_t size) {
    Lock(), send_fat_binaries(caller);
    return fetch(caller, module, {LOAD, {true}, image, size});
}

hipError_t look_up(Caller caller, hipFunction_t* function, uint64_t module, const char* name, bool required) {
    Reply reply;
    if (give(caller, function, nullptr) ?: call(caller, {FUNCTION, {module, required}, name, strlen(name)}, reply))
        return last_error;
    *function = reinterpret_cast<hipFunction_t>(reply.data), reply.data = nullptr;
    return hipSuccess;
}

hipError_t function_of(Caller caller, hipFunction_t* function, const void* kernel) {
    const Lock lock;
    Symbol* symbol = find(kernels, kernel);
    if (!symbol)
        return refuse(caller, "this is not the address of a __global__ function", hipErrorInvalidDeviceFunction);
    if (symbol->found_by != getpid()) {
        send_fat_binaries(caller);
        if (look_up(caller, &symbol->function, symbol->binary->handle, symbol->name, true)) return last_error;
        symbol->found_by = getpid();
    }
    return give(caller, function, symbol->function);
}

struct Variable {
    char* start;
    size_t size;
};

hipError_t look_up(Caller caller, Variable& variable, uint64_t module, const char* name, bool required) {
    Reply reply;
    if (call(caller, {VARIABLE, {module, required}, name, strlen(name)}, reply)) return last_error;
    return variable = {reinterpret_cast<char*>(reply.values[0]), reply.values[1]}, hipSuccess;
}

hipError_t variable_of(Caller caller, Variable& variable, const void* address) {
    const Lock lock;
    for (Symbol* each = variables; each; each = each->next) {
        if (each->managed_size && *(char* const*)each->address == address)
            return variable = {*(char* const*)each->address, each->managed_size}, hipSuccess;
        if (each->address == address)
            return send_fat_binaries(caller), look_up(caller, variable, each->binary->handle, each->name, true);
    }
    return refuse(caller, "the symbol is no __device__ or __constant__ variable. Pass the variable itself",
                  hipErrorInvalidSymbol);
}

hipError_t copy_symbol(Caller caller, const void* symbol, const void* other, size_t size, size_t offset, bool to_symbol,
                       uint64_t stream) {
    Variable variable;
    if (variable_of(caller, variable, symbol)) return last_error;
    if (offset > variable.size || size > variable.size - offset) {
        char why[120];
        snprintf(why, sizeof why, "it copies %zu bytes at offset %zu, but the variable has %zu", size, offset,
                 variable.size);
        return refuse(caller, why);
    }
    char* place = variable.start + offset;
    return to_symbol ? copy(caller, place, other, size, stream)
                     : copy(caller, const_cast<void*>(other), place, size, stream);
}

}  // namespace

CHIPLESS_EXPORT FatBinary* __hipRegisterFatBinary(const void* wrapper) {
    return Lock(), push(fat_binaries, {read_at<const void*>(wrapper, 8)});
}
CHIPLESS_EXPORT void __hipRegisterFunction(FatBinary* binary, const void* address, char*, const char* name) {
    Lock(), push(kernels, {address, binary, name});
}
CHIPLESS_EXPORT void __hipRegisterVar(FatBinary* binary, const void* address, char*, const char* name) {
    Lock(), push(variables, {address, binary, name});
}
// Host code and device code each reach the variable through a pointer of their own.
CHIPLESS_EXPORT void __hipRegisterManagedVar(FatBinary* binary, void** pointer, const void* value, const char* name,
                                             size_t size) {
    if (pin({"a __managed__ variable", __builtin_return_address(0)}, pointer, size, true))
        give_up("cannot allocate a __managed__ variable");
    memcpy(*pointer, value, size);
    Lock(), push(variables, {pointer, binary, name, size});
}
CHIPLESS_EXPORT void __hipUnregisterFatBinary(FatBinary* binary) {
    const Lock lock;
    remove_from(kernels, [&](Symbol& each) { return each.binary == binary; });
    remove_from(variables, [&](Symbol& each) { return each.binary == binary; });
    remove_from(fat_binaries, [&](FatBinary& each) { return &each == binary; });
}

extern "C" {

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
    return image ? load(HERE, module, image, image_size(image)) : refuse(HERE, "the image is null");
}
hipError_t hipModuleLoadDataEx(hipModule_t* module, const void* image, unsigned, hipJitOption*, void**) {
    return image ? load(HERE, module, image, image_size(image)) : refuse(HERE, "the image is null");
}
hipError_t hipModuleLoad(hipModule_t* module, const char* path) {
    FILE* file = path ? fopen(path, "rbe") : nullptr;
    if (!file) return fail(hipErrorFileNotFound);
    const long size = fseek(file, 0, SEEK_END) ? 0 : ftell(file);
    void* image = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0) : MAP_FAILED;
    fclose(file);
    if (image == MAP_FAILED) return refuse(HERE, "the file is empty, or is no regular file", hipErrorInvalidImage);
    const hipError_t error = load(HERE, module, image, size);
    return munmap(image, size), error;
}
hipError_t hipModuleUnload(hipModule_t module) { return call(HERE, {UNLOAD, {uint64_t(module)}}); }
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
    if (look_up(HERE, function, uint64_t(module), name ?: "", false)) return last_error;
    return Lock(), module_functions.add(*function), hipSuccess;
}
hipError_t hipModuleGetGlobal(hipDeviceptr_t* start, size_t* size, hipModule_t module, const char* name) {
    Variable variable;
    if (look_up(HERE, variable, uint64_t(module), name ?: "", false)) return last_error;
    if (start) *start = variable.start;
    if (size) *size = variable.size;
    return hipSuccess;
}
hipError_t hipGetFuncBySymbol(hipFunction_t* function, const void* kernel) {
    return function_of(HERE, function, kernel);
}

hipError_t hipGetSymbolAddress(void** start, const void* symbol) {
    Variable variable;
    return variable_of(HERE, variable, symbol) ?: give(HERE, start, variable.start);
}
hipError_t hipGetSymbolSize(size_t* size, const void* symbol) {
    Variable variable;
    return variable_of(HERE, variable, symbol) ?: give(HERE, size, variable.size);
}
hipError_t hipMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset, hipMemcpyKind) {
    return copy_symbol(HERE, symbol, from, size, offset, true, awaited());
}
hipError_t hipMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset, hipMemcpyKind) {
    return copy_symbol(HERE, symbol, to, size, offset, false, awaited());
}
hipError_t hipMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size, size_t offset, hipMemcpyKind,
                                  hipStream_t stream) {
    return copy_symbol(HERE, symbol, from, size, offset, true, handle_of(stream));
}
hipError_t hipMemcpyFromSymbolAsync(void* to, const void* symbol, size_t size, size_t offset, hipMemcpyKind,
                                    hipStream_t stream) {
    return copy_symbol(HERE, symbol, to, size, offset, false, handle_of(stream));
}

}  // extern "C"
