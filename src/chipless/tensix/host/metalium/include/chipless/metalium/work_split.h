// Dividing work among cores.
#pragma once

namespace tt::tt_metal {

// The rest of the first line, the whole lines, and the start of the last line.
inline CoreRangeSet num_cores_to_corerangeset(CoreCoord start, uint32_t count, CoreCoord grid, bool row_wise = false) {
    const auto turned = [&](CoreCoord core) { return row_wise ? core : CoreCoord(core.y, core.x); };
    const size_t width = turned(grid).x;
    size_t at = turned(start).y * width + turned(start).x;
    const size_t stop = at + count;
    if (stop > grid.x * grid.y) chipless::refuse("the grid has too few cores after " + start.str());
    std::vector<CoreRange> ranges;
    while (at < stop) {
        const size_t next =
            at % width || stop - at < width ? std::min(stop, round_up(at + 1, width)) : round_down(stop, width);
        ranges.emplace_back(turned({at % width, at / width}), turned({(next - 1) % width, (next - 1) / width}));
        at = next;
    }
    return ranges;
}

inline CoreRangeSet num_cores_to_corerangeset(uint32_t count, CoreCoord grid, bool row_wise = false) {
    return num_cores_to_corerangeset({0, 0}, count, grid, row_wise);
}

// The number of cores, all of them, the two groups, and the units of each core in either. The first group has one more.
inline std::tuple<uint32_t, CoreRangeSet, CoreRangeSet, CoreRangeSet, uint32_t, uint32_t> split_work_to_cores(
    CoreCoord grid, uint32_t units, bool row_wise = false) {
    const uint32_t cores = std::min<size_t>(units, grid.x * grid.y);
    if (!cores) return {};
    const uint32_t share = units / cores, busier = units % cores;
    const CoreRangeSet all = num_cores_to_corerangeset(cores, grid, row_wise);
    if (!busier) return {cores, all, all, {}, share, 0};
    const CoreCoord next =
        row_wise ? CoreCoord(busier % grid.x, busier / grid.x) : CoreCoord(busier / grid.y, busier % grid.y);
    return {cores, all, num_cores_to_corerangeset(busier, grid, row_wise),
            num_cores_to_corerangeset(next, cores - busier, grid, row_wise), share + 1, share};
}

}  // namespace tt::tt_metal
