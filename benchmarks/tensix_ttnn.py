"""A random draw of ttnn's operations on the model, against PyTorch.

    chipless run -- python benchmarks/tensix_ttnn.py SEED COUNT
    chipless run -- python benchmarks/tensix_ttnn.py SEED NAME...

It needs the ttnn wheel and PyTorch. The draw is from every operation for one chip that has a reference: ttnn's own, or
one in tensix_ttnn_calls.py. That file has the arguments too, where they cannot be made up from the signature.
"""

import itertools
import random
import re
import sys
from collections import Counter

import torch

# isort: split
import ttnn
from tensix_ttnn_calls import CALLS, DEVICE, FORMS, REFERENCES, Call, Complex, Given, Inputs
from ttnn.decorators import REGISTERED_OPERATIONS

SEVERAL_CHIPS = re.compile(
    r"^all_|^broadcast$|reduce_(scatter|to_root)|point_to_point|mesh_|prefetcher|ring_(mla|joint|distributed)"
    r"|fused_rms_minimal|moe_\w+_remap"
)
LAUNCHES_NOTHING = re.compile(
    r"^(allocate|copy_(device|host)|load|as|complex)_(to_\w+_)?tensor|^(from|to)_(torch|device|buffer|dtype)$|^pearson"
)
RANGES = ((-1.5, 2.5), (0.1, 0.9), (2.5, 4))
"""The first on which the reference is finite. None has a mean of zero, against which any sum's error is large."""
TOLERANCE = 0.03
"""Of the error's norm, relative to the reference's, for each result."""
BY_NAME = {"dim": 3, "dim1": 2, "dim2": 3, "k": 8, "repeats": 2, "min": 0.25, "max": 0.75}
BY_TYPE = {"float": 0.5, "int": 2, "bool": False}


def signatures(operation):
    """For each overload, the name and the type of each parameter that has no default."""
    for text, *_ in getattr(operation.function, "__nb_signature__", None) or call_signatures(operation):
        listed = re.sub(r"\[[^][]*\]", "", re.sub(r"\[[^][]*\]", "", text.partition("(")[2].rpartition(") ->")[0]))
        yield [part.split(": ") for part in listed.split(", *")[0].split(", ") if ": " in part and " = " not in part]


def call_signatures(operation):
    return getattr(operation.function.__call__, "__nb_signature__", ())


def candidates(operation):
    """Each makes a Call from Inputs."""
    if name_of(operation) in CALLS:
        yield CALLS[name_of(operation)]
        return
    for signature, whole, bounds in itertools.product(signatures(operation), (False, True), RANGES):
        yield lambda a, given=(signature, whole, bounds): made_up(a, *given)


def made_up(a, signature, whole, bounds):
    def one(name, kind):
        if kind.split(" | ")[0].endswith(".Tensor"):
            return a.index(20, *a.shape, least=1, layout=None, dtype=ttnn.int32) if whole else a.x(within=bounds)
        return BY_NAME[name] if name in BY_NAME else BY_TYPE[kind.split(" | ")[0]]

    return Call(*(one(*parameter) for parameter in signature))


def converted(call, convert):
    def one(x):
        return [one(each) for each in x] if type(x) is list else convert(x)

    return one(list(call.args)), {name: one(x) for name, x in call.options.items()}


def for_reference(x, *, differentiable):
    if isinstance(x, Complex):
        values = torch.complex(*(for_reference(part, differentiable=False) for part in x))
    elif isinstance(x, Given):
        values = ttnn.to_torch(x.tensor).to(torch.float32 if x.is_float else torch.int32)
    else:
        return tuple(x) if isinstance(x, ttnn.Shape) else None if x is DEVICE else x
    return values.requires_grad_(differentiable and values.dtype != torch.int32)


def for_device(x, device):
    if isinstance(x, Complex):
        return ttnn.complex_tensor(*(for_device(part, device) for part in x))
    if isinstance(x, Given):
        return ttnn.to_device(x.tensor, device, x.memory) if x.on_device else x.tensor
    return device if x is DEVICE else x


def reference(operation, call):
    name = name_of(operation)
    args, options = converted(call, lambda x: for_reference(x, differentiable=name.endswith("_bw")))
    if name.endswith("_bw"):
        args[0] = args[0].detach()
    expected = listed(REFERENCES.get(name, operation.golden_function)(*args, **options))
    if name.endswith("_bw") and isinstance(call.args[1], Complex):
        expected = list(expected[0].chunk(2, dim=-1))  # ttnn's references put the two parts side by side.
    if not all(each.isfinite().all() for each in expected):
        raise ValueError("outside the domain")
    return expected


def listed(results):
    if isinstance(results, list | tuple):
        return [part for each in results for part in listed(each)]
    if type(results).__name__ == "ComplexTensor" or (torch.is_tensor(results) and results.is_complex()):
        return [results.real, results.imag]
    return [] if results is None else [results]


def error_of(result, expected):
    """ttnn's references say which elements are defined, and which results are random."""
    rules = getattr(expected, "_ttnn_comparison_config", None)
    result, expected = (each.detach().double().reshape(-1) for each in (result, expected))
    if len(result) != len(expected):
        return float("inf")
    if rules and rules.method == "skip":
        result, expected = result.sort().values, expected.sort().values
        return float((result - expected).abs().mean() / expected.std()) / 2
    if rules and rules.mask is not None:
        result, expected = result[rules.mask.reshape(-1)], expected[rules.mask.reshape(-1)]
    return float((result - expected).norm() / (expected.norm() or 1))


def attempt(device, operation, form):
    """The verdict and its grounds. The first is None if ttnn or its reference takes no call of this form."""
    why, tried = "no signature", set()
    for make in candidates(operation):
        try:
            call = make(inputs := Inputs(form))
            if (kinds := call.kinds()) in tried or not inputs.has_form:
                continue
            expected = reference(operation, call)
            tried.add(kinds)
            args, options = converted(call, lambda x: for_device(x, device))
            results = [ttnn.to_torch(each) for each in listed(operation(*args, **options)) or args[:1]]
        except Exception as error:  # ttnn and its references raise all kinds.
            if "chipless:" in str(error):
                return "refused", str(error)[:600]
            why = " ".join(str(error).partition("backtrace")[0].split())[-200:]
            continue
        errors = [error_of(*pair) for pair in zip(results, expected, strict=False)]
        is_right = len(results) >= len(expected) and all(error <= TOLERANCE for error in errors)
        return "right" if is_right else "wrong", " ".join(f"{error:.1e}" for error in errors)
    return None, why


def name_of(operation):
    return operation.python_fully_qualified_name.removeprefix("ttnn.")


def population():
    named = {
        name_of(each): each for each in REGISTERED_OPERATIONS if each.golden_function or name_of(each) in REFERENCES
    }
    return {
        name: named[name] for name in sorted(named) if not (SEVERAL_CHIPS.search(name) or LAUNCHES_NOTHING.search(name))
    }


def main(seed, *chosen):
    operations, count = population(), int(chosen[0]) if chosen[0].isdecimal() else len(chosen)
    draw = random.Random(int(seed))
    names = draw.sample(list(operations), len(operations)) if chosen[0].isdecimal() else chosen
    device = ttnn.open_device(device_id=0, l1_small_size=32768)
    verdicts, forms = Counter(), Counter()
    for name in names:
        if forms.total() == count:
            break
        torch.manual_seed(int(seed))
        for form in dict.fromkeys((*random.Random(f"{seed} {name}").sample(FORMS[1:], 2), FORMS[0])):
            verdict, grounds = attempt(device, operations[name], form)
            if verdict:
                forms[form] += 1
                break
        verdicts[verdict or "passed over"] += 1
        print(name, form, verdict or "passed over", grounds, sep=": ", file=sys.stderr, flush=True)
    ttnn.close_device(device)
    print(f"Of {len(operations)} operations: {dict(verdicts)}. Forms: {dict(forms)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
