// Only the types that a launcher beside a kernel mentions, so that the file loads. Host code never runs.
#pragma once
#include <stdint.h>

typedef uint16_t aclFloat16;
typedef int aclError;
typedef void* aclrtStream;
