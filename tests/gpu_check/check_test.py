"""Tests check.py and bundle.sh, with shell scripts in place of the programs that they start."""
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent

LAZULI = """#!/bin/sh
case "$1" in
  --version) echo "lazuli 0" ;;
  conformance) eval "$CONFORMANCE"; echo "9 passed" ;;
  bench) echo '{"seconds_per_step": 0.002}' ;;
esac
"""
SANITIZER = """#!/bin/sh
eval "$SANITIZER"
"""
WORKLOADS = """import json, os, sys
if sys.argv[1] == "time":
    print(json.dumps({"workload": "nnue", "seconds_per_step": 0.003}))
    sys.exit(os.system(os.environ.get("PEER", "")) != 0)
"""
COMPARE = """import os
os.system(os.environ.get("COMPARE", ""))
"""
# It ends with the script that has started it.
HANG = "while echo waiting; do sleep 0.2; done"


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)


class Check(InFolder):
    def setUp(self):
        super().setUp()
        for name in ("check.py", "steps.py"):
            shutil.copy(HERE / name, self.folder)
        files = {"lazuli": LAZULI, "ops_tests": "#!/bin/sh\n", "bin/compute-sanitizer": SANITIZER,
                 "peers/saved_workloads.py": WORKLOADS, "peers/compare.py": COMPARE,
                 "numpy.py": "", "safetensors.py": "", "torch.py": ""}
        for name, text in files.items():
            self.write(name, text)
        self.out = self.folder / "out"

    def start(self, minutes=5, **environment):
        environment |= {"PATH": f"{self.folder}/bin:{os.environ['PATH']}", "TMPDIR": str(self.folder)}
        command = [sys.executable, "-S", self.folder / "check.py", "--out", self.out, "--minutes", str(minutes)]
        return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL)

    def results(self):
        return json.loads((self.out / "gpu-check.json").read_text())

    def verdict(self, step):
        return self.results()["steps"][step]["verdict"]

    def await_line(self, process, step):
        while not ((self.out / "gpu-check.json").exists() and "waiting" in self.results()["steps"][step]["last_lines"]):
            self.assertIsNone(process.poll())
            time.sleep(0.02)

    def test_the_stages_come_in_order_and_leave_two_files(self):
        self.assertEqual(self.start().wait(), 0)
        self.assertEqual(sorted(os.listdir(self.out)), ["gpu-check.json", "gpu-check.log"])
        log = (self.out / "gpu-check.log").read_text()
        stages = ["[conformance]", "[time tiny]", "[time nnue-deep]", "[profile tiny]", "[time torch.cudagraph]", "[time torch]"]
        positions = [log.index(stage) for stage in stages]
        self.assertEqual(positions, sorted(positions))
        for step in ("[hard cases]", "[training against PyTorch]", "[memcheck]"):
            self.assertGreater(log.index(step), log.rindex("[time torch.compile]"))
        self.assertEqual(self.results()["outcome"], "passed")
        self.assertEqual(self.results()["seconds_per_step"]["nnue"],
                         {"lazuli": 0.002, "torch.cudagraph": 0.003, "torch": 0.003, "torch.compile": 0.003})

    def test_a_run_that_is_killed_keeps_what_it_has_measured(self):
        for number in (signal.SIGKILL, signal.SIGTERM):
            shutil.rmtree(self.out, ignore_errors=True)
            process = self.start(PEER=HANG)
            self.await_line(process, "time torch.cudagraph")
            process.send_signal(number)
            self.assertNotEqual(process.wait(), 0)
            self.assertEqual(self.results()["outcome"], "unfinished")
            self.assertEqual(self.results()["seconds_per_step"]["nnue"], {"lazuli": 0.002, "torch.cudagraph": 0.003})
            self.assertEqual([self.verdict("conformance"), self.verdict("hard cases")], ["ok", "not run"])
            self.assertIn("[time torch.cudagraph] waiting", (self.out / "gpu-check.log").read_text())

    def test_conformance_has_to_finish(self):
        self.assertEqual(self.start(minutes=0.01, CONFORMANCE=HANG).wait(), 1)
        self.assertEqual(self.results()["outcome"], "unfinished")

    def test_failed_conformance_does_not_cost_the_timings(self):
        self.assertEqual(self.start(CONFORMANCE="echo FAILED map/dense; exit 1").wait(), 1)
        self.assertEqual([self.results()["outcome"], self.verdict("time gpt")], ["failed", "ok"])

    def test_a_mismatch_counts_though_its_step_is_cut_short(self):
        process = self.start(COMPARE=f"echo 'seed-1: y is off (files in /nowhere)'; {HANG}")
        self.await_line(process, "edge cases against PyTorch")
        process.terminate()
        self.assertEqual(process.wait(), 1)
        self.assertEqual([self.results()["outcome"], self.verdict("edge cases against PyTorch")], ["failed", "FAILED"])

    def test_a_peer_or_a_tool_that_cannot_run_is_not_our_failure(self):
        self.assertEqual(self.start(PEER="exit 1", SANITIZER="echo Error: Device not supported; exit 1").wait(), 0)
        self.assertEqual([self.verdict("time torch"), self.verdict("memcheck")], ["peer failed", "not run"])

    def test_without_pytorch_the_rest_still_runs(self):
        (self.folder / "torch.py").unlink()
        self.assertEqual(self.start().wait(), 1)
        self.assertIn("torch", self.results()["not_installed"])
        self.assertEqual([self.verdict("time nnue"), self.verdict("hard cases")], ["ok", "ok"])


class Bundle(InFolder):
    """Any program will do for those of the build. A script in place of ldd says what they need."""

    def bundle(self, libraries):
        for name in ("lazuli", "tests/ops_tests", "lazuli-cuda.so", "lazuli-nccl.so"):
            (self.folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(shutil.which("true"), self.folder / name)
        for name, megabytes in libraries.items():
            self.write(name, "")
            os.truncate(self.folder / name, megabytes * 10**6)
        self.write("tools/ldd", "#!/bin/sh\n" + "".join(f"echo '{name} => {self.folder / name} (0x0)'\n" for name in libraries))
        environment = os.environ | {"PATH": f"{self.folder}/tools:{os.environ['PATH']}"}
        return subprocess.run([HERE / "bundle.sh", self.folder], env=environment, capture_output=True, text=True)

    def test_the_toolkit_stays_behind(self):
        toolkit = ["libnccl.so.2", "libcudnn.so.9", "libcublasLt.so.13", "libnvJitLink.so.13", "libc.so.6"]
        self.assertEqual(self.bundle(dict.fromkeys(toolkit, 200) | {"libclblast.so.1": 1}).returncode, 0)
        self.assertEqual(os.listdir(self.folder / "gpu-check/lib"), ["libclblast.so.1"])

    def test_forty_megabytes_are_too_many(self):
        done = self.bundle({"libclblast.so.1": 40})
        self.assertEqual(done.returncode, 1)
        self.assertIn("libclblast.so.1", done.stderr)


if __name__ == "__main__":
    unittest.main()
