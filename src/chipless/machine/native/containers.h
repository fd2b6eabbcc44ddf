// Containers for plain structs, since the native libraries have no libc++. All zeros is an empty one.
#pragma once
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// A library that names no version of memcpy gets glibc's oldest, which uses only SSE2.
asm(".set memcpy, memmove");

// Ends the worker as the system does when memory runs out, so that the kernel is not blamed.
template <class T> T* granted(void* memory) {
    if (!memory) raise(SIGKILL);
    return static_cast<T*>(memory);
}

template <class T> T* zeroed(size_t count = 1) { return granted<T>(calloc(count, sizeof(T))); }

template <class T> struct List {
    T* items;
    uint32_t size, capacity;

    T& operator[](uint32_t index) const { return items[index]; }
    T* begin() const { return items; }
    T* end() const { return items + size; }
    void reserve(uint32_t wanted) {
        if (__builtin_expect(wanted > capacity, 0)) enlarge(wanted);
    }
    void grow(uint32_t wanted) {
        reserve(wanted);
        for (; size < wanted; ++size) items[size] = T{};
    }
    void push(T item) { reserve(size + 1), items[size++] = item; }
    void insert(uint32_t index, T item) {
        push(item);
        memmove(items + index + 1, items + index, (size - 1 - index) * sizeof(T));
        items[index] = item;
    }
    // The test must hold for all the items after any that it holds for.
    template <class Test> uint32_t first_that(Test holds) const {
        uint32_t low = 0;
        for (uint32_t high = size; low < high;)
            if (const uint32_t middle = low + (high - low) / 2; holds(items[middle])) high = middle;
            else low = middle + 1;
        return low;
    }
    void append(const List& other) {
        reserve(size + other.size);
#pragma clang loop vectorize(disable) unroll(disable)
        for (uint32_t index = 0; index < other.size; ++index) items[size + index] = other.items[index];
        size += other.size;
    }

   private:
    __attribute__((noinline)) void enlarge(uint32_t wanted) {
        capacity = 2 * wanted;
        items = granted<T>(realloc(items, capacity * sizeof(T)));
        // Faulting a long list in by small pages takes longer than filling it.
        const uintptr_t start = uintptr_t(items) & -PAGE, end = uintptr_t(items + capacity);
        if (end - start >= HUGE_LIST) madvise(reinterpret_cast<void*>(start), end - start, MADV_HUGEPAGE);
    }

    static constexpr uintptr_t PAGE = 1 << 12, HUGE_LIST = 4 << 20;
};

template <class T> struct Pool : List<T> {
    List<uint32_t> vacant;

    uint32_t take() { return vacant.size ? vacant[--vacant.size] : (this->grow(this->size + 1), this->size - 1); }
};

// First in, first out.
template <class T> struct Ring {
    T* items;
    uint32_t size, capacity, first;

    T& operator[](uint32_t index) const { return items[(first + index) & (capacity - 1)]; }
    void push(const T& item) {
        if (size == capacity) enlarge();
        (*this)[size++] = item;
    }
    T pop() {
        const T item = (*this)[0];
        ++first, --size;
        return item;
    }

   private:
    __attribute__((noinline)) void enlarge() {
        const uint32_t wanted = capacity ? 2 * capacity : 4;
        T* moved = zeroed<T>(wanted);
        for (uint32_t index = 0; index < size; ++index) moved[index] = (*this)[index];
        free(items);
        items = moved, capacity = wanted, first = 0;
    }
};

// Entries by keys of words. An entry starts as zeros, and stays where it is.
template <class Entry> class Table {
   public:
    Entry* find(const uint64_t* key, uint32_t words, bool create) {
        uint64_t hash = 0;
        for (uint32_t index = 0; index < words; ++index) hash = __builtin_rotateleft64(hash, 23) + key[index] * MIXER;
        hash = (hash ^ hash >> 32) * MIXER >> 32;
        if (2 * count >= capacity) enlarge();
        Node** slot = slots + (hash & (capacity - 1));
        for (; *slot; slot = slots + ((slot - slots + 1) & (capacity - 1)))
            if (Node* node = *slot; node->hash == hash && node->words == words && same(node->key, key, words))
                return &node->entry;
        if (!create) return nullptr;
        Node* node = *slot = granted<Node>(calloc(1, sizeof(Node) + words * 8));
        node->hash = hash, node->words = words, ++count;
        memcpy(node->key, key, words * 8);
        return &node->entry;
    }

    // Each entry is given to `discard` first.
    template <class Discard> void clear(Discard discard) {
        for (uint32_t index = 0; index < capacity; ++index)
            if (Node* node = slots[index]) discard(node->entry), free(node);
        free(slots), *this = {};
    }

    static const uint64_t* key_of(const Entry* entry) {
        return reinterpret_cast<const Node*>(reinterpret_cast<const char*>(entry) - offsetof(Node, entry))->key;
    }

   private:
    static constexpr uint64_t MIXER = 0x9E3779B97F4A7C15;

    struct Node {
        uint32_t hash, words;
        Entry entry;
        uint64_t key[];
    };

    static bool same(const uint64_t* first, const uint64_t* second, uint32_t words) {
        uint64_t difference = 0;
        for (uint32_t index = 0; index < words; ++index) difference |= first[index] ^ second[index];
        return !difference;
    }

    __attribute__((noinline)) void enlarge() {
        const uint32_t wanted = capacity ? 2 * capacity : 256;
        Node** moved = zeroed<Node*>(wanted);
        for (uint32_t index = 0; index < capacity; ++index)
            if (Node* node = slots[index]) {
                uint32_t at = node->hash & (wanted - 1);
                while (moved[at]) at = (at + 1) & (wanted - 1);
                moved[at] = node;
            }
        free(slots);
        slots = moved, capacity = wanted;
    }

    Node** slots;
    uint32_t count, capacity;
};
