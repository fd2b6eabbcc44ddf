// The compute API under its older file names, when some inits also started the hardware up.
#pragma once

#define CHIPLESS_API_2024
#include "compute.h"
