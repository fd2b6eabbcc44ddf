// The part of acl.cpp for kernels that are compiled or loaded at run time. binaries.py answers it.
namespace chipless {
namespace {

// Each has its size before it. There is no std::vector here, so that a program in C needs no C++ library.
struct Fields {
    char* data = nullptr;
    size_t size = 0;
    uint64_t count = 0;

    ~Fields() { free(data); }
    void append(const void* bytes, size_t length) {
        if (!length) return;
        if (!(data = static_cast<char*>(realloc(data, size + length)))) give_up("out of memory");
        memcpy(data + size, bytes, length), size += length;
    }
    void add(const void* bytes, uint64_t length) { append(&length, sizeof length), append(bytes, length), ++count; }
    // With its terminator, so that it can be handed out again.
    void add(const char* text) { add(text ?: "", strlen(text ?: "") + 1); }
    void add(const Fields& others) { add(others.data, others.size); }
    const char* at(uint64_t index, uint64_t* length = nullptr) const {
        for (const char* next = data;; --index) {
            uint64_t own;
            memcpy(&own, next, sizeof own);
            if (length) *length = own;
            if (!index) return next + sizeof own;
            next += sizeof own + own;
        }
    }
};

struct Program {
    // Its name, its text, and the name and text of each header.
    Fields files, expressions;
    // The log, the binary, and the symbol of each expression.
    Fields results;
    bool compiled;
};
enum Result { LOG, BINARY, FIRST_SYMBOL };

aclError result_of(aclrtcProg handle, Result which, char* bytes, size_t* size) {
    const auto* program = static_cast<Program*>(handle);
    if (!program || (which == BINARY && !program->compiled)) return ACL_ERROR_RTC_INVALID_PROG;
    if (!bytes && !size) return ACL_ERROR_RTC_INVALID_INPUT;
    uint64_t length = 1;
    const char* found = program->results.size ? program->results.at(which, &length) : "";
    if (size) *size = length;
    if (bytes) memcpy(bytes, found, length);
    return ACL_SUCCESS;
}

}  // namespace
}  // namespace chipless

extern "C" {

aclError aclrtcCreateProg(aclrtcProg* handle, const char* text, const char* name, int count, const char** headers,
                          const char** names) {
    if (!handle) return ACL_ERROR_RTC_INVALID_PROG;
    if (!text || count < 0 || (count && !(headers && names))) return ACL_ERROR_RTC_INVALID_INPUT;
    auto* program = static_cast<Program*>(*handle = calloc(1, sizeof(Program)));
    program->files.add(name), program->files.add(text);
    for (int i = 0; i < count; ++i) program->files.add(names[i]), program->files.add(headers[i]);
    return ACL_SUCCESS;
}
aclError aclrtcAddNameExpr(aclrtcProg handle, const char* expression) {
    auto* program = static_cast<Program*>(handle);
    if (!program) return ACL_ERROR_RTC_INVALID_PROG;
    if (!expression) return ACL_ERROR_RTC_INVALID_INPUT;
    if (program->compiled) return ACL_ERROR_RTC_NO_NAME_EXPR_AFTER_COMPILATION;
    return program->expressions.add(expression), ACL_SUCCESS;
}
aclError aclrtcCompileProg(aclrtcProg handle, int count, const char** options) {
    auto* program = static_cast<Program*>(handle);
    if (!program) return ACL_ERROR_RTC_INVALID_PROG;
    if (count < 0 || (count && !options)) return ACL_ERROR_RTC_INVALID_INPUT;
    Fields flags, request;
    flags.add(getenv("ASCEND_HOME_PATH"));
    for (int i = 0; i < count; ++i) flags.add(options[i]);
    request.add(program->files), request.add(program->expressions), request.add(flags);
    Reply reply;
    if (call(HERE, {COMPILE, {}, request.data, request.size}, reply)) return last_error;
    program->results.size = 0, program->results.append(reply.data, reply.size);
    program->compiled = !reply.values[0];
    return reply.values[0];
}
aclError aclrtcGetCompileLogSize(aclrtcProg handle, size_t* size) { return result_of(handle, LOG, nullptr, size); }
aclError aclrtcGetCompileLog(aclrtcProg handle, char* log) { return result_of(handle, LOG, log, nullptr); }
aclError aclrtcGetBinDataSize(aclrtcProg handle, size_t* size) { return result_of(handle, BINARY, nullptr, size); }
aclError aclrtcGetBinData(aclrtcProg handle, char* binary) { return result_of(handle, BINARY, binary, nullptr); }
aclError aclrtcGetLoweredName(aclrtcProg handle, const char* expression, const char** symbol) {
    const auto* program = static_cast<Program*>(handle);
    if (!program) return ACL_ERROR_RTC_INVALID_PROG;
    if (!expression || !symbol) return ACL_ERROR_RTC_INVALID_INPUT;
    if (!program->compiled) return ACL_ERROR_RTC_NO_LOWERED_NAMES_BEFORE_COMPILATION;
    for (uint64_t i = 0; i < program->expressions.count; ++i)
        if (!strcmp(program->expressions.at(i), expression))
            return *symbol = program->results.at(FIRST_SYMBOL + i), ACL_SUCCESS;
    return ACL_ERROR_RTC_NAME_EXPR_NOT_VALID;
}
aclError aclrtcDestroyProg(aclrtcProg* handle) {
    if (!handle || !*handle) return ACL_ERROR_RTC_INVALID_PROG;
    static_cast<Program*>(*handle)->~Program(), free(*handle), *handle = nullptr;
    return ACL_SUCCESS;
}

// The options say when to load it and on which cores it runs. A bundle knows the second itself.
aclError aclrtBinaryLoadFromData(const void* data, size_t size, const aclrtBinaryLoadOptions*, aclrtBinHandle* binary) {
    return fetch(HERE, binary, {LOAD_DATA, {}, data, data ? size : 0});
}
aclError aclrtBinaryLoadFromFile(const char* path, aclrtBinaryLoadOptions*, aclrtBinHandle* binary) {
    return fetch(HERE, binary, {LOAD_FILE, {}, path, strlen(path ?: "")});
}
aclError aclrtBinaryUnLoad(aclrtBinHandle binary) { return call(HERE, {UNLOAD, {uint64_t(binary)}}); }
aclError aclrtBinaryGetFunction(aclrtBinHandle binary, const char* name, aclrtFuncHandle* function) {
    return fetch(HERE, function, {FIND_FUNCTION, {uint64_t(binary)}, name, strlen(name ?: "")});
}

}  // extern "C"
