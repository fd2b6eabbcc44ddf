// Graphs, built node by node or captured from streams. Each branch of one runs on a stream of its own, so a missing
// dependency is a race between streams.
#pragma once

namespace {

using Dependencies = const hipGraphNode_t*;

hipError_t no_such(Caller caller, const char* what) {
    char why[80];
    snprintf(why, sizeof why, "there is no such %s. It may have been destroyed", what);
    return refuse(caller, why);
}

Node* node_in(const List<Node>& nodes, hipGraphNode_t handle) {
    return nodes.find([&](Node& each) { return each.handle == handle; });
}

// In an instance, or with none in whichever graph has it. The caller holds the lock.
Node* node_at(hipGraphNode_t handle, hipGraphExec_t instance) {
    const Graph* graph = instance ? graph_at(instance, true) : graphs.find([&](Graph& each) {
        return !each.is_instance && node_in(each.nodes, handle);
    });
    return graph ? node_in(graph->nodes, handle) : nullptr;
}

hipError_t in_order(Caller caller, List<Node>& sorted, hipGraph_t handle) {
    const Lock lock;
    const Graph* graph = graph_at(handle);
    if (!graph) return no_such(caller, "graph");
    const auto is_waiting = [&](hipGraphNode_t node) { return !node_in(sorted, node); };
    while (sorted.size() < graph->nodes.size()) {
        const size_t before = sorted.size();
        for (const Node& node : graph->nodes)
            if (is_waiting(node.handle) && !node.after.find(is_waiting)) sorted.add(node);
        if (sorted.size() == before) return refuse(caller, "the graph's dependencies form a cycle");
    }
    return hipSuccess;
}

hipError_t instantiate(Caller caller, hipGraphExec_t* instance, hipGraph_t graph) {
    Graph made = {nullptr, true};
    if (give(caller, instance, nullptr) ?: in_order(caller, made.nodes, graph)
        ?: fetch(caller, &made.finished, {CREATE_EVENT}))
        return last_error;
    const Lock lock;
    made.handle = *instance = new_handle<hipGraphExec_t>();
    return graphs.add(made), hipSuccess;
}

class GraphLaunch {
    const Caller caller;
    Graph& instance;
    size_t branches_taken = 0;
    hipError_t first_error = hipSuccess;

    void note(hipError_t error) { first_error = first_error ?: error; }

    void take(const Step& step, hipStream_t stream) {
        Request request = step.request;
        const auto [first, second, third, _] = request.numbers;
        request.numbers[3] = handle_of(stream), request.data = step.data.begin();
        switch (request.code) {
            case LAUNCH: return note(::run(step.caller, request));
            case COPY: return note(copy(step.caller, request));
            case RECORD_EVENT: return note(record(step.caller, hipEvent_t(first), stream));
            case WAIT_FOR_EVENT: return note(follow(step.caller, stream, hipEvent_t(first)));
            case HOST_FUNCTION: return note(call_back(step.caller, stream, hipHostFn_t(first), (void*)second));
            case CHILD_GRAPH: return run(step.child, stream);
            default: return note(call(step.caller, request));
        }
    }

    void take(const Node& node, hipStream_t stream) {
        for (const Step& step : node.steps)
            if (!node.disabled) take(step, stream);
    }

    hipEvent_t mark(hipStream_t stream) {
        hipEvent_t event;
        return note(fetch(caller, &event, {CREATE_EVENT}) ?: record(caller, event, stream)), event;
    }

    hipStream_t branch() {
        if (branches_taken == instance.branches.size()) {
            char name[40];
            const size_t size = snprintf(name, sizeof name, "branch %zu of a graph", branches_taken + 1);
            note(fetch(caller, &instance.branches.add({}), {CREATE_STREAM, {hipStreamNonBlocking}, name, size}));
        }
        return instance.branches[branches_taken++];
    }

    void run_in_branches(const List<Node>& nodes, hipStream_t stream) {
        struct Done {
            hipGraphNode_t node;
            hipEvent_t event;
            hipStream_t ends;  // The branch whose last node it is, if any.
        };
        List<Done> done;
        const hipEvent_t start = mark(stream);
        for (const Node& node : nodes) {
            Done* last = done.find([&](Done& each) { return each.ends && node.after.has(each.node); });
            const hipStream_t own = last ? last->ends : branch();
            if (last) last->ends = nullptr;
            note(follow(caller, own, start));
            for (const Done& each : done)
                if (node.after.has(each.node)) note(follow(caller, own, each.event));
            take(node, own);
            done.add({node.handle, mark(own), own});
        }
        done.add({nullptr, start});
        for (const Done& each : done)
            note(follow(caller, stream, each.event) ?: call(caller, {DESTROY_EVENT, {uint64_t(each.event)}}));
    }

    void run(const List<Node>& nodes, hipStream_t stream) {
        for (size_t at = 1; at < nodes.size(); ++at)
            if (!nodes[at].after.has(nodes[at - 1].handle)) return run_in_branches(nodes, stream);
        for (const Node& node : nodes) take(node, stream);
    }

public:
    GraphLaunch(Caller caller, Graph& instance) : caller(caller), instance(instance) {}

    // The launches of one instance follow each other, on whichever streams.
    hipError_t on(hipStream_t stream) {
        if (follow(caller, stream, instance.finished)) return last_error;
        run(instance.nodes, stream);
        note(record(caller, instance.finished, stream));
        return first_error;
    }
};

// `work` makes the ordinary calls, on the stream INTO_NODE.
template <class Work> hipError_t steps_of(List<Step>& steps, Work work) {
    return node_in_the_making = &steps, work();
}

template <class Work>
hipError_t add_node(Caller caller, hipGraphNode_t* made, hipGraph_t handle, Dependencies after, size_t count,
                    hipGraphNodeType type, Work work) {
    if (count && !after) return refuse(caller, "the pointer to its dependencies is null");
    Node node = {nullptr, type, {}, {after, count}};
    if (give(caller, made, nullptr) ?: steps_of(node.steps, work)) return last_error;
    const Lock lock;
    Graph* graph = graph_at(handle);
    if (!graph) return no_such(caller, "graph");
    if (node.after.find([&](hipGraphNode_t each) { return !node_in(graph->nodes, each); }))
        return refuse(caller, "a dependency is no node of this graph");
    *made = node.handle = new_handle<hipGraphNode_t>();
    return graph->nodes.add(node), hipSuccess;
}

template <class Work>
hipError_t set_node(Caller caller, hipGraphExec_t instance, hipGraphNode_t handle, hipGraphNodeType type, Work work) {
    List<Step> steps;
    if (steps_of(steps, work)) return last_error;
    const Lock lock;
    Node* node = node_at(handle, instance);
    if (!node) return no_such(caller, "node");
    return node->type == type ? (node->steps = steps, hipSuccess) : refuse(caller, "the node is of another type");
}

hipError_t require_given(Caller caller, const void* parameters) {
    return parameters ? hipSuccess : refuse(caller, "the pointer to its parameters is null");
}

// ROCm takes the address of a __global__ function, or a module's function.
hipError_t kernel_node(Caller caller, const hipKernelNodeParams* p) {
    if (require_given(caller, p)) return last_error;
    auto function = hipFunction_t(p->func);
    const bool of_a_module = (Lock(), module_functions.has(function));
    if (!of_a_module && function_of(caller, &function, p->func)) return last_error;
    return launch(caller, function, p->gridDim, p->blockDim, p->sharedMemBytes, INTO_NODE, p->kernelParams, p->extra);
}

hipError_t fill_node(Caller caller, const hipMemsetParams* p) {
    if (require_given(caller, p)) return last_error;
    if (p->elementSize != 1 && p->elementSize != 2 && p->elementSize != 4)
        return refuse(caller, "elementSize is not 1, 2 or 4");
    for (size_t row = 0; row < p->height && p->width; ++row) {
        const uint64_t to = uint64_t(p->dst) + row * p->pitch;
        is_kept(caller, {}, {FILL_PATTERN, {to, p->width, 0, uint64_t(INTO_NODE)}, &p->value, p->elementSize});
    }
    return hipSuccess;
}

hipError_t event_node(Caller caller, uint32_t code, hipEvent_t event) {
    return is_kept(caller, {}, {code, {uint64_t(event), 0, 0, uint64_t(INTO_NODE)}}), hipSuccess;
}

hipError_t child_node(Caller caller, hipGraph_t child) {
    List<Node> nodes;
    return in_order(caller, nodes, child)
        ?: (is_kept(caller, {}, {CHILD_GRAPH, {0, 0, 0, uint64_t(INTO_NODE)}}, nodes), hipSuccess);
}

hipError_t link(Caller caller, hipGraph_t handle, Dependencies from, Dependencies to, size_t count, bool adds) {
    const Lock lock;
    const Graph* graph = graph_at(handle);
    if (!graph) return no_such(caller, "graph");
    for (size_t at = 0; at < count; ++at) {
        Node* later = from && to && node_in(graph->nodes, from[at]) ? node_in(graph->nodes, to[at]) : nullptr;
        if (!later) return no_such(caller, "node");
        if (later->after.has(from[at]) == adds)
            return refuse(caller, adds ? "the dependency exists already" : "there is no such dependency");
        if (adds) later->after.add(from[at]);
        else later->after.remove([&](hipGraphNode_t each) { return each == from[at]; });
    }
    return hipSuccess;
}

hipError_t list_nodes(Caller caller, hipGraph_t handle, hipGraphNode_t* nodes, size_t* count, bool only_roots) {
    const Lock lock;
    const Graph* graph = graph_at(handle);
    if (!graph) return no_such(caller, "graph");
    const size_t room = nodes && count ? *count : 0;
    size_t found = 0;
    for (size_t at = 0; at < room; ++at) nodes[at] = nullptr;
    for (const Node& node : graph->nodes) {
        if (only_roots && node.after.size()) continue;
        if (found < room) nodes[found] = node.handle;
        found += !nodes || found < room;
    }
    return give(caller, count, found);
}

// Nodes are paired in their order.
hipGraphExecUpdateResult update(List<Node>& old, const List<Node>& now) {
    if (old.size() != now.size()) return hipGraphExecUpdateErrorTopologyChanged;
    for (size_t at = 0; at < now.size(); ++at) {
        const auto is_new = [&](hipGraphNode_t each) {
            return !old[at].after.has(old[node_in(now, each) - now.begin()].handle);
        };
        if (old[at].type != now[at].type) return hipGraphExecUpdateErrorNodeTypeChanged;
        if (old[at].after.size() != now[at].after.size() || now[at].after.find(is_new))
            return hipGraphExecUpdateErrorTopologyChanged;
    }
    for (size_t at = 0; at < now.size(); ++at) old[at].steps = now[at].steps;
    return hipGraphExecUpdateSuccess;
}

}  // namespace

extern "C" {

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode) {
    const uint64_t handle = handle_of(stream);
    if (call(HERE, {STREAM_SETTINGS, {handle}})) return last_error;
    const Lock lock;
    if (!handle || capture_of(handle))
        return refuse(HERE, "this is the null stream, or is being captured already", hipErrorIllegalState);
    return captures.add({handle, new_graph(), true}), hipSuccess;
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* made) {
    const uint64_t handle = handle_of(stream);
    const Lock lock;
    if (!capture_of(handle)) return refuse(HERE, "the stream is not being captured", hipErrorIllegalState);
    const Capture capture = *capture_of(handle);
    if (!capture.began_it) return refuse(HERE, "another stream began the capture", hipErrorStreamCaptureUnmatched);
    captures.remove([&](Capture& each) { return each.graph == capture.graph; });
    const List<Node>& nodes = graph_at(capture.graph)->nodes;
    for (const Node& node : nodes)
        if (!capture.latest.has(node.handle) && !nodes.find([&](Node& later) { return later.after.has(node.handle); }))
            return refuse(HERE, "it has not waited for the work of another stream that joined the capture",
                          hipErrorStreamCaptureUnjoined);
    return give(HERE, made, capture.graph);
}
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
    return give(HERE, status, is_captured(handle_of(stream)));
}
hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status, unsigned long long* number) {
    const uint64_t handle = handle_of(stream);
    const Lock lock;
    const Capture* capture = capture_of(handle);
    if (capture && number) *number = uint64_t(capture->graph);
    return give(HERE, status, capture != nullptr);
}
// The mode says only which calls of other threads would spoil a capture.
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
    static thread_local hipStreamCaptureMode own;
    const hipStreamCaptureMode before = own;
    if (mode) own = *mode;
    return give(HERE, mode, before);
}

hipError_t hipGraphCreate(hipGraph_t* graph, unsigned) { return Lock(), give(HERE, graph, new_graph()); }
hipError_t hipGraphDestroy(hipGraph_t graph) {
    const Lock lock;
    if (!graph_at(graph)) return no_such(HERE, "graph");
    captures.remove([&](Capture& each) { return each.graph == graph; });
    return graphs.remove([&](Graph& each) { return each.handle == graph; }), hipSuccess;
}
hipError_t hipGraphInstantiate(hipGraphExec_t* instance, hipGraph_t graph, hipGraphNode_t*, char*, size_t) {
    return instantiate(HERE, instance, graph);
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* instance, hipGraph_t graph, unsigned long long) {
    return instantiate(HERE, instance, graph);
}
hipError_t hipGraphExecDestroy(hipGraphExec_t handle) {
    const Lock lock;
    const Graph* instance = graph_at(handle, true);
    if (!instance) return no_such(HERE, "instance of a graph");
    for (hipStream_t branch : instance->branches) call(HERE, {DESTROY_STREAM, {uint64_t(branch), true}});
    call(HERE, {DESTROY_EVENT, {uint64_t(instance->finished)}});
    return graphs.remove([&](Graph& each) { return each.handle == handle; }), hipSuccess;
}
hipError_t hipGraphUpload(hipGraphExec_t instance, hipStream_t) {
    return (Lock(), graph_at(instance, true)) ? hipSuccess : no_such(HERE, "instance of a graph");
}
hipError_t hipGraphLaunch(hipGraphExec_t handle, hipStream_t stream) {
    Graph instance = {};
    if (const Lock lock; const Graph* found = graph_at(handle, true)) instance = *found;
    if (!instance.handle) return no_such(HERE, "instance of a graph");
    if (is_kept(HERE, hipGraphNodeTypeGraph, {CHILD_GRAPH, {0, 0, 0, handle_of(stream)}}, instance.nodes))
        return hipSuccess;
    const hipError_t error = GraphLaunch(HERE, instance).on(stream);
    if (const Lock lock; Graph* found = graph_at(handle, true)) found->branches = instance.branches;
    return error;
}
hipError_t hipGraphExecUpdate(hipGraphExec_t handle, hipGraph_t graph, hipGraphNode_t* failed,
                              hipGraphExecUpdateResult* result) {
    List<Node> nodes;
    if (give(HERE, result, hipGraphExecUpdateError) ?: in_order(HERE, nodes, graph)) return last_error;
    if (failed) *failed = nullptr;
    const Lock lock;
    Graph* instance = graph_at(handle, true);
    if (!instance) return no_such(HERE, "instance of a graph");
    return (*result = update(instance->nodes, nodes)) ? fail(hipErrorGraphExecUpdateFailure) : hipSuccess;
}

hipError_t hipGraphAddDependencies(hipGraph_t graph, Dependencies from, Dependencies to, size_t count) {
    return link(HERE, graph, from, to, count, true);
}
hipError_t hipGraphRemoveDependencies(hipGraph_t graph, Dependencies from, Dependencies to, size_t count) {
    return link(HERE, graph, from, to, count, false);
}
hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t* nodes, size_t* count) {
    return list_nodes(HERE, graph, nodes, count, false);
}
hipError_t hipGraphGetRootNodes(hipGraph_t graph, hipGraphNode_t* nodes, size_t* count) {
    return list_nodes(HERE, graph, nodes, count, true);
}
hipError_t hipGraphNodeGetType(hipGraphNode_t handle, hipGraphNodeType* type) {
    const Lock lock;
    const Node* node = node_at(handle, nullptr);
    return node ? give(HERE, type, node->type) : no_such(HERE, "node");
}
hipError_t hipGraphNodeSetEnabled(hipGraphExec_t instance, hipGraphNode_t handle, unsigned enabled) {
    const Lock lock;
    Node* node = instance ? node_at(handle, instance) : nullptr;
    return node ? give(HERE, &node->disabled, !enabled) : no_such(HERE, "node");
}

hipError_t hipGraphAddEmptyNode(hipGraphNode_t* node, hipGraph_t graph, Dependencies after, size_t count) {
    return add_node(HERE, node, graph, after, count, hipGraphNodeTypeEmpty, [] { return hipSuccess; });
}

#define ADD_NODE(name, type, work, ...)                                                                      \
    hipError_t name(hipGraphNode_t* node, hipGraph_t graph, Dependencies after, size_t count, __VA_ARGS__) { \
        const Caller caller = HERE;                                                                          \
        return add_node(caller, node, graph, after, count, hipGraphNodeType##type, [&] { return work; });    \
    }
// The call that adds such a node, and those that change one in a graph and in an instance.
#define NODE(type, form, work, ...)                                                                    \
    ADD_NODE(hipGraphAdd##type##Node##form, type, work, __VA_ARGS__)                                   \
    hipError_t hipGraph##type##NodeSetParams##form(hipGraphNode_t node, __VA_ARGS__) {                 \
        const Caller caller = HERE;                                                                    \
        return set_node(caller, nullptr, node, hipGraphNodeType##type, [&] { return work; });          \
    }                                                                                                  \
    hipError_t hipGraphExec##type##NodeSetParams##form(hipGraphExec_t instance, hipGraphNode_t node,   \
                                                       __VA_ARGS__) {                                  \
        const Caller caller = HERE;                                                                    \
        return set_node(caller, instance, node, hipGraphNodeType##type, [&] { return work; });         \
    }
NODE(Kernel, , kernel_node(caller, p), const hipKernelNodeParams* p)
NODE(Memset, , fill_node(caller, p), const hipMemsetParams* p)
NODE(Host, , require_given(caller, p) ?: call_back(caller, INTO_NODE, p->fn, p->userData), const hipHostNodeParams* p)
NODE(Memcpy, , copy_box(caller, p, uint64_t(INTO_NODE)), const hipMemcpy3DParms* p)
NODE(Memcpy, 1D, copy(caller, to, from, size, uint64_t(INTO_NODE), kind), void* to, const void* from, size_t size,
     hipMemcpyKind kind)
NODE(Memcpy, ToSymbol, copy_symbol(caller, symbol, from, size, offset, true, uint64_t(INTO_NODE)), const void* symbol,
     const void* from, size_t size, size_t offset, hipMemcpyKind)
NODE(Memcpy, FromSymbol, copy_symbol(caller, symbol, to, size, offset, false, uint64_t(INTO_NODE)), void* to,
     const void* symbol, size_t size, size_t offset, hipMemcpyKind)
ADD_NODE(hipGraphAddChildGraphNode, Graph, child_node(caller, child), hipGraph_t child)
ADD_NODE(hipGraphAddEventRecordNode, EventRecord, event_node(caller, RECORD_EVENT, event), hipEvent_t event)
ADD_NODE(hipGraphAddEventWaitNode, WaitEvent, event_node(caller, WAIT_FOR_EVENT, event), hipEvent_t event)

}  // extern "C"
