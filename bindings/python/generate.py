"""Writes the generated files of the Python package, from its compiled extension.

- operations.py has a typed function for each operation of the registry, with the manual's text as its docstring.
- _core.pyi has the stubs of the extension.

Usage: generate.py PACKAGE_FOLDER operations.md
"""
import importlib
import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType
from typing import Any

from nanobind.stubgen import StubGen

HEAD = """\
\"""The operations, as generate.py has written them from the registry.\"""
from collections.abc import Sequence
from math import inf
from typing import Literal

from . import _core
from ._core import Graph, TensorRef
from ._layers import or_layer
from .types import DTypeLike, Operand, Size, SizePerAxis

__all__ = {names}
"""


def description(name: str, manual: str) -> str:
    """The operation's row in the manual, without Markdown's links."""
    row = re.search(rf"^\| (?=`)([^|\n]*`{name}[`(][^|\n]*) \| (.*) \|$", manual, re.MULTILINE)
    assert row, f"the manual has no row for {name}"
    result = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", row[2]).replace("\\|", "|")
    return "\n".join([*textwrap.wrap(f"{result}.", 116), "", *textwrap.wrap(f"In the manual: {row[1]}", 116)])


def declaration(parameter: Any) -> str:
    if parameter.name == "graph":
        return "graph: Graph"
    annotation = parameter.annotation or ("Sequence[Operand]" if parameter.is_list else "Operand")
    if parameter.default is None:
        return f"{parameter.name}: {annotation}"
    if not parameter.default:
        return f"{parameter.name}: {annotation} | None = None"
    is_text = annotation.startswith(("Literal", "DTypeLike"))
    value = repr(parameter.default) if is_text else {"true": "True", "false": "False"}.get(parameter.default, parameter.default)
    return f"{parameter.name}: {annotation} = {value}"


def call(name: str, parameters: list[Any]) -> str:
    inputs, attributes, graph = [], [], ""
    for parameter in parameters:
        argument = parameter.name
        if argument == "graph":
            graph = ", graph"
        elif parameter.annotation:
            value = f"_core.dtype_name({argument})" if parameter.annotation == "DTypeLike" else argument
            attributes.append(f"{argument!r}: {value}")
        elif parameter.default == "":
            inputs.append(f"*([] if {argument} is None else [{argument}])")
        else:
            inputs.append(f"*{argument}" if parameter.is_list else argument)
    return f"_core.apply({name!r}, [{', '.join(inputs)}], {{{', '.join(attributes)}}}{graph})"


def operations_module(core: ModuleType, manual: str) -> str:
    operations = core.operations()
    parts = [HEAD.format(names=list(operations))]
    for name, parameters in operations.items():
        # A layer that has its own parameters may share the operation's name, as it does in C++.
        decorator = f"@or_layer(_core.{name})\n" if hasattr(core, name) else ""
        docstring = textwrap.indent(description(name, manual), "    ").lstrip()
        parts.append(f"{decorator}def {name}({', '.join(map(declaration, parameters))}) -> TensorRef:\n"
                     f'    r"""{docstring}\n    """\n    return {call(name, parameters)}\n')
    return "\n\n".join(parts)


def main() -> None:
    folder, manual = map(Path, sys.argv[1:])
    # An empty package stands in for the real one, which needs what is written here.
    sys.modules["lazuli"] = package = ModuleType("lazuli")
    package.__path__ = [str(folder)]
    core = importlib.import_module("lazuli._core")

    (folder / "operations.py").write_text(operations_module(core, manual.read_text(encoding="utf-8")), encoding="utf-8")
    stubs = StubGen(core)
    stubs.put(core)
    # As with NumPy's arrays, == on tensors gives no bool, and they have no hash.
    text = re.sub(r"(def __(eq|ne)__.*-> TensorRef: \.\.\.)", r"\1  # type: ignore[override]", stubs.get())
    text = text.replace("__hash__: None = None", "__hash__: None  # type: ignore[assignment]")
    text = re.sub(r"os\.PathLike\b(?!\[)", "os.PathLike[str]", text)
    (folder / "_core.pyi").write_text(text + "\n__version__: str\n", encoding="utf-8")


if __name__ == "__main__":
    main()
