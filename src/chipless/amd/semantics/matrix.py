"""WMMA and MFMA."""

from chipless.amd.semantics.step import Step
from chipless.amd.semantics.table import instruction
from chipless.amd.semantics.values import F32, I32
from chipless.amd.semantics.wave import NotModelled, Product

SHAPES = {
    "v_wmma_f32_16x16x32_f16": Product(16, 32, "float16", F32),
    "v_wmma_f32_16x16x32_bf16": Product(16, 32, "bfloat16", F32),
    "v_wmma_f32_16x16x4_f32": Product(16, 4, "float32", F32),
    "v_wmma_i32_16x16x64_iu8": Product(16, 64, "int8", I32),
    "v_mfma_f32_16x16x16_f16": Product(16, 16, "float16", F32),
    "v_mfma_f32_32x32x8_f16": Product(32, 8, "float16", F32),
    "v_mfma_f32_16x16x16_bf16": Product(16, 16, "bfloat16", F32),
    "v_mfma_f32_32x32x8_bf16": Product(32, 8, "bfloat16", F32),
    "v_mfma_f32_16x16x4_f32": Product(16, 4, "float32", F32),
    "v_mfma_f32_32x32x2_f32": Product(32, 2, "float32", F32),
    "v_mfma_f32_16x16x8_xf32": Product(16, 8, "float32", F32),
    "v_mfma_f32_32x32x4_xf32": Product(32, 4, "float32", F32),
    "v_mfma_i32_16x16x32_i8": Product(16, 32, "int8", I32),
    "v_mfma_i32_32x32x16_i8": Product(32, 16, "int8", I32),
}
_BOTH_SIGNED = 0b11
_XF32_BITS = 0xFFFFE000
"""xf32 keeps ten bits of the mantissa. That it drops the others, and does not round, is assumed."""


@instruction(" ".join(SHAPES))
def multiply(step: Step) -> None:
    if step["neg_lo"] != _BOTH_SIGNED * step.instruction.name.endswith("iu8"):
        raise NotModelled("negated or unsigned matrices")
    for modifier in ("neg_hi", "clamp", "cbsz", "abid", "blgp"):
        if step[modifier]:
            raise NotModelled(f"{modifier} on a matrix instruction")
    a, b, c = (step.words(operand, every_lane=True) for operand in step.sources[:3])
    if step.instruction.name.endswith("xf32"):
        a, b = ([word & _XF32_BITS for word in words] for words in (a, b))
    result = step.instruction.operands[0]
    words = step.wave.multiply(SHAPES[step.instruction.name], a, b, c)
    for number, word in zip(result.registers, words, strict=True):
        step.set((result.kind, number), word)  # These ignore EXEC.
