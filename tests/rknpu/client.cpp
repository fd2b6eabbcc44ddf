// Adds two vectors through the rknpu driver or rocket. Its argument names a mistake to make, or another way.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <unistd.h>

struct create { uint32_t handle, flags; uint64_t size, object, dma, sram; };
struct map { uint32_t handle, reserved; uint64_t offset; };
struct prime { uint32_t handle, flags; int32_t fd; };
struct heap { uint64_t size; uint32_t fd, fd_flags; uint64_t flags; };
struct sync { uint32_t flags, reserved; uint64_t object, offset, size; };
struct task { uint32_t flags, op, enable, int_mask, int_clear, status, amount, offset; uint64_t commands; };
struct submit {
    uint32_t flags, timeout, start, number, counter, priority;
    uint64_t tasks, domain, base, elapsed;
    uint32_t cores, fence, subcore[5][2];
};

static int npu, shared;
static const char* mistake;
static int makes(const char* name) { return !strcmp(mistake, name); }
static int way(const char* prefix) { return !strncmp(mistake, prefix, strlen(prefix)); }

static void* allocate(struct create* made) {
    if (!made->size) made->size = 4096;
    ioctl(npu, _IOWR('d', 0x42, struct create), made);
    struct map map = {made->handle, 0, 0};
    ioctl(npu, _IOWR('d', 0x43, struct map), &map);
    return mmap64(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, npu, map.offset);
}

static void* import(struct create* made) {
    struct heap heap = {4096, 0, O_RDWR, 0};
    ioctl(open(makes("uncached heap") ? "/dev/dma_heap/system-uncached" : "/dev/dma_heap/system", O_RDWR), _IOWR('H', 0, struct heap), &heap);
    struct prime prime = {0, 0, (int32_t)heap.fd};
    ioctl(npu, _IOWR('d', 0x2e, struct prime), &prime);
    made->handle = prime.handle;
    ioctl(npu, _IOWR('d', 0x42, struct create), made);
    return mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, shared = heap.fd, 0);
}

// Hands the imported buffer, or one of the driver's own, to the NPU or back.
static void hand_over(struct create* own, bool to_npu) {
    uint64_t flags = to_npu ? 7 : 3;
    struct sync sync = {to_npu ? 1u : 2u, 0, own ? own->object : 0, 0, makes("short sync") && to_npu ? 64u : 4096u};
    if (makes("uncached heap") || makes(to_npu ? "no sync to the NPU" : "no sync from the NPU")) return;
    own ? ioctl(npu, _IOWR('d', 0x45, struct sync), &sync) : ioctl(shared, _IOW('b', 0, uint64_t), &flags);
}

static uint64_t* emit(uint64_t* at, uint64_t target, uint64_t reg, uint64_t value) {
    *at = target << 48 | value << 16 | reg;
    return at + 1;
}

// 16 commands: the 8 int16 at `out` become those at `in` plus those at `operand`.
static uint64_t* add(uint64_t* at, uint32_t in, uint32_t operand, uint32_t out, uint32_t next, uint32_t size) {
    const uint32_t writes[][2] = {
        {0x400c, 0x1e5}, {0x4010, 0x24000001}, {0x4020, out}, {0x4030, 0}, {0x403c, 0x70007}, {0x4070, 0x108203c0},
        {0x4084, 1}, {0x500c, 0}, {0x5014, 7}, {0x5018, in}, {0x5034, 0x40000008}, {0x5038, operand}, {0x5044, 0xf821},
    };
    for (int i = 0; i < 13; i++) at = emit(at, writes[i][0] < 0x5000 ? 0x1001 : 0x2001, writes[i][0], writes[i][1]);
    return emit(emit(emit(at, 0x101, 0x10, next), 0x101, 0x14, size), 0x81, 8, 0x18);
}

struct bo { uint32_t size, handle; uint64_t dma, offset; };
struct handover { uint32_t handle, reserved; int64_t deadline; };
struct rocket_job { uint64_t tasks, inputs, outputs; uint32_t task_count, task_size, input_count, output_count; };
struct rocket_submit { uint64_t jobs; uint32_t count, size; uint64_t reserved; };

static void* create(struct bo* made) {
    if (!made->size) made->size = 4096;
    ioctl(npu, _IOWR('d', 0x40, struct bo), made);
    return mmap64(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, npu, made->offset);
}

static int prepare(struct bo* buffer) {
    struct handover asked = {buffer->handle, 0, INT64_MAX};
    return ioctl(npu, _IOW('d', 0x42, struct handover), &asked);
}

static int add_on_rocket() {
    npu = open("/dev/accel/accel0", O_RDWR);
    struct bo code = {}, in = {}, out = {makes("rocket: small output") ? 16u : 32u};
    uint64_t* words = (uint64_t*)create(&code);
    int16_t *values = (int16_t*)create(&in), *sums = (int16_t*)create(&out);
    for (int i = 0; i < 8; i++) values[i] = i, values[8 + i] = 10;
    add(add(words, in.dma, in.dma + 16, out.dma, 0, 0), out.dma, in.dma + 16, out.dma + 16, 0, 0);
    uint32_t finished[][2] = {{code.handle, 0}, {in.handle, 0}}, tasks[][2] = {{uint32_t(code.dma), 16}, {uint32_t(code.dma) + 128, 16}};
    for (int i = 0; i < 2 - makes("rocket: no FINI_BO"); i++) ioctl(npu, _IOW('d', 0x43, uint64_t), finished[i]);
    if (makes("rocket: short count")) tasks[1][1] = 12;
    uint32_t inputs[] = {code.handle, in.handle, out.handle};
    struct rocket_job job = {uintptr_t(tasks), uintptr_t(inputs), uintptr_t(&out.handle), 2, 8, 2, 1};
    job.input_count += makes("rocket: listed twice") - makes("rocket: unlisted input closed");
    if (makes("rocket: bad pointer")) job.tasks = 8;
    job.output_count -= makes("rocket: unlisted output");
    struct rocket_submit jobs = {uintptr_t(&job), 1, sizeof job, 0};
    if (ioctl(npu, _IOW('d', 0x41, struct rocket_submit), &jobs)) return printf("errno %d\n", errno), 3;
    if (makes("rocket: input changed")) prepare(&in), values[3] = 1;
    if (makes("rocket: input closed") || makes("rocket: unlisted input closed")) ioctl(npu, _IOW('d', 0x09, uint64_t), finished[1]);
    if (!makes("rocket: no PREP_BO") && prepare(&out)) return printf("errno %d\n", errno), 3;
    return printf("last is %d\n", sums[15]), 0;
}

// With no wait for the first job, this one adds to its result.
static void submit_another(struct submit job, int core, int fence) {
    job.cores = core < 0 ? 0 : 1 << core, job.fence = fence, job.flags |= 8;
    for (int i = 0; i < 3; i++) job.subcore[i][0] = job.subcore[i][1] = 1;
    ioctl(npu, _IOWR('d', 0x41, struct submit), &job);
    struct pollfd done = {int(job.fence), POLLIN, 0};
    poll(&done, 1, -1);
}

// Each turn adds 10 to the sums. The first task also moves the third on, by adding to the address in its commands.
static int add_in_a_loop() {
    npu = open("/dev/dri/card1", O_RDWR);
    struct create list = {0, 8}, code = {}, data = {};
    struct task* tasks = (struct task*)allocate(&list);
    uint64_t* words = (uint64_t*)allocate(&code);
    int16_t* values = (int16_t*)allocate(&data);
    for (int i = 0; i < 8; i++) values[i] = i, values[8 + i] = 10;
    values[16 + 1] = makes("turns: astray") ? 4096 : 16;
    const uint32_t output = code.dma + (makes("turns: too soon") ? 128 : 256) + 16;
    words = add(words, output, data.dma + 32, output, code.dma + 128, 7);
    words = add(words, data.dma, data.dma + 16, data.dma, code.dma + 256, 7);
    add(words, data.dma, data.dma + 16, data.dma + 48, code.dma, 7);
    for (int i = 0; i < 6; i++) tasks[i] = (struct task){0, 0, 0x18, 0x300, 0x1ffff, 0, 12, 0, code.dma + i % 3 * 128};
    struct submit job = {5, 6000, 0, 6, 0, 0, list.object, 0, 0, 0, 1, 0, {{0, 6}}};
    if (ioctl(npu, _IOWR('d', 0x41, struct submit), &job)) return printf("errno %d\n", errno), 3;
    return printf("%d, %d and %d\n", values[31], values[39], values[47]), 0;
}

// One fp16 pixel times itself, at 64 bytes into a buffer of 80.
static int square(uint16_t half) {
    npu = open("/dev/dri/card1", O_RDWR);
    struct create list = {0, 8}, code = {}, data = {0, 0, 80};
    struct task* task = (struct task*)allocate(&list);
    uint64_t* words = (uint64_t*)allocate(&code);
    uint16_t* values = (uint16_t*)allocate(&data);
    for (int i = 0; i < 8; i++) values[i] = i >= 4 && makes("square 255 and padding") ? 0x7000 : half;
    add(words, data.dma, data.dma, data.dma + 64, 0, 0);
    emit(words + 1, 0x1001, 0x4010, 0x48000002), emit(words + 12, 0x2001, 0x5044, 0x17849);
    emit(emit(words + 5, 0x1001, 0x4070, 0x108003c4), 0x1001, 0x4084, 0x10001);
    *task = (struct task){0, 0, 0x18, 0x300, 0x1ffff, 0, 12, 0, code.dma};
    struct submit job = {5, 6000, 0, 1, 0, 0, list.object, 0, 0, 0, 1, 0, {{0, 1}}};
    return -ioctl(npu, _IOWR('d', 0x41, struct submit), &job);
}

extern "C" int add_vectors(const char* name) {
    mistake = name;
    if (way("rocket")) return add_on_rocket();
    if (way("turns")) return add_in_a_loop();
    if (way("square")) return square(makes("square 256") ? 0x5c00 : 0x5bf8);  // Or else 255.
    int first = open("/dev/dri/card1", O_RDWR);
    npu = dup(first);
    close(first);
    struct create list = {0, makes("unmapped") ? 0u : 8u}, code = {0, makes("cached commands") || makes("short sync") ? 2u : 0u}, data = {};
    struct task* tasks = (struct task*)allocate(&list);
    uint64_t* words = (uint64_t*)allocate(&code);
    int16_t* values = (int16_t*)import(&data);
    for (int i = 0; i < 8; i++) values[i] = i, values[8 + i] = 10;

    uint32_t next = makes("loop") ? code.dma : makes("end") ? 0 : makes("stray") ? 0x1000 : code.dma + 128;
    struct create spare = {};
    uint64_t* elsewhere = (uint64_t*)allocate(&spare);
    if (makes("two buffers")) next = spare.dma;
    words = add(words, data.dma, data.dma + 16, data.dma + 32, next, makes("size") ? 3 : 7);
    if (makes("two buffers")) words = elsewhere;
    add(words, data.dma + 32, data.dma + 16, makes("address") ? 0x2000 : data.dma + 48, 0, 0);
    tasks[0] = tasks[1] = (struct task){0, 0, 0x18, 0x300, 0x1ffff, 0, makes("amount") ? 4u : 12u, 0, code.dma};
    if (makes("interrupt")) tasks[1].int_mask = 0xc00;
    struct submit job = {5, 6000, 0, 2, 0, 0, list.object, 0, 0, 0, makes("core") ? 2u : 1u, 0, {{0, 2}}};
    if (makes("three cores")) {  // Not a mistake. The last core runs both tasks, and the others only the first.
        job.cores = 7;
        job.subcore[0][1] = 0, job.subcore[2][1] = job.subcore[3][1] = 1, job.subcore[4][1] = 2;
    }
    tasks[1].commands += 128;
    job.timeout *= !makes("no timeout");
    if (way("async")) job.flags |= 2 | 16;
    if (makes("no fence")) job.flags |= 8, job.fence = 1000;
    hand_over(0, true);
    if (code.flags) hand_over(&code, true);
    for (int i = makes("destroyed") + 2 * makes("destroyed twice"); i; i--) {
        struct map gone = {makes("destroyed") ? data.handle : spare.handle, 0, 0};
        ioctl(npu, _IOWR('d', 0x44, struct map), &gone);
    }
    if (ioctl(npu, _IOWR('d', makes("call") ? 0x50 : 0x41, struct submit), &job)) return printf("errno %d\n", errno), 3;
    struct pollfd done = {int(job.fence), POLLIN, 0};
    fd_set fences = {};
    struct map gone = {data.handle, 0, 0};
    if (makes("async: input changed")) values[3] = 1;
    if (makes("async: commands changed")) *words = 0;
    if (makes("async: commands read")) done.revents = *(volatile uint64_t*)words;
    if (makes("async: destroyed early")) ioctl(npu, _IOWR('d', 0x44, struct map), &gone);
    if (way("async: next on")) submit_another(job, makes("async: next on core 0") ? 0 : makes("async: next on core 1") ? 1 : -1, job.fence);
    else if (makes("async: select")) FD_SET(job.fence, &fences), select(job.fence + 1, &fences, 0, 0, 0);
    else if (way("async") && !makes("async: no wait") && (poll(&done, 1, -1) != 1 || done.revents != POLLIN)) return 4;
    if (!way("async") && (job.counter != 2 || !(tasks[1].status & 0x300) || tasks[0].status)) return 5;
    values[100] = values[101];  // The rest of the page is still the CPU's.
    ioctl(npu, _IOWR('d', 0x43, struct map), &spare);
    hand_over(0, false);
    printf("last is %d\n", values[31]);
    return 0;
}

#ifdef LOADER
__attribute__((used, retain, section(".interp"))) const char loader[] = LOADER;

// As a program for ARM, it takes its ways from the environment, and then starts one for the real CPU.
extern "C" void start() {
    struct stat node;
    if (stat("/dev/dri/card1", &node) || !S_ISCHR(node.st_mode)) exit(6);
    for (char *rest = strdup(getenv("WAYS")), *name; (name = strsep(&rest, ","));)
        if (const int status = add_vectors(name)) exit(status);
    fflush(stdout);
    exit(system("cat /proc/device-tree/compatible") != 0);
}
#endif
