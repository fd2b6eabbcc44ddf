// Runs the arithmetic of a plan, which programs.py has laid out as calls of inner loops: NumPy's own, or loops.cpp's.
#pragma once
#include "containers.h"

// The signature of NumPy's strided loops.
using Loop = int (*)(void* context, char* const* data, const int64_t* sizes, const int64_t* steps, void* extra);

struct Program {
    // An operand lies at an offset from a base. The caller gives those from ARGUMENTS on.
    enum Base { ABSOLUTE, SCRATCH, ARGUMENTS, FIRST_ACCESS };

    int64_t scratch_bytes, call_count, words[];

    void run(char** bases) const {
        static char* scratch;
        static int64_t room;
        if (room < scratch_bytes) free(scratch), scratch = granted<char>(aligned_alloc(64, room = scratch_bytes));
        bases[ABSOLUTE] = nullptr, bases[SCRATCH] = scratch;
        const int64_t* next = words;
        for (int64_t index = 0; index < call_count; ++index) {
            const Call& call = *reinterpret_cast<const Call*>(next);
            char* data[Call::MOST_OPERANDS];
            for (int64_t each = 0; each < call.operands; ++each)
                data[each] = reinterpret_cast<char*>(uint64_t(bases[call.words[2 * each]]) + call.words[2 * each + 1]);
            call.run(data, call.words + 2 * call.operands, call.rank);
            next += call.length;
        }
    }

   private:
    // Its words are a base and an offset for each operand; a count and each operand's stride for each outer dimension;
    // and the loop's own sizes and steps.
    struct Call {
        static constexpr int MOST_OPERANDS = 4;

        Loop loop;
        void *context, *extra;
        int64_t length, operands, rank, sizes, words[];

        void run(char* const* first, const int64_t* outer, int64_t left) const {
            if (!left) return void(loop(context, first, outer, outer + sizes, extra));
            char* data[MOST_OPERANDS];
            memcpy(data, first, sizeof data);
            const int64_t* inner = outer + 1 + operands;
            for (int64_t turn = 0; turn < *outer; ++turn) {
                if (left == 1) loop(context, data, inner, inner + sizes, extra);
                else run(data, inner, left - 1);
#pragma clang loop vectorize(disable) unroll(disable)
                for (int64_t each = 0; each < operands; ++each) data[each] += outer[1 + each];
            }
        }
    };
};
