// A program stays on the host until it is launched.
#pragma once

constexpr uint32_t INVALID = 0, VALID = 1;

enum class MathFidelity : uint8_t { LoFi = 0, HiFi2 = 2, HiFi3, HiFi4 };
enum class UnpackToDestMode : uint8_t { UnpackToDestFp32, Default };

namespace tt::tt_metal {

using ::MathFidelity, ::UnpackToDestMode;
enum class DataMovementProcessor { RISCV_0, RISCV_1 };
enum NOC : uint8_t { RISCV_0_default = 0, RISCV_1_default = 1, NOC_0 = 0, NOC_1 = 1 };
enum NOC_MODE : uint8_t { DM_DEDICATED_NOC, DM_DYNAMIC_NOC };
enum class KernelBuildOptLevel : uint8_t { O1, O2, O3, O0, Os, Ofast, Oz };
using KernelHandle = uint32_t;
using CBHandle = uintptr_t;
using RuntimeArgsData = std::vector<uint32_t>;

struct DataMovementConfig {
    DataMovementProcessor processor = DataMovementProcessor::RISCV_0;
    NOC noc = RISCV_0_default;
    NOC_MODE noc_mode = DM_DEDICATED_NOC;
    std::vector<uint32_t> compile_args;
    std::map<std::string, std::string> defines;
    std::unordered_map<std::string, uint32_t> named_compile_args;
    KernelBuildOptLevel opt_level = KernelBuildOptLevel::O2;
};

template <DataMovementProcessor which, NOC preferred> struct PresetDataMovementConfig : DataMovementConfig {
    PresetDataMovementConfig(std::vector<uint32_t> constants = {}, std::map<std::string, std::string> macros = {},
                             std::unordered_map<std::string, uint32_t> named = {}, KernelBuildOptLevel level = {})
        : DataMovementConfig{which, preferred, DM_DEDICATED_NOC, constants, macros, named, level} {}
};
using ReaderDataMovementConfig = PresetDataMovementConfig<DataMovementProcessor::RISCV_1, NOC_0>;
using WriterDataMovementConfig = PresetDataMovementConfig<DataMovementProcessor::RISCV_0, NOC_1>;

struct ComputeConfig {
    MathFidelity math_fidelity = MathFidelity::HiFi4;
    bool fp32_dest_acc_en = false;
    bool dst_full_sync_en = false;
    std::vector<UnpackToDestMode> unpack_to_dest_mode;
    bool bfp8_pack_precise = false;
    bool math_approx_mode = false;
    std::vector<uint32_t> compile_args;
    std::map<std::string, std::string> defines;
    std::unordered_map<std::string, uint32_t> named_compile_args;
    KernelBuildOptLevel opt_level = KernelBuildOptLevel::O3;
};

struct Tile {
    std::array<uint32_t, 2> shape;

    Tile(std::array<uint32_t, 2> shape = {constants::TILE_HEIGHT, constants::TILE_WIDTH}) : shape(shape) {}
    uint32_t get_height() const { return shape[0]; }
    uint32_t get_width() const { return shape[1]; }
    uint32_t get_tile_hw() const { return shape[0] * shape[1]; }
};

class CircularBufferConfig {
    struct View {
        DataFormat format;
        uint32_t page_size = 0;
        Tile tile;
    };
    uint32_t size;
    std::map<uint8_t, View> views;
    std::optional<uint32_t> backing;

    View& view(uint8_t index) {
        if (!views.contains(index))
            chipless::refuse("circular buffer " + std::to_string(index) + " was given no format");
        return views[index];
    }

  public:
    CircularBufferConfig(uint32_t size, const std::map<uint8_t, DataFormat>& formats) : size(size) {
        for (const auto& [index, format] : formats) views[index].format = format;
    }
    CircularBufferConfig& set_total_size(uint32_t bytes) { return size = bytes, *this; }
    CircularBufferConfig& set_page_size(uint8_t index, uint32_t bytes) { return view(index).page_size = bytes, *this; }
    CircularBufferConfig& set_tile_dims(uint8_t index, const Tile& tile) { return view(index).tile = tile, *this; }
    CircularBufferConfig& set_globally_allocated_address(const Buffer& buffer) {
        return backing = buffer.number(), *this;
    }
    uint32_t total_size() const { return size; }

    chipless::Json json(const std::vector<CoreCoord>& cores) const {
        std::vector<chipless::Json> listed;
        for (const auto& [index, view] : views)
            listed.push_back(chipless::Json::list(index, view.format, view.page_size, view.tile.shape));
        return chipless::Json::list(cores, size, backing, listed);
    }
};

}  // namespace tt::tt_metal

namespace chipless {

using KernelConfig = std::variant<tt::tt_metal::DataMovementConfig, tt::tt_metal::ComputeConfig>;

struct Kernel {
    Json source;  // A path, or the text in a list.
    KernelConfig config;
    std::map<CoreCoord, std::vector<uint32_t>> args;
    std::vector<uint32_t> common_args;

    Json json() const {
        using namespace tt::tt_metal;
        const auto* mover = std::get_if<DataMovementConfig>(&config);
        const ComputeConfig compute = mover ? ComputeConfig{} : std::get<ComputeConfig>(config);
        if (compute.bfp8_pack_precise) refuse("bfp8_pack_precise is not modelled");
        std::vector<size_t> direct;
        for (size_t index = 0; index < compute.unpack_to_dest_mode.size(); ++index)
            if (compute.unpack_to_dest_mode[index] == UnpackToDestMode::UnpackToDestFp32) direct.push_back(index);
        const Json settings = Json::list(compute.math_fidelity, compute.fp32_dest_acc_en, compute.dst_full_sync_en,
                                         direct, compute.math_approx_mode, IS_OF_2024);
        return std::visit([&](const auto& given) {
            auto defines = given.defines;
            if (IS_OF_2024) defines["CHIPLESS_SEMAPHORE_ADDRESSES"] = "1";
            return Json::list(mover ? int(mover->processor) : 2, source, mover ? int(mover->noc) : 0, settings,
                              given.compile_args, given.named_compile_args, defines, common_args, args);
        }, config);
    }
};

// Where tt-metal looks for a kernel, after the current folder.
inline std::vector<std::string> kernel_folders() {
    std::vector<std::string> folders;
    for (const char* name : {"TT_METAL_KERNEL_PATH", "TT_METAL_RUNTIME_ROOT", "TT_METAL_HOME"})
        if (const std::unique_ptr<char, void (*)(void*)> folder{
                getenv(name) ? realpath(getenv(name), nullptr) : nullptr, free})
            folders.emplace_back(folder.get());
    return folders;
}

inline std::string find_kernel(const std::string& path) {
    std::vector<std::string> places{path};
    for (const std::string& folder : kernel_folders()) places.push_back(folder + "/" + path);
    for (const std::string& place : places)
        if (const std::unique_ptr<char, void (*)(void*)> found{realpath(place.c_str(), nullptr), free})
            return found.get();
    refuse("there is no kernel " + path + " here, under TT_METAL_KERNEL_PATH or under TT_METAL_HOME");
}

}  // namespace chipless

namespace tt::tt_metal {

class Program {
  public:
    Program() = default;
    Program(Program&&) = default;
    Program& operator=(Program&&) = default;
    size_t num_kernels() const { return kernels.size(); }
    void set_runtime_id(uint64_t) {}

    // The rest is ours.
    std::vector<chipless::Kernel> kernels;
    std::vector<std::pair<std::vector<CoreCoord>, CircularBufferConfig>> rings;
    std::vector<std::pair<std::vector<CoreCoord>, uint32_t>> semaphores;
    std::set<std::pair<CoreCoord, uint32_t>> semaphore_ids;
    std::vector<std::shared_ptr<Buffer>> owned;

    KernelHandle add(chipless::Json source, const chipless::Cores& cores, const chipless::KernelConfig& config) {
        kernels.push_back({std::move(source), config});
        for (const CoreCoord& core : chipless::listed(cores)) kernels.back().args[core];
        return kernels.size() - 1;
    }

    void launch(const char* name, std::optional<uint8_t> queue) const {
        std::vector<chipless::Json> listed;
        for (const auto& [cores, config] : rings) listed.push_back(config.json(cores));
        const auto question =
            chipless::Json::list("launch", queue, chipless::kernel_folders(), listed, semaphores, kernels);
        std::cout << chipless::ask(name, question) << std::flush;
    }
};

inline Program CreateProgram() { return {}; }

inline KernelHandle CreateKernel(
    Program& program, const std::string& path, const chipless::Cores& cores, const chipless::KernelConfig& config) {
    return program.add(chipless::find_kernel(path), cores, config);
}
inline KernelHandle CreateKernelFromString(
    Program& program, const std::string& text, const chipless::Cores& cores, const chipless::KernelConfig& config) {
    return program.add(chipless::Json::list(text), cores, config);
}

inline CBHandle CreateCircularBuffer(Program& program, const chipless::Cores& cores,
                                     const CircularBufferConfig& config) {
    program.rings.emplace_back(chipless::listed(cores), config);
    return program.rings.size() - 1;
}
inline const CircularBufferConfig& GetCircularBufferConfig(Program& program, CBHandle ring) {
    return program.rings.at(ring).second;
}
inline void UpdateCircularBufferTotalSize(Program& program, CBHandle ring, uint32_t size) {
    program.rings.at(ring).second.set_total_size(size);
}
inline void UpdateCircularBufferPageSize(Program& program, CBHandle ring, uint8_t index, uint32_t size) {
    program.rings.at(ring).second.set_page_size(index, size);
}
inline void UpdateDynamicCircularBufferAddress(Program& program, CBHandle ring, const Buffer& buffer) {
    program.rings.at(ring).second.set_globally_allocated_address(buffer);
}
inline void AssignGlobalBufferToProgram(const std::shared_ptr<Buffer>& buffer, Program& program) {
    program.owned.push_back(buffer);
}

// The lowest ID that is free on all the cores.
inline uint32_t CreateSemaphore(Program& program, const chipless::Cores& cores, uint32_t initial,
                                CoreType = CoreType::WORKER) {
    const auto where = program.semaphores.emplace_back(chipless::listed(cores), initial).first;
    uint32_t id = 0;
    while (std::any_of(where.begin(), where.end(),
                       [&](CoreCoord core) { return program.semaphore_ids.contains({core, id}); }))
        ++id;
    for (const CoreCoord& core : where) program.semaphore_ids.emplace(core, id);
#ifdef CHIPLESS_METALIUM_2024
    const IDevice* device = IDevice::the_open_one;
    if (!device) chipless::refuse("CreateSemaphore needs an open device");
    return device->facts.first_semaphore + id * device->get_alignment(BufferType::L1);
#else
    return id;
#endif
}

inline RuntimeArgsData& GetRuntimeArgs(const Program& program, KernelHandle kernel, const CoreCoord& core) {
    auto& args = const_cast<Program&>(program).kernels.at(kernel).args;
    if (!args.contains(core)) chipless::refuse("kernel " + std::to_string(kernel) + " is not on core " + core.str());
    return args[core];
}
inline RuntimeArgsData& GetCommonRuntimeArgs(const Program& program, KernelHandle kernel) {
    return const_cast<Program&>(program).kernels.at(kernel).common_args;
}

// tt-metal checks only in a debug build that the kernel is on the core.
template <class Words = std::initializer_list<uint32_t>>
void SetRuntimeArgs(const Program& program, KernelHandle kernel, const chipless::Cores& cores, const Words& words) {
    for (const CoreCoord& core : chipless::listed(cores))
        if (program.kernels.at(kernel).args.contains(core))
            GetRuntimeArgs(program, kernel, core).assign(std::begin(words), std::end(words));
}
inline void SetRuntimeArgs(const Program& program, KernelHandle kernel, const std::vector<CoreCoord>& cores,
                           const std::vector<std::vector<uint32_t>>& words) {
    for (size_t i = 0; i < cores.size(); ++i) SetRuntimeArgs(program, kernel, cores[i], words.at(i));
}
template <class Words = std::initializer_list<uint32_t>>
void SetCommonRuntimeArgs(const Program& program, KernelHandle kernel, const Words& words) {
    GetCommonRuntimeArgs(program, kernel).assign(std::begin(words), std::end(words));
}

}  // namespace tt::tt_metal
