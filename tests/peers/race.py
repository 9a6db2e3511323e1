"""Time the executor beside PyTorch, torch.compile and, if installed, JAX, ONNX Runtime and OpenVINO, on the same graph.

A training step is forward, backward and AdamW; an inference step computes the outputs. Each contender
has a process of its own. They run alone, in turn, for several rounds, and a figure is the best round's median step.
All compute in true float32, without TF32. On CUDA, PyTorch also replays its whole step as one CUDA graph.
"""
import argparse
import importlib.util
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent import futures
from functools import cache, partial
from unittest import mock

from document import evaluator, live_nodes, save_graph
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from workloads import WORKLOADS

THREADS = len(os.sched_getaffinity(0))
# Peers run as their tuning guides advise: freed memory is kept, so they pay for no page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34), "MALLOC_ARENA_MAX": "1"}
PEERS = {"train": ["torch", "torch.compile", "jax"], "infer": ["torch", "torch.compile", "jax", "onnxruntime", "openvino"]}
CPU_PEERS = ["onnxruntime", "openvino"]


def as_cuda_graph(step: Callable[[], object]) -> Callable[[], None]:
    """Records PyTorch's work for `step`, and returns what replays it with one call."""
    import torch

    # The first steps create the optimiser's state and let the libraries choose kernels, which a capture cannot hold.
    side_stream = torch.cuda.Stream()
    side_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(_owner_of_tensors: object = step) -> None:  # A graph holds addresses, and keeps no tensor alive.
        graph.replay()

    return replay


def torch_step(doc, weights, data, mode, device, compiled=False, graphed=False):
    import torch
    from torch_ops import FAST

    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False  # For convolutions it is on by default.
    torch.backends.cudnn.benchmark = True
    parameters = {n: torch.tensor(v, device=device, requires_grad=mode == "train") for n, v in weights.items()}
    leaves = parameters | {n: torch.tensor(v, device=device) for n, v in data.items()}
    evaluate = evaluator(doc, [doc["loss"]] if mode == "train" else doc["outputs"], FAST)
    forward = (lambda: (loss := evaluate(leaves)[0]).sum() / len(loss)) if mode == "train" else (lambda: evaluate(leaves))
    if compiled:
        torch.compiler.reset()  # Or it would take one workload for a new shape of the last.
        forward = torch.compile(forward, mode="reduce-overhead" if device == "cuda" else None)
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    if mode == "infer":
        return as_cuda_graph(forward) if graphed else forward, wait
    optimizer = torch.optim.AdamW(parameters.values(), fused=True, capturable=graphed)

    def step():
        optimizer.zero_grad()
        forward().backward()
        optimizer.step()

    return as_cuda_graph(step) if graphed else step, wait


def jax_step(doc, weights, data, mode, device):
    import jax
    from jax_ops import FAST

    jax.config.update("jax_default_matmul_precision", "highest")
    weights, data = jax.device_put((weights, data), jax.devices(device)[0])
    evaluate = evaluator(doc, [doc["loss"]] if mode == "train" else doc["outputs"], FAST)

    def adamw(state, data):
        (w, m, v, t), each = state, jax.tree.map
        g = jax.grad(lambda w: (loss := evaluate(w | data)[0]).sum() / len(loss))(w)
        m, v, t = each(lambda m, g: 0.9 * m + 0.1 * g, m, g), each(lambda v, g: 0.999 * v + 0.001 * g * g, v, g), t + 1
        update = lambda w, m, v: w * (1 - 1e-5) - 1e-3 * m / (1 - 0.9**t) / ((v / (1 - 0.999**t)) ** 0.5 + 1e-8)
        return each(update, w, m, v), m, v, t

    zeros = lambda: jax.tree.map(jax.numpy.zeros_like, weights)
    state = (weights, zeros(), zeros(), 0.0)
    train, infer = jax.jit(adamw, donate_argnums=0), jax.jit(lambda w, data: evaluate(w | data))

    def step():
        nonlocal state
        state = train(state, data) if mode == "train" else infer(weights, data)

    return step, lambda: jax.block_until_ready(state)


def export_onnx(doc, weights, data, path):
    """Writes the graph's outputs as an ONNX model; returns the inputs that it reads."""
    import torch
    from torch_ops import FAST

    read = {i for node in live_nodes(doc, doc["outputs"]) for i in node["inputs"]}
    data = {name: value for name, value in data.items() if name in read}
    evaluate = evaluator(doc, doc["outputs"], FAST)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.ParameterDict({n: torch.tensor(v) for n, v in weights.items()})

        def forward(self, *inputs):
            return tuple(evaluate(dict(self.weights.items()) | dict(zip(data, inputs))))

    torch.onnx.export(Model().eval(), tuple(map(torch.tensor, data.values())), path, input_names=list(data),
                      output_names=doc["outputs"], verbose=False)
    return data


def onnxruntime_step(doc, weights, data, mode, device):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    with tempfile.TemporaryDirectory() as folder:
        data = export_onnx(doc, weights, data, f"{folder}/model.onnx")
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx", options)
    return lambda: session.run(None, data), lambda: None


def openvino_step(doc: dict, weights: dict, data: dict, mode: str, device: str) -> tuple[Callable[[], object], Callable[[], None]]:
    os.environ["CI"] = "true"  # This turns off its telemetry.
    import openvino

    # Left to itself, it computes in bf16 where the processor has that.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS}
    with tempfile.TemporaryDirectory() as folder:
        data = export_onnx(doc, weights, data, f"{folder}/model.onnx")
        request = openvino.Core().compile_model(f"{folder}/model.onnx", "CPU", settings).create_infer_request()
    return lambda: request.infer(data, share_inputs=True, share_outputs=True), lambda: None


PEER_STEPS = {"torch": torch_step, "torch.cudagraph": partial(torch_step, graphed=True),
              "torch.compile": partial(torch_step, compiled=True), "jax": jax_step, "onnxruntime": onnxruntime_step,
              "openvino": openvino_step}


def prepare_peer(peer, folder, mode, device):
    """Builds the step and runs it once, which compiles it. Returns what gives the median seconds of a step."""
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # cuBLAS and cuDNN obey it, whatever a peer asks of them.
    with safe_open(f"{folder}/graph.safetensors", "numpy") as file:
        doc = json.loads(file.metadata()["lazuli.graph"])
    make = PEER_STEPS[peer]
    step, wait = make(doc, load_file(f"{folder}/graph.safetensors"), load_file(f"{folder}/data.safetensors"), mode, device)
    step()
    wait()
    return partial(median_step, step, wait)


def median_step(step: Callable[[], object], wait: Callable[[], object]) -> float:
    def mean_of(count):
        start = time.perf_counter()
        for _ in range(count):
            step()
        wait()
        return (time.perf_counter() - start) / count

    mean_of(3)
    count = max(1, int(0.15 / mean_of(2)))
    return statistics.median(mean_of(count) for _ in range(5))


def time_peer(peer: str, folder: str | os.PathLike[str], mode: str, device: str) -> float:
    return prepare_peer(peer, folder, mode, device)()


# In a peer's own process: what times its current workload.
TIMERS: dict[str, Callable[[], float]] = {}


def keep_timer(peer: str, folder: str, mode: str, device: str) -> None:
    TIMERS.clear()
    TIMERS[peer] = prepare_peer(peer, folder, mode, device)


def run_timer(peer: str) -> float:
    return TIMERS[peer]()


@cache
def process_of(peer: str) -> futures.ProcessPoolExecutor:
    """It lasts through all workloads, since starting a framework takes longer than timing it."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    with mock.patch.dict(os.environ, env | KEEP_MEMORY, clear=True):
        process = futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        process.submit(os.getpid)  # The first task starts it.
    return process


def peer_seconds(peer: str, preparation: futures.Future) -> float:
    if failure := preparation.exception():
        print(f"{peer} failed: {failure!r}", file=sys.stderr)
        return float("inf")
    seconds = process_of(peer).submit(run_timer, peer).result()
    time.sleep(0.25)  # Its threads spin for a while after their last step.
    return seconds


def seconds(command):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env |= KEEP_MEMORY if "--peer" in command else {}
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, env=env)
    if done.returncode:
        print(f"{' '.join(map(str, command))} failed: {done.stderr.strip()[-300:]}", file=sys.stderr)
        return float("inf")
    return json.loads(done.stdout.splitlines()[-1])["seconds_per_step"]


def save_workload(folder, graph, data):
    save_graph(f"{folder}/graph.safetensors", graph.doc, graph.weights)
    save_file(data, f"{folder}/data.safetensors")


def bench_command(executor, folder, mode):
    return [executor, "bench", f"{folder}/graph.safetensors", "--data", f"{folder}/data.safetensors", "--mode", mode, "--json"]


def race(executor, mode, graph, data, device="cpu", rounds=2):
    """{contender: seconds per step}; infinite for one that failed."""
    with tempfile.TemporaryDirectory() as folder:
        save_workload(folder, graph, data)
        peer_device = "cuda" if device.startswith("cuda") else "cpu"
        installed = [p for p in PEERS[mode] if importlib.util.find_spec(p.split(".")[0])]
        peers = [p for p in installed if peer_device == "cpu" or p not in CPU_PEERS]
        if "stm_threats" in data and "jax" in peers:  # On this net JAX needs more than 24 GB.
            peers.remove("jax")
        peers += ["torch.cudagraph"] if peer_device == "cuda" and "torch" in peers else []
        preparations = {peer: process_of(peer).submit(keep_timer, peer, folder, mode, peer_device) for peer in peers}
        futures.wait(preparations.values())
        timers = {peer: partial(peer_seconds, peer, preparation) for peer, preparation in preparations.items()}
        if executor:
            timers["lazuli"] = partial(seconds, [*bench_command(executor, folder, mode), "--device", device])
        laps = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: min(lap[name] for lap in laps) for name in timers}


def speedup(times):
    return min(t for name, t in times.items() if name != "lazuli") / times["lazuli"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--executor", help="leave out to time the peers alone")
    parser.add_argument("--device", default="cpu", help="the peers run on the CPU unless this is CUDA")
    parser.add_argument("--scale", type=int, default=1, help="multiplies every batch size")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    failed = False
    for name in args.workloads:
        mode, make = WORKLOADS[name]
        times = race(args.executor, mode, *make(args.scale), args.device, args.rounds)
        failed |= float("inf") in times.values()
        row = "  ".join(f"{who} {t * 1e3:.4g} ms" for who, t in times.items())
        print(f"{name:14}{row}" + (f"  => {speedup(times):.2f}x the fastest peer" if args.executor else ""), flush=True)
    return "a contender failed, so these ratios do not count" if failed else 0


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        print(json.dumps({"seconds_per_step": time_peer(*sys.argv[2:])}))
    else:
        sys.exit(main())
