// hipRTC, which compiles kernels while the program runs. ../rtc.py is its other end.
#pragma once

#pragma GCC visibility push(default)
#include "hip/hiprtc.h"
#pragma GCC visibility pop

// Each list is of texts that end in a zero.
struct _hiprtcProgram {
    List<char> files, expressions, lowered, log, code;
    uint64_t file_count, expression_count;
};

namespace {

void append(List<char>& texts, const char* text) {
    do texts.add(*text);
    while (*text++);
}

hiprtcResult copy_out(const List<char>& bytes, char* to) {
    return to ? (memcpy(to, bytes.begin(), bytes.size()), HIPRTC_SUCCESS) : HIPRTC_ERROR_INVALID_INPUT;
}

hiprtcResult tell_size(const List<char>& bytes, size_t* size) {
    return size ? (*size = bytes.size(), HIPRTC_SUCCESS) : HIPRTC_ERROR_INVALID_INPUT;
}

}  // namespace

extern "C" {

hiprtcResult hiprtcCreateProgram(hiprtcProgram* made, const char* source, const char* name, int count,
                                 const char* const* headers, const char* const* names) {
    if (!made) return HIPRTC_ERROR_INVALID_PROGRAM;
    if (!source || count < 0 || (count && !(headers && names))) return HIPRTC_ERROR_INVALID_INPUT;
    for (int at = 0; at < count; ++at)
        if (!headers[at] || !names[at]) return HIPRTC_ERROR_INVALID_INPUT;
    const hiprtcProgram program = *made = static_cast<hiprtcProgram>(calloc(1, sizeof **made));
    append(program->files, name ?: ""), append(program->files, source);
    for (int at = 0; at < count; ++at) append(program->files, names[at]), append(program->files, headers[at]);
    return program->file_count = 1 + count, HIPRTC_SUCCESS;
}
hiprtcResult hiprtcDestroyProgram(hiprtcProgram* program) {
    if (!program || !*program) return HIPRTC_ERROR_INVALID_INPUT;
    return (*program)->~_hiprtcProgram(), free(*program), *program = nullptr, HIPRTC_SUCCESS;
}
hiprtcResult hiprtcAddNameExpression(hiprtcProgram program, const char* expression) {
    if (!program || !expression) return HIPRTC_ERROR_INVALID_INPUT;
    if (program->code.size()) return HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION;
    return append(program->expressions, expression), ++program->expression_count, HIPRTC_SUCCESS;
}
hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, const char* const* options) {
    if (!program || count < 0 || (count && !options)) return HIPRTC_ERROR_INVALID_INPUT;
    List<char> texts = program->files;
    for (char each : program->expressions) texts.add(each);
    char* folder = getcwd(nullptr, 0);
    append(texts, folder ?: "/"), free(folder);
    for (int at = 0; at < count; ++at) append(texts, options[at] ?: "");
    Lock(), send_fat_binaries(HERE);
    Reply reply;
    if (call(HERE, {COMPILE, {program->file_count, program->expression_count}, texts.begin(), texts.size()}, reply))
        return HIPRTC_ERROR_INVALID_OPTION;
    const auto [log, lowered] = reply.values;
    program->log = {reply.data, log}, program->lowered = {reply.data + log, lowered};
    program->code = {reply.data + log + lowered, reply.size - log - lowered};
    return program->code.size() ? HIPRTC_SUCCESS : HIPRTC_ERROR_COMPILATION;
}
hiprtcResult hiprtcGetLoweredName(hiprtcProgram program, const char* expression, const char** name) {
    if (!program || !expression || !name) return HIPRTC_ERROR_INVALID_INPUT;
    if (!program->code.size()) return HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION;
    const char* lowered = program->lowered.begin();
    for (const char* each = program->expressions.begin(); each < program->expressions.end(); each += strlen(each) + 1) {
        if (!strcmp(each, expression)) return *name = lowered, HIPRTC_SUCCESS;
        lowered += strlen(lowered) + 1;
    }
    return HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
}
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t* size) {
    return program ? tell_size(program->log, size) : HIPRTC_ERROR_INVALID_PROGRAM;
}
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char* log) {
    return program ? copy_out(program->log, log) : HIPRTC_ERROR_INVALID_PROGRAM;
}
hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t* size) {
    return program ? tell_size(program->code, size) : HIPRTC_ERROR_INVALID_PROGRAM;
}
hiprtcResult hiprtcGetCode(hiprtcProgram program, char* code) {
    return program ? copy_out(program->code, code) : HIPRTC_ERROR_INVALID_PROGRAM;
}
hiprtcResult hiprtcVersion(int* major, int* minor) {
    return major && minor ? (*major = 9, *minor = 0, HIPRTC_SUCCESS) : HIPRTC_ERROR_INVALID_INPUT;  // As ROCm says.
}
const char* hiprtcGetErrorString(hiprtcResult result) {
    switch (result) { CHIPLESS_RTC_RESULTS(CHIPLESS_NAME) }
    return "HIPRTC_ERROR_INTERNAL_ERROR";
}

#define CHIPLESS_REFUSED(name) \
    hiprtcResult hiprtc##name(...) { return unmodelled(HERE, ""), HIPRTC_ERROR_INTERNAL_ERROR; }
CHIPLESS_RTC_UNMODELLED(CHIPLESS_REFUSED)

}  // extern "C"
