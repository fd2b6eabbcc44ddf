// TensorAccessor: finds the pages of an interleaved or a sharded buffer, from its `accessor_args`.
#pragma once
#include "tensor_pages.h"

// The words are: configuration, page size and, if sharded, rank, banks, both shapes in pages, and the banks' places.
template <size_t FIRST, size_t FIRST_COMMON = 0> struct TensorAccessorArgs {
    static constexpr uint32_t configuration = get_ct_arg<FIRST>(), AlignedPageSize = get_ct_arg<FIRST + 1>();
    static_assert(configuration < 4, "these are not a buffer's accessor_args, or their shapes are left for run time");
    static constexpr bool is_sharded = configuration & 1, is_dram = configuration & 2;
    static constexpr uint32_t RankCT = is_sharded * get_ct_arg<FIRST + 2 * is_sharded>();
    static constexpr uint32_t NumBanksCT = is_sharded * get_ct_arg<FIRST + 3 * is_sharded>();
    static constexpr const uint32_t* shapes = chipless::positional + FIRST + 4 * is_sharded;

    constexpr explicit TensorAccessorArgs(uint32_t first_common) : first_common(first_common) {}
    constexpr TensorAccessorArgs() = default;

    static constexpr uint32_t num_compile_time_args() { return is_sharded ? 4 + 2 * RankCT + (NumBanksCT + 1) / 2 : 2; }
    static constexpr uint32_t next_compile_time_args_offset() { return FIRST + num_compile_time_args(); }
    static constexpr uint32_t num_common_runtime_args() { return 0; }
    constexpr uint32_t next_common_runtime_args_offset() const { return first_common; }
    static constexpr uint32_t get_aligned_page_size() { return AlignedPageSize; }
    static constexpr uint32_t get_rank() { return RankCT; }
    static constexpr uint32_t get_num_banks() { return NumBanksCT; }

    uint32_t first_common = FIRST_COMMON;
};

namespace chipless {

struct Extents : Words {
    constexpr uint32_t volume() const {
        uint32_t product = 1;
        for (uint32_t axis = 0; axis < count; ++axis) product *= first[axis];
        return product;
    }
};

// How a sharded tensor is cut up. Shapes count pages.
template <class Arguments> struct Distribution {
    static constexpr bool is_interleaved = !Arguments::is_sharded, is_dram = Arguments::is_dram, is_static = true;
    static constexpr bool tensor_shape_static = Arguments::is_sharded, shard_shape_static = Arguments::is_sharded;
    static constexpr uint32_t rank_ct = Arguments::RankCT;
    static constexpr uint32_t rank() { return rank_ct; }
    static constexpr uint32_t num_banks() { return Arguments::NumBanksCT; }
    static constexpr Extents tensor_shape() { return {Arguments::shapes, rank()}; }
    static constexpr Extents shard_shape() { return {Arguments::shapes + rank(), rank()}; }
    static constexpr uint32_t tensor_volume() { return tensor_shape().volume(); }
    static constexpr uint32_t shard_volume() { return shard_shape().volume(); }
    static constexpr uint32_t shards_along(uint32_t axis) {
        return 1 + (tensor_shape()[axis] - 1) / shard_shape()[axis];
    }

    // The page at this place in a shard, or NO_PAGE where the shard hangs over the tensor's edge.
    static constexpr uint32_t page_in(uint32_t shard, uint32_t within) {
        uint32_t page = 0, stride = 1;
        for (uint32_t axis = rank(); axis--;) {
            const uint32_t whole = tensor_shape()[axis], part = shard_shape()[axis];
            const uint32_t index = (axis ? shard % shards_along(axis) : shard) * part + within % part;
            if (index >= whole) return NO_PAGE;
            page += index * stride, stride *= whole, shard /= shards_along(axis), within /= part;
        }
        return page;
    }
};

}  // namespace chipless

template <class Arguments> struct TensorAccessor {
    using DSpec = chipless::Distribution<Arguments>;
    static constexpr bool is_dram = Arguments::is_dram;
    uint32_t bank_base_address, page_size;

    TensorAccessor(Arguments, uint32_t address, uint32_t bytes = Arguments::AlignedPageSize)
        : bank_base_address(address), page_size(bytes) {}
    template <uint32_t FIRST, uint32_t SLOT>
    TensorAccessor(chipless::Tensor<FIRST, SLOT>) : TensorAccessor({}, get_arg(chipless::Named{SLOT})) {}

    uint32_t bytes_per_page() const { return page_size; }
    uint32_t get_aligned_page_size() const { return page_size; }
    uint32_t get_bank_base_address() const { return bank_base_address; }
    uint32_t shard_bytes() const { return DSpec::shard_volume() * page_size; }
    static constexpr DSpec dspec()
        requires Arguments::is_sharded
    {
        return {};
    }

    uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {
        if (!Arguments::is_sharded) return chipless::page_address<is_dram>(bank_base_address, page_size, page, offset);
        uint32_t shard = 0, within = 0, shards_so_far = 1, pages_so_far = 1;
        for (uint32_t axis = DSpec::rank(); axis--;) {
            const uint32_t whole = DSpec::tensor_shape()[axis], part = DSpec::shard_shape()[axis];
            const uint32_t index = axis ? page % whole : page;
            page /= whole;
            shard += index / part * shards_so_far, shards_so_far *= DSpec::shards_along(axis);
            within += index % part * pages_so_far, pages_so_far *= part;
        }
        return get_shard_noc_addr(shard, within * page_size + offset);
    }

    uint64_t get_shard_noc_addr(uint32_t shard, uint32_t offset = 0, uint8_t = noc_index) const {
        if (!Arguments::is_sharded) return chipless::refuse("a shard of an interleaved tensor"), 0;
        const uint32_t bank = shard % DSpec::num_banks();
        const uint32_t place = Arguments::shapes[2 * DSpec::rank() + bank / 2] >> bank % 2 * 16 & 0xFFFF;
        const uint32_t address = bank_base_address + shard / DSpec::num_banks() * shard_bytes() + offset;
        if (is_dram) return get_noc_addr_from_bank_id<true>(place >> 8, address);
        return ::get_noc_addr(place >> 8, place & 0xFF, address);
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
        return chipless::PageRange(*this, itself, first, end || DSpec::is_interleaved ? end : DSpec::tensor_volume());
    }

    auto shard_pages(uint32_t shard, uint32_t first = 0, uint32_t end = 0, uint8_t = noc_index) const {
        if (!Arguments::is_sharded) chipless::refuse("a shard of an interleaved tensor");
        const auto page = [shard](uint32_t within) { return DSpec::page_in(shard, within); };
        return chipless::PageRange(*this, page, first, end ? end : DSpec::shard_volume());
    }
};

template <uint32_t FIRST, uint32_t SLOT>
TensorAccessor(chipless::Tensor<FIRST, SLOT>) -> TensorAccessor<TensorAccessorArgs<FIRST>>;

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

#ifdef CHIPLESS_STANDARD_LIBRARY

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
    return std::make_tuple(TensorAccessor(Bindings())...);
}

template <class... Accessors> auto make_abstract_tensor_accessor_wrappers(const std::tuple<Accessors...>& tensors) {
    using Wrappers = std::array<AbstractTensorAccessorWrapper, sizeof...(Accessors)>;
    return std::apply([](const auto&... each) { return Wrappers{each...}; }, tensors);
}

#endif
