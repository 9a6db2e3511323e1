#include "lazuli/tests/support/workspace.h"

#include <sys/wait.h>

#include <cstdlib>

namespace lazuli::testing {

Workspace::Workspace() {
  write("line.json", R"({
    "lazuli": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch"]}, {"name": "target", "dtype": "f32", "shape": ["batch"]}],
    "parameters": [{"name": "w", "shape": [], "init": {"constant": 2}}, {"name": "b", "shape": [], "init": {"constant": 1}}],
    "nodes": [
      {"name": "scaled", "op": "mul", "inputs": ["x", "w"]},
      {"name": "y", "op": "add", "inputs": ["scaled", "b"]},
      {"name": "loss", "op": "abs_power_error", "inputs": ["y", "target"], "power": 2}
    ],
    "outputs": ["y"],
    "loss": "loss"
  })");
  must(save_arrays(path() / "data.safetensors", {{"x", floats({3}, {1, 2, 3})}, {"target", floats({3}, {3, 4, 9})}}));
}

std::string Workspace::command(const std::string& arguments) const {
  return absl::StrFormat("cd '%s' && exec '%s' >.out 2>.err %s", path().string(), LAZULI_EXECUTOR, arguments);
}

Outcome Workspace::lazuli(const std::string& arguments) const {
  const int status = std::system(command(arguments).c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, contents_of(path() / ".out"), contents_of(path() / ".err")};
}

std::string Workspace::output_of(const std::string& arguments, Caller caller) const {
  const Outcome outcome = lazuli(arguments);
  must(outcome.status == 0 ? absl::OkStatus() : absl::UnknownError(arguments + ": " + outcome.err), caller);
  return outcome.out;
}

void Workspace::check_fails(int status, const std::string& arguments, const std::vector<std::string>& parts,
                            Caller caller) const {
  INFO(arguments);
  const Outcome outcome = lazuli(arguments);
  CHECK(outcome.status == status);
  CHECK(outcome.out.empty());
  check_text(outcome.err, parts, caller);
}

Array Workspace::tensor(const std::string& file, const std::string& name, const Shape& shape) const {
  return must(load_arrays(path() / file, {{name, {DType::kF32, shape}}})).at(name);
}

}  // namespace lazuli::testing
