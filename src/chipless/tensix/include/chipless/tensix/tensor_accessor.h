// TensorAccessor: finds the pages of an interleaved or a sharded buffer, from its `accessor_args`.
#pragma once
#include "tensor_pages.h"

namespace chipless {

// The bits of an accessor's first word. All but two say that a part comes among the common runtime arguments.
enum AccessorFlag : uint32_t {
    IS_SHARDED = 1, IN_DRAM = 2, LATE_RANK = 4, LATE_BANK_COUNT = 8, LATE_TENSOR_SHAPE = 16, LATE_SHARD_SHAPE = 32,
    LATE_BANKS = 64, LATE_PAGE_SIZE = 128,
};
constexpr uint32_t HIGHEST_RANK = 8, CONSECUTIVE_SHARDS = 1u << 31, UNBOUND = ~0u;

struct Extents {
    uint32_t sizes[HIGHEST_RANK] = {}, count = 0;
    constexpr const uint32_t& operator[](uint32_t axis) const { return sizes[axis]; }
    constexpr const uint32_t& back() const { return sizes[count - 1]; }
    constexpr uint32_t size() const { return count; }
    constexpr uint32_t volume() const {
        uint32_t product = 1;
        for (uint32_t axis = 0; axis < count; ++axis) product *= sizes[axis];
        return product;
    }
};

// Steps through an accessor's words, in both of the lists that they may come in.
struct Cursor {
    uint32_t flags, constant, common;
    constexpr uint32_t at(AccessorFlag late, uint32_t offset) const {
        return flags & late ? get_common_arg_val<uint32_t>(common + offset) : positional[constant + offset];
    }
    constexpr void skip(AccessorFlag late, uint32_t words) { (flags & late ? common : constant) += words; }
    constexpr uint32_t next(AccessorFlag late) { return skip(late, 1), at(late, -1); }
    constexpr Extents next(AccessorFlag late, uint32_t rank) {
        if (rank > HIGHEST_RANK) refuse("a sharded tensor of more than 8 axes");
        Extents extents;
        while (extents.count < rank) extents.sizes[extents.count++] = next(late);
        return extents;
    }
};

}  // namespace chipless

// The words are: flags, page size and, if sharded, rank, banks, both shapes in pages, and the banks' places.
template <size_t FIRST, size_t FIRST_COMMON = 0> struct TensorAccessorArgs {
    using enum chipless::AccessorFlag;
    static constexpr uint32_t word(bool exists, uint32_t index) { return exists ? chipless::positional[index] : 0; }
    static_assert(FIRST == chipless::UNBOUND || FIRST < kernel_compile_time_args.size(), "compile_args ends too soon");

    static constexpr uint32_t flags = word(FIRST != chipless::UNBOUND, FIRST);
    static_assert(flags < 2 * LATE_PAGE_SIZE, "these are not a buffer's accessor_args");
    static constexpr bool is_sharded = flags & IS_SHARDED, is_dram = flags & IN_DRAM;
    static constexpr bool rank_is_crta = flags & LATE_RANK, num_banks_is_crta = flags & LATE_BANK_COUNT;
    static constexpr bool tensor_shape_is_crta = flags & LATE_TENSOR_SHAPE, page_size_is_crta = flags & LATE_PAGE_SIZE;
    static constexpr bool shard_shape_is_crta = flags & LATE_SHARD_SHAPE, bank_coords_is_crta = flags & LATE_BANKS;
    static constexpr uint32_t AlignedPageSize = word(FIRST != chipless::UNBOUND && !page_size_is_crta, FIRST + 1);
    static constexpr uint32_t RankCT = word(is_sharded && !rank_is_crta, FIRST + 2);
    static constexpr uint32_t NumBanksCT =
        word(is_sharded && !num_banks_is_crta, FIRST + 2 + !rank_is_crta) & ~chipless::CONSECUTIVE_SHARDS;

    constexpr explicit TensorAccessorArgs(uint32_t first_common) : first_common(first_common) {}
    constexpr TensorAccessorArgs() = default;

    static constexpr uint32_t num_compile_time_args() { return 1 + words_in(false, RankCT, NumBanksCT); }
    static constexpr uint32_t next_compile_time_args_offset() { return FIRST + num_compile_time_args(); }
    constexpr uint32_t num_common_runtime_args() const { return words_in(true, get_rank(), get_num_banks()); }
    constexpr uint32_t next_common_runtime_args_offset() const { return first_common + num_common_runtime_args(); }
    constexpr uint32_t crta_offset() const { return first_common; }

    constexpr uint32_t get_aligned_page_size() const {
        return page_size_is_crta ? get_common_arg_val<uint32_t>(first_common) : AlignedPageSize;
    }
    constexpr uint32_t get_rank() const { return is_sharded ? sharding().next(LATE_RANK) : 0; }
    constexpr uint32_t get_num_banks() const {
        if (!is_sharded || !num_banks_is_crta) return NumBanksCT;
        return get_common_arg_val<uint32_t>(first_common + rank_is_crta) & ~chipless::CONSECUTIVE_SHARDS;
    }
    constexpr chipless::Cursor sharding() const { return {flags, FIRST + 2, first_common}; }

    static constexpr uint32_t words_in(bool common, uint32_t rank, uint32_t banks) {
        const auto part = [=](uint32_t late, uint32_t words) { return bool(flags & late) == common ? words : 0; };
        const uint32_t shapes = part(LATE_TENSOR_SHAPE, rank) + part(LATE_SHARD_SHAPE, rank);
        const uint32_t counts = part(LATE_RANK, 1) + part(LATE_BANK_COUNT, 1);
        return part(LATE_PAGE_SIZE, 1) + is_sharded * (counts + shapes + part(LATE_BANKS, (banks + 1) / 2));
    }

    uint32_t first_common = FIRST_COMMON;
};

namespace tensor_accessor::detail {
template <uint32_t INDEX, uint32_t FIRST> constexpr uint32_t get_tensor_accessor_args_cta_offset() {
    if constexpr (INDEX == 0) return FIRST;
    else
        return get_tensor_accessor_args_cta_offset<INDEX - 1,
                                                   TensorAccessorArgs<FIRST>::next_compile_time_args_offset()>();
}
}  // namespace tensor_accessor::detail

namespace chipless {

// How a sharded tensor is cut up. Shapes count pages.
class Sharding {
   public:
    constexpr Sharding() = default;
    constexpr explicit Sharding(Cursor words) {
        const uint32_t axes = words.next(LATE_RANK);
        banks = words.next(LATE_BANK_COUNT);
        whole = words.next(LATE_TENSOR_SHAPE, axes), part = words.next(LATE_SHARD_SHAPE, axes);
        places = words;
    }

    constexpr uint32_t rank() const { return whole.count; }
    constexpr uint32_t num_banks() const { return banks & ~CONSECUTIVE_SHARDS; }
    constexpr const Extents& tensor_shape() const { return whole; }
    constexpr const Extents& shard_shape() const { return part; }
    constexpr uint32_t tensor_volume() const { return whole.volume(); }
    constexpr uint32_t shard_volume() const { return part.volume(); }
    constexpr uint32_t shards_along(uint32_t axis) const { return 1 + (whole[axis] - 1) / part[axis]; }
    constexpr uint32_t num_shards() const {
        uint32_t product = 1;
        for (uint32_t axis = 0; axis < rank(); ++axis) product *= shards_along(axis);
        return product;
    }

    struct Slot {
        uint32_t x, y, turn;
    };
    // Shards go to the banks in turn, or else each bank has a consecutive run of them.
    constexpr Slot slot_of(uint32_t shard) const {
        const bool in_runs = banks & CONSECUTIVE_SHARDS;
        const uint32_t period = in_runs ? num_shards() / num_banks() : num_banks();
        const uint32_t bank = in_runs ? shard / period : shard % period;
        const uint32_t place = places.at(LATE_BANKS, bank / 2) >> bank % 2 * 16;
        return {place >> 8 & 0xFF, place & 0xFF, in_runs ? shard % period : shard / period};
    }

    // The page at this place in a shard, or NO_PAGE where the shard hangs over the tensor's edge.
    constexpr uint32_t page_in(uint32_t shard, uint32_t within) const {
        uint32_t page = 0, stride = 1;
        for (uint32_t axis = rank(); axis--;) {
            const uint32_t index = (axis ? shard % shards_along(axis) : shard) * part[axis] + within % part[axis];
            if (index >= whole[axis]) return NO_PAGE;
            page += index * stride, stride *= whole[axis], shard /= shards_along(axis), within /= part[axis];
        }
        return page;
    }

   private:
    uint32_t banks = 0;
    Extents whole, part;
    Cursor places = {};
};

template <class Arguments> struct Distribution : Sharding {
    using Sharding::Sharding;
    static constexpr bool is_interleaved = !Arguments::is_sharded, is_dram = Arguments::is_dram;
    static constexpr bool is_static = is_interleaved || Arguments::flags < LATE_RANK;
    static constexpr bool tensor_shape_static = Arguments::is_sharded && !Arguments::tensor_shape_is_crta;
    static constexpr bool shard_shape_static = Arguments::is_sharded && !Arguments::shard_shape_is_crta;
    static constexpr uint32_t rank_ct = Arguments::RankCT;

    static constexpr Distribution of(Arguments all) {
        return is_interleaved ? Distribution() : Distribution(all.sharding());
    }
};

}  // namespace chipless

template <class Arguments> struct TensorAccessor {
    using DSpec = chipless::Distribution<Arguments>;
    static constexpr bool is_dram = Arguments::is_dram;
    static constexpr DSpec known = DSpec::is_static ? DSpec::of({}) : DSpec();
    uint32_t bank_base_address, page_size;
    std::conditional_t<DSpec::is_static, bool, DSpec> late = {};

    TensorAccessor(Arguments all, uint32_t address) : TensorAccessor(all, address, all.get_aligned_page_size()) {}
    TensorAccessor(Arguments all, uint32_t address, uint32_t bytes) : bank_base_address(address), page_size(bytes) {
        if constexpr (!DSpec::is_static) late = DSpec::of(all);
    }
    TensorAccessor(const chipless::BoundTensor auto& binding) : TensorAccessor({}, binding.address()) {}

    static constexpr const DSpec& dspec() requires(Arguments::is_sharded && DSpec::is_static) { return known; }
    const DSpec& dspec() const requires(!DSpec::is_static) { return late; }
    const DSpec& sharding() const {
        if constexpr (DSpec::is_static) return known;
        else return late;
    }

    uint32_t bytes_per_page() const { return page_size; }
    uint32_t get_aligned_page_size() const { return page_size; }
    uint32_t get_bank_base_address() const { return bank_base_address; }
    uint32_t shard_bytes() const { return sharding().shard_volume() * page_size; }

    uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {
        if (!Arguments::is_sharded) return chipless::page_address<is_dram>(bank_base_address, page_size, page, offset);
        uint32_t shard = 0, within = 0, shards_so_far = 1, pages_so_far = 1;
        for (uint32_t axis = sharding().rank(); axis--;) {
            const uint32_t whole = sharding().tensor_shape()[axis], part = sharding().shard_shape()[axis];
            const uint32_t index = axis ? page % whole : page;
            page /= whole;
            shard += index / part * shards_so_far, shards_so_far *= sharding().shards_along(axis);
            within += index % part * pages_so_far, pages_so_far *= part;
        }
        return get_shard_noc_addr(shard, within * page_size + offset);
    }

    uint64_t get_shard_noc_addr(uint32_t shard, uint32_t offset = 0, uint8_t = noc_index) const {
        if (!Arguments::is_sharded) return chipless::refuse("a shard of an interleaved tensor"), 0;
        const auto [x, y, turn] = sharding().slot_of(shard);
        const uint32_t address = bank_base_address + turn * shard_bytes() + offset;
        return is_dram ? get_noc_addr_from_bank_id<true>(x, address) : ::get_noc_addr(x, y, address);
    }

    bool is_local_bank(uint32_t x, uint32_t y, uint8_t noc = noc_index) const {
        return x == my_x[noc] && y == my_y[noc];
    }
    bool is_local_addr(uint64_t address, uint8_t = noc_index) const { return chipless::is_local(address); }
    bool is_local_page(uint32_t page, uint8_t = noc_index) const { return is_local_addr(get_noc_addr(page)); }
    bool is_local_shard(uint32_t shard, uint8_t = noc_index) const { return is_local_addr(get_shard_noc_addr(shard)); }

    // For a sharded tensor, an end of 0 stands for its last page.
    auto pages(uint32_t first = 0, uint32_t end = 0, uint8_t = noc_index) const {
        const auto itself = [](uint32_t page) { return page; };
        return chipless::PageRange(*this, itself, first,
                                   end || DSpec::is_interleaved ? end : sharding().tensor_volume());
    }

    auto shard_pages(uint32_t shard, uint32_t first = 0, uint32_t end = 0, uint8_t = noc_index) const {
        if (!Arguments::is_sharded) chipless::refuse("a shard of an interleaved tensor");
        const auto page = [shard, cut = sharding()](uint32_t within) { return cut.page_in(shard, within); };
        return chipless::PageRange(*this, page, first, end ? end : sharding().shard_volume());
    }
};

template <chipless::BoundTensor Binding>
TensorAccessor(Binding) -> TensorAccessor<TensorAccessorArgs<Binding::first, Binding::first_common>>;

template <class Arguments>
void noc_async_read_shard(uint32_t shard, const TensorAccessor<Arguments>& of, uint32_t to, uint8_t noc = noc_index) {
    noc_async_read(of.get_shard_noc_addr(shard), to, of.shard_bytes(), noc);
}

template <class Arguments>
void noc_async_write_shard(uint32_t shard, const TensorAccessor<Arguments>& of, uint32_t from,
                           uint8_t noc = noc_index) {
    noc_async_write(from, of.get_shard_noc_addr(shard), of.shard_bytes(), noc);
}

template <class Accessor> struct PageView {
    const Accessor& accessor;
    explicit PageView(const Accessor& accessor) : accessor(accessor) {}
    uint64_t get_noc_addr(uint32_t page, uint32_t offset, uint8_t) const { return accessor.get_noc_addr(page, offset); }
};

template <class Accessor> struct ShardView {
    const Accessor& accessor;
    explicit ShardView(const Accessor& accessor) : accessor(accessor) {}
    bool is_local_shard(uint32_t shard, uint8_t) const { return accessor.is_local_shard(shard); }
    uint64_t get_noc_addr(uint32_t shard, uint32_t at, uint8_t) const { return accessor.get_shard_noc_addr(shard, at); }
};

// Refers to an accessor of any type, so that several fit in one array.
class AbstractTensorAccessorWrapper {
   public:
    AbstractTensorAccessorWrapper() = default;
    template <class Arguments>
    AbstractTensorAccessorWrapper(const TensorAccessor<Arguments>& tensor)
        : tensor(&tensor), locate([](const void* tensor, uint32_t page, uint32_t offset) {
              return static_cast<const TensorAccessor<Arguments>*>(tensor)->get_noc_addr(page, offset);
          }) {}
    uint64_t get_noc_addr(uint32_t page, uint32_t at = 0, uint8_t = noc_index) const {
        return locate(tensor, page, at);
    }

   private:
    const void* tensor = nullptr;
    uint64_t (*locate)(const void*, uint32_t, uint32_t) = nullptr;
};

template <uint32_t COUNT, uint32_t FIRST> constexpr auto make_tensor_accessor_args_tuple() {
    if constexpr (COUNT == 0) {
        return std::tuple<>();
    } else {
        constexpr TensorAccessorArgs<FIRST> head;
        return std::tuple_cat(std::tuple(head),
                              make_tensor_accessor_args_tuple<COUNT - 1, head.next_compile_time_args_offset()>());
    }
}

// The addresses are consecutive runtime arguments. Braces keep them in order.
template <class... Arguments> auto make_tensor_accessor_tuple(const std::tuple<Arguments...>&, uint32_t index) {
    return std::tuple<TensorAccessor<Arguments>...>{TensorAccessor(Arguments(), get_arg_val<uint32_t>(index++))...};
}

template <class... Bindings> auto make_tensor_accessors(const std::tuple<Bindings...>&) {
    return std::make_tuple(TensorAccessor(Bindings{})...);
}

template <class... Accessors> auto make_abstract_tensor_accessor_wrappers(const std::tuple<Accessors...>& tensors) {
    using Wrappers = std::array<AbstractTensorAccessorWrapper, sizeof...(Accessors)>;
    return std::apply([](const auto&... each) { return Wrappers{each...}; }, tensors);
}
