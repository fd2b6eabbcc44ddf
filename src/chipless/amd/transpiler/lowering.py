"""Writes a raised kernel as LLVM IR for gfx942, where two waves of 32 lanes share one of 64."""

from typing import ClassVar

from chipless.amd.binary.contents import Kernel
from chipless.amd.semantics.values import BOOL, width
from chipless.amd.transpiler import arithmetic, matrices, transfers
from chipless.amd.transpiler.graph import Block, Graph, Node, same_values
from chipless.amd.transpiler.spinning import spins_apart
from chipless.amd.transpiler.uniformity import Uniformity
from chipless.amd.transpiler.writer import IMAGE, Writer, llvm_type


def lower(kernel: Kernel, graph: Graph, symbol: str) -> tuple[list[str], list[int]]:
    """The lines of IR, and the addresses of the loops that may now wait for ever."""
    lowering = _Lowering(kernel, graph)
    return lowering.function(symbol).lines, lowering.spins


class _Lowering:
    _SIMPLE_INPUTS: ClassVar = {
        **{f"item_{axis}": f"workitem.id.{axis}" for axis in "xyz"},
        **{f"group_{axis}": f"workgroup.id.{axis}" for axis in "xyz"},
        "dispatch_id": "dispatch.id",
    }

    def __init__(self, kernel: Kernel, graph: Graph) -> None:
        self._kernel, self._graph, self._live = kernel, graph, graph.live()
        self._same = same_values(self._live)
        self._uniformity, self._out = Uniformity(graph, self._live, self._same), Writer()
        self._uniformity.refuse_barriers_apart()
        self.spins = list(spins_apart(graph, self._same, self._uniformity))

    def function(self, symbol: str) -> Writer:
        out, fields = self._out, self._kernel.descriptor
        attributes = [
            f'"amdgpu-flat-work-group-size"="1,{self._kernel.largest_block}"',
            f'"amdgpu-lds-size"="{fields["GROUP_SEGMENT_FIXED_SIZE"]}"',
            '"amdgpu-no-implicitarg-ptr" "uniform-work-group-size"="true" convergent nounwind',
        ]
        arguments = f"ptr addrspace(4) byref([{fields['KERNARG_SIZE']} x i8]) align 16 %arguments"
        out.line(f"define protected amdgpu_kernel void @{symbol}({arguments}) {' '.join(attributes)} {{")
        for block in self._graph.blocks:
            self._block(block)
        out.line("}")
        return out

    def _block(self, block: Block) -> None:
        out = self._out
        out.line(f"{_label(block)}:")
        if block is self._graph.entry:
            self._prologue()
        for node in self._live[block]:
            if (name := self._node(node)) is not None:
                out.line(f"{out.name(node)} = bitcast {llvm_type(node.type)} {name} to {llvm_type(node.type)}")
        # A guarded access adds blocks, so phis name this last one as their source.
        out.line(f"br label %{_label(block)}.end\n{_label(block)}.end:")
        targets = ", ".join(f"label %{_label(target)}" for target in block.targets)
        if block.trapped:
            out.call("void", "llvm.trap")
        if block.condition:
            out.line(f"br {out.typed(block.condition)}, {targets}")
        else:
            out.line(f"br {targets}" if targets else "ret void")

    def _prologue(self) -> None:
        out, scratch = self._out, self._kernel.descriptor["PRIVATE_SEGMENT_FIXED_SIZE"]
        out.line(f"%scratch = alloca [{scratch} x i8], align 16, addrspace(5)")
        matrices.prologue(out)
        lower_lanes = out.call("i32", "llvm.amdgcn.mbcnt.lo", "i32 -1", "i32 0")
        out.line(f"%lane64 = add i32 {out.call('i32', 'llvm.amdgcn.mbcnt.hi', 'i32 -1', f'i32 {lower_lanes}')}, 0")
        out.line("%lane = and i32 %lane64, 31\n%half = and i32 %lane64, 32\n%upper = icmp ne i32 %half, 0")

    def _node(self, node: Node) -> str | None:
        """The name of the result, unless it has been given the node's own."""
        out, operands = self._out, node.operands
        match node.operation:
            case "constant" | "undefined":
                pass
            case "phi":
                pairs = zip(node.inputs(), node.block.sources, strict=True)
                incoming = ", ".join(f"[{out.name(value)}, %{_label(source)}.end]" for value, source in pairs)
                out.line(f"{out.name(node)} = phi {llvm_type(node.type)} {incoming}")
            case "given":
                return self._given(node)
            case "ballot":
                return self._ballot(operands[0])
            case "any" | "from_lane" | "first_active" if operands[0] not in self._uniformity.varying:
                return out.name(operands[0])
            case "any":
                return out.value(f"icmp ne i32 {self._ballot(operands[0])}, 0")
            case "own_bit":
                return out.value(f"trunc i32 {out.value(f'lshr {out.typed(operands[0])}, %lane')} to i1")
            case "from_lane":
                return self._from_lane(operands[0], out.name(operands[1]))
            case "first_active":
                first = out.call("i32", "llvm.cttz.i32", f"i32 {self._ballot(operands[1])}", "i1 false")
                return self._from_lane(operands[0], out.value(f"and i32 {first}, 31"))
            case "memory":
                transfers.transfer(out, node, self._reads_arguments(node))
            case "multiply":
                matrices.multiply(out, node, self._uniformity.reached_apart(node.block))
            case "word":
                return out.words[operands[0]][int(node.detail)]
            case "fence":
                out.line(f"fence {node.detail}")
            case "barrier":
                out.line('fence syncscope("workgroup") release')
                out.call("void", "llvm.amdgcn.s.barrier")
                out.line('fence syncscope("workgroup") acquire')
            case "require":
                with out.only_if(out.value(f"xor {out.typed(operands[0])}, true")):
                    out.call("void", "llvm.trap")
            case _:
                return arithmetic.operation(out, node)
        return None

    def _ballot(self, bit: Node) -> str:
        assert bit.type == BOOL
        out = self._out
        both = out.call("i64", "llvm.amdgcn.ballot.i64", out.typed(bit))
        low, high = (out.value(f"trunc i64 {word} to i32") for word in (both, out.value(f"lshr i64 {both}, 32")))
        return out.value(f"select i1 %upper, i32 {high}, i32 {low}")

    def _from_lane(self, value: Node, lane: str) -> str:
        out = self._out
        address = out.value(f"shl i32 {out.value(f'or i32 {lane}, %half')}, 2")
        return out.call("i32", "llvm.amdgcn.ds.bpermute", f"i32 {address}", out.typed(value))

    def _reads_arguments(self, node: Node) -> bool:
        base = node.operands[0]
        halves = [self._same.get(each, each) for each in base.operands] if base.operation == "join" else []
        if [each.operation for each in halves] == ["low", "high"] and halves[0].operands == halves[1].operands:
            base = halves[0].operands[0]
        return base.operation == "given" and base.detail == "kernarg"

    def _given(self, node: Node) -> str:
        out, name = self._out, node.detail
        if name in self._SIMPLE_INPUTS:
            return out.call(f"i{width(node.type)}", f"llvm.amdgcn.{self._SIMPLE_INPUTS[name]}")
        if name in ("lane", "wave"):
            return "%lane" if name == "lane" else out.value(f"lshr i32 {self._item_in_group()}, 5")
        if name == "src_shared_base":
            flat = out.value("addrspacecast ptr addrspace(3) null to ptr")
            return out.value(f"ptrtoint ptr {flat} to i64")
        if name == "image":
            return out.value(f"ptrtoint ptr addrspace(1) @{IMAGE} to i64")
        pointer = "%arguments" if name == "kernarg" else out.call("ptr addrspace(4)", f"llvm.amdgcn.{name}.ptr")
        return out.value(f"ptrtoint ptr addrspace(4) {pointer} to i64")

    def _item_in_group(self) -> str:
        out, required = self._out, self._kernel.required_block
        item = out.call("i32", "llvm.amdgcn.workitem.id.z")
        for axis in (1, 0):
            if required:
                size = str(required[axis])
            else:
                packet = out.call("ptr addrspace(4)", "llvm.amdgcn.dispatch.ptr")
                field = out.value(f"getelementptr i16, ptr addrspace(4) {packet}, i32 {2 + axis}")
                size = out.value(f"zext i16 {out.value(f'load i16, ptr addrspace(4) {field}')} to i32")
            own = out.call("i32", f"llvm.amdgcn.workitem.id.{'xy'[axis]}")
            item = out.value(f"add i32 {out.value(f'mul i32 {item}, {size}')}, {own}")
        return item


def _label(block: Block) -> str:
    return f"at{block.address + 1}"
