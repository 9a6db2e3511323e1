"""Checks the README and docs/: links lead somewhere, C++ compiles, graph documents load, commands run, and listings are real.

Usage: manual.py BUILD. Each page has a new folder, with the files that commands name.
"""
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BUILD = Path(sys.argv[1]).resolve()
PAGES = [SOURCE / "README.md", SOURCE / "CONTRIBUTING.md", *sorted(SOURCE.glob("docs/*.md"))]
# These need a download, a GPU or minutes. Other tests run the examples among them.
NOT_RUN = re.compile(
    r"^(python |build/gpu-check|build/examples/(classify|fine_tune) |.*build/tests/ops_tests|sudo |lazuli \w+ minilm).*", re.M
)

# Runs are cut short, and there is no GPU and no cluster.
FAKES = f"""
lazuli() {{ '{BUILD}/lazuli' "${{@/#cuda/cpu}}"; }}
make() {{ command make -n -C '{SOURCE}' "$@" >/dev/null; }}
mpirun() {{ shift 5; '{SOURCE}/tests/mpi/mpirun.sh' -n 2 '{BUILD}/lazuli' "$@"; }}
srun() {{ shift 3; mpirun -n 2 --bind-to none lazuli "$@"; }}
"""


def blocks(page: Path) -> list[tuple[str, str]]:
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def check_links(page: Path) -> None:
    for file, anchor in re.findall(r"[^\[]\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), f"{page}: there is no {file}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page}: {file} has no heading {anchor}"


def compile_snippets(folder: Path) -> None:
    parts = [(HERE / "snippet_context.h").read_text()]
    for page in PAGES:
        for language, code in blocks(page):
            if language != "cpp" or "int main(" in code:
                continue
            if not re.search(r"^(absl::Status \w+\(|lz::TensorRef \w+\(|class )", code, re.M):
                code = f"absl::Status statements() {{\n{code}return absl::OkStatus();\n}}\n"
            parts.append(f'namespace snippet_{len(parts)} {{\n#line 1 "a snippet of {page.name}"\n{code}}}\n')
    assert len(parts) > 1, "no page has a block of C++"
    (folder / "snippets.cc").write_text("".join(parts))
    subprocess.run(["c++", "-std=c++20", "-fsyntax-only", f"-I{BUILD}/include/lazuli", folder / "snippets.cc"], check=True)


def write_npz(path: Path, **arrays: tuple[str, tuple[int, ...], int]) -> None:
    """Each array is a type, a shape, and the number of its elements, which are 0."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, (dtype, shape, count) in arrays.items():
            header = repr({"descr": dtype, "fortran_order": False, "shape": shape}).encode()
            archive.writestr(f"{name}.npy", b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(4 * count))


def furnish(folder: Path, page: Path) -> None:
    (folder / "build").symlink_to(BUILD)
    (folder / "examples").symlink_to(SOURCE / "examples")
    (folder / "net.json").write_text(next(code for kind, code in blocks(SOURCE / "docs/file-format.md") if kind == "json"))
    (folder / "data").mkdir()
    shutil.copy(HERE / "model.onnx", folder)
    shutil.copy(SOURCE / "tests/chess/games.binpack", folder / "data")
    for name in ("a.bin", "b.bin", "held-out.bin"):
        shutil.copy(SOURCE / "tests/chess/games.bf", folder / name)
    for name in ("first.jsonl", "second.jsonl"):
        (folder / name).write_text('{"step": 1, "loss": 2}\n')
    x = ("<f4", (4, 128, 2), 4 * 256) if page.name == "onnx.md" else ("<f4", (4, 784), 4 * 784)
    for name in ("train.npz", "test.npz", "inputs.npz"):
        write_npz(folder / name, x=x, label=("<i4", (4,), 4))
    for name in ("train.csv", "test.csv"):
        (folder / name).write_text("".join(f"pixel{i}," for i in range(784)) + "kind\n" + "0," * 784 + "3\n")
    for graph, name in (("net.json", "network"), ("examples/chess/deep.json", "deep")):
        subprocess.run([BUILD / "lazuli", "convert", graph, "--out", f"{name}.safetensors"], cwd=folder, check=True)


def run_commands(page: Path, folder: Path) -> int:
    """Returns the number of blocks that it has run."""
    furnish(folder, page)
    count = 0
    for language, code in blocks(page):
        # A block that starts with a path in a comment is that file.
        if named := re.match(r"(?:#|//) (\w+/[\w.]+)\n", code):
            (folder / named[1]).parent.mkdir(exist_ok=True)
            (folder / named[1]).write_text(code)
        if language != "sh" or ("--distributed" in code and not (BUILD / "lazuli-mpi.so").exists()):
            continue
        script = re.sub(r"--steps \d+", "--steps 2", NOT_RUN.sub("", code))
        print(f"{page.name}:\n{script}", flush=True)
        subprocess.run(["bash", "-ec", FAKES + script], cwd=folder, env=os.environ | {"HOME": str(folder)}, check=True)
        count += 1
    return count


def check_listings(page: Path, folder: Path) -> int:
    """A console block is a command and all that it prints, where a line of "..." stands for any lines. Returns their number."""
    listings = [code for language, code in blocks(page) if language == "console"]
    for listing in listings:
        command, *lines = listing.splitlines()
        printed = subprocess.check_output(["bash", "-ec", FAKES + command.removeprefix("$ ")], cwd=folder, encoding="utf-8")
        pattern = "".join(r"(?:.*\n)+?" if line == "..." else re.escape(line + "\n") for line in lines)
        assert re.fullmatch(pattern, printed), f"{page}: {command} prints this instead:\n{printed}"
    return len(listings)


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        compile_snippets(Path(work))
        scripts = listings = 0
        for page in PAGES:
            check_links(page)
            (folder := Path(work, page.stem)).mkdir()
            scripts += run_commands(page, folder)
            listings += check_listings(page, folder)
        assert scripts > 0, "no page has a block of commands"
        assert listings > 0, "no page has a listing"


if __name__ == "__main__":
    main()
