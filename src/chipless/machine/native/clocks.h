// The engines and vector clocks of a launch. clocks.py defines what they mean, and native_clocks.py wraps these.
#pragma once
#include "containers.h"

// A few entries in a list, and the rest in an array that copies share. So a signal costs about the same whether its
// sender has heard of three engines or of a whole grid.
struct Clock {
    struct Entry {
        uint32_t engine, time;
    };
    struct Far {
        uint32_t users, size, times[];
    };
    static constexpr uint32_t MOST_NEAR = 32;

    List<Entry> near;  // In the order of the engines.
    Far* far;
    List<int32_t> marks;  // With a timeline: an engine's latest operation, then those that it has since heard of.

    static Clock* make() { return spare.size ? spare[--spare.size] : zeroed<Clock>(); }

    void discard() { clear(), marks.size = 0, spare.push(this); }

    void clear() { near.size = 0, share(nullptr); }

    uint32_t at(uint32_t engine) const {
        const uint32_t old = far && engine < far->size ? far->times[engine] : 0;
        for (Entry entry : near)
            if (entry.engine == engine) return entry.time > old ? entry.time : old;
        return old;
    }

    void advance(uint32_t engine, uint32_t time) {
        if (!time) return;
        uint32_t index = 0;
        while (index < near.size && near[index].engine < engine) ++index;
        if (index == near.size || near[index].engine != engine) near.insert(index, {engine, 0});
        if (near[index].time < time) near[index].time = time;
    }

    Clock* copy() const {
        Clock* copy = make();
        copy->near.append(near), copy->marks.append(marks), copy->share(far);
        return copy;
    }

    void merge(const Clock& proof) {
        marks.append(proof.marks);
        uint32_t index = 0;
        for (Entry entry : proof.near) {
            while (index < near.size && near[index].engine < entry.engine) ++index;
            if (index == near.size || near[index].engine != entry.engine) near.insert(index, {entry.engine, 0});
            if (near[index].time < entry.time) near[index].time = entry.time;
        }
        if (proof.far && proof.far != far) merge_far(proof.far);
        if (near.size > MOST_NEAR) fold();
    }

    // One more than the highest engine that it may know of.
    uint32_t width() const {
        const uint32_t listed = near.size ? near[near.size - 1].engine + 1 : 0;
        return far && far->size > listed ? far->size : listed;
    }

    // The array, which nobody else then shares, with room for this many engines.
    uint32_t* own_far(uint32_t size) {
        if (far && far->users == 1 && far->size >= size) return far->times;
        const uint32_t old = far ? far->size : 0;
        if (size < old) size = old;
        Far* own = granted<Far>(malloc(sizeof(Far) + size * sizeof(uint32_t)));
        own->users = 0, own->size = size;
        if (old) memcpy(own->times, far->times, old * sizeof(uint32_t));
        memset(own->times + old, 0, (size - old) * sizeof(uint32_t));
        share(own);
        return own->times;
    }

    void fold() {
        uint32_t* times = own_far(width());
        for (Entry entry : near)
            if (times[entry.engine] < entry.time) times[entry.engine] = entry.time;
        near.size = 0;
    }

   private:
    static inline List<Clock*> spare;

    void share(Far* other) {
        if (other) ++other->users;
        if (far && !--far->users) free(far);
        far = other;
    }

    // Where one array covers the other it is shared, so that the next merge of the two is free.
    __attribute__((noinline)) void merge_far(Far* theirs) {
        if (!far) return share(theirs);
        const uint32_t common = far->size < theirs->size ? far->size : theirs->size;
        uint32_t ahead = far->size > common, behind = theirs->size > common;
        for (uint32_t engine = 0; engine < common; ++engine) {
            ahead |= far->times[engine] > theirs->times[engine];
            behind |= far->times[engine] < theirs->times[engine];
        }
        if (!ahead) return share(theirs);
        if (!behind) return;
        uint32_t* times = own_far(theirs->size);
        for (uint32_t engine = 0, size = theirs->size; engine < size; ++engine)
            times[engine] = times[engine] > theirs->times[engine] ? times[engine] : theirs->times[engine];
    }
};

struct Engine {
    uint32_t time, id, in_order;
    uint32_t peer;   // An engine whose accesses never race with this one's, or 0.
    uint32_t track;  // In the timeline.
    Clock* clock;

    void settle() { clock->advance(id, time); }
    void acquire(const Clock& proof) { clock->merge(proof); }
    Clock* release() const {
        Clock* proof = clock->copy();
        proof->advance(id, time);
        return proof;
    }
    bool follows(uint32_t other, uint32_t its_time) const {
        return (in_order && other == id) || other == peer || clock->at(other) >= its_time;
    }
};
