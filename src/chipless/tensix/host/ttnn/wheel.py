"""Checks an installed ttnn wheel, and sets up what it needs to run with no card. The installation is only read."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from chipless.report import Error
from chipless.runtime import protocol
from chipless.toolchain import cache, native

RELEASES = ("0.80", "0.81")
"""Those that have been tried. The calls that reach a kernel change from one to the next."""

_FLAGS = "flags.json"
_STAND_IN = Path(__file__).with_name("stand_in.cpp")
_LIBRARY = Path("build", "lib", "libtt_metal.so")
_COMPILER = Path("runtime", "sfpi", "compiler", "bin", "riscv-tt-elf-g++")

_METAL, _CORE = "_ZNK?2tt8tt_metal", "RKNS_7xy_pairE"
_PROGRAM, _DEVICE = f"{_METAL}6detail11ProgramImpl", "PK?NS0_7IDeviceE"
_QUEUE, _MESH = f"{_METAL}11distributed18SDMeshCommandQueue", "RKNS1_10MeshBufferERKNS1_14MeshCoordinateE"
_BUFFERS, _REGION = f"{_METAL}(?:6detail|13slow_dispatch)", "RKSt8optionalINS0_12BufferRegionEE.*"
_READ = f"{_METAL}11distributed16MeshCommandQueue19enqueue_read_tensorERKNS0_10MeshTensorE"
_VISITOR, _STRING = "St8functionIFvRK", "NSt7__cxx1112basic_string"

# Patterns of mangled names. Each spells out the parameters that stand_in.cpp relies on.
_REQUIRED = {
    "jit_build": f"{_METAL}13JitBuildState5buildE.*",
    "read_compute_binaries": f"{_METAL}13ComputeKernel13read_binariesE.*",
    "read_data_movement_binaries": f"{_METAL}18DataMovementKernel13read_binariesE.*",
    "place_binaries": rf"{_METAL}16program_dispatch20finalize_kernel_binsE{_DEVICE}jRKSt13unordered_map.*EjRjS\w+_",
    "allocate_buffer": f"{_METAL}13AllocatorImpl15allocate_bufferEPNS0_6BufferE",
    "deallocate_buffer": f"{_METAL}13AllocatorImpl17deallocate_bufferEPNS0_6BufferE",
    "num_banks": f"{_METAL}13AllocatorImpl13get_num_banksERKNS0_10BufferTypeE",
    "core_of_bank": f"{_METAL}13AllocatorImpl29get_logical_core_from_bank_idEj",
    "grid_size": f"{_METAL}11distributed10MeshDevice30compute_with_storage_grid_sizeEv",
    "worker_core": f"{_METAL}11distributed10MeshDevice29worker_core_from_logical_coreE{_CORE}",
    "num_devices": f"{_METAL}11distributed10MeshDevice11num_devicesEv",
    "buffer_address": f"{_METAL}6Buffer7addressEv",
    "buffer_bank_bytes": f"{_METAL}6Buffer21aligned_size_per_bankEv",
    "buffer_device": f"{_METAL}6Buffer6deviceEv",
    "buffer_is_dram": f"{_METAL}6Buffer7is_dramEv",
    "buffer_layout": f"{_METAL}6Buffer13buffer_layoutEv",
    "buffer_pages": f"{_METAL}6Buffer9num_pagesEv",
    "buffer_pitch": f"{_METAL}6Buffer17aligned_page_sizeEv",
    "buffer_size": f"{_METAL}6Buffer4sizeEv",
    "device_buffer": f"{_METAL}11distributed10MeshBuffer17get_device_bufferERKNS1_14MeshCoordinateE",
    "write_shard": f"{_QUEUE}21write_shard_to_deviceE{_MESH}PKv{_REGION}",
    "read_shard": f"{_QUEUE}22read_shard_from_deviceE{_MESH}PvSt10shared_ptr.*PinnedMemoryEE{_REGION}",
    "write_to_buffer": rf"{_BUFFERS}13WriteToBufferERNS0_6BufferESt4spanIKhLm\d+EE",
    "read_from_buffer": f"{_BUFFERS}14ReadFromBufferERNS0_6BufferEPh",
    "read_tensor": f"{_READ}b",
    "read_into_tensor": f"{_READ}RNS0_10HostTensorEb",
    "logical_shape": f"{_METAL}10MeshTensor13logical_shapeEv",
    "padded_shape": f"{_METAL}10MeshTensor12padded_shapeEv",
    "tensor_layout": f"{_METAL}10MeshTensor6layoutEv",
    "shape_view": f"{_METAL}9ShapeBase4viewEv",
    "write_dram": "_ZNK2tt7Cluster14write_dram_vecEPKvjiim.*",
    "read_dram": "_ZNK2tt7Cluster13read_dram_vecEPvjiim",
    "write_core": "_ZNK2tt7Cluster10write_coreEPKvjNS_8cxy_pairEm.*",
    "read_core": "_ZNK2tt7Cluster9read_coreEPvjNS_8cxy_pairEm",
    "track_program": f"{_METAL}12GraphTracker13track_programEPNS0_7ProgramE{_DEVICE}",
    "hook_program": f"{_METAL}12GraphTracker12hook_programEPNS0_7ProgramE",
    "compile": f"{_PROGRAM}7compileE{_DEVICE}b",
    "allocate_circular_buffers": f"{_PROGRAM}25allocate_circular_buffersE{_DEVICE}",
    "validate_circular_buffers": f"{_PROGRAM}31validate_circular_buffer_regionE{_DEVICE}",
    "finalize_dataflow_buffers": f"{_PROGRAM}32finalize_dataflow_buffer_configsEv",
    "allocate_dataflow_buffers": f"{_PROGRAM}25allocate_dataflow_buffersE{_DEVICE}",
    "validate_dataflow_buffers": f"{_PROGRAM}31validate_dataflow_buffer_regionE{_DEVICE}",
    "circular_buffers": f"{_PROGRAM}24circular_buffers_on_coreE{_CORE}",
    "dataflow_buffers": f"{_PROGRAM}24dataflow_buffers_on_coreE{_CORE}",
    "serialize_dataflow_buffers": rf"{_METAL}.*29serialize_dfb_config_for_coreE{_CORE}RKSt6vector.*St4spanIhLm\d+EE",
    "semaphores": f"{_PROGRAM}18semaphores_on_coreE{_CORE}NS_8CoreTypeE",
    "init_semaphores": f"{_PROGRAM}15init_semaphoresERKNS0_7IDeviceE{_CORE}j",
    "semaphore_offset": f"{_METAL}9Semaphore6offsetEv",
    "ring_uses_index": f"{_METAL}18CircularBufferImpl17uses_buffer_indexEj",
    "ring_address": f"{_METAL}18CircularBufferImpl7addressEv",
    "ring_pages": f"{_METAL}18CircularBufferImpl9num_pagesEj",
    "ring_page_size": f"{_METAL}18CircularBufferImpl9page_sizeEj",
    "kernels": f"{_PROGRAM}11get_kernelsEj",
    "num_kernels": f"{_PROGRAM}11num_kernelsEv",
    "compute_kernel": "_ZTVN2tt8tt_metal13ComputeKernelE",
    "data_movement_kernel": "_ZTVN2tt8tt_metal18DataMovementKernelE",
    "core_type": f"{_METAL}6Kernel20get_kernel_core_typeEv",
    "processor_type": f"{_METAL}18DataMovementKernel25get_kernel_processor_typeEi",
    "kernel_folder": f"{_METAL}6Kernel20get_full_kernel_nameB5cxx11Ev",
    "kernel_is_on_core": f"{_METAL}6Kernel18is_on_logical_coreE{_CORE}",
    "compile_args": f"{_METAL}6Kernel25process_compile_time_argsE{_VISITOR}St6vectorIj.*",
    "named_args": f"{_METAL}6Kernel31process_named_compile_time_argsE{_VISITOR}St13unordered_mapI{_STRING}.*",
    "compute_defines": f"{_METAL}13ComputeKernel15process_definesE{_VISITOR}{_STRING}.*",
    "data_movement_defines": f"{_METAL}18DataMovementKernel15process_definesE{_VISITOR}{_STRING}.*",
    "common_args": f"{_METAL}6Kernel24common_runtime_args_dataEv",
    "own_args": f"{_METAL}6Kernel17runtime_args_dataE{_CORE}",
}
_OPTIONAL = {
    "include_paths": f"{_METAL}6Kernel21process_include_pathsERK{_VISITOR}{_STRING}.*",
    "reserve_argument_buffers": f"{_PROGRAM}27reserve_runtime_arg_buffersEv",
    "allocate_scratchpads": f"{_PROGRAM}20allocate_scratchpadsE{_DEVICE}",
}


class Card(NamedTuple):
    """What tt-metal's mock cluster is told. The board's type is in its ID."""

    architecture: str
    board: str
    board_id: int
    harvesting: dict[str, int]


# Slow dispatch keeps no cores for itself. So these lack the row or the column that a card's fast dispatch would take.
CARDS = {
    "wormhole": Card("wormhole_b0", "n150", 0x18 << 36, {"harvest_mask": 0b11 << 8}),
    "blackhole": Card(
        "blackhole",
        "p150",
        0x41 << 36,
        {"harvest_mask": 1, "dram_harvesting_mask": 0, "eth_harvesting_mask": 0x120, "pcie_harvesting_mask": 2},
    ),
}


def stand_in(package: Path, version: str) -> Path:
    """The library that is loaded before the wheel's own."""
    if not version.startswith(tuple(f"{release}." for release in RELEASES)):
        raise Error(
            f"chipless does not understand ttnn {version}. It runs releases {' and '.join(RELEASES)}: "
            f"pip install 'ttnn=={RELEASES[-1]}.*'"
        )
    if not (library := package / _LIBRARY).is_file():
        raise Error(f"chipless runs ttnn only as its wheel lays it out, and there is no {library}")

    def write(folder: Path) -> list[Path]:
        (folder / _FLAGS).write_text(json.dumps(_symbol_flags(library, version)))
        return []

    # The library is too large to read in each run.
    identity = (status := library.stat()).st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    symbols = cache.cached(("ttnn symbols", library, identity, _REQUIRED, _OPTIONAL), write) / _FLAGS
    flags = [f'-DLIBRARY="{_LIBRARY.name}"', *json.loads(symbols.read_text())]
    return native.library(_STAND_IN, flags=[*flags, f"-I{protocol.INCLUDE}", "-fvisibility=hidden", "-funwind-tables"])


def _symbol_flags(library: Path, version: str) -> list[str]:
    exported, flags = _exports(library), []
    for name, pattern in (_REQUIRED | _OPTIONAL).items():
        # Where a function has moved, its old name only calls the new one.
        found = max(re.findall(f"\0({pattern})(?=\0)".replace(".*", "[^\0]*"), exported), key=len, default="")
        if not found and name in _REQUIRED:
            raise Error(f"chipless does not understand this build of ttnn {version}: it lacks a function for {name}")
        flags.append(f'-DSYMBOL_{name}="{found}"')
    return flags


def environment(root: Path, chip: str, folder: Path) -> dict[str, str]:
    """Fills an empty folder. tt-metal insists on a compiler beside its sources, so it gets a root made of links."""
    ours = folder / "root"
    (ours / _COMPILER).parent.mkdir(parents=True)
    for entry in (*root.iterdir(), *(root / _COMPILER.parts[0]).glob("*")):
        if not (link := ours / entry.relative_to(root)).exists():
            link.symlink_to(entry)
    wanted = re.search(r"sfpi_version='?([\w.-]+)", (root / "tt_metal" / "sfpi-version").read_text())
    (ours / _COMPILER).write_text(f"#!/bin/sh\necho 'riscv-tt-elf-g++ (tenstorrent/sfpi:{wanted and wanted[1]})'\n")
    (ours / _COMPILER).chmod(0o755)
    (cluster := folder / "cluster.yaml").write_text(_cluster(CARDS[chip]))
    return {
        "TT_METAL_RUNTIME_ROOT": str(ours),
        "TT_METAL_CACHE": str(folder / "cache"),  # In the user's own cache, kernels would seem to have been built.
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(cluster),
        "TT_METAL_SLOW_DISPATCH_MODE": "1",
        "TT_METAL_INSPECTOR": "0",  # It would listen on a port, and has nothing to inspect.
    }


def _exports(library: Path) -> str:
    from elftools.elf.elffile import ELFFile  # Slow to load, and most runs have no use for it.

    with library.open("rb") as file:
        names = ELFFile(file).get_section_by_name(".dynstr")
        return bytes(names.data()).decode("latin-1") if names else ""


def _cluster(card: Card) -> str:
    harvesting = json.dumps({"noc_translation": True, **card.harvesting})
    return (
        f"arch: {{0: {card.architecture}}}\nchips: {{0: [0, 0, 0, 0]}}\nchip_unique_ids: {{0: {card.board_id}}}\n"
        f"ethernet_connections: []\nchips_with_mmio: [{{0: 0}}]\nharvesting: {{0: {harvesting}}}\n"
        f"boards:\n  - [{{board_id: {card.board_id}}}, {{board_type: {card.board}}}, {{chips: [0]}}]\n"
    )
