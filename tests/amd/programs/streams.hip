// Mistakes of a HIP host, each with its fix. argv[1] names one, and with a second argument it is fixed.
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_runtime.h>

constexpr int N = 64, BYTES = N * sizeof(int);

__device__ int counter;
__global__ void fill(int* out) { out[threadIdx.x] = 7; }  // @fill
__global__ void count() { counter += 1; }  // @count
__global__ void meet() { cooperative_groups::this_grid().sync(); }  // @meet

int main(int count_, char** words) {
    const auto is = [&](const char* name) { return !strcmp(words[1], name); };
    const bool fixed = count_ > 2;
    int *a, *b, *pinned, *managed, host[N] = {};
    hipStream_t blocking, other, apart;
    hipEvent_t event;
    hipMalloc(&a, BYTES), hipMalloc(&b, BYTES), hipHostMalloc(&pinned, BYTES), hipMallocManaged(&managed, BYTES);
    hipStreamCreate(&blocking), hipStreamCreate(&other), hipStreamCreateWithFlags(&apart, hipStreamNonBlocking);
    hipEventCreate(&event);
    const auto launch = [](int* out, hipStream_t stream, int items = N) {
        fill<<<1, items, 0, stream>>>(out);  // @launch
    };

    if (is("non-blocking stream")) {
        launch(a, fixed ? blocking : apart);
        hipMemcpy(host, a, BYTES, hipMemcpyDeviceToHost);  // @copy
    } else if (is("two streams")) {
        launch(a, blocking);
        if (fixed) hipEventRecord(event, blocking), hipStreamWaitEvent(other, event);
        hipMemcpyAsync(b, a, BYTES, hipMemcpyDeviceToDevice, other);  // @move
    } else if (is("no null stream between")) {
        launch(a, blocking);
        if (fixed) hipEventRecord(event, nullptr);
        hipMemcpyAsync(b, a, BYTES, hipMemcpyDeviceToDevice, other);  // @move
    } else if (is("per-thread stream")) {
        launch(a, fixed ? hipStreamLegacy : hipStreamPerThread);
        hipMemcpyAsync(b, a, BYTES, hipMemcpyDeviceToDevice, other);  // @move
    } else if (is("memset does not wait")) {
        hipMemset(a, 0, BYTES);  // @clear
        launch(a, fixed ? blocking : apart);
    } else if (is("early load")) {
        hipMemset(a, 0, BYTES);
        hipMemcpyAsync(pinned, a, BYTES, hipMemcpyDeviceToHost, blocking);  // @download
        if (fixed) hipStreamSynchronize(nullptr);
        return *(volatile int*)pinned;  // @load
    } else if (is("managed")) {
        launch(managed, nullptr);
        if (fixed) hipFree(b);
        return *(volatile int*)managed != 7;  // @load
    } else if (is("variable")) {
        count<<<1, 1, 0, fixed ? blocking : apart>>>();  // @launch
        hipMemcpyFromSymbol(host, HIP_SYMBOL(counter), sizeof(int));  // @copy
    } else if (is("early free")) {
        launch(a, blocking);
        hipFreeAsync(a, fixed ? blocking : other);  // @free
    } else if (is("stale pointer")) {
        hipFree(fixed ? b : a);  // @free
        launch(a, nullptr);
    } else if (is("double free")) {
        hipFree(a);  // @free
        hipFree(fixed ? b : a);  // @again
    } else if (is("short kernel")) {
        launch(a, nullptr, fixed ? N : N - 1);
        hipMemcpy(host, a, BYTES, hipMemcpyDeviceToHost);  // @copy
    } else if (is("overrun")) {
        launch(a + !fixed, nullptr);
    } else if (is("host pointer")) {
        launch(fixed ? pinned : host, nullptr);
    } else if (is("swapped copy")) {
        const auto kind = fixed ? hipMemcpyHostToDevice : hipMemcpyDeviceToHost;
        hipMemcpy(a, host, BYTES, kind);  // @copy
    } else if (is("long copy")) {
        hipMemcpy(a + !fixed, host, BYTES, hipMemcpyHostToDevice);  // @long
    } else if (is("short variable")) {
        hipMemcpyToSymbol(HIP_SYMBOL(counter), host, fixed ? 4 : 8);  // @long
    } else if (is("large block")) {
        launch(a, nullptr, fixed ? N : 2048);
        return hipGetLastError() != (fixed ? hipSuccess : hipErrorInvalidConfiguration);
    } else if (is("destroyed stream")) {
        hipStreamDestroy(fixed ? other : blocking);
        hipStreamSynchronize(blocking);  // @destroyed
    } else if (is("not cooperative")) {
        if (fixed) hipLaunchCooperativeKernel(meet, 2, N, nullptr, 0, nullptr);
        else meet<<<2, N>>>();  // @launch
        return hipDeviceSynchronize() != (fixed ? hipSuccess : hipErrorLaunchFailure);
    } else if (is("no dependency") || is("no wait in a capture")) {
        hipGraph_t graph;
        hipGraphExec_t instance;
        hipStreamBeginCapture(blocking, hipStreamCaptureModeGlobal);
        hipEventRecord(event, blocking);
        launch(a, blocking);
        if (is("no wait in a capture")) {
            if (fixed) hipEventRecord(event, blocking);
            hipStreamWaitEvent(other, event);
            hipMemcpyAsync(b, a, BYTES, hipMemcpyDeviceToDevice, other);  // @move
            hipEventRecord(event, other), hipStreamWaitEvent(blocking, event);
        }
        hipStreamEndCapture(blocking, &graph);
        if (is("no dependency")) {
            hipGraphNode_t first, second;
            size_t count = 1;
            hipGraphGetNodes(graph, &first, &count);
            hipGraphAddMemcpyNode1D(&second, graph, &first, fixed, b, a, BYTES, hipMemcpyDefault);  // @move
        }
        hipGraphInstantiateWithFlags(&instance, graph, 0), hipGraphLaunch(instance, apart);
        hipGraphLaunch(instance, other), hipStreamSynchronize(other);
        return hipMemcpy(host, b, BYTES, hipMemcpyDeviceToHost) || host[N - 1] != 7;
    } else if (is("unjoined capture")) {
        hipGraph_t graph;
        hipStreamBeginCapture(blocking, hipStreamCaptureModeGlobal);
        hipEventRecord(event, blocking), hipStreamWaitEvent(other, event);
        launch(a, fixed ? blocking : other);
        hipStreamEndCapture(blocking, &graph);  // @end
    } else if (is("unmodelled")) {
        hipIpcMemHandle_t handle;
        return !fixed && hipIpcGetMemHandle(&handle, a) != hipErrorNotSupported;  // @call
    } else {
        return 2;
    }
}
