"""What the maker's build of an operator adds to its kernel: the tiling key and struct, the workspace and the flags.

An operator's folder has the kernel in op_kernel, and the host's code in op_host.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from chipless.ascend.chips import GM
from chipless.ascend.host import dialect, tiling_definitions
from chipless.ascend.host.address_spaces import ATTRIBUTES
from chipless.ascend.host.tiling_definitions import Definitions

NO_KEY = "0x0000000000000000UL"
"""TILING_KEY_VAR where none is given. It is 0, as in the maker's build, but stands out in the text."""
MACROS = ("TILING_KEY_VAR", "DTYPE_", "ORIG_DTYPE_", "FORMAT_")
"""How the names start that the build defines."""
STRUCTS_GO_HERE = "using chipless_tiling_structs = void;"

_DEFAULT_STRUCT = "the_struct_given_to_REGISTER_TILING_DEFAULT"
_REGISTERED = re.compile(r'::chipless::Registers<([^;]*?)>::(?:as_default|for_key\(\s*"([^;]*)"\s*\))')
_DEFINED = re.compile(
    r"(?:struct|class)\s+(?:alignas\s*\(\w+\)\s*|__attribute__\s*\(\([\w ,()]*\)\)\s*)*(\w+)\s*(?:final\s*)?[{:]"
)
_KEY_TEST = re.compile(rf"{NO_KEY} == \(\(*([^()]*)\)")
_AUTO_SYNC = re.compile(r"--cce-auto-sync(?:=(\w+))?")
_COMPILE_OPTIONS = re.compile(r"add_ops_compile_options\s*\(([^)]*)")
_MACRO = re.compile(r"\s-D(\w+)(=\w+)?(?!\S)")
_USES_WORKSPACE = re.compile(r"Get(?<!\wGet)(?:UserWorkspace|SysWorkSpacePtr)\b")
_DATA_TYPES = {
    **{
        "float": "FLOAT",
        "half": "FLOAT16",
        "bfloat16_t": "BF16",
        "double": "DOUBLE",
        "bool": "BOOL",
        "int4b_t": "INT4",
    },
    **{f"{sign}int{bits}_t": f"{sign}int{bits}".upper() for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def folder_of(source: Path) -> Path | None:
    return next((each.parent for each in source.parents[:3] if each.name == "op_kernel"), None)


def definitions(source: Path) -> Definitions:
    folder = folder_of(source)
    patterns = ("op_host/**/*.h", "op_host/**/*.hpp", "op_host/**/*.cpp", "op_kernel/*tiling*.h")
    files = [path for pattern in patterns for path in folder.glob(pattern)] if folder else []
    headers = [path for path in files if path.suffix != ".cpp" or b"TILING_DATA_" in path.read_bytes()]
    # Those of later chips lie in folders of their own, so the outermost have the last word.
    return tiling_definitions.read(sorted(headers, key=lambda path: (-len(path.parts), path)))


def auto_sync(source: Path) -> bool | None:
    """What the operator's build files say, if they agree."""
    said = {value not in ("off", "false") for text in _build_files(source) for value in _AUTO_SYNC.findall(text)}
    return said.pop() if len(said) == 1 else None


def build_macros(source: Path) -> dict[str, str]:
    """Those that the operator's build files define, for every chip alike."""
    calls = [dict(_MACRO.findall(call)) for text in _build_files(source) for call in _COMPILE_OPTIONS.findall(text)]
    agreed = {name: text for name, text in calls[0].items() if all(c.get(name) == text for c in calls)} if calls else {}
    return {name: text.removeprefix("=") or "1" for name, text in agreed.items()}


def _build_files(source: Path) -> list[str]:
    folder = folder_of(source)
    files = [*folder.glob("CMakeLists.txt"), *folder.glob("op_*/CMakeLists.txt")] if folder else []
    return [re.sub("#.*", "", file.read_text("latin-1")) for file in files]


def type_macros(defines: Mapping[str, str]) -> dict[str, str]:
    """With DTYPE_X come ORIG_DTYPE_X and FORMAT_X, which #if would otherwise take for 0."""
    given = {name[6:]: _DATA_TYPES.get(text) for name, text in defines.items() if name.startswith("DTYPE_")}
    macros = {f"ORIG_DTYPE_{name}": f"DT_{kind}" for name, kind in given.items() if kind}
    return macros | {f"FORMAT_{name}": "FORMAT_ND" for name in given}


def untold_keys(own_text: str, given: str | None) -> list[str]:
    """The keys that the kernel tests, if its own is not among them, and no other branch could take that."""
    if given is None:
        keys = list(dict.fromkeys(key.strip() for key in _KEY_TEST.findall(own_text)))
        return [] if any(re.fullmatch(r"0+[uUlL]*", key) for key in keys) else keys
    key = rf"\b{re.escape(given)}\b"
    tested = [each.strip() for each in re.findall(rf"\({key} == \(\(*([^()]*)\)", own_text)]
    numbers = set(map(dialect.integer, tested))
    other_uses = rf"\belse\b(?!\s*if\b)|!\s*\({key}|{key}\s*(?:[<>%/&]|!=)"
    if None in numbers or dialect.integer(given) in {*numbers, None} or re.search(other_uses, own_text):
        return []
    return list(dict.fromkeys(tested))


def with_tiling_structs(
    text: str, headers: list[str], source: Path, host: Definitions, defines: Mapping[str, str]
) -> str:
    registered = _REGISTERED.findall(text)
    default = next((name for name, condition in registered if not condition), None) or _registered(
        source, host, defines
    )
    named = set(re.findall(r"\w+", text) if host.structs else ()) | ({default} if _DEFAULT_STRUCT in text else set())
    defined = {name for each in (text, *headers) for name in _DEFINED.findall(each)} if host.structs else set()
    missing = {name: fields for name, fields in host.structs.items() if name not in defined}
    text = text.replace(STRUCTS_GO_HERE, tiling_definitions.to_cpp(missing, filter(named.__contains__, missing)), 1)
    for name, condition in reversed(registered):
        if condition and default:
            default = f"std::conditional_t<bool({_expanded(condition, defines)}), {name}, {default}>"
    return text.replace(_DEFAULT_STRUCT, " ".join(default.split())) if default else text


def with_workspaces(text: str) -> str:
    """A kernel is given the user's part of its workspace, which follows the system's."""
    if not _USES_WORKSPACE.search(text):
        return text
    insertions = []
    for kernel in dialect.kernels(text):
        marked = re.findall(
            r'annotate\("workspace"\)[^,]*?(\w+)\s*[,)]\s*(?![,)])', text[kernel.span.start : kernel.body + 1]
        )
        names = marked or [name for name in kernel.parameter_names if "workspace" in name.lower()]
        if names:
            pointer, name = f"{ATTRIBUTES[GM.number]} uint8_t*", names[-1]
            system = f"AscendC::SetSysWorkspaceForce(({pointer})ascendc_system_workspace(({pointer}){name}));"
            user = f"if ({name}) const_cast<std::remove_const_t<decltype({name})>&>({name}) ="
            insertions.append(
                (kernel.body + 1, f"{system} {user} (decltype({name}))AscendC::GetUserWorkspace(nullptr);")
            )
    return dialect.insert(text, insertions)


def _registered(source: Path, host: Definitions, defines: Mapping[str, str]) -> str | None:
    """A struct that only lies inside another is registered too, under its own name with Op added."""
    key = dialect.integer(defines.get("TILING_KEY_VAR", "0"))
    keyed = [struct for name, struct in host.registered.items() if name.endswith(f"_{key}")]
    plain = {name: struct for name, struct in host.registered.items() if not re.search(rf"_\d+$|^{struct}Op$", name)}
    own = [struct for name, struct in plain.items() if name.lower() == source.stem.replace("_", "").lower()]
    only = [*{*plain.values()}] if len({*plain.values()}) == 1 else []
    return next(iter(keyed or own or only), None)


def _expanded(condition: str, defines: Mapping[str, str]) -> str:
    known = {"TILING_KEY_VAR": NO_KEY, **defines}
    return re.sub(r"\w+", lambda name: known.get(name[0], name[0]), condition)
