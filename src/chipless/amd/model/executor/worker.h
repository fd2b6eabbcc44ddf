// What one thread needs to run workgroups, one after the other. runner.py mirrors Launch and Report.
#pragma once
#include "regions.h"

// Instructions from one address on, which waves in one mode run to the end.
struct Block {
    const Block* other;  // For the same address.
    u64 key;             // The mode, and in the lowest bit whether every lane is on.
    u64 number, instructions, next_pc, next_mode;
    u64 code[];
};

struct Launch {
    const Block* const* blocks;  // For every fourth byte of the image.
    const Block* entry;
    const u32* registers;  // How many the blocks write, and then their places.
    u64 image_address, image_size, lanes, waves, grid[3], lds_bytes, scratch_bytes;
    u64 stores_need_wait;  // Before a barrier covers them.
    u64 mapped_group;      // Its use of LDS is reported.
    const u32* inputs;     // [wave][input][lane]
    const Mapping* mappings;
    u64 mapping_count;
    u8* has_run;  // For each block.
    const u8* only_computes;  // For every fourth byte, whether Python has found that of the `if` there.
    u64 is_checked;  // Otherwise, nothing looks for races within a workgroup.
    u64 next_group, is_shared, is_in_order;
};

// What Python needs to know when a worker returns.
struct Report {
    u64 executed, groups_done, wave, pc, key, address;
    const char* reason;
    const Span* spans;
    u64 span_count;
};

// The lanes of an access that lie in one memory.
struct Target {
    enum Kind { GLOBAL, LDS, SCRATCH } kind;
    Memory* memory;
    u64 lanes;
};

// The offsets that the build has told an instruction's array to have.
struct Bounds {
    u32 kind : 2, may_be_merged : 1, start : 29, stop;
};

constexpr u32 LDS_REGION = 1, SCRATCH_REGION = 2;

struct Worker {
    Report report;
    Launch* launch;
    u64 mapped_bytes, group;
    u32 current;  // The wave that is running.
    u64 idle;     // Instructions since the workgroup last touched something new.

    // The current memory instruction.
    u32 site, size;
    u64 load;  // Its bit in a trail.
    Bounds bounds;
    Words offsets[MOST_CHUNKS];
    Target targets[MOST_LANES];
    u32 target_count;
    u64 past_lds;

    u8* lds;
    SharedLine* lds_lines;
    Reading* readings;  // [line][wave]
    u32 ids[4];                     // The workgroup's number, and its coordinates.
    Slot *frames, *spare_frame;     // For registers: one for each wave, and that of the last wave to end.
    Sites after_last_barrier;  // Of the waves that have ended.
    Wave waves[MOST_WAVES];
    History history;
    Touched touched;
    Spans spans;
    Mapping recent_mappings[512];
    Patterns patterns;

    Mapping& likely_mapping() { return recent_mappings[site / 8 % 512]; }
};
