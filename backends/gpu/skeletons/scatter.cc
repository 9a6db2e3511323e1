// Scatter kernels and transposed SpMMs. If only a few points can meet in one element, a thread takes all of them, one
// after another. So it does in a chain, where the output is the group's own. Otherwise the entries are sorted.
#include "lazuli/backends/gpu/skeletons/skeletons.h"
#include "lazuli/backends/gpu/skeletons/sorted_sums.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kSerialScatter = R"(
const idx point = (group * GROUP_SIZE + thread) * $WIDTH;
if (point < $POINTS) {
  $COORDINATES
  for (idx term = 0; term < $TERMS; ++term) {
    $TERM_COORDINATES
    $INDEX
    if (present) {
      $REAL subtotal[$WIDTH] = {0};
      $ADD_TERM
      $STORE
    }
  }
})";

}  // namespace

Routine scatter_routine(const KernelText& scalar_text) {
  const LoopNest& nest = scalar_text.nest();
  const Axes kept = nest.kept_axes();
  const Count terms = nest.count(nest.reduced_axes());
  const bool has_few_terms = nest.kind == KernelKind::kScatter && !terms.batched && terms.factor <= kMaxSerialTerms;
  if (!has_few_terms && scalar_text.tile() == 0) return SortedSums(scalar_text).storing_routine();

  const KernelText text = scalar_text.with_vectors(last_of(kept));
  const Count points = nest.count(kept);
  const std::string body = fill(kSerialScatter, {{"$WIDTH", text.width()},
                                                 {"$POINTS", points.text()},
                                                 {"$COORDINATES", text.coordinates(kept, "point")},
                                                 {"$TERMS", terms.text()},
                                                 {"$TERM_COORDINATES", text.coordinates(nest.reduced_axes(), "term")},
                                                 {"$INDEX", text.index()},
                                                 {"$REAL", type_text(text.sum_type())},
                                                 {"$ADD_TERM", add_scattered_term(text)},
                                                 {"$STORE", text.store(nest.output(), "subtotal")}});
  const int64_t points_of_group = text.geometry().group_size * text.width();
  return {{text.with_pointers(body), [=](int64_t batch) { return divide_up(points(batch), points_of_group); },
           text.bytes()}};
}

}  // namespace lazuli::gpu
