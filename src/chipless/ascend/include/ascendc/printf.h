// printf, DumpTensor and ascendc_assert. The model does the formatting.
#pragma once
#include <assert.h>
#include <stdio.h>

namespace AscendC {
namespace lowering {

// As in AscendC, every pipe finishes first.
template <class Element>
void dump(Hardware memory, uint64_t address, uint32_t label, uint32_t count, const ShapeInfo& shape = {}) {
    if (memory != Hardware::GM && !runs_on(memory)) return;
    pipe_barrier(PIPE_ALL);
    const uint32_t row = shape.shapeDim ? shape.shape[shape.shapeDim - 1] : 0;
    ascendc_dump(space_of(memory), address, Element(), label, count, row);
}

}  // namespace lowering

template <class Element>
void DumpTensor(lowering::Local<Element> tensor, uint32_t label, uint32_t count, const ShapeInfo& shape = {}) {
    if (lowering::is_in(tensor, Hardware::MAX)) tensor.region_.misplaced();
    lowering::dump<Element>(tensor.region_.memory(), tensor.GetPhyAddr(), label, count, shape);
}
template <class Element>
void DumpTensor(lowering::Global<Element> tensor, uint32_t label, uint32_t count, const ShapeInfo& shape = {}) {
    lowering::dump<Element>(Hardware::GM, uint64_t(tensor.GetPhyAddr()), label, count, shape);
}
template <class Tensor> void DumpAccChkPoint(const Tensor& tensor, uint32_t label, uint32_t offset, uint32_t count) {
    if (offset <= tensor.GetSize()) DumpTensor(tensor[offset], label, count);
}

}  // namespace AscendC

#define CHIPLESS_DUMP(name, qualifier, memory)                                                  \
    template <class Element> void name(qualifier Element* data, uint32_t label, uint32_t count) { \
        AscendC::lowering::dump<Element>(AscendC::Hardware::memory, uint64_t(data), label, count); \
    }
CHIPLESS_DUMP(asc_dump_gm, __gm__, GM)
CHIPLESS_DUMP(asc_dump_ubuf, __ubuf__, UB)
CHIPLESS_DUMP(asc_dump_l1buf, __cbuf__, L1)
CHIPLESS_DUMP(asc_dump_cbuf, __cc__, L0C)
#undef CHIPLESS_DUMP

// Only a macro can take printf("text") from the C library, whose declaration matches it best.
#define printf(...) ascendc_printf(__VA_ARGS__)
#define PRINTF(...) ascendc_printf(__VA_ARGS__)
namespace AscendC { using ::ascendc_printf; }
namespace cce { using ::ascendc_printf; }
namespace std { using ::ascendc_printf; }

// These two hold only in the maker's CPU debug build. For the chip they are empty, so no condition is evaluated.
#ifndef ASSERT
#define ASSERT(...)
#endif
#ifndef ASCENDC_ASSERT
#define ASCENDC_ASSERT(...)
#endif

#define ascendc_assert(condition, ...)                            \
    do {                                                          \
        if (!(condition)) {                                       \
            ascendc_printf("assertion failed: %s\n", #condition); \
            __VA_OPT__(ascendc_printf(__VA_ARGS__);)              \
            trap();                                               \
        }                                                         \
    } while (false)
