// tt-metal's enumerations and constants.
#pragma once

enum class DataFormat : uint8_t {
    Float32, Float16, Bfp8, Bfp4, Tf32, Float16_b, Bfp8_b, Bfp4_b, Int32, UInt16, Lf8, Bfp2,
    Int8 = 14, Bfp2_b, UInt32 = 24, Fp8_e4m3 = 26, UInt8 = 30,
    RawUInt8 = 0xF0, RawUInt16, RawUInt32, Invalid = 0xFF,
};
enum class ProgrammableCoreType { TENSIX };

#define L1_ALIGNMENT uint32_t(CHIPLESS_L1_ALIGNMENT)
#define DRAM_ALIGNMENT uint32_t(CHIPLESS_DRAM_ALIGNMENT)
#define NOC_L1_READ_ALIGNMENT_BYTES CHIPLESS_L1_ALIGNMENT
#define NOC_L1_WRITE_ALIGNMENT_BYTES CHIPLESS_L1_ALIGNMENT
#define NOC_DRAM_READ_ALIGNMENT_BYTES CHIPLESS_DRAM_ALIGNMENT
#define NOC_DRAM_WRITE_ALIGNMENT_BYTES CHIPLESS_L1_ALIGNMENT
#define NOC_MAX_BURST_SIZE CHIPLESS_NOC_BURST
#define NOC_UNICAST_WRITE_VC 1
#define NOC_MULTICAST_WRITE_VC 4
#define MEM_L1_SIZE CHIPLESS_L1_SIZE
#define MEM_ZEROS_BASE CHIPLESS_ZEROS
#define MEM_ZEROS_SIZE CHIPLESS_ZEROS_SIZE
constexpr uint32_t NUM_CIRCULAR_BUFFERS = CHIPLESS_CIRCULAR_BUFFERS;

#define CHIPLESS_EIGHT(name) name##0, name##1, name##2, name##3, name##4, name##5, name##6, name##7
#define CHIPLESS_TEN(name) CHIPLESS_EIGHT(name), name##8, name##9

namespace tt {

enum CB : uint8_t { CHIPLESS_EIGHT(c_in), CHIPLESS_EIGHT(dataflow), CHIPLESS_EIGHT(c_out), CHIPLESS_EIGHT(c_intermed) };
enum CBIndex : uint8_t {
    CHIPLESS_TEN(c_), CHIPLESS_TEN(c_1), CHIPLESS_TEN(c_2), CHIPLESS_TEN(c_3), CHIPLESS_TEN(c_4), CHIPLESS_TEN(c_5),
    c_60, c_61, c_62, c_63,
};
enum class DstMode { Full, Half, Tile };

namespace constants {
constexpr uint32_t TILE_HEIGHT = 32, TILE_WIDTH = 32, TILE_HW = 1024, FACE_HEIGHT = 16, FACE_WIDTH = 16, FACE_HW = 256;
}

}  // namespace tt

namespace ckernel {

constexpr uint32_t TILE_R_DIM = 32, TILE_C_DIM = 32, TILE_HEIGHT = 32, TILE_WIDTH = 32, FACE_R_DIM = 16,
                   FACE_C_DIM = 16;
constexpr uint32_t FACE_HEIGHT = 16, FACE_WIDTH = 16, FACE_SIZE = 256, TILE_NUM_FACES = 4;

// Not scoped, because 2024's kernels name the values bare and today's name them through the type.
enum ReduceDim : uint8_t { REDUCE_ROW, REDUCE_COL, REDUCE_SCALAR };
enum EltwiseBinaryType : uint8_t { ELWMUL, ELWDIV, ELWADD, ELWSUB, ELWLESS };
enum class VectorMode : uint8_t { None = 0, R = 1, C = 2, RC = 4, RC_custom = 6 };
enum class PoolType : uint8_t { SUM, AVG, MAX, MIN };
enum class BroadcastType : uint8_t { NONE, COL, ROW, SCALAR };
enum class EltwiseBinaryReuseDestType { NONE, DEST_TO_SRCA, DEST_TO_SRCB };
enum class DstSync : uint8_t { SyncHalf, SyncFull };
enum class MathFidelity : uint8_t { LoFi = 0, HiFi2 = 2, HiFi3, HiFi4 };
enum class SrcOrder : uint8_t { Regular, Reverse };
enum class ReluType : uint8_t { NO_RELU, ZERO_RELU, MIN_THRESHOLD_RELU, MAX_THRESHOLD_RELU };

constexpr uint8_t MAX_FACE_R_DIM = 16, MAX_FACE_C_DIM = 16, MAX_TILE_R_DIM = 32, MAX_TILE_C_DIM = 32, MAX_NUM_FACES = 4;
struct TensorShape {
    uint8_t face_r_dim, face_c_dim, num_faces_r_dim, num_faces_c_dim;
    constexpr uint16_t total_row_dim() const { return face_r_dim * num_faces_r_dim; }
    constexpr uint16_t total_col_dim() const { return face_c_dim * num_faces_c_dim; }
    constexpr uint16_t total_tensor_size() const { return total_row_dim() * total_col_dim(); }
    constexpr uint8_t total_num_faces() const { return num_faces_r_dim * num_faces_c_dim; }
};
constexpr TensorShape DEFAULT_TENSOR_SHAPE = {16, 16, 2, 2};

enum class DstTileLayout { Default };  // Older kernels name it.
enum DstTileShape { Tile32x32, Tile32x16, Tile16x16 };
template <DstSync SYNC, bool WIDE, DstTileShape SHAPE> constexpr uint32_t get_dest_max_tiles() {
    return (SYNC == DstSync::SyncFull ? 16 : 8) >> WIDE << SHAPE;
}

struct ReluConfig {
    ReluType mode;
    uint32_t threshold;
    static constexpr ReluConfig none() { return {ReluType::NO_RELU, 0}; }
    static constexpr ReluConfig zero() { return {ReluType::ZERO_RELU, 0}; }
    static constexpr ReluConfig min_threshold(uint32_t bits) { return {ReluType::MIN_THRESHOLD_RELU, bits}; }
    static constexpr ReluConfig max_threshold(uint32_t bits) { return {ReluType::MAX_THRESHOLD_RELU, bits}; }
};

}  // namespace ckernel
