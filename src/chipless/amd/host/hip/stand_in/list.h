// A growing array. The stand-in is preloaded into any program, so it brings no C++ library.
#pragma once

namespace {

// An item must stay valid when its bytes are moved, and when they are all zero.
template <class T> class List {
    T* items = nullptr;
    size_t count = 0, room = 0;

public:
    List() = default;
    List(const T* first, size_t size) {
        for (size_t at = 0; at < size; ++at) add(first[at]);
    }
    List(const List& other) : List(other.items, other.count) {}
    List& operator=(List other) {
        T* const old = items;
        const size_t size = count;
        items = other.items, count = other.count, room = other.room, other.items = old, other.count = size;
        return *this;
    }
    ~List() {
        for (T& item : *this) item.~T();
        free(items);
    }

    T* begin() const { return items; }
    T* end() const { return items + count; }
    T& operator[](size_t at) const { return items[at]; }
    size_t size() const { return count; }

    T& add(T item) {
        if (count == room)
            items = static_cast<T*>(realloc(static_cast<void*>(items), (room = 2 * room + 1) * sizeof(T)));
        if (!items) give_up("out of memory");
        memset(static_cast<void*>(items + count), 0, sizeof(T));
        return items[count++] = item;
    }

    // From the end, where the item that is wanted usually is.
    template <class Test> T* find(Test is_it) const {
        for (size_t at = count; at--;)
            if (is_it(items[at])) return items + at;
        return nullptr;
    }
    bool has(const T& item) const {
        return find([&](const T& each) { return each == item; });
    }

    template <class Test> void remove(Test is_removed) {
        while (T* item = find(is_removed)) {
            item->~T();
            memmove(static_cast<void*>(item), item + 1, (items + --count - item) * sizeof(T));
        }
    }
};

}  // namespace
