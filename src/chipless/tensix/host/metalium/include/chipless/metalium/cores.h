// Sets of cores.
#pragma once

struct tt_xy_pair {
    size_t x = 0, y = 0;

    constexpr tt_xy_pair() = default;
    constexpr tt_xy_pair(size_t x, size_t y) : x(x), y(y) {}
    constexpr auto operator<=>(const tt_xy_pair&) const = default;
    std::string str() const { return "(x=" + std::to_string(x) + ",y=" + std::to_string(y) + ")"; }
    chipless::Json json() const { return chipless::Json::list(x, y); }
};

template <> struct std::hash<tt_xy_pair> {
    size_t operator()(const tt_xy_pair& core) const { return core.x << 16 ^ core.y; }
};

namespace tt::tt_metal {

using CoreCoord = tt_xy_pair;

// Both corners belong to it.
struct CoreRange {
#ifdef CHIPLESS_METALIUM_2024
    // The corners were renamed in the course of that year.
    union {
        CoreCoord start_coord, start;
    };
    union {
        CoreCoord end_coord, end;
    };
#else
    CoreCoord start_coord, end_coord;
#endif

    struct CoreIterator {
        CoreCoord core;
        size_t left, right;

        const CoreCoord& operator*() const { return core; }
        bool operator==(const CoreIterator& other) const { return core == other.core; }
        CoreIterator& operator++() {
            core = core.x < right ? CoreCoord(core.x + 1, core.y) : CoreCoord(left, core.y + 1);
            return *this;
        }
    };

    CoreRange(const CoreCoord& only) : CoreRange(only, only) {}
    CoreRange(const CoreCoord& first, const CoreCoord& last) : start_coord(first), end_coord(last) {
        if (last.x < first.x || last.y < first.y) chipless::refuse("the range " + str() + " ends before it starts");
    }
    bool operator==(const CoreRange& other) const { return (*this <=> other) == 0; }
    std::strong_ordering operator<=>(const CoreRange& other) const {
        return std::tie(start_coord, end_coord) <=> std::tie(other.start_coord, other.end_coord);
    }
    CoreIterator from_row(size_t y) const { return {{start_coord.x, y}, start_coord.x, end_coord.x}; }
#ifndef CHIPLESS_METALIUM_2024
    CoreIterator begin() const { return from_row(start_coord.y); }
    CoreIterator end() const { return from_row(end_coord.y + 1); }
#endif
    CoreCoord grid_size() const { return {end_coord.x - start_coord.x + 1, end_coord.y - start_coord.y + 1}; }
    size_t size() const { return grid_size().x * grid_size().y; }
    bool contains(const CoreCoord& core) const { return intersects(core); }
    bool contains(const CoreRange& other) const { return contains(other.start_coord) && contains(other.end_coord); }
    bool intersects(const CoreRange& other) const {
        return start_coord.x <= other.end_coord.x && other.start_coord.x <= end_coord.x &&
               start_coord.y <= other.end_coord.y && other.start_coord.y <= end_coord.y;
    }
    std::string str() const { return "[" + start_coord.str() + " - " + end_coord.str() + "]"; }
};

#ifdef CHIPLESS_METALIUM_2024
inline auto begin(const CoreRange& range) { return range.from_row(range.start.y); }
inline auto end(const CoreRange& range) { return range.from_row(range.end.y + 1); }
#endif

class CoreRangeSet {
    std::conditional_t<chipless::IS_OF_2024, std::set<CoreRange>, std::vector<CoreRange>> all;

  public:
    CoreRangeSet() = default;
    CoreRangeSet(const CoreRange& range) : all{range} {}
    CoreRangeSet(std::initializer_list<CoreRange> ranges) : CoreRangeSet(std::vector(ranges)) {}
    template <class Ranges>
        requires std::is_convertible_v<typename Ranges::value_type, CoreRange>
    CoreRangeSet(const Ranges& ranges) {
        for (const CoreRange range : ranges) {
            if (intersects(range)) chipless::refuse("the ranges of a CoreRangeSet overlap at " + range.str());
            all.insert(all.end(), range);
        }
    }

    bool operator==(const CoreRangeSet&) const = default;
    const auto& ranges() const { return all; }
    size_t size() const { return all.size(); }
    bool empty() const { return all.empty(); }
    bool contains(const CoreCoord& core) const { return intersects(core); }
    bool core_coord_in_core_ranges(const CoreCoord& core) const { return contains(core); }
    bool intersects(const CoreRange& other) const {
        return std::any_of(all.begin(), all.end(), [&](const CoreRange& range) { return range.intersects(other); });
    }
    uint32_t num_cores() const {
        uint32_t count = 0;
        for (const CoreRange& range : all) count += range.size();
        return count;
    }
    CoreRange bounding_box() const {
        if (all.empty()) chipless::refuse("an empty CoreRangeSet has no bounding box");
        CoreRange box = *all.begin();
        for (const CoreRange& range : all) {
            const CoreCoord start = range.start_coord, end = range.end_coord;
            box.start_coord = {std::min(box.start_coord.x, start.x), std::min(box.start_coord.y, start.y)};
            box.end_coord = {std::max(box.end_coord.x, end.x), std::max(box.end_coord.y, end.y)};
        }
        return box;
    }
    // The union, as each row's runs of cores, stacked where they are alike.
    CoreRangeSet merge(const CoreRangeSet& other) const {
        std::set<std::pair<size_t, size_t>> cores;
        for (const CoreRangeSet* each : {this, &other})
            for (const CoreRange& range : each->all)
                for (const CoreCoord& core : range) cores.insert({core.y, core.x});
        std::vector<CoreRange> merged;
        for (const auto& [y, first] : cores) {
            if (first && cores.count({y, first - 1})) continue;
            size_t last = first;
            while (cores.count({y, last + 1})) ++last;
            const auto above = std::find_if(merged.begin(), merged.end(), [&, y = y, first = first](const CoreRange& range) {
                return range.start_coord.x == first && range.end_coord.x == last && range.end_coord.y + 1 == y;
            });
            if (above == merged.end()) merged.push_back({{first, y}, {last, y}});
            else above->end_coord.y = y;
        }
        return std::set<CoreRange>(merged.begin(), merged.end());
    }
    CoreRangeSet merge_ranges() const { return merge({}); }
    std::string str() const {
        std::string text;
        for (const CoreRange& range : all) text += (text.empty() ? "" : ", ") + range.str();
        return "{" + text + "}";
    }
};

inline std::vector<CoreCoord> corerange_to_cores(
    const CoreRangeSet& set, std::optional<uint32_t> most = std::nullopt, bool row_wise = false) {
    std::vector<CoreCoord> cores;
    for (const CoreRange& range : set.ranges()) {
        const size_t first = cores.size();
        for (const CoreCoord& core : range) cores.push_back(core);
        if (!row_wise) std::sort(cores.begin() + first, cores.end());
    }
    if (most && *most < cores.size()) cores.resize(*most);
    return cores;
}

inline std::vector<CoreCoord> grid_to_cores(uint32_t count, uint32_t width, uint32_t height, bool row_wise = false) {
    if (count > width * height) chipless::refuse("the grid has fewer than " + std::to_string(count) + " cores");
    return corerange_to_cores(CoreRange({0, 0}, {width - 1, height - 1}), count, row_wise);
}

}  // namespace tt::tt_metal

using tt::tt_metal::CoreCoord, tt::tt_metal::CoreRange, tt::tt_metal::CoreRangeSet;

namespace chipless {

using Cores = std::variant<CoreCoord, CoreRange, CoreRangeSet>;

inline std::vector<CoreCoord> listed(const Cores& cores) {
    return std::visit([](const auto& some) { return tt::tt_metal::corerange_to_cores(CoreRangeSet{some}); }, cores);
}

}  // namespace chipless
