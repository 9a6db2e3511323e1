#include "lazuli/tests/export_c/compiled_network.h"

#include <absl/strings/str_cat.h>
#include <dlfcn.h>

#include <cstdlib>

namespace lazuli::testing {

CompiledNetwork::CompiledNetwork(const Graph& graph, const export_c::ExportOptions& options) : batch_(options.batch) {
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  files = must(export_c::export_graph(graph, parameters, options));
  const Program program = must(Program::compile(graph, on_reference().device, {.optimize = false}));
  inputs_ = program.inputs();
  outputs_ = program.outputs();

  // A second file gives all networks one signature, and shows that the header alone is enough.
  std::string arguments;
  for (size_t i = 0; i < inputs_.size() + outputs_.size(); ++i)
    absl::StrAppend(&arguments, i > 0 ? ", " : "", "pointers[", i, "]");
  folder_.write("net.h", files.header);
  folder_.write("net.c", files.source);
  folder_.write(
      "call.c",
      absl::StrCat("#include \"net.h\"\nconst size_t scratch_bytes = NET_SCRATCH_BYTES;\n",
                   "int call(void* scratch, void** pointers) {\n  return scratch ? net_run_with_scratch(scratch, ",
                   arguments, ") : net_run(", arguments, ");\n}\n"));
  const char* const flags = std::getenv("LAZULI_C_FLAGS");
  const std::string command =
      absl::StrCat("cd '", folder_.path().string(), "' && cc -std=c99 -Wall -Wextra -Wpedantic -Wshadow -Werror ",
                   flags != nullptr ? flags : "-O1 -march=native", " -shared -fPIC net.c call.c -lm -o net.so");
  REQUIRE(std::system(command.c_str()) == 0);
  library_ = dlopen((folder_ / "net.so").c_str(), RTLD_NOW);
  REQUIRE(library_ != nullptr);
}

CompiledNetwork::~CompiledNetwork() { dlclose(library_); }

void* CompiledNetwork::symbol(const char* name) const {
  void* const found = dlsym(library_, name);
  REQUIRE(found != nullptr);
  return found;
}

absl::StatusOr<Arrays> CompiledNetwork::run(const Arrays& sample, void* scratch) const {
  std::vector<void*> pointers;
  std::vector<Array> inputs;
  pointers.reserve(inputs_.size() + outputs_.size());
  for (const auto& [name, type] : inputs_)
    pointers.push_back(inputs.emplace_back(must(sample.at(name).as(type.dtype))).bytes().data());
  Arrays outputs;
  for (const auto& [name, type] : outputs_) {
    const Shape shape = type.shape.substituted([&](Dim /*name*/) { return Dim(batch_); });
    pointers.push_back((outputs[name] = must(Array::zeros(type.dtype, shape))).bytes().data());
  }

  const int number = find<int(void*, void**)>("call")(scratch, pointers.data());
  if (number != 0) return absl::UnknownError(find<const char*(int)>("net_error")(number));
  return outputs;
}

absl::StatusOr<Arrays> expected_outputs(const Graph& graph, const Arrays& sample) {
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, on_reference().device));
  LZ_ASSIGN_OR_RETURN(Evaluator evaluator, Evaluator::create(graph, parameters, {.optimize = false}));
  return evaluator.run(sample);
}

void check_export(const Graph& graph, const Arrays& sample, double tolerance) {
  check_arrays(must(CompiledNetwork(graph).run(sample)), must(expected_outputs(graph, sample)), tolerance);
}

}  // namespace lazuli::testing
