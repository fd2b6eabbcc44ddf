// tt-metalium's host API for one chip. Each of its headers leads here. Those under the paths of 2024 define
// CHIPLESS_METALIUM_2024 first, for the few names whose meaning has changed since.
#pragma once
// Programs rely on the headers that tt-metal's own include.
#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

#include <unistd.h>

// Out of line, so that the stack has the program's own line.
#define CHIPLESS_HOST_CALL [[gnu::noinline]] inline

#include "requests.h"
#include "numbers.h"
#include "cores.h"
#include "device.h"
#include "program.h"
#include "queues.h"
#include "mesh.h"
#if __has_include(<fmt/format.h>)
#include "logging.h"
#endif

#ifdef CHIPLESS_METALIUM_2024
using namespace std;  // As tt-metal's headers then did.
using namespace tt::tt_metal;
#if _LIBCPP_VERSION >= 180000
// tt-metal then required libc++ 17, the last to take this.
template <> struct std::__libcpp_random_is_valid_realtype<int> : std::true_type {};
#endif
#else
#include "work_split.h"
#endif
