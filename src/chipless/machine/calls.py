"""A target's table of instructions. A function's signature gives its C++ declaration and decodes its arguments."""

import functools
import inspect
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Protocol, TypeVar, cast, get_args

from chipless.machine.faults import Fault
from chipless.toolchain.lines import Site
from chipless.toolchain.threads import Program, Request
from chipless.toolchain.values import Opcode, Value

Action = TypeVar("Action", bound=Callable[..., Any])

_CALLS_REMEMBERED, _CALLS_THAT_LAST = 1 << 16, 1 << 12


class Converter(Protocol):
    """The second part of each parameter's `Annotated` type."""

    def convert(self, role: str, value: Value) -> tuple[Any, Fault | None]:
        """The argument and any complaint about it. Raises Fault if the instruction cannot run."""


class Operand:
    """Data rather than configuration. It keeps its C++ type, and may be undefined without harm."""

    def convert(self, role: str, value: Value) -> tuple[Value, None]:
        return value, None


Scalar = Annotated[Value, Operand()]


@dataclass(frozen=True)
class Form:
    """One overload of an instruction. With no unit, it runs as it is issued."""

    action: Callable[..., Any]
    unit: Any
    parameters: tuple[tuple[str, Converter], ...]
    required: int
    result: str


class Call(NamedTuple):
    """A request, ready to run as `action(step, *arguments)`."""

    name: str
    site: Site
    new_frames: int
    unit: Any
    action: Callable[..., Any]
    arguments: tuple[Any, ...]
    complaints: tuple[Fault, ...] = ()


class InstructionSet:
    def __init__(self, unsupported: Callable[[str], Fault], undefined: Callable[[Any, int, str], Fault]) -> None:
        """`undefined(step, origin, parameter)` is the fault for a never-written value that is not an `Operand`."""
        self.forms: dict[str, list[Form]] = {}
        """By name. An instruction that is declared but not modelled has no form."""
        self._runtime_requests: dict[int, tuple[str, Form]] = {}
        self._unsupported = unsupported
        self._undefined = undefined

    def instruction(self, unit: Any, *names: str) -> Callable[[Action], Action]:
        """Register a function under its own name, or the names given. Overloads differ in their argument count."""

        def register(action: Action) -> Action:
            for name in names or [action.__name__]:
                self.forms.setdefault(name, []).append(_form(action, unit))
            return action

        return register

    def runtime_request(self, opcode: Opcode, name: str, unit: Any = None) -> Callable[[Action], Action]:
        """Register what happens for a request that the toolchain makes, such as a load."""

        def register(action: Action) -> Action:
            self._runtime_requests[opcode] = (name, _form(action, unit))
            return action

        return register

    def declarations(self) -> Iterator[str]:
        """C++, in terms of a macro in chipless/device.h."""
        for opcode, name in self._names.items():
            result = self.forms[name][0].result if self.forms[name] else "uint64_t"
            yield f"CHIPLESS_INSTRUCTION({result}, {name}, {opcode})"

    def decode(self, request: Request) -> Call:
        """A request that cannot run becomes a call that raises its fault, so that it is reported in its turn."""
        opcode, values, site, new_frames = request
        name, runtime_form = self._runtime_requests.get(opcode) or (self._names[opcode], None)
        unset = None
        try:
            form = runtime_form or self._overload(name, len(values))
            arguments, complaints = [], []
            for (parameter, converter), value in zip(form.parameters, values, strict=False):
                role = f"the {parameter} of {name}"
                if value.unset_bytes and hasattr(converter, "if_unset"):
                    unset = value.origin, role
                    arguments.append(converter.if_unset)
                    continue
                if value.unset_bytes and not isinstance(converter, Operand):
                    return Call(name, site, new_frames, None, self._decide_on_unset, (value.origin, role))
                argument, complaint = converter.convert(role, value)
                arguments.append(argument)
                complaints += [complaint] if complaint else []
        except Fault as fault:
            return Call(name, site, new_frames, None, _raise, (fault,))
        action = functools.partial(self._report_unset, *unset, form.action) if unset else form.action
        return Call(name, site, new_frames, form.unit, action, tuple(arguments), tuple(complaints))

    @functools.cached_property
    def _names(self) -> dict[int, str]:
        """An opcode depends on the name alone, so that a built program outlives additions to the table."""
        names = {zlib.crc32(name.encode()) + max(Opcode) + 1: name for name in sorted(self.forms)}
        assert len(names) == len(self.forms)
        return names

    def _overload(self, name: str, count: int) -> Form:
        forms = self.forms[name]
        if not forms:
            raise self._unsupported(name)
        for form in forms:
            if form.required <= count <= len(form.parameters):
                return form
        fault = self._unsupported(f"{name} with {count} arguments")
        known = " or ".join(f"({', '.join(parameter for parameter, _ in form.parameters)})" for form in forms)
        fault.fix = f"check the arguments. The model knows {name}{known}."
        raise fault

    def _report_unset(self, origin: int, role: str, action: Callable[..., Any], step: Any, *arguments: Any) -> Any:
        """For a parameter whose type says what to go on with."""
        step.warn(self._undefined(step, origin, role))
        return action(step, *arguments)

    def _decide_on_unset(self, step: Any, origin: int, role: str) -> None:
        raise self._undefined(step, origin, role)


class Decoder(dict[bytes, Call]):
    """The calls that a program's records stand for. Loops and cores repeat them, so each is decoded once."""

    def __init__(self, instructions: InstructionSet, program: Program) -> None:
        self.program = program
        self._instructions = instructions

    def __missing__(self, record: bytes) -> Call:
        if len(self) >= _CALLS_REMEMBERED:
            self.clear()
        lasting = self.program.decoded
        if (call := lasting.get(record)) is None:
            call = self._instructions.decode(request := self.program.decode(record))
            if len(lasting) < _CALLS_THAT_LAST and not any(value.origin for value in request.arguments):
                lasting[record] = call
        self[record] = call
        return cast(Call, call)


def _form(action: Callable[..., Any], unit: Any) -> Form:
    signature = inspect.signature(action)
    _, *parameters = signature.parameters.values()
    result = signature.return_annotation
    return Form(
        action,
        unit,
        tuple((parameter.name, get_args(parameter.annotation)[1]) for parameter in parameters),
        sum(parameter.default is parameter.empty for parameter in parameters),
        "int64_t" if result is int else "uint64_t" if int in get_args(result) else "void",
    )


def _raise(step: Any, fault: Fault) -> None:
    raise fault
