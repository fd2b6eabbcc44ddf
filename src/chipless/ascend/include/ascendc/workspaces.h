// An operator's workspace, and the barriers that cores make of slots in GM. A slot is a block, and starts as zero.
#pragma once

inline __gm__ uint8_t* g_sysWorkspaceReserved;
inline __gm__ uint8_t* GetSysWorkSpacePtr() { return g_sysWorkspaceReserved; }

namespace AscendC {

constexpr uint64_t RESERVED_WORKSPACE = 16 << 20;

using ::GetSysWorkSpacePtr;
inline void SetSysWorkspaceForce(GM_ADDR workspace) { g_sysWorkspaceReserved = workspace; }
inline void SetSysWorkspace(GM_ADDR workspace) {
    if (!g_sysWorkspaceReserved) SetSysWorkspaceForce(workspace);
}
inline GM_ADDR GetUserWorkspace(GM_ADDR) {
    return g_sysWorkspaceReserved ? g_sysWorkspaceReserved + RESERVED_WORKSPACE : nullptr;
}

namespace lowering {

constexpr int32_t SLOT = per_block<int32_t>;

inline void fetch_slots(Local<int32_t> copy, Global<int32_t> slots, int32_t count) {
    order(HardEvent::S_MTE2);
    DataCopy(copy, slots, count * SLOT);
    order(HardEvent::MTE2_S);
}

inline void put_slot(Global<int32_t> slot, Local<int32_t> copy, int32_t value) {
    copy.SetValue(0, value);
    order(HardEvent::S_MTE3);
    DataCopy(slot, copy, SLOT);
    pipe_barrier(PIPE_ALL);
}

// Waits until the slot of a block and an event holds one value, and leaves the other there.
template <bool vectors_only>
void flip_slot(Global<int32_t> slots, Local<int32_t> copy, int32_t block, int32_t event, int32_t awaited) {
    if ASCEND_IS_AIC return;
    const GlobalTensor<int32_t> slot = slots[(event * GetBlockNum() * (vectors_only ? 1 : 2) + block) * SLOT];
    pipe_barrier(PIPE_ALL);
    do fetch_slots(copy, slot, 1);
    while (copy.GetValue(0) != awaited);
    put_slot(slot, copy, !awaited);
}

}  // namespace lowering

template <bool vectors_only = true>
void IBSet(lowering::Global<int32_t> slots, lowering::Local<int32_t> copy, int32_t block, int32_t event) {
    lowering::flip_slot<vectors_only>(slots, copy, block, event, 0);
}

template <bool vectors_only = true>
void IBWait(lowering::Global<int32_t> slots, lowering::Local<int32_t> copy, int32_t block, int32_t event) {
    lowering::flip_slot<vectors_only>(slots, copy, block, event, 1);
}

// Each core counts the barriers that it has reached in its own slot.
template <bool vectors_only = true>
void SyncAll(lowering::Global<int32_t> slots, lowering::Local<int32_t> copy, int32_t cores = 0) {
    using namespace lowering;
    if ASCEND_IS_AIC return;
    if (!cores) cores = GetBlockNum() * (vectors_only ? 1 : GetTaskRation());
    const int32_t own = (vectors_only ? get_block_idx() : GetBlockIdx()) * SLOT;
    pipe_barrier(PIPE_ALL);
    fetch_slots(copy[own], slots[own], 1);
    const int32_t reached = copy.GetValue(own) + 1;
    put_slot(slots[own], copy[own], reached);
    for (int32_t arrived = 0; arrived < cores;) {
        fetch_slots(copy, slots, cores);
        while (arrived < cores && copy.GetValue(arrived * SLOT) >= reached) ++arrived;
    }
}

}  // namespace AscendC
