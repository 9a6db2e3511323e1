#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

TEST_CASE("run prints a summary of the outputs") {
  CHECK(Workspace().output_of("run line.json --data data.safetensors") == "y: f32[3]\n  3 5 7\n");
}

TEST_CASE("run writes chosen tensors and gradients, however it is asked to compute them") {
  const Workspace workspace;
  for (const std::string flags : {"", "-O0", "--device reference", "--threads 3", "--batch 2"}) {
    INFO(flags);
    const std::string command = "run line.json --data data.safetensors --out r.safetensors --grads --output scaled ";
    CHECK(workspace.output_of(absl::StrFormat("%s--output loss %s", command, flags)).empty());
    check_values(workspace.tensor("r.safetensors", "scaled", {3}), {2, 4, 6});
    check_values(workspace.tensor("r.safetensors", "loss", {3}), {0, 1, 4});
    check_values(workspace.tensor("r.safetensors", "w.grad", {}), {2 * (2 - 6) / 3.0});
    check_values(workspace.tensor("r.safetensors", "b.grad", {}), {2 * (1 - 2) / 3.0});
  }
}

TEST_CASE("--input takes the place of the data's tensor, or of the data") {
  const Workspace workspace;
  const std::string header = "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }\n";
  workspace.write("x.npy",
                  std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(header.size()) + '\0' + header + "\4\5");
  check_text(workspace.output_of("run line.json --input x=x.npy"), {" 9 11\n"});
  check_text(workspace.output_of("run line.json --input x=x.npy --data data.safetensors"), {" 9 11\n"});
  workspace.check_fails(1, "run line.json --input x=x.npy --data data.safetensors --grads", {"mismatched batch sizes"});
  workspace.check_fails(1, "run line.json --input z=x.npy", {"no input \"z\""});
  workspace.check_fails(1, "run line.json --input x=x.npy --input x=x.npy", {"twice"});
}

TEST_CASE("the seed decides the initial parameters") {
  const Workspace workspace;
  must(save_graph(workspace / "net.json", small_classifier()));
  const std::string command = "run net.json --output hidden.weight --seed ";
  CHECK(workspace.output_of(command + "1") == workspace.output_of(command + "1"));
  CHECK(workspace.output_of(command + "1") != workspace.output_of(command + "2"));
}

TEST_CASE("bad input exits with 1 and names the cause and the place") {
  const Workspace workspace;
  workspace.write("cut.json", "{\"lazuli\": 1,\n\"inputs\": [");
  workspace.write("cut.safetensors", contents_of(workspace / "data.safetensors").substr(0, 30));
  workspace.check_fails(1, "run absent.json", {"absent.json", "No such file"});
  workspace.check_fails(1, "run cut.json", {"cut.json", "line 2"});
  workspace.check_fails(1, "run line.json", {"\"x\"", "--data"});
  workspace.check_fails(1, "run line.json --data cut.safetensors", {"cut.safetensors"});
  workspace.check_fails(1, "run data.safetensors", {"data.safetensors", "lazuli.graph"});
  workspace.check_fails(1, "run line.json --data data.safetensors --output why", {"\"why\""});
  workspace.check_fails(1, "run line.json --data data.safetensors --device tpu", {"tpu", "cpu"});
  workspace.check_fails(1, "run line.json --data data.safetensors --out nowhere/r.safetensors", {"nowhere"});
  workspace.check_fails(1, "run line.json --data data.safetensors >/dev/full", {"standard output"});
}

}  // namespace
}  // namespace lazuli::testing
