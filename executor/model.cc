#include "lazuli/executor/commands.h"

namespace lazuli::executor {

absl::StatusOr<Model> load_model(const Device& device, const CommonFlags& flags) {
  LZ_ASSIGN_OR_RETURN(const Graph graph, load_graph(flags.graph));
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, within(flags.graph, Parameters::create(graph, device, flags.seed)));
  return Model{graph, parameters};
}

}  // namespace lazuli::executor
