// TensorAccessor: finds the pages of an interleaved or a sharded buffer, from its `accessor_args`.
#pragma once

// The words are: configuration, page size and, if sharded, rank, banks, both shapes in pages, and the banks' places.
template <size_t FIRST, size_t FIRST_COMMON = 0> struct TensorAccessorArgs {
    static constexpr uint32_t configuration = get_ct_arg<FIRST>(), AlignedPageSize = get_ct_arg<FIRST + 1>();
    static_assert(configuration < 4, "these are not a buffer's accessor_args, or their shapes are left for run time");
    static constexpr bool is_sharded = configuration & 1, is_dram = configuration & 2;
    static constexpr uint32_t rank = get_ct_arg<FIRST + 2 * is_sharded>(), banks = get_ct_arg<FIRST + 3 * is_sharded>();
    static constexpr const uint32_t* shapes = chipless::positional + FIRST + 4 * is_sharded;

    static constexpr uint32_t num_compile_time_args() { return is_sharded ? 4 + 2 * rank + (banks + 1) / 2 : 2; }
    static constexpr uint32_t next_compile_time_args_offset() { return FIRST + num_compile_time_args(); }
    static constexpr uint32_t num_common_runtime_args() { return 0; }
    static constexpr uint32_t next_common_runtime_args_offset() { return FIRST_COMMON; }
    static constexpr uint32_t get_aligned_page_size() { return AlignedPageSize; }
};

template <class Arguments> struct TensorAccessor {
    static constexpr bool is_dram = Arguments::is_dram;
    uint32_t bank_base_address, page_size;

    TensorAccessor(Arguments, uint32_t address, uint32_t bytes = Arguments::AlignedPageSize)
        : bank_base_address(address), page_size(bytes) {}
    template <uint32_t FIRST, uint32_t SLOT>
    TensorAccessor(chipless::Tensor<FIRST, SLOT>) : TensorAccessor({}, get_arg(chipless::Named{SLOT})) {}

    uint32_t bytes_per_page() const { return page_size; }
    uint32_t get_aligned_page_size() const { return page_size; }
    uint32_t get_bank_base_address() const { return bank_base_address; }

    uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {
        if (!Arguments::is_sharded) return chipless::page_address<is_dram>(bank_base_address, page_size, page, offset);
        uint32_t shard = 0, within = 0, shards_so_far = 1, pages_so_far = 1;
        for (uint32_t axis = Arguments::rank; axis--;) {
            const uint32_t whole = Arguments::shapes[axis], part = Arguments::shapes[Arguments::rank + axis];
            const uint32_t index = axis ? page % whole : page;
            page /= whole;
            shard += index / part * shards_so_far, shards_so_far *= (whole + part - 1) / part;
            within += index % part * pages_so_far, pages_so_far *= part;
        }
        return get_shard_noc_addr(shard, within * page_size + offset);
    }

    uint64_t get_shard_noc_addr(uint32_t shard, uint32_t offset = 0, uint8_t = noc_index) const {
        const uint32_t bank = shard % Arguments::banks;
        const uint32_t place = Arguments::shapes[2 * Arguments::rank + bank / 2] >> bank % 2 * 16 & 0xFFFF;
        const uint32_t address = bank_base_address + shard / Arguments::banks * shard_bytes() + offset;
        return is_dram ? get_noc_addr_from_bank_id<true>(place >> 8, address) : ::get_noc_addr(place >> 8, place & 0xFF, address);
    }

    uint32_t shard_bytes() const {
        uint32_t bytes = page_size;
        for (uint32_t axis = 0; axis < Arguments::rank; ++axis) bytes *= Arguments::shapes[Arguments::rank + axis];
        return bytes;
    }

    bool is_local_addr(uint64_t address, uint8_t = noc_index) const { return chipless::moved(address, 0) == ::get_noc_addr(0); }
    bool is_local_page(uint32_t page, uint8_t = noc_index) const { return is_local_addr(get_noc_addr(page)); }
    bool is_local_shard(uint32_t shard, uint8_t = noc_index) const { return is_local_addr(get_shard_noc_addr(shard)); }
};

template <uint32_t FIRST, uint32_t SLOT>
TensorAccessor(chipless::Tensor<FIRST, SLOT>) -> TensorAccessor<TensorAccessorArgs<FIRST>>;

template <class Arguments>
void noc_async_read_shard(uint32_t shard, const TensorAccessor<Arguments>& tensor, uint32_t to, uint8_t noc = noc_index) {
    noc_async_read(tensor.get_shard_noc_addr(shard), to, tensor.shard_bytes(), noc);
}

template <class Arguments>
void noc_async_write_shard(uint32_t shard, const TensorAccessor<Arguments>& tensor, uint32_t from, uint8_t noc = noc_index) {
    noc_async_write(from, tensor.get_shard_noc_addr(shard), tensor.shard_bytes(), noc);
}
