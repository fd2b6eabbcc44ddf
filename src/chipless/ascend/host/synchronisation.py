"""The statements that `advise=True` tries to do without."""

from chipless.ascend import rules
from chipless.verify.advice import Vocabulary

_BARRIER = r"pipe_barrier\({0}\);|(?:AscendC::)?PipeBarrier<{0}>\(\);"

VOCABULARY = Vocabulary(
    rules.SPARE_SYNC,
    _BARRIER.format(r"[\w:]+") + r"|(?:AscendC::)?SyncAll(?:<\w*>)?\(\);",
    rules.WIDE_SYNC,
    _BARRIER.format(r"(?:\w+::)?PIPE_ALL"),
    {
        r"set_flag\((.*)\);": r"wait_flag\((.*)\);",
        r"(?:AscendC::)?SetFlag<(.*)>\((.*)\);": r"(?:AscendC::)?WaitFlag<(.*)>\((.*)\);",
    },
)
