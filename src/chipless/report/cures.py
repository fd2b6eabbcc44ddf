"""The edits that may cure a finding, in terms that need no knowledge of the source's layout."""

from collections.abc import Sequence
from enum import Enum, IntEnum, auto
from pathlib import Path
from typing import NamedTuple, TypeAlias

Stack: TypeAlias = Sequence[tuple[Path, int]]
"""The author's lines that lead to a call, innermost first."""


class Where(Enum):
    """Each may stand for several places, which are tried from the nearest on."""

    BEFORE = auto()
    AFTER = auto()
    BEFORE_FOR_ALL = auto()
    """Outside conditions, where every thread comes. Failing that inside them, since all may take them alike."""
    AFTER_FOR_ALL = auto()
    EARLIER = auto()
    """As early in the block as its names allow, or else before any statement from there on."""
    LATER = auto()
    NEXT = auto()
    """Before one of the next few statements of the function that have the insertion's landmark."""
    BEFORE_LOOP = auto()
    AFTER_LOOP = auto()
    BLOCK_END = auto()
    KERNEL_START = auto()
    KERNEL_END = auto()
    IDLE_TWIN = auto()
    """In a function that has the same parameters as the statement's, and does nothing."""


class Order(IntEnum):
    """The order that new code enforces. The later in this list, the more it takes to trust its numbers."""

    OF_THE_PROGRAM = auto()
    """That in which one thread issues its work. With no race left, the numbers can only be the right ones."""
    UNKNOWN = auto()
    GUESSED = auto()
    """One of two that the model cannot tell apart. The faulty run may have taken the same one by chance."""


class Like(NamedTuple):
    """A call of the author's, whose spelling new code takes over."""

    name: str
    """A regular expression for the end of its name."""
    at: Stack = ()
    """By default, where the new code goes."""
    swap: tuple[str, str] = ("", "")
    """A word of the name, and the one that {name} has in its place. It keeps a capital."""


class Quote(NamedTuple):
    """Pieces of the author's text that new code repeats. Each match of the pattern is tried."""

    pattern: str
    """A regular expression with a named group for each piece."""
    at: Stack | None = None
    """The statements to look in. By default, the whole file that the new code goes into."""


class Insertion(NamedTuple):
    code: str
    """With a line for each statement. Given `like`, it may hold {0}, {1} and so on for that call's arguments, {args}
    for them all, {template} for its template arguments and {prefix} for what comes before its name."""
    where: Where
    at: Stack
    like: Like | None = None
    apart_from: Stack = ()
    """What it must separate `at` from. It is first tried outside every loop that does not hold that too."""
    quotes: tuple[Quote, ...] = ()
    """The code holds each of their groups by its name, as in {stream}."""
    otherwise: str = ""
    """The code for a place where `like` gives none, or gives names that are out of scope."""
    order: Order = Order.UNKNOWN
    landmark: str = ""
    """A regular expression, for Where.NEXT."""


class Move(NamedTuple):
    statement: Stack
    where: Where
    at: Stack


class Removal(NamedTuple):
    statement: Stack


class Rewrite(NamedTuple):
    """One match of a pattern gives way to a text. The last match before `at` in its file is tried first."""

    pattern: str
    text: str
    at: Stack


ASSEMBLY = (".s", ".S", ".inc")
"""The suffixes of files that have an instruction on each line."""

ARGUMENT = r"(?:[^(),;]|\((?:[^()]|\([^()]*\))*\))+?"
"""A regular expression for one argument of a call."""

Change: TypeAlias = Insertion | Move | Removal | Rewrite
Cure: TypeAlias = tuple[Change, ...]


def inserting(
    code: str,
    at: Stack,
    *wheres: Where,
    like: Like | None = None,
    apart_from: Stack = (),
    quotes: tuple[Quote, ...] = (),
) -> list[Cure]:
    """One cure for each place."""
    return [(Insertion(code, where, at, like, apart_from, quotes),) for where in wheres]
