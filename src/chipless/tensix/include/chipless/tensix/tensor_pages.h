// Ranges over the pages of a tensor, or of one of its shards.
#pragma once

namespace tensor_accessor {

class Page {
   public:
    Page(uint64_t address = 0, uint32_t id = 0) : address(address), id(id) {}
    uint64_t noc_addr() const { return address; }
    uint32_t page_id() const { return id; }

   private:
    uint64_t address;
    uint32_t id;
};

}  // namespace tensor_accessor

namespace chipless {

constexpr uint32_t NO_PAGE = ~0u;

// Its own iterator. `page_at` gives the page at each position, and positions with NO_PAGE are passed over.
template <class Accessor, class PageAt> class PageRange {
   public:
    PageRange(const Accessor& tensor, PageAt page_at, uint32_t first, uint32_t limit)
        : tensor(tensor), page_at(page_at), position(first), limit(limit) {
        *this += 0;
    }

    PageRange begin() const { return *this; }
    PageRange end() const { return {tensor, page_at, limit, limit}; }

    uint32_t page_id() const { return page.page_id(); }
    const tensor_accessor::Page& operator*() const { return page; }
    const tensor_accessor::Page* operator->() const { return &page; }
    tensor_accessor::Page operator[](uint32_t steps) const { return *(*this + steps); }
    bool operator==(const PageRange& other) const { return position == other.position; }
    bool operator<(const PageRange& other) const { return position < other.position; }

    PageRange& operator+=(uint32_t steps) {
        for (position += steps; position < limit && page_at(position) == NO_PAGE;) position += steps ? steps : 1;
        if (position < limit) page = {tensor.get_noc_addr(page_at(position)), page_at(position)};
        else position = limit;
        return *this;
    }
    PageRange operator+(uint32_t steps) const { return PageRange(*this) += steps; }
    PageRange& operator++() { return *this += 1; }
    PageRange operator++(int) {
        const PageRange before = *this;
        return ++*this, before;
    }

   private:
    Accessor tensor;
    PageAt page_at;
    uint32_t position, limit;
    tensor_accessor::Page page;
};

}  // namespace chipless
