"""The cache syncs and waits that `--fix` tries. Only the program can name its buffers, so they quote its calls."""

from chipless.report.cures import ARGUMENT, Cure, Quote, Rewrite, Where, inserting
from chipless.runtime.host_lines import HostCall

_CALL_OF = r"^[ \t]*(?P<call>[\w.]*(?:(?i:{0})\w*\(|(?i:ioctl)\(.*(?:{1})).*\);?)\s*$"
_OWN = "(?!.*(?:TO|FROM)_DEVICE)" + _CALL_OF.format("sync|(?<!f)flush|fini_bo|prep_bo", "SYNC|FINI_BO|PREP_BO")
_OWN_WAIT = _CALL_OF.format("poll|select|wait|prep", "PREP_BO")
_FENCED = r"(?P<job>\w+(?:\.|->))flags\b[^;\n]*FENCE_OUT"
_OUTPUTS = r"\bout_bo_handles\s*=(?:\s*\(\w+\)|\s*\w+_cast<\w+>\()*\s*"
_HANDLES = {"{handle}": rf"{_OUTPUTS}&(?P<handle>[\w.>\[\]-]+)", "{handle}[0]": rf"{_OUTPUTS}(?P<handle>\w+)\)?[;,]"}
_ROCKET = rf"(?P<ioctl>\w+\({ARGUMENT},)\s*DRM_IOCTL_ROCKET_SUBMIT"
_NONBLOCK = r"[\w.]*JOB_NONBLOCK\b"
_EITHER_WAY = r"^\s*{0}(?P<start>\w.*[(,].*?)(?:TO|FROM)_DEVICE(?P<end>.*\);?)\s*$"
_BOUND = rf"\brknn_set_io_mem\s*\({{0}}(?P<memory>{ARGUMENT},{ARGUMENT}),"


def sync_before(call: HostCall, direction: str) -> list[Cure]:
    """`direction` is "TO" before a submit, and "FROM" before the CPU reads."""
    flipped = f"{{start}}{direction}_DEVICE{{end}}"
    bound = f"rknn_mem_sync({{memory}}, RKNN_MEMORY_SYNC_{direction}_DEVICE);"
    # The buffer's name is only a hint of what to try first.
    hint = "(?=.*(?i:out|dst|result))" if direction == "FROM" else ""
    spellings = [(flipped, _EITHER_WAY.format(hint)), (bound, _BOUND.format(hint)), ("{call}", _OWN)]
    spellings += [(flipped, _EITHER_WAY.format("")), (bound, _BOUND.format(""))]
    wheres = (Where.BEFORE,) if direction == "TO" else (Where.BEFORE_LOOP, Where.BEFORE)
    return [
        cure for code, pattern in spellings for cure in inserting(code, call.lines, *wheres, quotes=(Quote(pattern),))
    ]


class JobWaits:
    """For a job that the host has not waited for. The last resort is a submit that waits by itself."""

    def between(self, earlier: HostCall, later: HostCall, *, by_host: bool, recorded: HostCall | None) -> list[Cure]:
        spellings = {"{call}": [Quote(_OWN_WAIT)]}
        if any(line.file.suffix == ".py" for line in later.lines):
            spellings["select.select([{job}fence_fd], [], [])"] = [Quote(_FENCED), Quote(r"^import .*\bselect\b")]
        else:
            spellings |= {
                "rknn_wait({run});": [Quote(rf"\brknn_run\((?P<run>{ARGUMENT},\s*&\w+)\)")],
                "struct pollfd fence = {{{job}fence_fd, POLLIN, 0}};\npoll(&fence, 1, -1);": [Quote(_FENCED)],
            }
            for handle, pattern in _HANDLES.items():
                prepare = "struct drm_rocket_prep_bo prep = {{.handle = " + handle + ", .timeout_ns = INT64_MAX}};\n"
                spellings[prepare + "{ioctl} DRM_IOCTL_ROCKET_PREP_BO, &prep);"] = [Quote(pattern), Quote(_ROCKET)]
        waits = [
            cure
            for code, quotes in spellings.items()
            for cure in inserting(code, later.lines, Where.BEFORE_FOR_ALL, apart_from=earlier.lines, quotes=(*quotes,))
        ]
        return [*waits, (Rewrite(rf"\s*\|\s*{_NONBLOCK}|{_NONBLOCK}\s*\|\s*", "", earlier.lines),)]
