// Uses each part of the runtime correctly, and checks the results. argv[1] is module.hip as a code object.
#include <hip/hip_ext.h>
#include <hip/hip_fp16.h>
#include <hip/hip_math_constants.h>
#include <hip/hip_runtime.h>
#include <hip/hiprtc.h>

#define CHECK(holds) if (!(holds)) return printf("line %d\n", __LINE__), 3
#define CALL(call) CHECK((call) == 0)
constexpr int N = 64, BYTES = N * sizeof(int);

__constant__ int weights[2] = {2, 3};
__managed__ int total = 5;
struct Job {
    char step;
    const int* from;
    double scale;
};

template <class T> __global__ void combine(char bias, Job job, T* out) {
    extern __shared__ int staged[];
    __shared__ T biases[N];
    staged[threadIdx.x] = job.from[threadIdx.x], biases[threadIdx.x] = bias;
    __syncthreads();
    out[threadIdx.x] = std::pow(staged[N - 1 - threadIdx.x], 2) * job.scale * weights[job.step] + biases[0];
}
__global__ void increment(int* x) { x[threadIdx.x] += 1, atomicAdd(&total, 1); }
__global__ void greet(__half x) { printf("%d lanes, %.1f", warpSize, float(x)); }

// Both sides find min and max, and a program may bring its own for the host.
using namespace std;
double max(double a, double b) { return a > b ? a : b; }
__host__ __device__ float clamped(float x, int most) { return min(max(x, 0.f), min(most, 9u)) + min<int>(x, 0); }

// Its nodes are added out of order: 3 and 5 are filled in, and each gains 1 in a child graph and 1 more after it.
int built_graph() {
    int *cells, results[2], calls = 0;
    hipGraph_t graph, child;
    hipGraphExec_t instance;
    hipGraphNode_t fills[2], inner, nested, last, download, callback;
    void* arguments[] = {&cells};
    CALL(hipMalloc(&cells, sizeof results) ?: hipGraphCreate(&graph, 0) ?: hipGraphCreate(&child, 0));
    hipKernelNodeParams kernel = {.blockDim = 2, .func = (void*)increment, .gridDim = 1, .kernelParams = arguments};
    hipMemsetParams three = {cells, 4, 1, 0, 3, 1}, five = {cells + 1, 4, 1, 0, 5, 1};
    const hipHostNodeParams on_host = {[](void* count) { ++*(int*)count; }, &calls};
    CALL(hipGraphAddKernelNode(&last, graph, nullptr, 0, &kernel));
    CALL(hipGraphAddMemcpyNode1D(&download, graph, &last, 1, results, cells, sizeof results, hipMemcpyDeviceToHost));
    CALL(hipGraphAddHostNode(&callback, graph, &download, 1, &on_host));
    CALL(hipGraphAddMemsetNode(fills, graph, nullptr, 0, &three));
    CALL(hipGraphAddMemsetNode(fills + 1, graph, nullptr, 0, &five));
    CALL(hipGraphAddKernelNode(&inner, child, nullptr, 0, &kernel));
    CALL(hipGraphAddChildGraphNode(&nested, graph, fills, 2, child));
    CALL(hipGraphAddDependencies(graph, &nested, &last, 1));
    CALL(hipGraphInstantiateWithFlags(&instance, graph, 0));
    const auto gives = [&](int first, int second) {
        if (hipGraphLaunch(instance, nullptr) ?: hipDeviceSynchronize()) return false;
        return results[0] == first && results[1] == second;
    };
    CHECK(!calls && gives(5, 7) && calls == 1);
    five.value = 50, kernel.blockDim = 1;
    CALL(hipGraphMemsetNodeSetParams(fills[1], &five) ?: hipGraphExecKernelNodeSetParams(instance, last, &kernel));
    CHECK(gives(5, 6));
    hipGraphExecUpdateResult result;
    CHECK(hipGraphExecUpdate(instance, child, nullptr, &result) && result == hipGraphExecUpdateErrorTopologyChanged);
    CHECK(hipGetLastError() && !hipGraphExecUpdate(instance, graph, nullptr, &result) && gives(5, 52));
    CHECK(!hipGraphNodeSetEnabled(instance, last, false) && gives(4, 51));
    size_t roots;
    CHECK(!hipGraphGetRootNodes(graph, nullptr, &roots) && roots == 2);
    return hipGraphExecDestroy(instance) ?: hipGraphDestroy(graph);
}

int compiled_at_run_time(int* pinned) {
    const char *header = "#define BASE 40", *name = "in/base.h", *options[] = {"-DMORE=1"}, *symbol;
    const char* source = "#include <in/base.h>\ntemplate <int N> __global__ void set(int* x) { *x = BASE + MORE + N; }";
    static char bytes[1 << 16];
    size_t size;
    hiprtcProgram program;
    CALL(hiprtcCreateProgram(&program, source, "set.cu", 1, &header, &name));
    CALL(hiprtcAddNameExpression(program, "set<1>"));
    CHECK(hiprtcCompileProgram(program, 0, nullptr) == HIPRTC_ERROR_COMPILATION);
    CHECK(!hiprtcGetProgramLog(program, bytes) && strstr(bytes, "set.cu:2") && strstr(bytes, "MORE"));
    CALL(hiprtcCompileProgram(program, 1, options) ?: hiprtcGetLoweredName(program, "set<1>", &symbol));
    CHECK(!hiprtcGetCodeSize(program, &size) && size < sizeof bytes && !hiprtcGetCode(program, bytes));
    hipModule_t module;
    hipFunction_t function;
    void* arguments[] = {&pinned};
    CALL(hipModuleLoadData(&module, bytes) ?: hipModuleGetFunction(&function, module, symbol));
    CALL(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr) ?: hipDeviceSynchronize());
    CHECK(*pinned == 42 && __AMDGCN_WAVEFRONT_SIZE == 32);
    return hiprtcDestroyProgram(&program);
}

int main(int, char** words) {
    hipDeviceProp_t properties;
    CALL(hipGetDeviceProperties(&properties, 0));
    printf("%s, %zu KB: ", properties.gcnArchName, properties.sharedMemPerBlock >> 10);
    greet<<<1, 1>>>(__float2half(properties.warpSize / 64.f));

    CHECK(clamped(12.5, 20) == 9 && max(1.0, HIP_PI) == M_PI && HIP_LN2_F == float(M_LN2));

    int *device, *pinned, host[N], value = 10;
    for (int i = 0; i < N; ++i) host[i] = i;
    CALL(hipMallocAsync(&device, BYTES, nullptr));
    CALL(hipHostMalloc(&pinned, BYTES));
    CALL(hipMemcpy(device, host, BYTES, hipMemcpyHostToDevice));
    CALL(hipMemcpyToSymbol(HIP_SYMBOL(weights), &value, sizeof value, sizeof value));
    hipEvent_t start, stop;
    float elapsed;
    CALL(hipEventCreate(&start) ?: hipEventCreate(&stop));
    hipExtLaunchKernelGGL(combine<int>, 1, N, BYTES, nullptr, start, stop, 0, -1, Job{1, device, 0.5}, pinned);
    CALL(hipEventElapsedTime(&elapsed, start, stop));
    CHECK(elapsed > 0 && pinned[0] == 63 * 63 * 5 - 1 && pinned[63] == -1);

    CALL(hipHostRegister(host, BYTES, hipHostRegisterMapped));
    hipLaunchKernelGGL(increment, 1, N, 0, nullptr, host);
    CALL(hipDeviceSynchronize() ?: hipHostUnregister(host));
    CHECK(host[0] == 1 && host[63] == 64 && total == 5 + N);

    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t instance;
    CALL(hipStreamCreate(&stream) ?: hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    increment<<<1, N, 0, stream>>>(device);
    CALL(hipMemcpyAsync(pinned, device, BYTES, hipMemcpyDefault, stream));
    CALL(hipStreamEndCapture(stream, &graph) ?: hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
    CALL(hipGraphLaunch(instance, stream) ?: hipGraphLaunch(instance, stream));
    CALL(hipLaunchHostFunc(stream, [](void* at) { *(int*)at *= 100; }, pinned + 1));
    CHECK(pinned[1] == 300 && pinned[2] == 4);
    CALL(built_graph() ?: compiled_at_run_time(pinned));

    short *rows, corner[2][2];
    size_t pitch;
    CALL(hipMallocPitch(&rows, &pitch, 6, 3) ?: hipMemsetD16(rows, 0x1234, 3 * pitch / 2));
    CALL(hipMemset2D(rows + 1, pitch, 1, 2, 1) ?: hipMemcpy2D(corner, 4, rows, pitch, 4, 2, hipMemcpyDeviceToHost));
    CHECK(pitch >= 6 && corner[0][0] == 0x1234 && corner[0][1] == 0x101 && corner[1][1] == 0x1234);
    hipPointerAttribute_t attributes;
    CHECK(!hipPointerGetAttributes(&attributes, rows + 1) && attributes.type == hipMemoryTypeDevice);
    CHECK(!hipPointerGetAttributes(&attributes, &total) && attributes.isManaged);
    CHECK(hipMalloc(&rows, 1ul << 40) == hipErrorOutOfMemory && hipGetLastError() && !hipGetLastError());
    int blocks;
    CALL(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, combine<int>, N, properties.sharedMemPerBlock / 4));
    CHECK(blocks == 3);  // Its own array takes some LDS too.

    hipModule_t module;
    hipFunction_t function;
    hipDeviceptr_t factor;
    struct { int *x, by; } arguments = {device, 2};
    size_t size = sizeof arguments;
    void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &arguments, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     HIP_LAUNCH_PARAM_END};
    CALL(hipModuleLoad(&module, words[1]));
    CHECK(hipModuleGetFunction(&function, module, "absent") == hipErrorNotFound);
    CALL(hipModuleGetFunction(&function, module, "scale") ?: hipModuleGetGlobal(&factor, nullptr, module, "factor"));
    CALL(hipMemcpyHtoD(factor, &value, sizeof value));
    CALL(hipModuleLaunchKernel(function, 1, 1, 1, N, 1, 1, 0, stream, nullptr, extra));
    CALL(hipMemcpyDtoH(host, device, BYTES) ?: hipModuleUnload(module));
    CHECK(host[1] == 3 * 10 * 2);
    CALL(hipFreeAsync(device, stream) ?: hipHostFree(pinned) ?: hipStreamDestroy(stream));
}
