// Finds the plan for each request of a kernel's thread. plans.py says what a plan is, and each target runs its own.
#pragma once
#include "../../toolchain/runtime/thread.h"
#include "containers.h"

struct Shape;

// Walks a thread's records, and resumes it when they run out.
struct Reader {
    enum Event : uint32_t { RECORD, TURN, END };
    static constexpr uint32_t REPLIES_PER_TURN = 1024;

    Thread* thread;
    const Record* record;
    uint64_t cursor, calls;
    uint32_t replies, due;
    Shape *shape, *shape_before;  // Of the current record and of the last, where they have any.

    // TURN says that the other threads are due one. A record stays the current one until `consume`.
    Event next() {
        while (cursor == thread->used) {
            if (!due) {
                due = true;
                if (replies && thread->status == FINISHED) return END;
                if (replies && (thread->status == BATCH_FULL || replies % REPLIES_PER_TURN == 0)) return TURN;
            }
            chipless_resume(thread);
            cursor = 0, due = false, ++replies;
        }
        record = reinterpret_cast<const Record*>(thread->batch + cursor);
        return RECORD;
    }

    void consume() { cursor += record->size(), ++calls, shape_before = shape, shape = nullptr; }
};

// The requests that come from one call stack, with the same types.
struct Form {
    uint64_t* masks;  // For each argument, the bits that a plan is specific to. The others are its operands.
    uint32_t reads;   // A bit for each state that any of its plans depends on.
    uint32_t sightings, shapes, plans, failures;
    bool is_costly;
};

// The requests of one form that agree in their masked arguments and their states.
struct Shape {
    const void* plan;
    Shape* successor;  // The shape that last came after it. A loop mostly repeats that order.
    uint32_t sightings;
};

struct Plans {
    static constexpr uint32_t STATES = 3, MOST_ARGUMENTS = 32, MOST_SHAPES = 1 << 18;
    // A state has a number once Python has given it one. It may refuse, if there have been too many.
    static constexpr uint32_t UNNUMBERED = 0, REFUSED = ~0u;
    enum Need : uint32_t { NOTHING, NUMBERS, PLAN };

    uint64_t warm_up;   // The requests that remain before any is looked at.
    uint32_t patience;  // The sighting at which a shape is planned.
    uint32_t shape_count;
    Table<Form> forms;
    Table<Shape> shapes;

    // Without a plan, `need` says what Python should supply before the next try. If nothing, Python runs the request.
    const void* find(Reader& reader, const uint32_t* states, Need& need) {
        const Record& record = *reader.record;
        need = NOTHING;
        if (Shape* likely = reader.shape_before ? reader.shape_before->successor : nullptr)
            if (has_shape(record, states, likely)) return (reader.shape = likely)->plan;
        if (warm_up) return --warm_up, nullptr;
        Form* form = form_of(record);
        if (!form) return nullptr;
        // A form that mostly fails, or never repeats itself, is not worth more of Python's time.
        const bool hopeful = form->failures < 8 + form->plans && shape_count < MOST_SHAPES;
        if (!form->masks) {
            if (hopeful && is_due(++form->sightings)) need = PLAN;
            return nullptr;
        }
        const bool growing = hopeful && form->shapes < 1024 + 4 * form->plans;
        for (uint32_t index = 0; index < STATES; ++index)
            if (form->reads >> index & 1 && (states[index] == UNNUMBERED || states[index] == REFUSED)) {
                if (states[index] == UNNUMBERED) need = NUMBERS;
                return nullptr;
            }
        Shape* shape = shape_of(*form, record, states, growing);
        if (!(reader.shape = shape)) return nullptr;
        if (shape->plan && reader.shape_before) reader.shape_before->successor = shape;
        if (shape->plan) return shape->plan;
        if (!shape->sightings++) ++form->shapes, ++shape_count;
        if (hopeful && (is_due(shape->sightings) || (form->is_costly && shape->sightings == 1))) need = PLAN;
        return nullptr;
    }

    // No plan says that planning failed. A form keeps the masks of its first plan.
    void add(const Record& record, const uint64_t* masks, uint32_t reads, const uint32_t* states, const void* plan) {
        Form& form = *form_of(record);
        if (!plan) return void(++form.failures);
        if (!form.masks) memcpy(form.masks = zeroed<uint64_t>(MOST_ARGUMENTS), masks, record.arguments() * 8);
        form.reads |= reads, ++form.plans;
        shape_of(form, record, states, true)->plan = plan;
    }

    Form* form_of(const Record& record) {
        if (record.arguments() > MOST_ARGUMENTS) return nullptr;
        uint64_t key[1 + MOST_ARGUMENTS + DEEPEST], *next = key;
        *next++ = heading_of(record);
        for (uint32_t index = 0; index < record.arguments(); ++index) *next++ = record.type(index);
        memcpy(next, record.frames(), record.depth * 8);
        return forms.find(key, next - key + record.depth, true);
    }

   private:
    static uint64_t heading_of(const Record& record) { return record.opcode() ^ record.count << 48 ^ record.depth << 56; }

    // Whether `form_of` and `shape_of` would lead there, and its states all have numbers.
    static bool has_shape(const Record& record, const uint32_t* states, const Shape* shape) {
        const uint64_t* own = Table<Shape>::key_of(shape);
        const Form* form = reinterpret_cast<const Form*>(*own++);
        const uint64_t* shared = Table<Form>::key_of(form);
        if (*shared++ != heading_of(record)) return false;
        uint64_t difference = 0;
        for (uint32_t index = 0; index < STATES; ++index, ++own)
            if (form->reads >> index & 1) difference |= (*own ^ states[index]) | (*own == UNNUMBERED) | (*own == REFUSED);
#pragma clang loop vectorize(disable) unroll(disable)
        for (uint32_t index = 0; index < record.arguments(); ++index)
            difference |= (*shared++ ^ record.type(index)) | (*own++ ^ (record.value(index) & form->masks[index]));
#pragma clang loop vectorize(disable) unroll(disable)
        for (uint32_t index = 0; index < record.depth; ++index) difference |= *shared++ ^ record.frames()[index];
        return !difference;
    }

    // What stood in a plan's way may pass, so it is tried again ever more seldom.
    bool is_due(uint32_t sightings) const {
        while (sightings > patience && sightings % 8 == 0) sightings /= 8;
        return sightings == patience;
    }

    Shape* shape_of(const Form& form, const Record& record, const uint32_t* states, bool create) {
        uint64_t key[1 + STATES + MOST_ARGUMENTS], *next = key;
        *next++ = uint64_t(&form);
        for (uint32_t index = 0; index < STATES; ++index) *next++ = form.reads >> index & 1 ? states[index] : 0;
        for (uint32_t index = 0; index < record.arguments(); ++index) *next++ = record.value(index) & form.masks[index];
        return shapes.find(key, next - key, create);
    }
};
