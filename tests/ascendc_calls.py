"""A use of every call in our AscendC subset, in the terms of ascend/ascendc_bench.h.

`[[a|b]]` stands for each of its choices, and T and U for each element type, unless the statement defines them.
"""

from typing import NamedTuple


class Group(NamedTuple):
    cores: str
    statements: list[str]


TYPES = ["half", "float", "bfloat16_t", "int4b_t", *(f"{u}int{bits}_t" for bits in (8, 16, 32, 64) for u in ("", "u"))]

_MASK = "[[lanes<T>()|BITS]]"
_WIDER = "[[lanes<T, U>()|BITS]]"
_KEPT = "[[MASK_PLACEHOLDER|BITS]]"
_FEW = "using T = [[half|int16_t]];"
_NEAR = "using U = [[T|half|float|int32_t]];"
_CHOICES = "using U = [[uint8_t|uint32_t]];"
_UNARY = "[[Abs|Exp|Ln|Not|Reciprocal|Relu|Rsqrt|Sqrt]]"
_BINARY = "[[Add|AddRelu|And|Div|FusedMulAdd|FusedMulAddRelu|Max|Min|Mul|MulAddRelu|Or|Sub|SubRelu]]"
_WITH_SCALAR = "[[Adds|LeakyRelu|Maxs|Mins|Muls]]"
_SHIFT = "[[ShiftLeft|ShiftRight]]"
_COUNTING = "SetMaskCount(); SetVectorMask<T, MaskMode::COUNTER>(count());"

_ELEMENTWISE = [
    f"{_UNARY}(z<T>(), x<T>(), count());",
    f"{_UNARY}(z<T>(), x<T>(), {_MASK}, repeats(), unary());",
    f"{_FEW} {_UNARY}<T, false>(z<T>(), x<T>(), {_KEPT}, repeats(), unary());",
    f"{_BINARY}(z<T>(), x<T>(), x<T>(), count());",
    f"{_BINARY}(z<T>(), x<T>(), x<T>(), {_MASK}, repeats(), binary());",
    f"{_FEW} {_BINARY}<T, false>(z<T>(), x<T>(), x<T>(), {_KEPT}, repeats(), binary());",
    f"{_NEAR} MulAddDst(z<T>(), x<U>(), x<U>(), count());",
    f"{_NEAR} MulAddDst(z<T>(), x<U>(), x<U>(), {_WIDER}, repeats(), binary());",
    f"{_FEW} MulAddDst<T, T, false>(z<T>(), x<T>(), x<T>(), {_KEPT}, repeats(), binary());",
]

_SCALARS = [
    f"{_WITH_SCALAR}(z<T>(), x<T>(), any<T>(), count());",
    f"{_WITH_SCALAR}(z<T>(), x<T>(), any<T>(), {_MASK}, repeats(), unary());",
    f"{_FEW} {_WITH_SCALAR}<T, false>(z<T>(), x<T>(), any<float>(), {_KEPT}, repeats(), unary());",
    f"{_FEW} {_COUNTING} [[Adds|LeakyRelu|Maxs|Mins|Muls|ShiftLeft|ShiftRight]]<T, false>(z<T>(), x<T>(), r(0, 9), 1);",
    f"{_SHIFT}(z<T>(), x<T>(), T(r(0, 16)), count());",
    f"{_SHIFT}(z<T>(), x<T>(), T(r(0, 16)), {_MASK}, repeats(), unary());",
    f"{_FEW} {_SHIFT}<T, false>(z<T>(), x<T>(), r(0, 16), {_KEPT}, repeats(), unary());",
    f"ShiftRight(z<T>(), x<T>(), T(r(0, 16)), {_MASK}, repeats(), unary(), coin());",
    f"{_NEAR} Axpy(z<T>(), x<U>(), any<U>(), count());",
    f"{_NEAR} Axpy(z<T>(), x<U>(), any<U>(), {_WIDER}, repeats(), unary());",
    f"{_FEW} Axpy<T, T, false>(z<T>(), x<T>(), any<T>(), {_KEPT}, repeats(), unary());",
    "Duplicate(z<T>(), any<T>(), count());",
    f"Duplicate(z<T>(), any<T>(), {_MASK}, repeats(), r(1, 3), r(24, 32));",
    f"{_FEW} Duplicate<T, false>(z<T>(), any<T>(), {_KEPT}, repeats(), r(1, 3), r(24, 32));",
    "CreateVecIndex(z<T>(), any<T>(), count());",
    f"auto to = z<T>(); CreateVecIndex(to, any<T>(), {_MASK}, repeats(), r(1, 3), r(24, 32));",
    "SetVectorMask<T>(lanes<T>());",
    "SetVectorMask<T, MaskMode::[[NORMAL|COUNTER]]>(word(), word());",
    f"{_FEW} {_COUNTING} Add<T, false>(z<T>(), x<T>(), x<T>(), MASK_PLACEHOLDER, 1, {{}}); if (coin()) SetMaskNorm();",
    "ResetMask();",
    "SetMaskCount(); SetAtomicAdd<float>(); InitSocState(); DataCopy(gz<float>(), x<float>(), 8);",
]

_ROUNDING = "RoundMode(r(0, 2) ? r(1, 6) : 0)"
_CASTS = [
    f"Cast(z<T>(), x<U>(), {_ROUNDING}, 2 * r(0, 200));",
    f"Cast(z<T>(), x<U>(), {_ROUNDING}, [[lanes<T, U>()|BITS]], repeats(), unary());",
    f"Cast<half, float, false>(z<half>(), x<float>(), {_ROUNDING}, {_KEPT}, repeats(), unary());",
    "SetDeqScale(half(r(1, 9) / 1e6f)); Cast(z<half>(), x<int32_t>(), RoundMode::CAST_NONE, count());",
]

_KIND = "ReduceType::[[SUM|MAX|MIN]]"
_STRIDES = "r(1, 3), r(0, 3), r(0, 32)"
_ROWS = "one_of({1, 2, r(3, 70), r(250, 290)})"
_LENGTH = "one_of({count(), count(), r(400, 19000)})"
_REDUCTIONS = [
    f"ReduceRepeat<{_KIND}>(z<T>(), x<T>(), {_MASK}, repeats(), {_STRIDES}, ReduceOrder(r(0, 3)));",
    f"[[ReduceRepeat|ReduceDataBlock]]<{_KIND}>(z<T>(), x<T>(), {_MASK}, repeats(), {_STRIDES});",
    f"ReducePairElem<ReduceType::SUM>(z<T>(), x<T>(), {_MASK}, repeats(), {_STRIDES});",
    f"{_FEW} [[ReduceRepeat|ReduceDataBlock|ReducePairElem]]<ReduceType::SUM, T, T, false>"
    f"(z<T>(), x<T>(), {_KEPT}, repeats(), {_STRIDES});",
    f"WholeReduce[[Max|Min]](z<T>(), x<T>(), {_MASK}, repeats(), {_STRIDES}, ReduceOrder(r(0, 3)));",
    f"WholeReduce[[Sum|Max|Min]](z<T>(), x<T>(), {_MASK}, repeats(), {_STRIDES});",
    f"{_FEW} WholeReduce[[Sum|Max|Min]]<T, false>(z<T>(), x<T>(), {_KEPT}, repeats(), {_STRIDES});",
    f"[[BlockReduceSum|BlockReduceMax|BlockReduceMin|PairReduceSum]](z<T>(), x<T>(), repeats(), {_MASK}, {_STRIDES});",
    f"{_FEW} [[BlockReduceSum|BlockReduceMax|BlockReduceMin|PairReduceSum]]<T, false>"
    f"(z<T>(), x<T>(), repeats(), {_KEPT}, {_STRIDES});",
    f"Reduce[[Max|Min]](z<T>(), x<T>(), w<T>(), {_LENGTH}[[|, coin()]]);",
    f"Reduce[[Max|Min]](z<T>(), x<T>(), w<T>(), {_MASK}, {_ROWS}, r(0, 8)[[|, coin()]]);",
    f"ReduceSum(z<T>(), x<T>(), w<T>(), {_LENGTH});",
    f"ReduceSum(z<T>(), x<T>(), w<T>(), {_MASK}, {_ROWS}, r(0, 8));",
    f"{_FEW} {_COUNTING} ReduceSum<T, false>(z<T>(), x<T>(), w<T>(), 1);",
    f"{_FEW} Reduce[[Max|Min]](coin() ? z<T>() : w<T>(), w<T>(), w<T>(), r(1, 2000), coin());",
    "ReduceSum(z<T>(), x<T>(), w<T>(), r(1, 400)); note([[GetAccVal|GetReduceRepeatSumSpr]]<T>());",
]

_TEST = "(std::is_integral_v<T> ? CMPMODE::EQ : comparison())"
_ELEMENT = "x<T>().GetValue(r(0, 60))"
_SCALAR_MODE = "SELMODE::VSEL_TENSOR_SCALAR_MODE"
_WHOLE_REPEATS = "one_of({count(), width<T> * r(1, 4), width<T> * r(250, 255) / (sizeof(T) == 2 ? 2 : 1)})"
_SELECTION = [
    f"{_CHOICES} Compare(z<U>(), x<T>(), x<T>(), {_TEST}, {_WHOLE_REPEATS});",
    f"{_CHOICES} Compare(z<U>(), x<T>(), x<T>(), {_TEST}, {_MASK}, repeats(), binary());",
    f"{_CHOICES} [[Compares|CompareScalar]](z<U>(), x<T>(), {_ELEMENT}, {_TEST}, {_WHOLE_REPEATS});",
    f"[[Compares|CompareScalar]](z<uint8_t>(), x<T>(), {_ELEMENT}, {_TEST}, {_MASK}, repeats(), unary());",
    f"Compare(x<T>(), x<T>(), comparison(), {_MASK}, binary());",
    f"{_FEW} Compare<T, false>(x<T>(), x<T>(), comparison(), {_KEPT}, binary());",
    "SetCmpMask(x<T>()); PipeBarrier<PIPE_V>(); GetCmpMask(z<T>());",
    f"{_CHOICES} Select(z<T>(), x<U>(), x<T>(), x<T>(), selection(), count());",
    f"{_CHOICES} Select(z<T>(), x<U>(), x<T>(), x<T>(), selection(), {_MASK}, repeats(), binary());",
    f"{_CHOICES} Select(z<T>(), x<U>(), x<T>(), any<T>(), {_SCALAR_MODE}, count());",
    f"{_CHOICES} Select(z<T>(), x<U>(), x<T>(), any<T>(), {_SCALAR_MODE}, {_MASK}, repeats(), binary());",
    f"{_FEW} Select<T, uint8_t, false>(z<T>(), x<uint8_t>(), x<T>(), x<T>(), selection(), {_MASK}, 2, binary());",
    "Select<T, SELMODE::VSEL_CMPMASK_SPR>(z<T>(), x<T>(), x<T>(), repeats(), binary());",
    "SetCmpMask(offsets<T>(BLOCK_OFFSETS)); PipeBarrier<PIPE_V>();"
    " Select<T, SELMODE::VSEL_TENSOR_TENSOR_MODE>(w<T>(), x<T>(), x<T>(), 1, binary());",
    f"{_CHOICES} Select(z<T>(), x<U>(), x<T>(), repeats(), binary());",
]

_COMPRESSION = "coin(), r(1, 130), {r(1, 2), repeats(), r(0, 16), r(0, 2)}, kept); note(kept);"
_TO_5HD = "{coin(), coin(), repeats(), 16, r(0, 16)}"
_EACH_ROW = "for (int row = 0; row < 16; ++row)"
_REARRANGING = [
    "Brcb(z<T>(), x<T>(), repeats(), {r(1, 3), r(24, 32)});",
    f"Copy(z<T>(), x<T>(), {_MASK}, repeats(), {{r(1, 3), r(0, 3), r(24, 32), r(0, 32)}});",
    f"{_FEW} Copy<T, false>(z<T>(), x<T>(), {_KEPT}, repeats(), {{r(1, 3), r(0, 3), r(24, 32), r(0, 32)}});",
    "Gather(z<T>(), x<T>(), offsets<uint32_t>(OFFSETS), 4 * r(0, 9), count());",
    f"Gather(z<T>(), x<T>(), offsets<uint32_t>(OFFSETS), 4 * r(0, 9), {_MASK}, repeats(), r(8, 32));",
    "Gatherb(z<T>(), x<T>(), offsets<uint32_t>(BLOCK_OFFSETS), repeats(), {r(1, 3), r(24, 32) + 256 * coin()});",
    f"using U = [[uint16_t|uint32_t|int32_t]]; uint64_t kept; GatherMask(z<T>(), x<T>(), x<U>(), {_COMPRESSION}",
    f"uint64_t kept; GatherMask(z<T>(), x<T>(), r(1, 7), {_COMPRESSION}",
    "Sort32(z<T>(), x<T>(), x<uint32_t>(), repeats());",
    "const uint16_t sizes[] = {r(1, 60), r(1, 60), r(1, 60), r(1, 60)};"
    " MrgSort(z<T>(), MrgSortSrcList<T>(x<T>(), x<T>(), x<T>(), x<T>()), {sizes, coin(), one_of({3, 7, 15}), 1});",
    "const auto from = x<T>(); const uint16_t size = 4 * r(1, 8), sizes[] = {size, size, size, size};"
    " const int step = size * 8 / sizeof(T);"
    " MrgSort(z<T>(), {from, from[step], from[2 * step], from[3 * step]}, {sizes, false, 15, r(1, 3)});",
    "Transpose(z<T>(), x<T>());",
    f"LocalTensor<T> to[16], from[16]; {_EACH_ROW} to[row] = at<T>(TPosition::VECOUT, 32 * row, 2048),"
    f" from[row] = x<T>();"
    f" TransDataTo5HD(to, from, {_TO_5HD});",
    f"uint64_t to[16], from[16]; {_EACH_ROW} to[row] = 32 * row, from[row] = x<T>().GetPhyAddr();"
    f" TransDataTo5HD<T>(to, from, {_TO_5HD});",
]

_BURSTS = "DataCopyParams(r(0, 4), r(0, 8), r(0, 5), r(0, 5))"
_BYTES = "r(0, 4), sizeof(T) * r(0, 50), r(0, 9), r(0, 9)"
_PADDING = "coin(), r(0, 4), r(0, 4)"
_ATOMIC = "using T = [[half|float|bfloat16_t|int8_t|int16_t|int32_t]];"
_COPIES = [
    f"DataCopy([[z<T>(), gx<T>()|gz<T>(), x<T>()|z<T>(), x<T>()]], [[count()|{_BURSTS}]]);",
    f"DataCopyPad(z<T>(), gx<T>(), DataCopyExtParams({_BYTES}, 0), DataCopyPadExtParams<T>({_PADDING}, any<T>()));",
    f"DataCopyPad(z<T>(), gx<T>(), DataCopyParams({_BYTES}), DataCopyPadParams({_PADDING}, word()));",
    f"DataCopyPad(gz<T>(), x<T>(), [[DataCopyExtParams({_BYTES}, 0)|DataCopyParams({_BYTES})]]);",
    "SetPadValue(any<T>()); DataCopyPad(z<T>(), gx<T>(), {1, 8, 0, 0, 0}, {false, r(1, 2), r(0, 2), any<T>()});",
    "SetAtomic[[Add|Max|Min|Type]]<T>(); note(0);",
    f"{_ATOMIC} SetAtomic[[Add|Max|Min]]<T>(); DataCopy(gz<T>(), x<T>(), 32); [[SetAtomicNone|DisableDmaAtomic]]();"
    " DataCopy(gz<T>()[64], x<T>(), 32);",
    f"{_ATOMIC} SetAtomicAdd<half>(); SetAtomicType<T>(); DataCopy(gz<T>(), x<T>(), 32);",
    "WriteGmByPassDCache(gz<T>().GetPhyAddr(r(0, 9)), ReadGmByPassDCache(gx<T>().GetPhyAddr(r(0, 9))));",
    "auto out = gz<T>(); out.SetValue(r(0, 99), gx<T>().GetValue(r(0, 99))); DataSyncBarrier<MemDsbT::DDR>();"
    " DataCacheCleanAndInvalid<T, CacheLine::[[SINGLE_CACHE_LINE|ENTIRE_DATA_CACHE]][["
    "|, DcciDst::CACHELINE_OUT]]>(out);",
]

_FRACTALS = "LoadData2DParams(r(2, 5), repeats(), r(0, 1), 0, r(0, 2), coin(), coin())"
_ND = "Nd2NzParams(r(0, 2), r(1, 16), r(1, 40), r(0, 999), r(40, 60), r(32, 34), r(1, 2), 512 / sizeof(T))"
_NO_RESET = "static constexpr IsResetLoad3dConfig kept{false, false};"
_PADS = "const uint8_t pads[] = {r(0, 2), r(0, 2), r(0, 2), r(0, 2)};"
_LOADS = [
    f"DataCopy([[l1z<T>(), gx<T>()|gz<T>(), l1x<T>()]], [[count()|{_BURSTS}]]);",
    f"DataCopy(l1z<T>(), gx<T>(), {_ND});",
    "DataCopy([[bias|table]]<T>(), l1x<T>(), [[r(0, 64) * 8 / sizeof(T)"
    "|DataCopyParams(r(1, 2), 1, r(0, 3), r(0, 1))]]);",
    "using U = [[half|int32_t]]; DataCopy(bias<T>(), l1x<U>(), DataCopyParams(r(1, 2), 1, r(0, 3), r(0, 1)));",
    f"LoadData(l0<T>(), l1x<T>(), {_FRACTALS});",
    f"LoadData(coin() ? l1z<T>() : l0<T>(), gx<T>(), {_FRACTALS});",
    "LoadDataWithTranspose(l0<T>(), l1x<T>(),"
    " LoadData2dTransposeParams(r(0, 3), repeats(), r(0, 2), r(3, 5), r(0, 2)[[|, coin()]]));",
    "LoadData(l0<T>(), l1x<T>(), patches<T>());",
    f"{_NO_RESET} {_PADS} auto p = patches<T>(); p.fMatrixCtrl = coin(); SetLoadDataPaddingValue(any<T>());"
    " SetFmatrix(r(8, 12), r(8, 12), pads, FmatrixMode(p.fMatrixCtrl)); LoadData<T, kept>(l0<T>(), l1x<T>(), p);",
    f"{_FEW} {_PADS} LoadData(l0<T>(), l1x<T>(), LoadData3DParamsV2<T>(pads, r(8, 12), r(8, 12), 32, 32, 16, 0, 0,"
    f" 1, 1,"
    " r(1, 3), r(1, 3), 1, 1, coin(), false, any<T>(), false, false, false));",
    "[[Fill|InitConstValue]](coin() ? l1z<T>() : l0<T>(), InitConstValueParams<T>(repeats(), r(0, 3), r(0, 3),"
    " any<T>()));",
]

_SIZES = "r(1, 48), r(1, 64), r(1, 64)"
_SUMS = "using U = [[float|int32_t]];"
_SCALED = "using T = [[half|int8_t]]; using U = int32_t;"
_TAKEN = (
    "auto p = DataCopyCO12DstParams(16 * r(1, 4), r(1, 32), r(64, 70), 32, quantization<T, U>({}), coin(), false, {});"
)
_PRODUCTS = [
    f"using U = [[float|int32_t|half]]; MmadParams p({_SIZES}, 0, coin(), coin()); p.kDirectionAlign = coin();"
    " Mmad(sums<U>(), l0a<T>(), l0b<T>(), p);",
    f"{_FEW} Mmad(sums<float>(), l0a<T>(), l0b<T>(), {{{_SIZES}, coin(), 0, false, false, false}});",
    f"{_SUMS} Mmad(sums<U>(), l0a<T>(), l0b<T>(), bias<U>(), {{{_SIZES}, 0, coin(), coin()}});",
    f"{_SUMS} Fixpipe(gz<T>(), sums<U>(), drain<T, U>(true, false));",
    f"{_SUMS} Fixpipe(gz<T>(), sums<U>(), scales(), drain<T, U>(true, true));",
    f"{_SUMS} Fixpipe<T, U, CFG_NZ>([[gz|l1z]]<T>(), sums<U>(), drain<T, U>(false, false));",
    f"{_SUMS} Fixpipe<T, U, CFG_NZ>([[gz|l1z]]<T>(), sums<U>(), scales(), drain<T, U>(false, true));",
    f"{_SCALED} static constexpr FixpipeConfig config(CO2Layout(1));"
    " Fixpipe<T, U, config>(l1z<T>(), sums<U>(), drain<T, U>(false, false));"
    " note(FixpipeConfig(CO2Layout(r(0, 2))).format);",
    f"{_SUMS} SetFixpipePreQuantFlag(scale()); SetFixpipeNz2ndFlag(r(1, 2), r(1, 8), 2240);"
    f" {_TAKEN.format('false', 'coin()')} DataCopy([[gz|l1z]]<T>(), sums<U>(), p);",
    f"{_SCALED} SetFixPipeConfig([[table<uint64_t>()|table<uint64_t>(), table<uint64_t>()]]);"
    f" {_TAKEN.format('true', 'false')} DataCopy(gz<T>(), sums<U>(), p);",
    f"{_SCALED} SetFixPipeConfig<uint64_t, true>(table<uint64_t>());"
    f" {_TAKEN.format('true', 'false')} DataCopy(gz<T>(), sums<U>(), p);",
    "const int m = 16 * r(1, 2), n = 16 * r(1, 4); Mmad(l0c<float>(), l0a<half>(), l0b<half>(), {m, n, 16, 3, false,"
    " true});"
    " Fixpipe(gz<float>(), l0c<float>(), {n, m, m, n, coin(), NoQuant, 0, 1, 0, 0, 3});",
]

_PIPE = "TPipe& pipe = *GetTPipePtr();"
_POSITION = "TPosition::[[VECIN|VECOUT|VECCALC|A1|B1|C1|A2|B2|C2|CO1|C2PIPE2GM]]"
_VECTOR_QUEUE = (
    "[[TQue<TPosition::VECIN, 2>|TQue<TPosition::VECOUT, 1>|TQue<TPosition::VECCALC, 3>"
    "|TQueBind<TPosition::VECIN, TPosition::VECOUT, 2>|TQueBind<TPosition::GM, TPosition::VECIN, 2>]]"
)
_TENSORS = [
    "auto tile = z<T>()[r(0, 99) * 2]; note(tile), note(tile.GetPhyAddr(2 * r(0, 9))), note(tile.GetLength());",
    "auto tile = z<T>(); coin() ? tile.SetSize(r(0, 99)) : tile.SetBufferLen(r(0, 99)); note(tile);"
    " note(tile.ReinterpretCast<[[uint8_t|float|int4b_t]]>());",
    f"note(LocalTensor<T>({_POSITION}, 512 * r(0, 1), 2 * r(0, 30)));",
    "z<T>().SetValue(r(0, 99), x<T>().GetValue(r(0, 99)));",
    "z<T>()(r(0, 99)) = x<T>()(r(0, 99)); gz<T>()(r(0, 99)) = gx<T>()(r(0, 99));",
    "z<T>().SetValue(r(0, 99), [[any<float>()|r(-300, 300)]]);",
    "GlobalTensor<T> all; all.SetGlobalBuffer((__gm__ T*)slab, r(0, 999));"
    " all.SetL2CacheHint(CacheMode::CACHE_MODE_NORMAL);"
    " const auto rest = all[2 * r(0, 99)]; note(rest.GetSize()), note_address(rest.GetPhyAddr([[|2 * r(0, 99)]]));",
    "auto from = gx<T>(); from.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE); DataCopy(z<T>(), from, 64);",
    "const int4b_t value = r(-20, 20); note(value.storage), note(int8_t(value));",
    "LocalMemAllocator<Hardware::[[UB|L1|L0A|L0B|L0C|BIAS|FIXBUF]]> memory; note(memory.Alloc<T>(32 * r(1, 3)));"
    " note(memory.Alloc<T, 64>()), note(memory.GetCurAddr());",
    "LocalMemAllocator<> memory; note(memory.Alloc<TPosition::VECIN, T>(32 * r(1, 3)));"
    " note(memory.Alloc<TPosition::VECOUT, T, 64>());",
    f"{_PIPE} TBuf<> first, buffer; note(pipe.InitBuffer(first, r(1, 999))), pipe.InitBuffer(buffer, r(800, 999));"
    " auto tile = buffer.AllocTensor<T>(); note(tile), note(buffer.Get<T>()), note(buffer.Get<T>(2 * r(0, 30)));"
    " note(buffer.GetWithOffset<T>(r(0, 60), 32 * r(0, 3))), buffer.FreeTensor(tile);",
    f"{_VECTOR_QUEUE} queue; traffic(queue);",
    f"{_PIPE} TQue<TPosition::[[VECIN|VECOUT]], 0> queue; pipe.InitBuffer(queue, r(1, 3), r(1, 200));"
    " LocalTensor<T> tile; for (int turn = 0; turn < 4; ++turn)"
    " queue.AllocTensor(tile), note(tile), queue.EnQue(tile), queue.DeQue(tile), queue.FreeTensor(tile),"
    " note_events();",
    f"{_PIPE} constexpr TPosition route[] = {{[[TPosition::GM, TPosition::VECIN|TPosition::VECOUT, TPosition::GM"
    "|TPosition::VECIN, TPosition::VECOUT]]}; TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;"
    " pipe.InitBuffer(queue, 1, r(1, 200)); auto tile = queue.AllocTensor<T>(); queue.EnQue<route[0], route[1]>(tile);"
    " note_events(), note(queue.DeQue<route[0], route[1], T>()), queue.FreeTensor(tile), note_events();",
    f"{_PIPE} TBufPool<TPosition::VECCALC> first, second, twin, inner, other; TBuf<> buffer;"
    f" TQue<TPosition::VECIN, 1> queue;"
    " pipe.InitBufPool(first, r(1, 999)), pipe.InitBufPool(second, r(3000, 4000)), pipe.InitBufPool(twin, 999, second);"
    " second.InitBuffer(buffer, r(1, 500)), note(buffer.Get<half>()), second.InitBufPool(inner, r(500, 999));"
    " second.InitBufPool(other, 400, inner), other.InitBuffer(queue, 2, r(1, 99));"
    " auto tile = queue.AllocTensor<half>();"
    " note(tile), queue.FreeTensor(tile), other.Reset(), twin.InitBuffer(buffer, r(1, 99)), note(buffer.Get<half>());"
    " if (coin()) twin.Reset(), twin.InitBuffer(buffer, 32), note(buffer.Get<half>());",
    f"{_PIPE} TBuf<> buffer; pipe.InitBuffer(buffer, r(1, 999));"
    " [[pipe.Reset()|pipe.Destroy(), pipe.Init()|pipe.DestroyWithoutPipeAll(), pipe.Init()]];"
    " pipe.InitBuffer(buffer, r(1, 999)), note(buffer.Get<half>());",
    f"{_PIPE} constexpr auto event = HardEvent::[[MTE2_V|V_S|MTE3_MTE2]]; TEventID held[6]; int count = 0;"
    " for (int turn = 0; turn < 12; ++turn) { if (count == 6 || (count && coin())) { const int at = r(0, --count);"
    " pipe.ReleaseEventID<event>(held[at]), held[at] = held[count];"
    " } else note(held[count++] = pipe.AllocEventID<event>());"
    " note(pipe.FetchEventID<event>()); }",
    "using T = [[int32_t|uint32_t|int64_t|uint64_t]];"
    " note([[CeilDivision|DivCeil|Ceil|AlignUp]](T(coin() ? word() >> r(20, 60) : r(-99, 99)), T(r(1, 99))));",
    "note(CeilDivision(r(0, 9), 0)), note(GetDataBlockSizeInBytes());"
    " if (const auto position = TPosition(r(0, 15)); position != TPosition::MAX) note(GetPhyType(position));",
    "SetSysWorkspace(slab + r(0, 99)), SetSysWorkspace(slab); if (coin()) SetSysWorkspaceForce(slab + r(0, 99));"
    " note_address(GetSysWorkSpacePtr()), note_address(GetUserWorkspace(slab));",
    "const uint32_t sizes[] = {2, r(1, 4)}; const ShapeInfo shape(2, sizes[[|, DataFormat::NZ]]); note(shape.shapeDim),"
    " note(shape.shape[1]), note(shape.dataFormat), DumpTensor([[x|gx]]<half>(), r(0, 9), 2 * sizes[1], shape);",
    "DumpTensor([[x|gx]]<T>(), r(0, 9), r(1, 9)); note(0);",
    "GlobalTensor<half> all; all.SetGlobalBuffer((__gm__ half*)image, r(0, 99));"
    " DumpAccChkPoint([[x<half>()|all]], r(0, 9), 16 * r(0, 3), r(1, 9)); note(0);",
    "[[asc_dump_gm((__gm__ half*)image|asc_dump_ubuf((__ubuf__ half*)SOURCE]], r(0, 9), r(1, 9)); note(0);",
    '[[printf|PRINTF|AscendC::printf]]("%d %u %f %s\\n", r(-9, 9), r(0, 9), any<float>(), "text"); note(0);',
    'ascendc_assert(r(0, 3), "%d\\n", 7); if (!r(0, 3)) Trap(); note(0);',
]

_CUBE_QUEUES = [
    "[[TQue<TPosition::A1, 2>|TQue<TPosition::B1, 1>|TQue<TPosition::C1, 2>|TQue<TPosition::A2, 2>"
    "|TQue<TPosition::B2, 2>|TQue<TPosition::C2, 2>|TQue<TPosition::CO1, 2>|TQue<TPosition::C2PIPE2GM, 2>"
    "|TQueBind<TPosition::GM, TPosition::A2, 2>]] queue; traffic(queue);",
    f"{_PIPE} TBuf<TPosition::[[A1|A2|B2|C2|CO1]]> first, buffer; pipe.InitBuffer(first, r(1, 99));"
    " pipe.InitBuffer(buffer, r(1, 99)), note(buffer.Get<half>());",
    f"{_PIPE} TBufPool<TPosition::A1> pool; TBuf<TPosition::B1> buffer; pipe.InitBuffer(buffer, r(1, 99));"
    " pipe.InitBufPool(pool, 999), pool.InitBuffer(buffer, r(1, 99)), note(buffer.Get<half>());",
    "[[asc_dump_l1buf((__cbuf__ half*)SOURCE|asc_dump_cbuf((__cc__ float*)0]], r(0, 9), r(1, 9)); note(0);",
]

_HARD_EVENTS = (
    "MTE2_MTE1|MTE1_MTE2|MTE1_M|M_MTE1|MTE2_V|V_MTE2|MTE3_V|V_MTE3|V_V|M_FIX|FIX_M|MTE3_MTE2|MTE2_MTE3|S_V|V_S"
    "|S_MTE2|MTE2_S|S_MTE3|MTE3_S"
)
_CUBE_EVENTS = "MTE3_MTE1|MTE1_MTE3|MTE2_M|M_MTE2|MTE2_FIX|FIX_MTE2|FIX_S|M_S|FIX_MTE3|MTE1_FIX|FIX_MTE1|FIX_FIX"
_FLAG = "const int id = r(3, 7); SetFlag<event>(id); if (r(0, 2)) WaitFlag<event>(id); note(0);"
_SLOTS = "const auto slots = in_gm<int32_t>(zeros);"
# Each vector core hands a block to another through GM, so a barrier that does not hold is a race.
_HAND_OVER = (
    "const auto post = in_gm<int32_t>(zeros + 1024); const int own = GetBlockIdx(), flag = r(0, 10);"
    " if ASCEND_IS_AIV DataCopy(post[own * 8], x<int32_t>()[own * 8], 8), settle(); {};"
    " if ASCEND_IS_AIV settle(), DataCopy(z<int32_t>(), post[({}) * 8], 8);"
)
_TOGETHER = [
    "note(GetBlockIdx()), note(GetBlockNum()), note(GetSubBlockIdx()), note(GetSubBlockNum()), note(GetTaskRation());",
    "const int64_t before = GetSystemCycle(); settle(); note(GetSystemCycle() > before);",
    "SetSyncBaseAddr(uint64_t(slab) + r(0, 99)); note(get_ffts_base_addr() - uint64_t(slab));",
    f"constexpr auto event = HardEvent::[[{_HARD_EVENTS}]]; {_FLAG}",
    f"constexpr auto event = HardEvent::[[{_CUBE_EVENTS}]]; if ASCEND_IS_AIC {{ {_FLAG} }}",
    "if (bool on_vector = g_coreType == AIV; on_vector) { TQueSync<PIPE_MTE2, PIPE_V> sync; const int id = r(0, 7);"
    " DataCopy(w<half>(), gx<half>(), 128);"
    " sync.SetFlag(id), sync.WaitFlag(id), Abs(z<half>(), w<half>(), 128); }",
    "PipeBarrier<PIPE_[[ALL|V|MTE2|MTE3]]>(); note(0);",
    _HAND_OVER.format("SyncAll<false>()", "own + r(1, 5)) % (2 * GetBlockNum()"),
    _HAND_OVER.format("if ASCEND_IS_AIV SyncAll()", "own + r(1, 5)) % (2 * GetBlockNum()"),
    _HAND_OVER.format(
        f"{_SLOTS} for (int round = r(1, 2); round--;) SyncAll<false>(slots, w<int32_t>()[[|, 2 * GetBlockNum()]]);"
        " if ASCEND_IS_AIV settle(), Duplicate(w<int32_t>(), 0, 1024)",
        "own + r(1, 5)) % (2 * GetBlockNum()",
    ),
    _HAND_OVER.format(
        f"{_SLOTS} if (!GetSubBlockIdx()) SyncAll(slots, w<int32_t>());"
        " if ASCEND_IS_AIV settle(), Duplicate(w<int32_t>(), 0, 1024)",
        "GetSubBlockIdx() ? own : (own + 2) % (2 * GetBlockNum())",
    ),
    _HAND_OVER.format(
        f"{_SLOTS} const int event = r(0, 3); IBSet<false>(slots, w<int32_t>(), own, event);"
        " IBWait<false>(slots, w<int32_t>(), own ^ 1, event)",
        "own ^ 1",
    ),
    _HAND_OVER.format(
        f"{_SLOTS} const int event = r(0, 3); IBSet(slots, w<int32_t>(), own, event);"
        " IBWait(slots, w<int32_t>(), own ^ 1, event)",
        "own ^ 1",
    ),
    _HAND_OVER.format(
        "if ASCEND_IS_AIV CrossCoreSetFlag<[[0|1]], PIPE_MTE3>(flag), CrossCoreWaitFlag(flag)",
        "own ^ 1",
    ),
    _HAND_OVER.format(
        "if ASCEND_IS_AIV CrossCoreSetFlag<2, PIPE_MTE3>(flag); CrossCoreWaitFlag<2>(flag);"
        " if ASCEND_IS_AIC CrossCoreSetFlag<2, PIPE_FIX>(flag)",
        "own ^ 1",
    ),
    # Each kind of core skips the other's calls.
    "[[Exp(z<half>(), x<half>(), count())|Adds(z<half>(), x<half>(), half(1), 64, 2, unary())"
    "|Cast(z<float>(), x<half>(), RoundMode::CAST_NONE, count())|Duplicate(z<half>(), half(1), count())"
    "|ReduceMax(z<half>(), x<half>(), w<half>(), 256)|DataCopy(z<half>(), gx<half>(), 64)"
    "|DataCopy(gz<half>(), x<half>(), 64)"
    "|DataCopyPad(gz<half>(), x<half>(), DataCopyParams(1, 6, 0, 0))|z<half>().SetValue(r(0, 9), 1)"
    "|note(x<half>().GetValue(r(0, 9)))|Transpose(z<half>(), x<half>())|Brcb(z<half>(), x<half>(), 1, {})"
    "|LoadData(l0a<half>(), l1x<half>(), LoadData2DParams(0, 1, 1, 0, 0, false, 0))"
    "|Mmad(l0c<float>(), l0a<half>(), l0b<half>(), {16, 16, 16, 0, false, true})"
    "|Fixpipe(gz<float>(), l0c<float>(), {16, 16, 16, 16, false})|DataCopy(gz<half>(), l1x<half>(), 64)]];",
]

GROUPS = {
    "elementwise": Group("vector", _ELEMENTWISE),
    "scalars": Group("vector", _SCALARS),
    "casts": Group("vector", _CASTS),
    "reductions": Group("vector", _REDUCTIONS),
    "selection": Group("vector", _SELECTION),
    "rearranging": Group("vector", _REARRANGING + _COPIES),
    "tensors": Group("vector", _TENSORS),
    "loads": Group("cube", _LOADS + _CUBE_QUEUES),
    "products": Group("cube", _PRODUCTS),
    "together": Group("mix", _TOGETHER),
}

_QUEUE = "TQue<TPosition::VECIN, {}> queue; LocalTensor<half> tile;"
MISUSES = [
    f"{_WITH_SCALAR}(z<half>(), x<half>(), 2.0f, [[8|8, 1, {{}}]]);",
    f"{_SHIFT}(z<uint16_t>(), x<uint16_t>(), 2, [[8|8, 1, {{}}]]);",
    "Axpy(z<float>(), x<half>(), 2.0f, 8);",
    "[[Duplicate|CreateVecIndex]](z<float>(), 0, 8);",
    "CreateVecIndex(z<float>(), 0.0f, 8, 1, 1, 8);",
    "[[Compares|CompareScalar]](z<uint8_t>(), x<float>(), 0, CMPMODE::EQ, 64);",
    f"Select(z<float>(), x<uint8_t>(), x<float>(), 0, {_SCALAR_MODE}, 64);",
    "[[ReduceRepeat|ReduceDataBlock|ReducePairElem]]<ReduceType::SUM>(z<float>(), x<half>(), 8, 1, 1, 1, 8);",
    "ReducePairElem<ReduceType::MAX>(z<half>(), x<half>(), 8, 1, 1, 1, 8);",
    "WholeReduceSum(z<half>(), x<half>(), 8, 1, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);",
    "[[TQue<TPosition::VECIN, 1>|TBuf<>]] queue; const LocalTensor<half> tile; queue.FreeTensor(tile);",
    _QUEUE.format(1) + " queue.[[AllocTensor|DeQue]](tile);",
    _QUEUE.format(1) + " queue.EnQue<TPosition::GM, TPosition::[[GM|A1]]>(tile);",
    _QUEUE.format(0)
    + " queue.[[AllocTensor<half>|DeQue<half>|HasTensorInQue|VacantInQue|HasIdleBuffer|FreeAllEvent]]();",
    "TBufPool<TPosition::A2> pool;",
    "LocalMemAllocator<> memory; memory.Alloc<TPosition::A1, half>(16);",
    "TQueSync<PIPE_V, PIPE_V> sync; sync.SetFlag(0);",
    "const auto out = gz<half>(); out.SetValue(0, 1);",
    "__gm__ half* start = gz<half>().GetPhyAddr();",
]
"""Neither AscendC compiles these."""

REFUSED = {
    "Transpose(z<half>(), x<half>(), w<uint8_t>(), {1, 1, 16, 16, TransposeType::TRANSPOSE_ND2ND_B16});": "vector",
    "DataCopy(z<half>(), gx<half>(), Nd2NzParams(1, 16, 16, 0, 16, 16, 1, 0));": "vector",
    "DataCopy(l1z<half>(), x<half>(), 16);": "vector",
    "TQue<TPosition::TSCM, 1> queue; GetTPipePtr()->InitBuffer(queue, 1, 32);": "vector",
    "Compare(z<uint8_t>(), x<int32_t>(), x<int32_t>(), CMPMODE::LT, 64);": "vector",
    f"Select<half, {_SCALAR_MODE}>(z<half>(), x<half>(), x<half>(), 1, binary());": "vector",
    "Mmad(l0c<float>(), l0a<half>(), l0b<half>(), l0c<float>(), {16, 16, 16, 0, false, false});": "cube",
    "LoadData(l0a<half>(), l1x<half>(), LoadData2DParamsV2(0, 0, 1, 1, 1, 1, false, 0));": "cube",
    "Fixpipe<float, float, CFG_COLUMN_MAJOR>(gz<float>(), l0c<float>(), {16, 16, 16, 32, false});": "cube",
}
"""Our subset stops at these, by design, as docs/ascendc.md lists. The values are the cores."""
