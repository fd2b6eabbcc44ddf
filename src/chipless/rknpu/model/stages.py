"""What the DPU's three stages are set to do, as a list of steps. The lint, the decoder and the emulator all read it."""

from collections.abc import Sequence
from dataclasses import dataclass

from chipless.rknpu.chips import Operation, Unit
from chipless.rknpu.model.state import State, remembered

DMAS = {"BS": "BRDMA_DATA_USE", "BN": "NRDMA_DATA_USE"}
USE_ALU, USE_CPEND, USE_MUL, USE_TRUNCATE = 1, 2, 4, 8
"""The bits of those two fields."""
_OPERATIONS = {each.value: each.name.lower() for each in Operation}


@dataclass(frozen=True)
class Step:
    stage: str
    action: str
    source: str | None = None
    """The field that says that its operand comes from memory, if it does."""
    use: int = 0

    def __str__(self) -> str:
        return f"{self.stage} {self.action}" + " (operand from memory)" * bool(self.source)


@remembered
def steps(state: State) -> Sequence[Step]:
    found = []
    # Mesa's depthwise settings leave a zero point on, and rocket-userspace gets exact fp16 results with them.
    if (
        not state["OD_BYPASS"]
        and not state.precision("DPU_PROC_PRECISION").floating
        and (state["OW_SRC"] or state["OW_OP"])
    ):
        found.append(_step(state, "BS", "zero point", "OW_SRC", USE_CPEND))
    for stage in DMAS:
        if not state[f"{stage}_BYPASS"]:
            found += _linear(state, stage) + _relu(state, stage)
    if not state["EW_BYPASS"]:
        # The vendor's sigmoid takes a maximum with 0 of what the table gives, so the table comes first.
        if not state["EW_LUT_BYPASS"]:
            found.append(Step("EW", "lookup"))
        if not state["EW_OP_BYPASS"]:
            action = _multiplier(state, "EW") if state["EW_OP_TYPE"] else _operation(state["EW_ALU_ALGO"])
            found.append(_step(state, "EW", action, "EW_OP_SRC"))
        found += _relu(state, "EW")
    return found


@remembered
def fetches_second_operand(state: State) -> bool:
    return any(step.source == "EW_OP_SRC" for step in steps(state))


@remembered
def computes(state: State) -> bool:
    """Whether the DPU does more than move bits. In a plain copy, the vendor moves fp16 as int16."""
    if not state.runs(Unit.DPU) or state.runs(Unit.PPU) or not state.has("OUT_PRECISION"):
        return False
    return state.runs(Unit.CNA) or bool(steps(state)) or state["OUT_PRECISION"] != state["DPU_IN_PRECISION"]


def _linear(state: State, stage: str) -> list[Step]:
    found = []
    if not state[f"{stage}_ALU_BYPASS"]:
        found.append(_step(state, stage, _operation(state[f"{stage}_ALU_ALGO"]), f"{stage}_ALU_SRC", USE_ALU))
    if not state[f"{stage}_MUL_BYPASS"]:
        multiply = _step(state, stage, _multiplier(state, stage), f"{stage}_MUL_SRC", USE_MUL)
        # BS adds first. BN multiplies first: the vendor gives it a zero point that is already scaled.
        found.insert(len(found) if stage == "BS" else 0, multiply)
        found.append(_step(state, stage, "shift", f"{stage}_TRUNCATE_SRC", USE_TRUNCATE))
    return found


def _relu(state: State, stage: str) -> list[Step]:
    if state[f"{stage}_RELU_BYPASS"]:
        return []
    return [Step(stage, "clamp" if state[f"{stage}_RELUX_EN"] else "relu")]


def _step(state: State, stage: str, action: str, source: str, use: int = 0) -> Step:
    return Step(stage, action, source if state[source] else None, use)


def _multiplier(state: State, stage: str) -> str:
    return "prelu" if state[f"{stage}_MUL_PRELU"] else "multiply"


def _operation(code: int) -> str:
    return _OPERATIONS.get(code, f"operation {code}")
