// A tiling struct as host code defines and fills it. Its layout is that of the kernel's.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "securec.h"

#define BEGIN_TILING_DATA_DEF(Name)                               \
    struct Name {                                                 \
        size_t GetDataSize() const { return sizeof *this; }       \
        void SaveToBuffer(void* buffer, size_t capacity) const {  \
            if (capacity < sizeof *this) std::abort();            \
            std::memcpy(buffer, this, sizeof *this);              \
        }
#define TILING_DATA_FIELD_DEF(Type, name)         \
    Type name##_ = {};                            \
    void set_##name(Type value) { name##_ = value; } \
    Type get_##name() const { return name##_; }
#define TILING_DATA_FIELD_DEF_ARR(Type, length, name)                              \
    Type name##_[length] = {};                                                     \
    void set_##name(const Type* values) { std::copy_n(values, length, name##_); } \
    Type* get_##name() { return name##_; }
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) Type name;
#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(Operator, Name)
