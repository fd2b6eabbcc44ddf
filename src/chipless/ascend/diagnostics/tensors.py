"""Races in the terms of AscendC's tensors and queues."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from chipless.ascend.chips import CoreKind, Pipe
from chipless.ascend.model.core import Core
from chipless.ascend.model.tensors import Buffer
from chipless.machine.log import Story, locate
from chipless.machine.memory import Race
from chipless.report.cures import Cure, Move, Where
from chipless.report.findings import Location


class Advice(NamedTuple):
    buffer: str
    locations: list[Location]
    fix: str
    cures: Sequence[Cure] = ()

    def retell(self, story: Story) -> Story:
        return Story(
            f"{story.message}, in {self.buffer}",
            [*story.locations, *self.locations],
            self.fix,
            [*self.cures, *story.cures],
        )


def compiler_orders(race: Race) -> bool:
    """Whether --cce-auto-sync, which is on unless turned off, would have put a barrier or a flag between the two.

    Documented in the API reference's overview of automatic synchronisation: for code on tensors, on a vector core,
    it orders vector operations among themselves, and the scalar unit with every pipe.
    """
    first, second = race.first.engine, race.second.engine
    core = cast(Core, first.core)
    if core is not second.core or core.kind is not CoreKind.VECTOR:
        return False
    pipes = {first.name, second.name}
    return core.buffers.used and (Pipe.S.name in pipes or pipes == {Pipe.V.name})


def advise(race: Race) -> Advice | None:
    """For a race between two pipes of one core, in the order of issue. It looks at the queues as they are now."""
    core = cast(Core, race.first.engine.core)
    buffers = core.tensors.holding(race.window.name, race.address)
    if not buffers:
        return None
    buffer, event = buffers[-1], f"HardEvent::{race.first.engine.name}_{race.second.engine.name}"
    made = locate(core.scalar, buffer.site, "the buffer is made here")
    if advice := _missing_move(race, buffer, made):
        return advice
    number = f"GetTPipePtr()->FetchEventID({event})" if buffer.pool else "EVENT_ID0"
    fix = f"add SetFlag<{event}>(id); WaitFlag<{event}>(id); just before {race.second.site.place},\n"
    fix += f"where id is a free one, such as {number}."
    if queue := buffer.queue:
        fix += f"\nThis queue orders only {queue.route[0].name} and {queue.route[1].name}."
    return Advice(buffer.name, [made], fix)


def _missing_move(race: Race, buffer: Buffer, made: Location) -> Advice | None:
    """A queue orders its two pipes by EnQue and DeQue one way, and by FreeTensor and AllocTensor the other."""
    first, second = race.first, race.second
    pipes = Pipe[first.engine.name], Pipe[second.engine.name]
    if buffer.queue is None or pipes not in (buffer.queue.route, buffer.queue.route[::-1]):
        return None
    gives, takes = ("EnQue", "DeQue") if pipes == buffer.queue.route else ("FreeTensor", "AllocTensor")
    before = [move for move in buffer.moves if move.time < first.time]
    between = {move.operation.name: move for move in buffer.moves if first.time < move.time < second.time}
    if gives in between and takes in between:
        return None
    cures: list[Cure] = []
    if gives in between:
        move, fix = between[gives], f"call {takes} before {second.site.place}, and use the tensor that it returns."
    elif before and before[-1].operation.name == gives:
        move, fix = before[-1], f"move the {gives} at {before[-1].site.place} to after {first.site.place}."
        cures = [(Move(move.site.own_lines, Where.AFTER, first.site.own_lines),)]
    else:
        fix = f"call {gives} after {first.site.place}, and {takes} before {second.site.place}."
        return Advice(buffer.name, [made], fix)
    return Advice(buffer.name, [locate(first.engine, move.site, f"{move.operation.value} here"), made], fix, cures)
