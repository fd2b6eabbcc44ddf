// A host program in either form of tt-metalium's API. It copies pages through every core, and argv[1] names a mistake.
#ifdef OLD_FORM
#include "tt_metal/common/work_split.hpp"
#include "tt_metal/host_api.hpp"
#else
#include <tt-metalium/distributed.hpp>
#endif
using namespace tt::tt_metal;

constexpr uint32_t PAGES = 67, PAGE = 96;
const char* const COPY = R"(
#include "dataflow_api.h"
void kernel_main() {
    const InterleavedAddrGen<true> from{get_arg_val<uint32_t>(0), PAGE};
    const InterleavedAddrGen<false> to{get_arg_val<uint32_t>(1), PAGE};
    const uint32_t first = get_arg_val<uint32_t>(2), count = get_arg_val<uint32_t>(3);
    ASSERT(*reinterpret_cast<volatile uint32_t*>(get_semaphore(get_common_arg_val<uint32_t>(0))) == 9);
    for (uint32_t page = first; page < first + count; ++page) {
        noc_async_read(from.get_noc_addr(page), get_write_ptr(0), PAGE);
        if (get_common_arg_val<uint32_t>(1)) noc_async_read_barrier();
        noc_async_write(get_write_ptr(0), to.get_noc_addr(page), PAGE);
        noc_async_full_barrier();
    }
})";

Program copying(IDevice& device, const Buffer& from, const Buffer& to, bool awaits) {
    Program program = CreateProgram();
    const auto [count, all, busier, others, more, fewer] = split_work_to_cores(CoreCoord(3, 2), PAGES);
    CreateCircularBuffer(program, all,
                         CircularBufferConfig(PAGE, {{0, tt::DataFormat::UInt32}}).set_page_size(0, PAGE));
    CreateSemaphore(program, CoreCoord(1, 1), 0);
    const auto kernel = CreateKernelFromString(program, COPY, all, ReaderDataMovementConfig({}, {{"PAGE", "96"}}));
    SetCommonRuntimeArgs(program, kernel, {CreateSemaphore(program, all, 9), awaits});
    uint32_t first = 0;
    for (const CoreCoord core : corerange_to_cores(all)) {
        const uint32_t pages = busier.contains(core) ? more : fewer;
        SetRuntimeArgs(program, kernel, core, {from.address(), to.address(), first, pages});
        first += pages;
    }
    return program;
}

int main(int, char** argv) {
    const std::string mistake = argv[1];
    std::vector<uint32_t> in(PAGES * PAGE / 4), out;
    for (size_t i = 0; i < in.size(); ++i) in[i] = i * i;
#ifdef OLD_FORM
    Device* device = CreateDevice(0);
    auto from = CreateBuffer(InterleavedBufferConfig{device, PAGES * PAGE, PAGE, BufferType::DRAM});
    auto to = CreateBuffer(InterleavedBufferConfig{device, PAGES * PAGE, PAGE, BufferType::L1});
    EnqueueWriteBuffer(device->command_queue(), from, in, false);
    EnqueueProgram(device->command_queue(), copying(*device, *from, *to, true), false);
    EnqueueReadBuffer(device->command_queue(), to, out, true);
#else
    using namespace distributed;
    const auto device = MeshDevice::create_unit_mesh(0, 0, 0, 2);
    auto from = MeshBuffer::create({PAGES * PAGE}, {.page_size = PAGE}, device.get());
    auto to = MeshBuffer::create({PAGES * PAGE}, {.page_size = PAGE, .buffer_type = BufferType::L1}, device.get());
    MeshCommandQueue &work = device->mesh_command_queue(0), &transfers = device->mesh_command_queue(1);
    MeshWorkload workload;
    workload.add_program(MeshCoordinateRange(device->shape()), copying(*device, *from, *to, mistake != "barrier"));
    EnqueueWriteMeshBuffer(transfers, from, in);  // @upload
    if (mistake != "event") work.enqueue_wait_for_event(transfers.enqueue_record_event());
    if (mistake == "freed") from.reset();
    try {
        EnqueueMeshWorkload(work, workload, false);  // @launch
    } catch (const std::runtime_error&) {
        return puts("threw"), 0;
    }
    EnqueueReadMeshBuffer(work, out, to, false);  // @read
    if (mistake == "finish" && out.back() != in.back()) puts("stale");  // @use
    Finish(work);
    if (mistake == "small" || mistake == "none") {
        std::vector<uint32_t> few(PAGE / 4);
        auto one = MeshBuffer::create({PAGE}, {.page_size = PAGE}, device.get());
        EnqueueWriteMeshBuffer(work, one, few);
        EnqueueReadMeshBuffer(work, few, one, mistake == "none");  // @small
    }
#endif
    std::vector<uint32_t> tiles(64 * 64);
    for (size_t i = 0; i < tiles.size(); ++i) tiles[i] = i;
    const auto rows = tiles;
    tiles = tilize_nfaces(tiles, 64, 64);
    using enum TensorLayoutType;
    using Span = tt::stl::Span<const decltype(tiles)::value_type>;
    const auto whole_tiles = convert_layout(Span(tiles), {1, 64, 64}, TILED_NFACES, TILED_SWIZZLED);
    assert(whole_tiles[32] == 64 && whole_tiles[1024] == 32);
    assert(convert_layout(Span(whole_tiles), {64, 64}, TILED_SWIZZLED, LIN_ROW_MAJOR) == rows);
    const CoreRangeSet left(CoreRange({0, 0}, {2, 1})), right{CoreRange({1, 0}, {3, 1}), CoreRange({0, 2}, {1, 2})};
    assert(left.merge(right) == (CoreRangeSet{CoreRange({0, 0}, {3, 1}), CoreRange({0, 2}, {1, 2})}));
    std::cout << (in == out ? "right " : "wrong ") << device->worker_core_from_logical_core({1, 0}).str() << ' '
              << bfloat16(1.007f).to_float() << ' ' << tiles[16] << ' ' << tiles[256] << ' ' << tiles[1024] << '\n';
}
