#include "lazuli/train/ranks.h"

#include <numeric>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/graph/joint_update.h"
#include "lazuli/io/graph_file.h"

namespace lazuli {

absl::StatusOr<Share> find_share(const Group& group, const absl::StatusOr<int64_t>& own_samples) {
  if (!own_samples.ok()) return group.agree(own_samples.status());
  if (group.size() == 1) return Share{0, *own_samples, *own_samples};
  LZ_ASSIGN_OR_RETURN(const auto counts, Collectives::of(group).gather(static_cast<double>(*own_samples)));
  const auto before = [&](int rank) {
    return static_cast<int64_t>(std::accumulate(counts.begin(), counts.begin() + rank, 0.0));
  };
  return Share{before(group.rank()), *own_samples, before(group.size())};
}

absl::Status start_together(const Trainer& trainer, Program& step) {
  const Group& group = trainer.options().group;
  // Operations of the user's own leave a graph without a document, but they show in the step.
  LZ_RETURN_IF_ERROR(check_same_on_all(group, "graph", graph_document(trainer.graph()).value_or("")));
  LZ_RETURN_IF_ERROR(check_same_on_all(group, "trainer",
                                       formatted("optimizer %s\nrate %s\nseed %d", trainer.optimizer().name,
                                                 exact_text(trainer.rate()), trainer.options().seed)));
  LZ_RETURN_IF_ERROR(check_same_on_all(group, "step", step.list_operations()));
  LZ_RETURN_IF_ERROR(JointUpdate::of(step).buckets().connect());
  for (const TensorRef& parameter : trainer.graph().parameters()) {
    LZ_ASSIGN_OR_RETURN(const Array values, trainer.parameters().get(parameter.name()));
    LZ_RETURN_IF_ERROR(Collectives::of(group).broadcast(values.bytes()));
    LZ_RETURN_IF_ERROR(trainer.parameters().set_all({{parameter.name(), values}}));
  }
  return absl::OkStatus();
}

}  // namespace lazuli
