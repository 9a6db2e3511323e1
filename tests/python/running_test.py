import multiprocessing
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazuli as lz


class OnlyDlpack:
    """As the tensors of other frameworks are."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class NegatedView(OnlyDlpack):
    """PyTorch may negate a tensor by a flag, which DLPack does not pass on."""

    def detach(self):
        return self

    def resolve_neg(self):
        return NegatedView(-self.array)

    def contiguous(self):
        return OnlyDlpack(np.ascontiguousarray(self.array))


def read_only(array):
    array.flags.writeable = False
    return array


VALUES = np.arange(3, dtype=np.float32)


@pytest.mark.parametrize("x", [
    VALUES, [0, 1, 2], np.arange(3.0), np.arange(3, dtype=np.uint16), VALUES.astype(">f4"), VALUES.astype(np.float16),
    np.repeat(VALUES, 2)[::2], VALUES[::-1].copy()[::-1], read_only(VALUES.copy()), OnlyDlpack(VALUES),
    NegatedView(-VALUES), OnlyDlpack(np.repeat(VALUES, 2)[::2]), np.frombuffer(b"?" + VALUES.tobytes(), np.float32, offset=1)])
def test_any_array_is_an_input(line, x):
    y = lz.Program(line).run({"x": x})["y"]
    assert y.dtype == np.float32 and y.flags.writeable
    assert_array_equal(y, [1, 3, 5])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_each_type_and_shape_comes_back(dtype, shape):
    graph = lz.Graph()
    graph.add_output("y", graph.input("x", shape, dtype))
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    assert_array_equal(lz.Program(graph).run({"x": x})["y"], x, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
def test_an_input_is_neither_copied_nor_kept(wrap):
    graph = lz.Graph()
    graph.add_output("y", lz.sum(graph.input("x", ["batch"]), [0]))
    program, x = lz.Program(graph), np.ones(1 << 22, np.float32)
    inputs = {"x": wrap(x)}
    references = sys.getrefcount(x)
    tracemalloc.start()
    assert program.run(inputs)["y"] == 1 << 22
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10 and sys.getrefcount(x) == references


def test_results_outlast_the_next_run_and_the_program(line):
    program = lz.Program(line)
    first = program.run({"x": [1]})["y"]
    program.run({"x": [100]})
    del program
    assert first[0] == 3


def test_errors_are_ordinary_exceptions(line, tmp_path):
    program = lz.Program(line)
    program.run({"x": [1]})
    for exception, words, misuse in [
            (KeyError, '"x"', lambda: program.run({"X": [1]})), (ValueError, '"x"', lambda: program.run({"x": [[1, 2]]})),
            (ValueError, '"x"', lambda: program.run({"x": [1e300]})), (TypeError, "complex", lambda: program.run({"x": [1j]})),
            (TypeError, "dict", lambda: program.run([1])), (KeyError, "nope", lambda: program.parameters.get("nope")),
            (FileNotFoundError, "nope", lambda: lz.load(tmp_path / "nope.json")), (ValueError, "tpu", lambda: lz.open_device("tpu")),
            (OSError, "nope", lambda: program.save(tmp_path / "nope" / "a.safetensors")),
            (ValueError, ".", lambda: lz.parse_graph(b"\xff{"))]:
        with pytest.raises(exception, match=words):
            misuse()

    graph = lz.Graph()
    graph.add_output("y", lz.embedding("table", graph.input("i", ["batch"], "i32"), 3, 2))
    with pytest.raises(IndexError, match="row 1"):
        lz.Program(graph).run({"i": [0, 3]})
    with pytest.raises(ValueError, match="0.5"):
        lz.Program(graph).run({"i": [0.5]})


def test_files_of_each_kind_load(line, tmp_path):
    program = lz.Program(line)
    program.parameters.set("w", 10)
    program.save(tmp_path / "line.safetensors")
    assert lz.load(str(tmp_path / "line.safetensors")).run({"x": [1]})["y"] == 11

    files = Path(__file__).parents[1] / "compatibility" / "format-1"
    found = lz.load(files / "graph.safetensors").run(lz.load_arrays(files / "inputs.safetensors"))
    expected = lz.load_arrays(files / "outputs.safetensors")
    assert found
    for name, values in found.items():
        assert_allclose(values, expected[name], rtol=1e-4, atol=1e-5)

    model = lz.load(Path(__file__).parents[1] / "docs" / "model.onnx")
    assert model.run({"x": np.zeros((4, 5, 2))})[model.outputs[0].name].shape[0] == 4


def test_state_is_kept_until_a_reset():
    graph = lz.Graph()
    total = graph.input("total", [])
    graph.add_output("y", total + graph.input("x", []))
    graph.set_state(total, graph.outputs[0])
    program = lz.Program(graph)
    assert [program.run({"x": 2})["y"] for _ in range(3)] == [2, 4, 6]
    program.reset()
    assert program.run({"x": 1})["y"] == 1


def test_threads_may_share_a_program(line):
    program = lz.Program(line)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: program.run({"x": np.full(n, n, np.float32)})["y"], range(1, 2000))
        assert all(len(y) == n and (y == 2 * n + 1).all() for n, y in enumerate(results, 1))


def test_a_run_releases_the_gil(line):
    program, x, events = lz.Program(line), np.ones(1 << 20, np.float32), []
    may_go = threading.Event()
    thread = threading.Thread(target=lambda: may_go.wait() and events.append("other thread"))
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # Python itself then never takes the GIL from this thread.
    try:
        may_go.set()
        for _ in range(2000):
            if not events:
                program.run({"x": x})
        assert events
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_use_and_drop_its_parents_program(line):
    programs, x = [lz.Program(line, lz.open_device(threads=3))], np.ones(1 << 20, np.float32)
    programs[0].run({"x": x})
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(programs.pop().run({"x": x})["y"][-1])))
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 3


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64_limit", [100, 2**31 - 1])
def test_npz_files_load_also_in_the_form_of_large_ones(save, zip64_limit, tmp_path, monkeypatch):
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", zip64_limit)
    arrays = {"long": np.arange(1000.0), "é": np.arange(3), "empty": np.zeros((0, 2), np.uint8)}
    save(tmp_path / "a.npz", **arrays)
    found = lz.load_arrays(tmp_path / "a.npz")
    assert found.keys() == arrays.keys()
    for name, values in arrays.items():
        assert_array_equal(found[name], values, strict=True)


@pytest.mark.parametrize("work", ["lz.Program(graph).run(data)", "lz.fit(lz.Trainer(graph), data, steps=10**9, on_step=id)"])
def test_python_may_exit_while_a_daemon_thread_works(work):
    script = f"""
import threading, time, numpy as np, lazuli as lz
graph, data = lz.Graph(), {{"x": np.ones((1000, 50), np.float32)}}
graph.add_output("y", lz.affine("layer", graph.input("x", ["batch", 50]), 50))
graph.set_loss(graph.outputs[0] ** 2)
def work():
    while True:
        {work}
threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
