"""Tests one_definition.py on pairs of small files."""
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).resolve().parent / "one_definition.py"


def report_on(first, second, paths=("ops/a.h", "train/b.cc")):
    with tempfile.TemporaryDirectory() as folder:
        for path, text in zip(paths, (first, second)):
            (Path(folder) / path).parent.mkdir(parents=True, exist_ok=True)
            (Path(folder) / path).write_text(f"namespace lazuli {{\n{text}\n}}\n")
        done = subprocess.run([sys.executable, CHECK, *paths], cwd=folder, capture_output=True, text=True)
    assert done.stderr == "" and done.returncode == bool(done.stdout), done.stderr
    return done.stdout


class OneDefinition(unittest.TestCase):
    def test_a_violation_names_both_places(self):
        self.assertEqual(report_on("struct Window { int size; };", "class Window { long first; };"),
                         "ops/a.h:2: lazuli::Window is also defined at train/b.cc:2\n")

    def test_violations(self):
        for first, second in [
            ("enum class Kind { kA };", "enum Kind : char { kB };"),
            ("template <typename T> struct Box { T x; };", "template <typename U> struct Box { U y; };"),
            ("inline int size_of(const Shape& shape, int axis = 0) { return 1; }", "int size_of(const Shape& s, int a) { return 2; }"),
            ("inline int f(const Shape) { return 1; }", "inline int f(const Shape shape) { return 2; }"),
            ("constexpr int twice(int x) { return 2 * x; }", "constexpr int twice(int) { return 2; }"),
            ("inline constexpr int kLimit = 1;", "inline constexpr int kLimit = 2;"),
            ("int counter = 0;", "long counter = 0;"),
            ("int Graph::size() const { return 1; }", "int Graph::size() const { return 2; }"),
            ("namespace cpu::simd { struct Tile {}; }", "namespace cpu { namespace simd { struct Tile {}; } }"),
        ]:
            with self.subTest(first):
                self.assertIn("is also defined", report_on(first, second))

    def test_what_is_allowed(self):
        for first, second in [
            ("struct Window {};", "namespace { struct Window {}; }"),
            ("struct Window {};", "namespace chess { struct Window {}; }"),
            ("struct Window;\nint f(int x);", "struct Window {};\nint f(int x) { return x; }"),
            ("inline int f(int x) { return 1; }", "int f(double x) { return 2; }"),
            ("inline int f(const Shape) { return 1; }", "int f(const Array) { return 2; }"),
            ("static int f() { return 1; }", "static int f() { return 2; }"),
            ("constexpr int kLimit = 1;", "constexpr int kLimit = 2;"),
            ("template <typename T> struct Box {};", "template <> struct Box<int> {};"),
        ]:
            with self.subTest(second):
                self.assertEqual(report_on(first, second), "")

    def test_modules_meet_the_library_but_not_each_other(self):
        same = "struct Driver {};"
        self.assertEqual(report_on(same, same, ("backends/cuda/a.cc", "backends/opencl/a.cc")), "")
        self.assertNotEqual(report_on(same, same, ("backends/cuda/a.cc", "backends/gpu/a.cc")), "")


if __name__ == "__main__":
    unittest.main()
