// The part of acl.cpp that launches a loaded kernel: with an array of arguments, or with a list built call by call.
namespace chipless {
namespace {

struct Argument {
    Argument* next;
    // For a placeholder, the data that the kernel gets a pointer to.
    Fields bytes;
    bool is_placeholder;
};

// ACL has no call to free one.
struct Arguments {
    Argument *first, *last;
    bool is_final;
};

// `add` is given the fields, the number of parameters, and the size of each.
template <class Add>
aclError launch_loaded(Caller caller, aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                       const aclrtLaunchKernelCfg* settings, Add add) {
    if (settings && settings->numAttrs) return refuse(caller, "the attributes of a launch are not modelled");
    Reply kernel;  // The size of each parameter, and then its key.
    if (call(caller, {DESCRIBE_FUNCTION, {uint64_t(function)}}, kernel)) return last_error;
    const auto [binary, count] = kernel.values;
    const auto* sizes = reinterpret_cast<const uint64_t*>(kernel.data);
    Fields fields;
    fields.add(sizes + count, kernel.size - count * sizeof *sizes);
    return add(fields, count, sizes) ?: run(caller, {LAUNCH, {binary, blocks, handle_of(stream)}, fields.data, fields.size});
}

aclError append(Caller caller, aclrtArgsHandle handle, const void* bytes, size_t size, aclrtParamHandle* result) {
    auto* list = static_cast<Arguments*>(handle);
    if (!list) return refuse(caller, "the list of arguments is null");
    if (give(caller, result, 0ul)) return last_error;
    auto* argument = static_cast<Argument*>(calloc(1, sizeof(Argument)));
    argument->bytes.append(bytes, size), argument->is_placeholder = !bytes;
    (list->last ? list->last->next : list->first) = argument;
    list->last = argument, list->is_final = false;
    return give(caller, result, argument);
}

Argument* find(aclrtArgsHandle list, aclrtParamHandle wanted) {
    Argument* each = list ? static_cast<Arguments*>(list)->first : nullptr;
    while (each && each != wanted) each = each->next;
    return each;
}

// Each launch gets a copy of its own, so that it waits for no earlier one.
aclError add_placeholder(Caller caller, const Fields& data, Fields& fields) {
    void* copy;
    Reply reply;
    if (!data.size) return refuse(caller, "a placeholder has no buffer from aclrtKernelArgsGetPlaceHolderBuffer");
    if (fetch(caller, &copy, {ALLOCATE, {data.size, -data.size % BLOCK}})) return last_error;
    if (call(caller, {COPY, {uint64_t(copy), uint64_t(data.data), data.size, THE_HOST}}, reply)) return last_error;
    finish_copy(reply.values[0], reply.values[1], copy, data.data, data.size);
    return fields.add(&copy, sizeof copy), ACL_SUCCESS;
}

}  // namespace
}  // namespace chipless

extern "C" {

aclError aclrtLaunchKernelWithArgsArray(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                        aclrtLaunchKernelCfg* settings, void** arguments) {
    const Caller caller = HERE;
    return launch_loaded(caller, function, blocks, stream, settings, [&](Fields& fields, uint64_t count, auto* sizes) {
        for (uint64_t i = 0; i < count; ++i) {
            if (!arguments || !arguments[i]) return refuse(caller, "the address of an argument is null");
            fields.add(arguments[i], sizes[i]);
        }
        return ACL_SUCCESS;
    });
}

aclError aclrtKernelArgsInit(aclrtFuncHandle function, aclrtArgsHandle* result) {
    if (give(HERE, result, 0ul) || call(HERE, {DESCRIBE_FUNCTION, {uint64_t(function)}})) return last_error;
    return give(HERE, result, calloc(1, sizeof(Arguments)));
}
aclError aclrtKernelArgsAppend(aclrtArgsHandle list, void* value, size_t size, aclrtParamHandle* result) {
    return value && size ? append(HERE, list, value, size, result) : refuse(HERE, "the argument is null, or has no size");
}
aclError aclrtKernelArgsAppendPlaceHolder(aclrtArgsHandle list, aclrtParamHandle* result) {
    return append(HERE, list, nullptr, 0, result);
}
aclError aclrtKernelArgsGetPlaceHolderBuffer(aclrtArgsHandle list, aclrtParamHandle handle, size_t size, void** result) {
    Argument* argument = find(list, handle);
    if (!argument || !argument->is_placeholder) return refuse(HERE, "this is no placeholder of that list");
    void* buffer = size ? calloc(1, size) : nullptr;
    if (!buffer) return refuse(HERE, "cannot allocate that size");
    // An earlier buffer stays, since the program may still write to it.
    argument->bytes.data = static_cast<char*>(buffer), argument->bytes.size = size;
    return give(HERE, result, buffer);
}
aclError aclrtKernelArgsParaUpdate(aclrtArgsHandle list, aclrtParamHandle handle, void* value, size_t size) {
    Argument* argument = find(list, handle);
    if (!argument || argument->is_placeholder) return refuse(HERE, "aclrtKernelArgsAppend did not add this to that list");
    if (!value || size != argument->bytes.size) return refuse(HERE, "the new value is null, or has another size");
    return memcpy(argument->bytes.data, value, size), ACL_SUCCESS;
}
aclError aclrtKernelArgsFinalize(aclrtArgsHandle list) {
    if (!list) return refuse(HERE, "the list of arguments is null");
    return static_cast<Arguments*>(list)->is_final = true, ACL_SUCCESS;
}

aclError aclrtLaunchKernelWithConfig(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                     aclrtLaunchKernelCfg* settings, aclrtArgsHandle handle, void*) {
    const Caller caller = HERE;
    const auto* list = static_cast<Arguments*>(handle);
    if (!list || !list->is_final) return refuse(caller, "the list of arguments is null, or lacks aclrtKernelArgsFinalize");
    return launch_loaded(caller, function, blocks, stream, settings, [&](Fields& fields, uint64_t count, auto* sizes) {
        const Argument* argument = list->first;
        for (uint64_t i = 0; i < count; ++i, argument = argument->next) {
            if (!argument) return refuse(caller, "the list has fewer arguments than the kernel has parameters");
            if ((argument->is_placeholder ? sizeof(void*) : argument->bytes.size) < sizes[i])
                return refuse(caller, "an argument is smaller than the kernel's parameter");
            if (!argument->is_placeholder) fields.add(argument->bytes.data, sizes[i]);
            else if (sizes[i] != sizeof(void*)) return refuse(caller, "a placeholder stands for a parameter that is no pointer");
            else if (add_placeholder(caller, argument->bytes, fields)) return last_error;
        }
        return argument ? refuse(caller, "the list has more arguments than the kernel has parameters") : ACL_SUCCESS;
    });
}

}  // extern "C"
