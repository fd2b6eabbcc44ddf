"""The table of intrinsics. A function's signature gives its C++ declaration and the decoding of its arguments."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, get_args

from chipless.ascend.chips import Pipe
from chipless.ascend.diagnosis.faults import uninitialized_decision
from chipless.ascend.instructions.parameters import Converter, Operand
from chipless.ascend.step import Fault, Step, unsupported
from chipless.toolchain.lines import Site
from chipless.toolchain.threads import Request
from chipless.toolchain.values import Opcode, Value

Action = TypeVar("Action", bound=Callable[..., Any])


@dataclass(frozen=True)
class Form:
    """One overload of an intrinsic. With no pipe, the scalar unit runs it as it is issued."""

    action: Callable[..., Any]
    pipe: Pipe | None
    parameters: tuple[tuple[str, Converter], ...]
    required: int
    result: str


class Call(NamedTuple):
    """A request, ready to run as `action(step, *arguments)`."""

    name: str
    site: Site
    pipe: Pipe | None
    action: Callable[..., Any]
    arguments: tuple[Any, ...]
    complaints: tuple[Fault, ...] = ()


FORMS: dict[str, list[Form]] = {}
"""By intrinsic. One that is declared but not modelled has no form."""

RUNTIME_REQUESTS: dict[int, tuple[str, Form]] = {}


def instruction(pipe: Pipe | None, *names: str) -> Callable[[Action], Action]:
    """Register a function under its own name, or under the names given. Overloads differ in their argument count."""

    def register(action: Action) -> Action:
        for name in names or [action.__name__]:
            FORMS.setdefault(name, []).append(_form(action, pipe))
        return action

    return register


def runtime_request(opcode: Opcode, name: str) -> Callable[[Action], Action]:
    """Register what the scalar unit does for a request that no intrinsic makes."""

    def register(action: Action) -> Action:
        RUNTIME_REQUESTS[opcode] = (name, _form(action, None))
        return action

    return register


def declarations() -> list[tuple[str, str, int]]:
    """The C++ result type, name and opcode of every intrinsic."""
    return [(FORMS[name][0].result if FORMS[name] else "uint64_t", name, opcode) for opcode, name in _names().items()]


def decode(request: Request) -> Call:
    """A request that cannot run becomes a call that raises its fault, so that it is reported in its turn."""
    opcode, values, site = request
    name = RUNTIME_REQUESTS[opcode][0] if opcode in RUNTIME_REQUESTS else _names()[opcode]
    try:
        form = RUNTIME_REQUESTS[opcode][1] if opcode in RUNTIME_REQUESTS else _overload(name, len(values))
        arguments, complaints = [], []
        for (parameter, converter), value in zip(form.parameters, values, strict=False):
            if value.unset_bytes and not isinstance(converter, Operand):
                return Call(name, site, None, _decide_on_unset, (value, f"the {parameter} of {name}"))
            argument, complaint = converter.convert(f"the {parameter} of {name}", value)
            arguments.append(argument)
            complaints += [complaint] if complaint else []
    except Fault as fault:
        return Call(name, site, None, _raise, (fault,))
    return Call(name, site, form.pipe, form.action, tuple(arguments), tuple(complaints))


@functools.cache
def _names() -> dict[int, str]:
    return dict(enumerate(sorted(FORMS), Opcode.FIRST_INTRINSIC))


def _form(action: Callable[..., Any], pipe: Pipe | None) -> Form:
    signature = inspect.signature(action)
    _, *parameters = signature.parameters.values()
    result = signature.return_annotation
    return Form(
        action,
        pipe,
        tuple((parameter.name, get_args(parameter.annotation)[1]) for parameter in parameters),
        sum(parameter.default is parameter.empty for parameter in parameters),
        "int64_t" if result is int else "uint64_t" if int in get_args(result)[:1] else "void",
    )


def _overload(name: str, count: int) -> Form:
    if not FORMS[name]:
        raise unsupported(name)
    for form in FORMS[name]:
        if form.required <= count <= len(form.parameters):
            return form
    fault = unsupported(f"{name} with {count} arguments")
    known = " or ".join(f"({', '.join(parameter for parameter, _ in form.parameters)})" for form in FORMS[name])
    fault.fix = f"check the arguments. The model knows {name}{known}."
    raise fault


def _raise(step: Step, fault: Fault) -> None:
    raise fault


def _decide_on_unset(step: Step, value: Value, parameter: str) -> None:
    raise uninitialized_decision(step, value.origin, parameter)
