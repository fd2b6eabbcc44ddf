// TPipe, its queues and its buffers. The model keeps their state and picks each flag, which is then set or awaited
// here with the ordinary intrinsics.
#pragma once

namespace AscendC {

// Hints to the compiler, and modes of other chips.
struct TQueConfig {
    bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
    uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false, enableLoopQueue = false;
};

namespace lowering {

// The model's answer, as instructions/queues.py packs it. An event of 0 means that there is no flag.
struct Grant {
    uint64_t word;

    HardEvent event() const { return HardEvent(word & 0xFF); }
    int32_t id() const { return word >> 8 & 0xF; }
    uint32_t address() const { return word >> 12; }
    uint32_t buffer() const { return word >> 44; }
    void set() const { lowering::set(event(), id()); }
    const Grant& wait() const { return lowering::wait(event(), id()), *this; }
};

// The flag from the pipe that fills a queue's buffer to the one that empties it.
constexpr HardEvent filled(TPosition from, TPosition to) {
    const Hardware source = GetPhyType(from), target = GetPhyType(to);
    if (source == Hardware::L0C) return HardEvent::M_FIX;
    if (source == Hardware::L1) return target == Hardware::FIXBUF ? HardEvent::MTE1_FIX : HardEvent::MTE1_M;
    if (source == Hardware::UB) return target == Hardware::GM ? HardEvent::V_MTE3 : HardEvent::MTE2_MTE3;
    return target == Hardware::UB ? HardEvent::MTE2_V
           : target == Hardware::L1 ? HardEvent::MTE2_MTE1 : HardEvent::MTE2_M;
}

// Where the data of a TQue at this position comes from, and where it goes.
constexpr TPosition upstream(TPosition position) {
    if (position == TPosition::VECIN || GetPhyType(position) == Hardware::L1) return TPosition::GM;
    return GetPhyType(position) == Hardware::UB || position == TPosition::CO1 ? position : TPosition::A1;
}
constexpr TPosition downstream(TPosition position) {
    return position == TPosition::VECOUT || position == TPosition::CO1 ? TPosition::GM : position;
}

class Arena;

}  // namespace lowering

template <TPosition from, TPosition to, int32_t depth, auto config = 0> class TQueBind {
public:
    template <class Element> LocalTensor<Element> AllocTensor() {
        return require_depth(), tensor<Element>(ascendc_alloc_tensor(id_));
    }
    template <class Element> void AllocTensor(LocalTensor<Element>& result) {
        static_assert(depth == 0, "AllocTensor(tensor) is for a queue of depth 0");
        result = tensor<Element>(ascendc_alloc_tensor(id_));
    }
    template <class Element> void FreeTensor(LocalTensor<Element>& tensor) {
        lowering::Grant{ascendc_free_tensor(id_, tensor.region_.buffer)}.set();
    }

    template <class Element> bool EnQue(const LocalTensor<Element>& tensor) { return send(tensor.region_, from, to); }
    template <TPosition source, TPosition target, class Element> bool EnQue(const LocalTensor<Element>& tensor) {
        return require_depth(), require_vector_route<source, target>(), send(tensor.region_, source, target);
    }
    template <class Element> LocalTensor<Element> DeQue() {
        return require_depth(), tensor<Element>(ascendc_deque(id_));
    }
    template <TPosition source, TPosition target, class Element> LocalTensor<Element> DeQue() {
        return require_vector_route<source, target>(), DeQue<Element>();
    }
    template <class Element> void DeQue(LocalTensor<Element>& tensor) {
        static_assert(depth == 0, "DeQue(tensor) is for a queue of depth 0");
        lowering::Grant{ascendc_deque(id_, tensor.region_.buffer)}.wait();
    }

    int32_t GetTensorCountInQue() { return require_depth(), ascendc_count_queued(id_); }
    bool HasTensorInQue() { return GetTensorCountInQue() > 0; }
    bool VacantInQue() { return GetTensorCountInQue() < depth; }
    bool HasIdleBuffer() { return require_depth(), ascendc_count_idle(id_) > 0; }
    void FreeAllEvent() {
        require_depth();
        while (lowering::Grant{ascendc_settle_queue(id_)}.wait().word) {}
    }

private:
    friend lowering::Arena;
    static constexpr TPosition position = GetPhyType(to) == Hardware::GM ? from : to;

    static void require_depth() { static_assert(depth, "a queue of depth 0 only passes on tensors that it is given"); }
    template <TPosition source, TPosition target> static void require_vector_route() {
        constexpr auto is_vector = [](TPosition at) { return at >= TPosition::VECIN && at <= TPosition::VECCALC; };
        static_assert(is_vector(source) ? is_vector(target) || target == TPosition::GM
                                        : is_vector(target) && source == TPosition::GM,
                      "the two positions must be VECIN, VECOUT or VECCALC, or one of them GM");
    }
    bool send(const lowering::Region& region, TPosition source, TPosition target) {
        lowering::Grant{ascendc_enque(id_, region.buffer, lowering::filled(source, target))}.set();
        return true;
    }
    template <class Element> LocalTensor<Element> tensor(uint64_t answer) {
        const lowering::Grant grant = lowering::Grant{answer}.wait();
        return LocalTensor<Element>(lowering::Region{position, grant.address(), size_, grant.buffer()});
    }

    uint32_t id_ = 0, size_ = 0;
};

template <TPosition position, int32_t depth, auto config = 0>
class TQue : public TQueBind<lowering::upstream(position), lowering::downstream(position), depth, config> {};

template <TPosition position = TPosition::VECCALC> class TBuf {
public:
    template <class Element> LocalTensor<Element> Get() { return LocalTensor<Element>(region_); }
    template <class Element> LocalTensor<Element> AllocTensor() { return Get<Element>(); }
    template <class Element> void FreeTensor(LocalTensor<Element>&) {}
    template <class Element> LocalTensor<Element> Get(uint32_t count) {
        return GetWithOffset<Element>(count >> lowering::packed<Element>, 0);
    }
    // The offset counts bytes, and so does the count of 4-bit elements.
    template <class Element> LocalTensor<Element> GetWithOffset(uint32_t count, uint32_t offset) {
        const uint32_t size = count * sizeof(Element);
        if (count) region_.check_start(offset, true);
        return LocalTensor<Element>(lowering::Region{region_.position, region_.address + offset, size});
    }

private:
    friend lowering::Arena;
    lowering::Region region_;
};

namespace lowering {

// Hands out consecutive addresses in each memory. A TPipe has all of them, and a pool has a part of one.
class Arena {
public:
    Arena() = default;
    Arena(const Arena&) = delete;

    template <TPosition from, TPosition to, int32_t depth, auto config>
    bool InitBuffer(TQueBind<from, to, depth, config>& queue, uint8_t count, uint32_t size) {
        constexpr TPosition position = TQueBind<from, to, depth, config>::position;
        if (position == TPosition::TSCM) unmodelled("a queue at TSCM");
        queue.size_ = AlignUp(size, ONE_BLK_SIZE);
        const uint32_t address = take(position, uint64_t(count) * queue.size_);
        queue.id_ = ascendc_add_queue(id_, space_of(GetPhyType(position)), address, queue.size_, count, position, depth,
                                      filled(from, to));
        for (int index = 0; depth == 0 && index < count; ++index) Grant{ascendc_keep_flags(queue.id_, index)}.set();
        return true;
    }
    template <TPosition position> bool InitBuffer(TBuf<position>& buffer, uint32_t size) {
        size = AlignUp(size, ONE_BLK_SIZE);
        buffer.region_ = {position, take(position, size), size};
        ascendc_add_buffer(id_, space_of(GetPhyType(position)), buffer.region_.address, size);
        return true;
    }
    template <class Pool> bool InitBufPool(Pool& pool, uint32_t size) {
        size = AlignUp(size, ONE_BLK_SIZE);
        return pool.span(take(Pool::poolPos, size), size);
    }
    template <class Pool> bool InitBufPool(Pool& pool, uint32_t size, Arena& shared) {
        ascendc_reserve(space_of(GetPhyType(Pool::poolPos)), size, shared.size_);
        return pool.span(shared.start_, shared.size_);
    }

protected:
    // Waits for the flags that FreeTensor left, and starts again.
    void release() {
        while (Grant{ascendc_settle_pool(id_)}.wait().word) {}
        for (uint64_t& used : used_) used = 0;
    }

private:
    bool span(uint32_t start, uint32_t size) { return start_ = start, size_ = size, true; }
    uint32_t take(TPosition position, uint64_t size) {
        uint64_t& used = used_[int(GetPhyType(position))];
        used += size;
        ascendc_reserve(space_of(GetPhyType(position)), used, size_);
        return start_ + used - size;
    }

    static inline uint32_t made = 0;
    uint32_t id_ = ++made;
    uint64_t used_[int(Hardware::MAX)] = {};

protected:
    uint32_t start_ = 0, size_ = 0;
};

}  // namespace lowering

template <TPosition position, uint32_t buffers = 4> class TBufPool : public lowering::Arena {
public:
    static_assert(GetPhyType(position) == Hardware::UB || GetPhyType(position) == Hardware::L1,
                  "a TBufPool lies in UB or L1");
    static constexpr TPosition poolPos = position;
    ~TBufPool() { release(); }
    // A pool forgets where it lay, until InitBufPool places it again.
    void Reset() { release(), start_ = 0; }
};

class TPipe : public lowering::Arena {
public:
    TPipe() {
        size_ = UINT32_MAX;
        InitSocState();
        Init();
    }
    ~TPipe() {
        if (current == this) Destroy();
    }

    void Init() {
        if (current == this) return release();
        ascendc_open_pipe();
        current = this;
        for (int id = 0; id < preset; ++id) SetFlag<HardEvent::M_MTE1>(AllocEventID<HardEvent::M_MTE1>());
    }
    void Reset() { release(), InitSocState(); }
    void Destroy() { DestroyWithoutPipeAll(), pipe_barrier(PIPE_ALL); }
    void DestroyWithoutPipeAll() {
        release();
        if (current != this) return;
        for (int id = 0; id < preset; ++id) WaitFlag<HardEvent::M_MTE1>(id);
        ascendc_close_pipe();
        current = nullptr;
    }

    template <HardEvent event> TEventID AllocEventID() { return ascendc_alloc_event(event); }
    template <HardEvent event> void ReleaseEventID(TEventID id) { ascendc_release_event(event, id); }
    template <HardEvent event> TEventID FetchEventID() { return ascendc_fetch_event(event); }
    TEventID FetchEventID(HardEvent event) { return ascendc_fetch_event(event); }

    static inline TPipe* current = nullptr;

private:
    // On a cube core, AscendC's own TPipe holds this many M_MTE1 flags set for as long as it lives.
    static constexpr int preset = g_coreType == AIC ? 3 : 0;
};

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return AscendC::TPipe::current; }

namespace AscendC {
using ::GetTPipePtr;
}
