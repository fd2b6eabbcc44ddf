// The device and its buffers.
#pragma once

enum class CoreType { WORKER, TENSIX = WORKER };

namespace tt {
enum class ARCH { GRAYSKULL, WORMHOLE_B0, BLACKHOLE };
using ::CoreType;
}  // namespace tt

namespace tt::tt_metal {

enum class BufferType { DRAM, L1 };
enum class TensorMemoryLayout { INTERLEAVED, HEIGHT_SHARDED = 2, WIDTH_SHARDED, BLOCK_SHARDED };
enum class ShardOrientation { ROW_MAJOR, COL_MAJOR };
using DeviceAddr = uint64_t;

class CommandQueue;

class IDevice {
  public:
    explicit IDevice(int id = 0, size_t queues = 1) : queues_(queues) {
        if (id != 0) chipless::refuse("there is one chip, and its number is 0");
        if (queues < 1 || queues > 2) chipless::refuse("a device has one or two command queues");
        if (the_open_one) chipless::refuse("the device is open already");
        const auto words = chipless::ask_words("CreateDevice", chipless::Json::list("open", chipless_metalium_chip()));
        memcpy(&facts, words.data(), sizeof facts);
        const auto columns = words.begin() + sizeof facts / sizeof words[0];
        columns_.assign(columns, columns + facts.width), rows_.assign(columns + facts.width, words.end());
        the_open_one = this;
    }
    IDevice(const IDevice&) = delete;
    virtual ~IDevice() { close(); }

    bool close();
    CommandQueue& command_queue(size_t id = 0);
    int id() const { return 0; }
    ARCH arch() const { return ARCH(facts.architecture); }
    uint8_t num_hw_cqs() const { return queues_.size(); }
    CoreCoord compute_with_storage_grid_size() const { return {facts.width, facts.height}; }
    CoreCoord logical_grid_size() const { return compute_with_storage_grid_size(); }
    uint32_t l1_size_per_core() const { return facts.l1_size; }
    int num_dram_channels() const { return facts.dram_banks; }
    uint32_t dram_size_per_channel() const { return facts.dram_bank_size; }
    void enable_program_cache() {}

    CoreCoord worker_core_from_logical_core(const CoreCoord& core) const {
        if (core.x >= facts.width || core.y >= facts.height)
            chipless::refuse("core " + core.str() + " is off the grid");
#ifndef CHIPLESS_METALIUM_2024
        if (facts.translated_x) return {facts.translated_x + core.x, facts.translated_y + core.y};
#endif
        return {columns_[core.x], rows_[core.y]};
    }
    CoreCoord virtual_core_from_logical_core(const CoreCoord& core, CoreType) const {
        return worker_core_from_logical_core(core);
    }

    const IDevice* allocator() const { return this; }
    uint32_t get_alignment(BufferType type) const { return type == BufferType::DRAM ? facts.dram_alignment : 16; }
    uint32_t get_num_banks(BufferType type) const {
        return type == BufferType::DRAM ? facts.dram_banks : facts.width * facts.height;
    }
    uint32_t num_banks(BufferType type) const { return get_num_banks(type); }

    // The rest is ours.
    struct {
        uint32_t architecture, width, height, l1_size, dram_banks, dram_bank_size, dram_alignment, first_semaphore;
        uint32_t translated_x, translated_y, dram_x, dram_y;
    } facts;
    static inline IDevice* the_open_one = nullptr;

  private:
    std::vector<std::shared_ptr<CommandQueue>> queues_;
    std::vector<uint32_t> columns_, rows_;
};
using Device = IDevice;

inline bool IDevice::close() {
    if (the_open_one != this) return false;
    the_open_one = nullptr;
    chipless::ask("CloseDevice", chipless::Json::list("close"));
    return true;
}

inline size_t GetNumAvailableDevices() { return 1; }
inline size_t GetNumPCIeDevices() { return 1; }
inline IDevice* CreateDevice(int id, uint8_t queues = 1, size_t /*l1_small*/ = 0, size_t /*trace_region*/ = 0) {
    static std::vector<std::unique_ptr<IDevice>> made;
    return made.emplace_back(std::make_unique<IDevice>(id, queues)).get();
}
inline bool CloseDevice(IDevice* device) { return device->close(); }

struct ShardSpecBuffer {
    using Extent = std::array<uint32_t, 2>;
    CoreRangeSet cores;
    Extent shard_shape;
    ShardOrientation order;
    Extent page_shape, tensor2d_shape_in_pages;

    ShardSpecBuffer(CoreRangeSet cores, Extent shard, ShardOrientation order, Extent page, Extent pages)
        : cores(std::move(cores)), shard_shape(shard), order(order), page_shape(page), tensor2d_shape_in_pages(pages) {}
    ShardSpecBuffer(CoreRangeSet cores, Extent shard, ShardOrientation order, bool /*halo*/, Extent page, Extent pages)
        : ShardSpecBuffer(std::move(cores), shard, order, page, pages) {}
    CoreRangeSet grid() const { return cores; }
    Extent shape() const { return shard_shape; }
    ShardOrientation orientation() const { return order; }
    Extent shape_in_pages() const { return {shard_shape[0] / page_shape[0], shard_shape[1] / page_shape[1]}; }
};

struct BufferShardingArgs {
    std::optional<ShardSpecBuffer> spec;
    TensorMemoryLayout layout = TensorMemoryLayout::INTERLEAVED;

    BufferShardingArgs(std::nullopt_t = std::nullopt) {}
    BufferShardingArgs(std::optional<ShardSpecBuffer> spec, TensorMemoryLayout layout)
        : spec(std::move(spec)), layout(layout) {}

    // The cores in the order of their shards, and the shapes of the tensor and of a shard.
    chipless::Json json() const {
        if (!spec) return chipless::Json::list();
        const bool row_wise = spec->order == ShardOrientation::ROW_MAJOR;
        const auto whole = spec->tensor2d_shape_in_pages, shard = spec->shape_in_pages();
        if (!shard[0] || !shard[1]) chipless::refuse("a shard is smaller than a page");
        auto cores = corerange_to_cores(spec->cores, std::nullopt, row_wise);
        if (layout == TensorMemoryLayout::BLOCK_SHARDED) {  // Each row of shards starts a new line of cores.
            const CoreCoord corner = spec->cores.bounding_box().start_coord;
            const size_t across = div_up(whole[1], shard[1]);
            std::erase_if(cores,
                          [&](CoreCoord core) { return (row_wise ? core.x - corner.x : core.y - corner.y) >= across; });
        }
        return chipless::Json::list(cores, whole, shard);
    }
};

class Buffer {
    IDevice* device_;
    DeviceAddr size_, page_size_;
    BufferType type;
    TensorMemoryLayout layout;
    std::vector<uint32_t> words;  // Its number, address and pitch, and then its accessor's arguments.

  public:
   Buffer(IDevice* device, DeviceAddr size, DeviceAddr page_size, BufferType type,
          const BufferShardingArgs& sharding = {})
       : device_(device), size_(size), page_size_(page_size), type(type), layout(sharding.layout) {
       if (device != IDevice::the_open_one) chipless::refuse("the buffer's device is not open");
       words =
           chipless::ask_words("CreateBuffer", chipless::Json::list("allocate", is_dram(), size, page_size, sharding));
   }
    Buffer(const Buffer&) = delete;
    ~Buffer() { deallocate(); }

    void deallocate() { chipless::ask("DeallocateBuffer", chipless::Json::list("free", number())); }
    IDevice* device() const { return device_; }
    uint32_t address() const { return words[1]; }
    DeviceAddr size() const { return size_; }
    DeviceAddr page_size() const { return page_size_; }
    DeviceAddr aligned_page_size() const { return words[2]; }
    uint32_t num_pages() const { return size_ / page_size_; }
    BufferType buffer_type() const { return type; }
    TensorMemoryLayout buffer_layout() const { return layout; }
    bool is_dram() const { return type == BufferType::DRAM; }
    bool is_l1() const { return !is_dram(); }
    // Of the bank that has its first page.
    CoreCoord noc_coordinates() const {
        return is_dram() ? CoreCoord(device_->facts.dram_x, device_->facts.dram_y)
                         : device_->worker_core_from_logical_core({0, 0});
    }

    uint32_t number() const { return words[0]; }
    std::vector<uint32_t> accessor_args() const { return {words.begin() + 3, words.end()}; }
};

struct BufferConfig {
    IDevice* device;
    DeviceAddr size, page_size;
    BufferType buffer_type;
    TensorMemoryLayout buffer_layout = TensorMemoryLayout::INTERLEAVED;
};
using InterleavedBufferConfig = BufferConfig;

struct ShardedBufferConfig {
    IDevice* device;
    DeviceAddr size, page_size;
    BufferType buffer_type = BufferType::L1;
    TensorMemoryLayout buffer_layout = TensorMemoryLayout::HEIGHT_SHARDED;
    ShardSpecBuffer shard_parameters;
};

inline std::shared_ptr<Buffer> CreateBuffer(const InterleavedBufferConfig& config) {
    return std::make_shared<Buffer>(config.device, config.size, config.page_size, config.buffer_type);
}
inline std::shared_ptr<Buffer> CreateBuffer(const ShardedBufferConfig& config) {
    const BufferShardingArgs sharding(config.shard_parameters, config.buffer_layout);
    return std::make_shared<Buffer>(config.device, config.size, config.page_size, config.buffer_type, sharding);
}
inline void DeallocateBuffer(Buffer& buffer) { buffer.deallocate(); }

}  // namespace tt::tt_metal

namespace chipless {

// tt-metal takes a buffer by reference or by any kind of pointer.
struct AnyBuffer {
    const tt::tt_metal::Buffer& buffer;

    AnyBuffer(const tt::tt_metal::Buffer& buffer) : buffer(buffer) {}
    template <class Pointer>
        requires requires(Pointer pointer) { pointer->accessor_args(); }
    AnyBuffer(const Pointer& pointer) : buffer(*pointer) {}
    const tt::tt_metal::Buffer* operator->() const { return &buffer; }
};

}  // namespace chipless

namespace tt::tt_metal {

class TensorAccessorArgs {
    std::vector<uint32_t> words{0, 0};

  public:
    TensorAccessorArgs() = default;
    explicit TensorAccessorArgs(chipless::AnyBuffer buffer) : words(buffer->accessor_args()) {}
    void append_to(std::vector<uint32_t>& constants) const {
        constants.insert(constants.end(), words.begin(), words.end());
    }
    void append_to(std::vector<uint32_t>& constants, std::vector<uint32_t>& /*common*/) const { append_to(constants); }
    std::vector<uint32_t> get_compile_time_args() const { return words; }
    std::vector<uint32_t> get_common_runtime_args() const { return {}; }
};

}  // namespace tt::tt_metal
