// AscendC has this header of its own for what kernel_operator.h also gives.
#pragma once
#include "../../kernel_operator.h"
