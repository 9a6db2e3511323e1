"""Fails if two source files that end up in one program define the same name: a violation of the one-definition rule.

Compilers see one unit at a time, and the linker silently keeps one of two inline functions or archive members, so
neither reports it. This reads the definitions with Universal Ctags, which takes a second and compiles nothing.
It covers classes, enums, aliases, functions and variables, in headers and in sources.
"""
import collections
import itertools
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

# A file that matches is in the program or module that the match names, and in no other. All other files can meet.
SEPARATE_PROGRAMS = re.compile(r"backends/(cuda|opencl)/|.*_transport\.cc|examples/.*\.cc|tests/(?!support/)(.*/)")
# Each program has the first, and each back end's library the second.
ENTRY_POINTS = ("main(", "lazuli_backend(")


@dataclass(frozen=True)
class Definition:
    # Qualified, and for a function with the types of its parameters.
    name: str
    path: str
    line: int


def parameter_types(signature: str) -> str:
    """Makes "(const Shape & shape,int axis=0) const" into "(const Shape &,int) const"."""
    without_defaults = re.sub(r"=[^,()]*(\([^()]*\))?", "", signature)
    name = r"(?<=[\w>&*]) (?!(?:int|long|short|char|double|const)\b)\w+ ?(?=[,)])"
    return re.sub(r"(?<!const)" + name, "", without_defaults)


def has_internal_linkage(tag: dict[str, str]) -> bool:
    properties = tag.get("properties", "").split(",")
    if "__anon" in tag.get("scope", "") + tag["name"]:
        return True
    if tag.get("scopeKind", "namespace") != "namespace":
        return False
    if tag["kind"] == "variable" and "inline" not in properties and re.search(r"\bconst(expr)?\b", tag["pattern"]):
        return not re.search(r"\b(extern|inline)\b", tag["pattern"])
    return "static" in properties


def definitions_in(paths: list[str]) -> Iterator[Definition]:
    command = ["ctags-universal", "--output-format=json", "--language-force=C++", "--kinds-C++=csugtfv", "--fields=+nS",
               "--fields-C++=+{properties}{specialization}{template}", "--pattern-length-limit=0", "-f", "-"]
    for macro in ("TEST_CASE", "TEST_CASE_FIXTURE"):
        command += ["-D", f"{macro}(...)=static void test()"]
    for line in subprocess.run([*command, *paths], capture_output=True, text=True, check=True).stdout.splitlines():
        tag = json.loads(line)
        only_declares_struct = tag.get("typeref") == f"struct:{tag['name']}"  # As C does: typedef struct name name.
        if has_internal_linkage(tag) or tag.get("scopeKind") == "function" or only_declares_struct:
            continue
        name = "::".join(filter(None, [tag.get("scope"), tag["name"]])) + tag.get("specialization", "")
        if tag["kind"] == "function":
            name = tag.get("template", "") + name + parameter_types(tag.get("signature", ""))
        yield Definition(name, tag["path"], tag["line"])


def can_meet(first: Definition, second: Definition) -> bool:
    """Two definitions in one file are the compiler's business."""
    programs = {match[0] for definition in (first, second) if (match := SEPARATE_PROGRAMS.match(definition.path))}
    return first.path != second.path and len(programs) < 2


def violations(paths: list[str]) -> Iterator[str]:
    by_name = collections.defaultdict(list)
    for definition in definitions_in(paths):
        if not definition.name.startswith(ENTRY_POINTS):
            by_name[definition.name].append(definition)
    for name, definitions in by_name.items():
        for first, second in itertools.combinations(definitions, 2):
            if can_meet(first, second):
                yield f"{first.path}:{first.line}: {name} is also defined at {second.path}:{second.line}"


def main() -> int:
    """The arguments are all the C++ files, by their paths from the project's root."""
    found = list(violations(sys.argv[1:]))
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
