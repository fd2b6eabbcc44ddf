// The compute API. Each call does its part in whichever of unpack, math and pack this build is for.
#pragma once

#include "compute_setup.h"
#include "compute_tiles.h"
#include "compute_layouts.h"
#include "compute_llk.h"
#include "compute_sync.h"
#include "compute_blocks.h"
#include "sfpu.h"
