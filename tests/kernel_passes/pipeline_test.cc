#include "lazuli/device/passes/pipeline.h"
#include <set>

#include "lazuli/compiler/pipeline.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE("the kernels can be listed after each pass, and no two passes have one name") {
  Graph graph;
  graph.add_output("y", relu(affine("layer", graph.input("x", {kBatch, 6}), 4)));
  const OperationList operations =
      must(compile_graph({graph, roots_of(GraphData::of(graph), GraphData::of(graph).outputs)}, graph.outputs().size(),
                         {}))
          .operations;
  const auto after = [&](std::string_view pass, bool optimize = true) {
    return list_kernels_after(pass, operations, {}, optimize);
  };

  const std::vector<std::string_view> names = kernel_pass_names();
  CHECK(std::set(names.begin(), names.end()).size() == names.size());
  for (const std::string_view name : names) check_text(must(after(name)), {"matmul ["});

  CHECK(count_of("  map [", must(after("add-commit-phase"))) == 1);
  CHECK(count_of("  map [", must(after("remove-dead-kernels-4"))) == 0);
  CHECK(count_of("  map [", must(after("remove-dead-kernels-4", /*optimize=*/false))) > 0);
  check_text(must(after("plan-memory")), {"\"y\": f32[batch, 4] at byte 0 of the arena, for each sample"});
  check_error(after("fuse"), {"no kernel pass \"fuse\"", "fuse-epilogues"});
}

}  // namespace
}  // namespace lazuli::testing
