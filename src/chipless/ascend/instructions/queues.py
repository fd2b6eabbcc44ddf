"""The state behind AscendC's TPipe and its queues. include/ascendc/queues.h sets and awaits the flags chosen here."""

from chipless.ascend import rules
from chipless.ascend.chips import EVENT_IDS, SPACES, Pipe
from chipless.ascend.instructions.parameters import u8, u32, u64
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.flags import Event
from chipless.ascend.model.scalar_unit import ScalarStep
from chipless.ascend.model.step import Step
from chipless.ascend.model.tensors import MOST_BUFFERS, Buffer, Move, Operation, Position, Route, TensorQueue
from chipless.machine.faults import Fault
from chipless.machine.log import locate
from chipless.report.cures import Cure, Quote, Where, inserting
from chipless.report.findings import Location
from chipless.report.text import counted
from chipless.toolchain.lines import Site

_TAKEN = r"(?P<tensor>[\w.]+)\s*=\s*(?P<queue>[^=;]+?(?:\.|->))(?:template\s+)?(?:AllocTensor|DeQue)\b"
_ROUTED = r"(?P<keyword>(?:template\s+)?)DeQue\s*(?P<route><[^,<>;]+,[^,<>;]+,[^;]*>)\("


@instruction(None)
def ascendc_open_pipe(step: Step) -> None:
    if earlier := step.core.tensors.opened:
        fix = "pass the first TPipe by pointer, or call its Destroy() first."
        also = [_at(step, earlier, "the first")]
        raise Fault(rules.PIPE_LIMIT, "a second TPipe is made while the first still exists", fix, also=also)
    step.core.tensors.opened = step.call.site


@instruction(None)
def ascendc_close_pipe(step: Step) -> None:
    step.core.tensors.opened = None
    step.core.tensors.held.clear()


@instruction(None)
def ascendc_reserve(step: Step, space: u8, total: u64, pool_size: u32) -> None:
    """`total` counts all that a TPipe, or a pool, has handed out. Beyond the memory, only an access is a fault."""
    if total > pool_size:
        message = f"this brings a TPipe or a TBufPool to {total} bytes of {SPACES[space].name}, but it has {pool_size}"
        raise Fault(rules.PIPE_LIMIT, message, "give InitBufPool more, or use smaller tiles or fewer buffers.")


@instruction(None)
def ascendc_add_buffer(step: Step, pool: u32, space: u8, address: u32, size: u32) -> None:
    add_buffer(step, Buffer(pool, SPACES[space], address, size, step.call.site))


@instruction(None)
def ascendc_add_queue(
    step: Step, pool: u32, space: u8, address: u32, size: u32, count: u8, position: u8, depth: u32, event: u8
) -> u64:
    tensors = step.core.tensors
    queue = TensorQueue(pool, Position(position), depth, route_of(event), step.call.site)
    tensors.queues.append(queue)
    for index in range(count):
        buffer = Buffer(pool, SPACES[space], address + index * size, size, queue.site, len(tensors.numbered) + 1, queue)
        tensors.numbered.append(buffer)
        queue.buffers.append(buffer)
        add_buffer(step, buffer)
    return len(tensors.queues)


@instruction(None)
def ascendc_keep_flags(step: Step, queue: u32, index: u8) -> u64:
    """For a buffer in a queue of depth 0, which starts as if it had been freed."""
    own = _queue(step, queue, "InitBuffer")
    buffer = own.buffers[index]
    buffer.kept = _hold_event(step, own.route), _hold_event(step, own.route[::-1])
    buffer.freed = buffer.kept[1]
    return _grant(buffer.freed)


@instruction(None)
def ascendc_alloc_tensor(step: ScalarStep, queue: u32) -> u64:
    buffer = allocate(step, _queue(step, queue, "AllocTensor"))
    return _grant(_take_freed(step, buffer), buffer)


def allocate(step: ScalarStep, own: TensorQueue) -> Buffer:
    """The buffers take turns."""
    for _ in range(len(own.buffers)):
        own.buffers.rotate(-1)
        if (buffer := own.buffers[-1]).state is Operation.FreeTensor:
            _move(step, buffer, Operation.AllocTensor)
            return buffer
    message = f"AllocTensor waits for ever: {own.name} has {counted(len(own.buffers), 'buffer')}, and none is free"
    fix = "call FreeTensor after a tensor's last use. To hold more at once, raise the number in InitBuffer."
    held = dict.fromkeys(_latest(step, buffer, ", and not freed") for buffer in own.buffers)
    cures = _handing_in(own, Operation.FreeTensor) + _handing_in(own, Operation.EnQue)
    raise Fault(rules.QUEUE_EXHAUSTED, message, fix, also=[*held, _made(step, own)], cures=cures)


@instruction(None)
def ascendc_free_tensor(step: ScalarStep, queue: u32, buffer: u32) -> u64:
    own = _queue(step, queue, "FreeTensor")
    held = hand_in(step, own, _numbered(step, buffer), Operation.FreeTensor)
    held.freed = held.kept[1] if held.kept else _hold_event(step, own.route[::-1])
    return _grant(held.freed)


@instruction(None)
def ascendc_enque(step: ScalarStep, queue: u32, buffer: u32, event: u8) -> u64:
    own = _queue(step, queue, "EnQue")
    held = make_room(step, own, _numbered(step, buffer))
    flag = held.kept[0] if held.kept else _hold_event(step, route_of(event))
    own.waiting.append((held, flag, step.call.site))
    return _grant(flag)


def make_room(step: ScalarStep, own: TensorQueue, buffer: Buffer | None) -> Buffer:
    """For EnQue. A queue of depth 0 keeps no order, and so has no limit."""
    held = hand_in(step, own, buffer, Operation.EnQue)
    if 0 < own.depth <= len(own.waiting):
        message = f"EnQue finds {own.name} full: its depth is {own.depth}"
        fix = f"call DeQue first, or raise the depth, which is TQue's second argument, to {own.depth + 1}."
        also = [_at(step, own.waiting[0][2], "queued here, and not dequeued"), _made(step, own)]
        raise Fault(rules.QUEUE_MISUSE, message, fix, also=also)
    return held


@instruction(None)
def ascendc_deque(step: ScalarStep, queue: u32, buffer: u32 = 0) -> u64:
    taken, flag = dequeue(step, _queue(step, queue, "DeQue"), _numbered(step, buffer))
    if flag and not taken.kept:
        step.core.tensors.held.pop(flag, None)
    return _grant(flag, taken)


def dequeue(step: ScalarStep, own: TensorQueue, wanted: Buffer | None) -> tuple[Buffer, Event | None]:
    entry = next((each for each in own.waiting if wanted in (None, each[0])), None)
    if entry is None:
        fix = "call EnQue on this queue first, once for each DeQue."
        cures = _handing_in(own, Operation.EnQue, step.call.site)
        raise Fault(rules.QUEUE_MISUSE, f"DeQue finds {own.name} empty", fix, also=[_made(step, own)], cures=cures)
    own.waiting.remove(entry)
    taken, flag, _ = entry
    _move(step, taken, Operation.DeQue)
    return taken, flag


@instruction(None)
def ascendc_count_queued(step: Step, queue: u32) -> int:
    return len(step.core.tensors.queues[queue - 1].waiting) if queue else 0


@instruction(None)
def ascendc_count_idle(step: Step, queue: u32) -> int:
    buffers = step.core.tensors.queues[queue - 1].buffers if queue else ()
    return sum(buffer.state is Operation.FreeTensor for buffer in buffers)


@instruction(None)
def ascendc_settle_queue(step: Step, queue: u32) -> u64:
    """The next flag that FreeTensor left set, or 0."""
    buffers = _queue(step, queue, "FreeAllEvent").buffers
    return next((_grant(_take_freed(step, buffer)) for buffer in buffers if buffer.freed), 0)


@instruction(None)
def ascendc_settle_pool(step: Step, pool: u32) -> u64:
    """The same for every queue of a TPipe or a pool. Once there is none, its buffers are gone."""
    tensors = step.core.tensors
    for number, queue in enumerate(tensors.queues, 1):
        if queue.pool != pool:
            continue
        if queue.waiting:
            # The flag is handed out all the same, so that one cause gives one finding.
            flag = take_left(step, queue)
            assert flag
            tensors.held.pop(flag, None)
            return _grant(flag)
        if grant := ascendc_settle_queue(step, number):
            return grant
    tensors.forget(pool)
    return 0


def take_left(step: Step, queue: TensorQueue) -> Event | None:
    _, flag, site = queue.waiting.popleft()
    message = f"a tensor is left in {queue.name}, so the flag that EnQue set is never waited for"
    step.warn(Fault(rules.QUEUE_LEFT, message, "call DeQue once for each EnQue.", note="queued here"), site)
    return flag


@instruction(None)
def ascendc_alloc_event(step: Step, event: u8) -> int:
    return _hold_event(step, route_of(event))[2]


@instruction(None)
def ascendc_fetch_event(step: Step, event: u8) -> int:
    return _free_event(step, route_of(event))[2]


@instruction(None)
def ascendc_release_event(step: Step, event: u8, number: u8) -> None:
    step.core.tensors.held.pop((*route_of(event), number), None)


def route_of(event: int) -> Route:
    """From the value that sync.h gives a HardEvent."""
    return Pipe(event >> 4), Pipe(event & 0xF)


def _grant(flag: Event | None, buffer: Buffer | None = None) -> int:
    """Packed for lowering::Grant. No flag is the pipes S and S."""
    source, target, number = flag or (0, 0, 0)
    return source << 4 | target | number << 8 | (buffer.address << 12 | buffer.number << 44 if buffer else 0)


def add_buffer(step: Step, buffer: Buffer) -> None:
    tensors = step.core.tensors
    tensors.add(buffer)
    if sum(each.pool == buffer.pool for each in tensors.live.values()) > MOST_BUFFERS:
        fix = "carve several tensors out of one TBuf, with GetWithOffset."
        raise Fault(rules.PIPE_LIMIT, f"a TPipe has at most {MOST_BUFFERS} buffers", fix)


def _queue(step: Step, number: int, operation: str) -> TensorQueue:
    if not number:
        raise no_buffers(operation)
    return step.core.tensors.queues[number - 1]


def no_buffers(operation: str) -> Fault:
    return Fault(rules.QUEUE_MISUSE, f"{operation} on a queue that has no buffers", "call InitBuffer for it first.")


def _numbered(step: Step, number: int) -> Buffer | None:
    return step.core.tensors.numbered[number - 1] if number else None


def hand_in(step: ScalarStep, queue: TensorQueue, buffer: Buffer | None, operation: Operation) -> Buffer:
    """The buffer of a tensor that the kernel hands to its queue."""
    if buffer is None or buffer.queue is not queue:
        message = f"{operation.name} gives {queue.name} a tensor that is not one of its own"
        also = [_made(step, queue), *([_at(step, buffer.site, f"the tensor is {buffer.name} here")] if buffer else [])]
        raise Fault(rules.QUEUE_MISUSE, message, "use the queue whose AllocTensor gave the tensor.", also=also)
    if buffer.state in (Operation.FreeTensor, operation):
        message = f"{operation.name} gives {queue.name} a tensor that is already {buffer.state.value}"
        fix = "take each tensor through AllocTensor, EnQue, DeQue and FreeTensor once, in that order."
        raise Fault(rules.QUEUE_MISUSE, message, fix, also=[_latest(step, buffer)])
    _move(step, buffer, operation)
    return buffer


def _handing_in(queue: TensorQueue, operation: Operation, before: Site | None = None) -> list[Cure]:
    """For each tensor that the kernel still holds, a call by the names that it was taken with."""
    held = (each for each in queue.buffers if each.moves and each.state in (Operation.AllocTensor, Operation.DeQue))
    cures = []
    for lines in dict.fromkeys(each.moves[-1].site.own_lines for each in held):
        taken = Quote(_TAKEN, lines)
        spellings: list[tuple[str, tuple[Quote, ...]]] = [(f"{{queue}}{operation.name}({{tensor}});", (taken,))]
        places = [(lines[:1], Where.BLOCK_END)]
        if before:  # A DeQue that names its two positions needs an EnQue that names the same.
            routed = "{queue}{keyword}EnQue{route}({tensor});", (taken, Quote(_ROUTED, before.own_lines[:1]))
            spellings = [routed, *spellings]
            places.insert(0, (before.own_lines, Where.BEFORE))
        for at, where in places:
            cures += [
                cure
                for code, quotes in spellings
                for cure in inserting(code, at, where, apart_from=lines[:1], quotes=quotes)
            ]
    return cures


def _move(step: ScalarStep, buffer: Buffer, operation: Operation) -> None:
    buffer.moves.append(Move(operation, step.call.site, next(step.unit.times)))


def _take_freed(step: Step, buffer: Buffer) -> Event | None:
    flag, buffer.freed = buffer.freed, None
    if flag and not buffer.kept:
        step.core.tensors.held.pop(flag, None)
    return flag


def _free_event(step: Step, route: Route) -> Event:
    tensors = step.core.tensors
    if event := tensors.free_event(route):
        return event
    raise no_event(step, route)


def no_event(step: Step, route: Route) -> Fault:
    tensors = step.core.tensors
    message = f"all {EVENT_IDS} event IDs of {route[0].name}_{route[1].name} are taken"
    fix = (
        f"keep to {EVENT_IDS} buffers in all the queues of one position, or call FreeAllEvent on a finished queue.\n"
        "Follow each AllocEventID with ReleaseEventID."
    )
    holders = dict.fromkeys(_at(step, site, "holds an ID") for held, site in tensors.held.items() if held[:2] == route)
    return Fault(rules.PIPE_LIMIT, message, fix, also=list(holders))


def _hold_event(step: Step, route: Route) -> Event:
    step.core.tensors.held[event := _free_event(step, route)] = step.call.site
    return event


def _at(step: Step, site: Site, note: str) -> Location:
    return locate(step.engine, site, note)


def _made(step: Step, queue: TensorQueue) -> Location:
    return _at(step, queue.site, "the queue gets its buffers here")


def _latest(step: Step, buffer: Buffer, remark: str = "") -> Location:
    if not buffer.moves:
        return _at(step, buffer.site, "made here, and never allocated")
    return _at(step, buffer.moves[-1].site, f"{buffer.state.value} here{remark}")
