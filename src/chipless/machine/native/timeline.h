// The record of what each engine did and waited for. timeline.py reads it, and ../timeline.cpp works out its times.
#pragma once
#include "clocks.h"

struct Timeline {
    static constexpr int32_t NO_OPERATION = -1;

    struct Operation {
        int32_t track, kind, since_issuer;  // 0 if it has none.
        uint32_t work;
    };
    struct Edge {
        int32_t before, after;
    };
    struct Transfer {
        int64_t operation, address, footprint, writes;
    };

    static constexpr uint32_t RECENT_BITS = 12;

    List<uint32_t> operations;  // Indices into `distinct`, since a loop does the same few again and again.
    List<Operation> distinct;
    List<Edge> edges;
    List<Transfer> transfers;
    uint32_t most, tracks;

    int32_t add_track(Engine& engine) {
        engine.track = tracks++;
        engine.clock->marks.size = 0;
        return record(engine, 0);
    }

    // An operation that follows its issuer, and every signal that the engine has taken since its last one.
    int32_t record(Engine& engine, int32_t kind, int32_t issuer = NO_OPERATION, uint32_t work = 0) {
        const int32_t operation = operations.size;
        List<int32_t>& marks = engine.clock->marks;
        if (operations.size < most) {
            operations.push(index_of({int32_t(engine.track), kind, issuer == NO_OPERATION ? 0 : operation - issuer, work}));
            for (uint32_t index = 1; index < marks.size; ++index) edges.push({marks[index], operation});
        }
        marks.size = 0;
        marks.push(operation);
        return operation;
    }

    void transfer(Transfer moved) {
        if (moved.operation < most) transfers.push(moved);
    }

   private:
    uint32_t index_of(Operation each) {
        static uint32_t recent[1 << RECENT_BITS];  // By a hash. Each is only a guess, so timelines may share them.
        const uint64_t low = uint64_t(each.track) << 32 | uint32_t(each.kind);
        const uint64_t high = uint64_t(each.work) << 32 | uint32_t(each.since_issuer);
        uint32_t& index = recent[(low * 0x9E3779B97F4A7C15 + high * 0xC2B2AE3D27D4EB4F) >> (64 - RECENT_BITS)];
        if (index >= distinct.size || memcmp(&distinct[index], &each, sizeof each))
            index = distinct.size, distinct.push(each);
        return index;
    }
};
