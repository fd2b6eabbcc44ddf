// What a graph is made of, and how work on a stream that is being captured goes into one. graphs.h launches them.
#pragma once

namespace {

// Steps that are no request to the device.
enum : uint32_t { HOST_FUNCTION = 1 << 16, CHILD_GRAPH };
// In place of a stream, it keeps the work in `node_in_the_making`.
const auto INTO_NODE = reinterpret_cast<hipStream_t>(3);

struct Node;

struct Step {
    Caller caller;
    Request request;
    List<char> data;
    List<Node> child;
};

struct Node {
    hipGraphNode_t handle;
    hipGraphNodeType type;
    List<Step> steps;
    List<hipGraphNode_t> after;
    bool disabled;
};

// An instance is a copy, whose nodes have the same handles and follow those that they depend on.
struct Graph {
    const void* handle;
    bool is_instance;
    List<Node> nodes;
    List<hipStream_t> branches;
    hipEvent_t finished;
};

// A stream or an event that takes part in a capture, and the nodes that its next work follows.
struct Capture {
    uint64_t handle;
    hipGraph_t graph;
    bool began_it;
    List<hipGraphNode_t> latest;
};

[[clang::no_destroy]] List<Graph> graphs;
[[clang::no_destroy]] List<Capture> captures;
uint64_t handles_made;
thread_local List<Step>* node_in_the_making;

// The caller of each of these four holds the lock.
template <class Handle> Handle new_handle() { return reinterpret_cast<Handle>(++handles_made); }
Graph* graph_at(const void* handle, bool is_instance = false) {
    return graphs.find([&](Graph& each) { return each.handle == handle && each.is_instance == is_instance; });
}
Capture* capture_of(uint64_t handle) {
    return captures.find([&](Capture& each) { return each.handle == handle; });
}
hipGraph_t new_graph() { return hipGraph_t(graphs.add({new_handle<hipGraph_t>()}).handle); }

bool is_captured(uint64_t stream) { return Lock(), capture_of(stream); }

hipError_t require_not_captured(Caller caller, uint64_t stream) {
    if (!is_captured(stream)) return hipSuccess;
    return refuse(caller, "the host cannot wait for a stream that is being captured", hipErrorStreamCaptureUnsupported);
}

// Whether the work is kept for later, and so must not be done now. Its stream is its request's fourth number.
bool is_kept(Caller caller, hipGraphNodeType type, Request request, const List<Node>& child = {}) {
    const auto step = [&] {
        return Step{caller, request, {static_cast<const char*>(request.data), request.size}, child};
    };
    if (request.numbers[3] == uint64_t(INTO_NODE)) return node_in_the_making->add(step()), true;
    const Lock lock;
    Capture* capture = capture_of(request.numbers[3]);
    if (!capture) return false;
    Node& node = graph_at(capture->graph)->nodes.add({new_handle<hipGraphNode_t>(), type, {}, capture->latest});
    node.steps.add(step());
    capture->latest = {&node.handle, 1};
    return true;
}

bool is_recorded_in_capture(uint64_t event, uint64_t stream) {
    const Lock lock;
    captures.remove([&](Capture& each) { return each.handle == event; });
    const Capture* capture = capture_of(stream);
    if (capture) captures.add({event, capture->graph, false, capture->latest});
    return capture;
}

// A stream that waits for such an event joins the capture.
bool is_awaited_in_capture(uint64_t event, uint64_t stream) {
    const Lock lock;
    if (!capture_of(event)) return false;
    const Capture recorded = *capture_of(event);
    Capture* capture = capture_of(stream) ?: &captures.add({stream, recorded.graph});
    for (hipGraphNode_t node : recorded.latest)
        if (!capture->latest.has(node)) capture->latest.add(node);
    return true;
}

}  // namespace
