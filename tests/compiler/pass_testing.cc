#include "lazuli/tests/compiler/pass_testing.h"

#include <absl/strings/str_split.h>

namespace lazuli::testing {

std::string after(const std::vector<GraphPassFunction>& passes, const Graph& graph, const CompileMode& mode) {
  must(graph.status());
  Computation computation = {graph, GraphData::of(graph).outputs};
  for (const GraphPassFunction pass : passes) computation = must(pass(computation, mode));

  std::string text = "\n";
  const std::vector<std::string> lines = absl::StrSplit(computation.to_string(), '\n', absl::SkipEmpty());
  for (std::string line : lines) {
    if (line.ends_with("= input") || line.ends_with("= parameter")) continue;
    if (const size_t colon = line.find(": "); colon != std::string::npos) line.erase(colon, line.find(" = ") - colon);
    std::erase(line, '"');
    text += line + '\n';
  }
  return text;
}

bool changes(GraphPassFunction pass, const Graph& graph, std::vector<GraphPassFunction> earlier,
             const CompileMode& mode) {
  const std::string before = after(earlier, graph, mode);
  earlier.push_back(pass);
  return after(earlier, graph, mode) != before;
}

void check_as_unoptimized(const Graph& graph, const Arrays& data) {
  const Arrays found = must(on_cpu().evaluate(graph, data));
  const Arrays expected = must(Setup{on_reference().device, /*optimize=*/false}.evaluate(graph, data));
  REQUIRE_FALSE(expected.empty());
  for (const auto& [name, values] : expected) check_values(found.at(name), values_of(values), 2e-5);
}

}  // namespace lazuli::testing
