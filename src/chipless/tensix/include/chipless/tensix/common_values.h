// The two values that multicast handshakes use by convention.
#pragma once

constexpr uint32_t INVALID = 0, VALID = 1;
