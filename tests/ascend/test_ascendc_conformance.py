"""Every call of our AscendC subset beside Huawei's own, on random arguments. Both run on our intrinsics.

They must compile for the same types, and leave the same memory, registers and results. Where Huawei's call would do
nothing at all, ours may stop instead. CHIPLESS_SUBSET_SEED picks other arguments.
"""

import itertools
import json
import os
import platform
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from ascendc_calls import GROUPS, MISUSES, REFUSED, TYPES

from chipless.ascend.chips import CoreKind, TaskType
from chipless.ascend.host import dialect
from chipless.ascend.host.front_end import INCLUDE, LANGUAGE, FrontEnd
from chipless.toolchain import compiler

SEED = int(os.environ.get("CHIPLESS_SUBSET_SEED", "16"))
DRAWS = 8
MOST_DESCRIBED = 5
BENCH = Path(__file__).with_name("ascendc_bench.h")
FIRST_LINE = 2
KB = 1024
SLABS = {"vector": 13 * KB, "cube": 48 * KB, "mix": 48 * KB}
KINDS = {"vector": [CoreKind.VECTOR], "cube": [CoreKind.CUBE], "mix": list(CoreKind)}


def choices(statement):
    parts = re.split(r"\[\[(.*?)\]\]", statement)
    options = [part.split("|") if index % 2 else [part] for index, part in enumerate(parts)]
    return ["".join(chosen) for chosen in itertools.product(*options)]


def typed(statement, types=TYPES):
    for name in "UT":
        if re.search(rf"\b{name}\b", statement) and f"using {name} =" not in statement:
            statement = f"using {name} = [[{'|'.join(types)}]]; {statement}"
    return choices(statement)


def untyped(call):
    return re.sub(r"using \w = \w+; |\blanes<T(?:, U)?>\(\)|\bBITS", "", call)


def source(calls):
    """Each call has a line of its own."""
    lines = [f"void call_{number}() {{ {call} }}" for number, call in enumerate(calls)]
    cases = " ".join(f"case {number}: return call_{number}();" for number in range(len(calls)))
    return "\n".join(
        [f'#include "{BENCH}"', *lines, f"void run_call(int number) {{ switch (number) {{ {cases} }} }}\n"]
    )


def preprocessed(calls, include, kind, folder, defines=None):
    folder.mkdir(exist_ok=True)
    (folder / "calls.cpp").write_text(source(calls))
    front_end = FrontEnd(folder / "calls.cpp", tuple(map(Path, include)), defines or {}, folder)
    return front_end.preprocess(kind, TaskType.MIX_1_2)


def whole_text(unit):
    return unit.compile(dialect.to_cpp(unit.own), lambda text, _: text)


def clang(text, flags):
    """With all of its errors, where a build shows the first few."""
    command = [compiler.home() / "zig", "clang", "-target", f"{platform.machine()}-linux-gnu", "-std=gnu++17", "-fPIC"]
    command += ["-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-w", *flags, "-x", "c++-cpp-output", "-"]
    return subprocess.run(command, input=text, capture_output=True, encoding="latin-1", check=False)


def rejected(calls, include, kind, folder):
    """The calls that do not compile. Only a template's first use gets its error, so this takes several rounds."""
    unit, found = preprocessed(calls, include, kind, folder), set()
    text, flags = unit.compile(dialect.to_cpp(unit.own), lambda *both: both)
    flags += ["-fsyntax-only", "-ferror-limit=0", "-ftemplate-backtrace-limit=0", "-fno-caret-diagnostics"]
    while (run := clang(text, flags)).returncode:
        numbers = {int(line) - FIRST_LINE for line in re.findall(r"calls\.cpp:(\d+):", run.stderr)} - {-1}
        assert numbers - found, run.stderr[:3000]
        assert numbers <= set(range(len(calls))), run.stderr[:3000]
        found |= numbers
        text = re.sub(r"(?s)(void call_(\d+)\(\) ).*?(?=void (?:call_\d+|run_call)\()", emptied(found), text)
    return {calls[number] for number in found}


def emptied(numbers):
    def replace(match):
        markers = "\n".join(line * line.startswith("#") for line in match[0].split("\n"))
        return f"{match[1]}{{}}{markers}" if int(match[2]) in numbers else match[0]

    return replace


def image():
    """As ascendc_bench.h lays it out. Pairs of halves are modest floats too, and some recur, to be equal and to tie."""
    random = np.random.default_rng(SEED)
    words = (3 * random.standard_normal(48 * KB)).astype(np.float16).view(np.uint32)
    words = np.where(random.random(words.size) < 0.3, random.choice(words[:4], words.size), words)
    words[2048:2560], words[2560:3072] = 4 * random.integers(0, 999, 512), 32 * random.integers(512, 999, 512)
    scales = (2 ** random.uniform(-10, 0, 512)).astype(np.float32).view(np.uint32)
    words[3072:4096] = np.stack([scales, random.integers(0, 1024, 512, np.uint32) << 5], axis=1).ravel()
    return words.view(np.uint8)


IMAGE = image()


class Outcome(NamedTuple):
    slabs: np.ndarray
    """By call, draw and byte."""
    findings: set[tuple[str, str]]
    printed: list[str]

    @property
    def finished(self):
        return self.slabs[..., :8].view(np.uint64)[..., 0] == 1


def run(kernel, cores, first, count, seed=SEED, traced=-1):
    together = cores == "mix"
    draws = 3 if together else DRAWS
    slabs = np.tile(IMAGE[-SLABS[cores] :], (count, draws * (3 if together else 1), 1))
    arguments = first, draws, seed, together, traced, IMAGE, slabs, SLABS[cores], np.zeros(2 * KB, np.int32)
    report = kernel.launch(*arguments, blocks=count * draws, check=False, timeout=600)
    lines = [(each.rule, at.source or "") for each in report.findings for at in each.locations]
    return Outcome(slabs, {(rule, line) for rule, line in lines if line.startswith("void call_")}, report.printed)


def differences(ours, theirs, idle):
    """For each call and draw, whether the two disagree."""
    both = ours.finished & theirs.finished
    did_nothing = np.any([(theirs.slabs[..., KB:] == each[0, KB:]).all(axis=-1) for each in idle], axis=0)
    stopped_alone = (ours.finished != theirs.finished) & ~(theirs.finished & did_nothing)
    return stopped_alone | (both & (ours.slabs != theirs.slabs).any(axis=-1))


def describe(kernels, cores, call, draw, seed):
    ours, theirs = (run(kernel, cores, call, 1, seed, traced=draw) for kernel in kernels)
    unequal = np.flatnonzero(ours.slabs[0, draw] != theirs.slabs[0, draw])
    sides = [
        f"{name} {'ends' if each.finished[0, draw] else 'stops'} {sorted({rule for rule, _ in each.findings})}: "
        + ", ".join(re.findall(r"(?:drew|noted) (-?\w+)", "\n".join(each.printed)))
        for name, each in (("ours", ours), ("theirs", theirs))
    ]
    return f"    {unequal.size} bytes differ, from {unequal[:1]}\n    " + "\n    ".join(sides)


def synchronisation(outcome):
    return {(rule, line) for rule, line in outcome.findings if re.search("race|flag|deadlock|queue", rule)}


def compare(statements, cores, build, devkit, folder):
    """Returns the disagreements, and the statements that never ran to their end and had an effect."""
    variants = [call for each in statements for call in typed(each)]
    ours, theirs = (
        set().union(*(rejected(variants, include, kind, folder / name) for kind in KINDS[cores]))
        for name, include in (("ours", []), ("theirs", [devkit]))
    )
    problems = [f"only {'theirs' if call in ours else 'ours'} compiles {call}" for call in sorted(ours ^ theirs)]
    idle_calls = ["", "sums<int32_t>();"][: 1 + (cores == "cube")]
    calls = [*idle_calls, *(call for call in variants if call not in ours | theirs)]
    kernels = [build(source(calls), cores=cores, include=include) for include in ([], [devkit])]
    # Cores that wait for each other need a launch to themselves.
    alone = [(call, 1, SEED + turn) for call in range(len(calls)) for turn in range(2)]
    idle, effective, draws, described = run(kernels[1], cores, 0, len(idle_calls)).slabs, set(), 0, set()
    for first, count, seed in alone if cores == "mix" else [(0, len(calls), SEED)]:
        ours, theirs = (run(kernel, cores, first, count, seed) for kernel in kernels)
        unequal = differences(ours, theirs, idle)
        for call in np.flatnonzero(unequal.any(axis=1)):
            problems.append(calls[first + call])
            if len(described) < MOST_DESCRIBED and (form := untyped(problems[-1])) not in described:
                described.add(form)
                problems.append(describe(kernels, cores, first + int(call), int(unequal[call].argmax()), seed))
        problems += [f"only one finds {each}" for each in synchronisation(ours) ^ synchronisation(theirs)]
        problems += [f"only one prints {each}" for each in sorted(set(ours.printed) ^ set(theirs.printed))]
        worked = (
            ours.finished & theirs.finished & np.all([(theirs.slabs != each).any(axis=-1) for each in idle], axis=0)
        )
        effective |= {calls[first + call] for call in np.flatnonzero(worked.any(axis=1))}
        draws += int((ours.finished & theirs.finished).sum())
    print(f"{len(variants)} typed calls, {len(calls) - len(idle_calls)} compile, {len(effective)} work, {draws} runs")
    return problems, set(map(untyped, variants)) - set(map(untyped, effective))


@pytest.mark.parametrize("group", GROUPS)
def test_calls_take_the_same_types_and_leave_the_same_state(group, build, devkit, tmp_path):
    problems, never_worked = compare(GROUPS[group].statements, GROUPS[group].cores, build, devkit, tmp_path)
    assert not problems, "\n".join(problems)
    assert not never_worked


def test_structs_enumerations_and_constants_are_the_same(build, devkit, tmp_path):
    problems, never_worked = compare(value_statements(tmp_path), "vector", build, devkit, tmp_path)
    assert not problems, "\n".join(problems)
    assert not never_worked


def test_misuses_do_not_compile(headers, tmp_path):
    calls = [call for each in MISUSES for call in choices(each)]
    assert rejected(["", *calls], headers, CoreKind.VECTOR, tmp_path) == set(calls)


def declarations(text):
    """The members of our namespace AscendC, with those of its classes, each after its class's name."""
    dump = clang(
        text, [*LANGUAGE, "-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=AscendC"]
    ).stdout

    def walk(node, owner):
        name, is_public = node.get("name", ""), node.get("tagUsed") != "class"
        for member in node.get("inner", ()) if name != "lowering" else [*find(node, "Arena")]:
            is_public = member["access"] == "public" if member["kind"] == "AccessSpecDecl" else is_public
            if not is_public or member.get("isImplicit") or "Specialization" in member["kind"]:
                continue
            if member["kind"] in ("NamespaceDecl", "CXXRecordDecl", "ClassTemplateDecl", "EnumDecl"):
                yield from walk(member, member.get("name", owner))
            elif member["kind"] == "FunctionTemplateDecl":
                yield owner, next(each for each in member["inner"] if "Parm" not in each["kind"])
            else:
                yield owner, member

    def find(node, name):
        return (each for each in node.get("inner", ()) if each.get("name") == name)

    return [each for root in json.loads("[" + dump.replace("}\n{", "},{") + "]") for each in walk(root, "")]


def header(folder):
    return whole_text(preprocessed([], [], CoreKind.VECTOR, folder)).partition("constexpr uint32_t KB")[0]


def value_statements(folder):
    """Drawn up from our headers. A HardEvent's value is ours, and Huawei leaves one deqScalar unset."""
    members = declarations(header(folder))
    text = "".join(path.read_text() for path in sorted((INCLUDE / "ascendc").glob("*.h")))
    constructors = re.findall(r"CHIPLESS_TAKES\((\w+Params\w*), \d+, ([\w,\s]+)\)", text)
    statements = [
        f"note({owner}::{member['name']});" if owner else f"note({member['name']});"
        for owner, member in members
        if (member["kind"] == "EnumConstantDecl" and owner != "HardEvent")
        or (member["kind"] == "VarDecl" and not owner and "Config" not in member["type"]["qualType"])
    ]
    structs = sorted({owner for owner, _ in members if re.search(r"Params|Sort4Info|TQueConfig", owner)})
    for struct in structs:
        name = f"{struct}<half>" if re.search(rf"> struct {struct}\b", text) else struct
        fields = [member.get("name") for owner, member in members if owner == struct and member["kind"] == "FieldDecl"]
        notes = " ".join(f"note(p.{field});" for field in fields if field not in (None, "deqScalar"))
        statements += [f"const {name} p; {notes}"] * bool(notes)
        for taken in (re.findall(r"\w+", taken) for owner, taken in constructors if owner == struct):
            arguments = ", ".join(f"decltype({name}::{field})(word() % 99991 * coin())" for field in taken)
            statements += [f"const {name} p({arguments}); {' '.join(f'note(p.{field});' for field in taken)}"]
    return statements


def test_every_function_of_the_subset_is_among_the_calls(tmp_path):
    """Each is known by its line, once every template has one to itself."""
    by_cores = [(group.cores, each) for group in GROUPS.values() for each in group.statements]
    by_cores += [(cores, each) for each, cores in REFUSED.items()] + [
        ("vector", each) for each in value_statements(tmp_path)
    ]
    calls = list(dict.fromkeys(call for _, each in by_cores for call in typed(each, ["half"])))
    text = whole_text(preprocessed(calls, [], CoreKind.CUBE, tmp_path, {"static_assert(...)": ""}))
    text = re.sub(r"(?m)^#.*|\[\[_Clang::__no_specializations__.*?\]\]", "", text).replace("template <", "\ntemplate <")
    subset = text.partition("constexpr uint32_t KB")[0]
    compiled = clang(
        text, [*LANGUAGE, "-S", "-emit-llvm", "-gline-tables-only", "-Xclang", "-disable-llvm-passes", "-o-"]
    )
    assert not compiled.returncode, compiled.stderr[:3000]
    lines = dict(re.findall(r"(?m)^!(\d+) = distinct !DISubprogram\(.*?, line: (\d+)", compiled.stdout))
    functions = re.findall(r"(?ms)^define [^\n]*?@(\w+)\([^\n]*!dbg !(\d+) \{(.*?)^\}", compiled.stdout)
    line_of = {name: int(lines.get(number, 0)) for name, number, _ in functions}
    callers = [body for name, _, body in functions if line_of[name] > subset.count("\n")]
    called = {line_of.get(name) for body in callers for name in re.findall(r"@(\w+)\(", body)}
    declared = {
        subset.count("\n", 0, member["loc"]["offset"]) + 1: f"{owner}::{member['name']}"
        for owner, member in declarations(subset)
        if re.fullmatch("FunctionDecl|CXX(Method|Constructor|Conversion)Decl", member["kind"])
        and not (member.get("explicitlyDefaulted") or member.get("explicitlyDeleted"))
        and not re.search(r"\(lowering::Region\)", member["type"]["qualType"])
    }
    print(len(declared), "functions")
    assert len(declared) > 250
    assert {line: name for line, name in declared.items() if line not in called} == {}


@pytest.mark.parametrize("cores", ["vector", "cube"])
def test_what_the_subset_refuses_stops_with_a_finding(cores, build):
    calls = ["", *(call for call, its_cores in REFUSED.items() if its_cores == cores)]
    outcome = run(build(source(calls), cores=cores), cores, 0, len(calls))
    assert outcome.finished.any(axis=1).tolist() == [True] + [False] * (len(calls) - 1)
    refusals = {line for rule, line in outcome.findings if rule in ("ascend/unsupported", "ascend/parameter-range")}
    assert len(refusals) == len(calls) - 1
