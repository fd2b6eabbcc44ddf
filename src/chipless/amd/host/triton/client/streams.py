"""Streams and events. Work runs at once, and the server checks that it was ordered."""

import itertools
import math
import threading
from collections.abc import Callable
from typing import Any, ClassVar

import torch

from .memory import device
from .patching import remark

GPU_DEVICE = torch.device("cuda", 0)
NO_TIMING = "the model has no clock, so every time that it is asked for is NaN"
_handles = itertools.count(1)
_stream_handles = itertools.count(1)


class Stream:
    device, device_index, device_type = GPU_DEVICE, 0, 1
    several = False
    """Whether the program has a stream besides the default one."""
    captured: ClassVar[list[Callable[[], object]] | None] = None
    """The work of the graph that is being captured, on whichever stream."""

    def __init__(self, device: Any = None, priority: int = 0, *, stream_id: int | None = None, **_: Any) -> None:
        self.priority, self.stream_id = priority, next(_stream_handles) if stream_id is None else stream_id
        self.cuda_stream = self.native_handle = self.stream_id
        self._outer: list[Stream] = []
        Stream.several |= bool(self.stream_id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.stream_id == self.stream_id

    def __hash__(self) -> int:
        return self.stream_id

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> "Stream":
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_stream(self._outer.pop())

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1

    def wait_event(self, event: "Event") -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_event(stream.record_event())

    def record_event(self, event: "Event | None" = None) -> "Event":
        (event := event or Event()).record(self)
        return event

    def synchronize(self) -> None:
        require_not_capturing()
        _order("synchronize", self.stream_id)

    def query(self) -> bool:
        """The work is always over, so asking counts as waiting."""
        self.synchronize()
        return True

    def is_capturing(self) -> bool:
        return is_capturing()


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, device: Any = None) -> None:
        super().__init__(stream_id=stream_ptr)


class Event:
    device = GPU_DEVICE

    def __init__(self, enable_timing: bool = False, *_: Any, **__: Any) -> None:
        self.cuda_event, self._has_timing = next(_handles), enable_timing

    def __del__(self) -> None:
        if device is not None:  # Python clears globals as it ends.
            device.tell_later("forget", self.cuda_event)

    def record(self, stream: Stream | None = None) -> None:
        _order("record", self.cuda_event, (stream or current_stream()).stream_id)

    def wait(self, stream: Stream | None = None) -> None:
        _order("wait", (stream or current_stream()).stream_id, self.cuda_event)

    def synchronize(self) -> None:
        _order("wait", None, self.cuda_event)

    def query(self) -> bool:
        self.synchronize()
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        if not (self._has_timing and end_event._has_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        remark(NO_TIMING)
        return math.nan


class _Current(threading.local):
    stream = Stream(stream_id=0)


_current = _Current()


def current_stream(device: Any = None) -> Stream:
    return _current.stream


def default_stream(device: Any = None) -> Stream:
    return _Current.stream


def set_stream(stream: Stream | None) -> None:
    _current.stream = stream or _current.stream


def synchronize(device: Any = None) -> None:
    require_not_capturing()
    _order("synchronize", None)


def is_capturing() -> bool:
    return Stream.captured is not None


def keep(step: Callable[[], object]) -> None:
    assert Stream.captured is not None
    Stream.captured.append(step)


def require_not_capturing() -> None:
    if is_capturing():
        raise RuntimeError("HIP error: operation not permitted when stream is capturing. It waits for the GPU")


def order_a_backward_pass() -> None:
    """On a GPU, autograd runs each step on the stream of its forward step, and orders them itself."""
    if Stream.several and torch._C._current_graph_task_id() != -1:
        _order("synchronize", None)


def _order(*call: Any) -> None:
    link = device.link
    if call != link.latest:  # A loop that calls .item() waits for one stream again and again.
        link.tell(*call)
