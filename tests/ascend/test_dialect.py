import numpy as np
import pytest
from findings import summary

ASSEMBLY = r"""
extern "C" int magnitude(int) asm("abs");

__global__ __aicore__ void read_registers(__gm__ uint64_t* out) {
    uint64_t ticks[2] = {}, here = 0, there = 0;
    asm volatile("MOV %0, SYS_CNT\n" : "+l"(ticks[0]));
    out[0] = ticks[0];
    __asm__ __volatile__("MOV %0, SYS_CNT"
                         : "=l"(ticks[1]));
    out[1] = ticks[1];
    asm volatile("MOV %0, PC\n" : "+l"(here));
    asm volatile("MOV %0, PC\n" : "+l"(there));
    out[2] = here, out[3] = there;
    out[4] = 1;  // @last
}

__global__ __aicore__ void no_instruction(__gm__ int* out) {
    __asm__ __volatile__("");
    asm volatile("" ::: "memory");
    asm("nop");
    out[0] = magnitude(-7);
    out[1] = sizeof("asm volatile(\"HALT\")");
}

__global__ __aicore__ void unknown(int which, uint64_t word) {
    if (which == 1) asm volatile("MOVEMASK MASK[0], %0\n" ::"l"(word));  // @write
    if (which == 2) asm volatile("MOV %0, COREID\n" : "+l"(word));  // @read
    if (which == 3) asm volatile("BAR.ALL");  // @volatile
    if (which == 4) asm("BAR.ALL");  // @plain
}
"""
HOST_PROGRAM = """#include "acl/acl.h"
#include "runtime/rt.h"
__global__ __aicore__ void mark(__gm__ int* out) { *out = 5; }

int main() {
    aclrtStream stream;
    int result, *device;
    uint64_t signals;
    uint32_t length;
    if (aclInit(nullptr) != ACL_SUCCESS || rtGetC2cCtrlAddr(&signals, &length) != RT_ERROR_NONE) return 1;
    aclrtSetDevice(0);
    aclrtCreateStream(&stream);
    aclrtMalloc((void**)&device, sizeof result, ACL_MEM_MALLOC_HUGE_FIRST);
    mark<<<1, nullptr, stream>>>(device);
    aclrtSynchronizeStream(stream);
    aclrtMemcpy(&result, sizeof result, device, sizeof result, ACL_MEMCPY_DEVICE_TO_HOST);
    aclrtFree(device);
    return aclFinalize();
}
"""


def test_assembly_reads_the_clock_and_the_program_counter(build):
    out = np.zeros(5, np.uint64)
    build(ASSEMBLY, "read_registers").launch(out)
    earlier, later, here, there, _ = out.tolist()
    assert earlier < later
    assert 0 < here < there


def test_lines_keep_their_numbers_after_assembly_that_spans_two(build):
    report = build(ASSEMBLY, "read_registers").launch(np.zeros(4, np.uint64), check=False)
    assert summary(report) == [("gm-out-of-bounds", "last")]


def test_fences_symbol_labels_and_strings_are_left_alone(build):
    out = np.zeros(2, np.int32)
    build(ASSEMBLY, "no_instruction").launch(out)
    assert out.tolist() == [7, len('asm volatile("HALT")') + 1]


@pytest.mark.parametrize(("which", "label"), list(enumerate([None, "write", "read", "volatile", "plain"])))
def test_other_assembly_is_refused_only_if_it_runs(build, which, label):
    report = build(ASSEMBLY, "unknown").launch(which, 0, check=False)
    assert summary(report) == ([("unsupported", label)] if label else [])


def test_a_kernel_loads_from_a_file_that_also_holds_its_host_program(build):
    out = np.zeros(1, np.int32)
    build(HOST_PROGRAM).launch(out)
    assert out[0] == 5


def test_fp16_is_another_name_for_half(build):
    out = np.ones(1, np.float16)
    build("__global__ __aicore__ void add(__gm__ __fp16* out, __fp16 step) { *out += step; }").launch(out, 0.5)
    assert out[0] == 1.5
