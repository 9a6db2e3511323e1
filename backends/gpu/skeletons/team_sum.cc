#include "lazuli/backends/gpu/skeletons/team_sum.h"

#include <utility>

#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kTeamSum = R"(
const int lane = thread / $LANE_STEP % $LANES;
const idx parts = $PARTS, part = (uidx)group % (uidx)parts;
const idx element = ((uidx)group / (uidx)parts * $TEAMS + thread / $TEAM_STEP % $TEAMS) * $RESULTS;
const idx terms = $TERMS, first_term = (part * $LANES + lane) * $TERM_WIDTH, term_step = parts * $LANES * $TERM_WIDTH;
$COORDINATES
const bool has_element = element < $ELEMENTS;
$REAL total[$WIDTH];
EACH(e, $WIDTH) total[e] = identity_$REAL($IS_MAX);
if (has_element) {
  $LOOP
}
EACH(e, $TERM_WIDTH - 1) total[0] = combine_$REAL($IS_MAX, total[0], total[e + 1]);
$REDUCE_TEAM
if (has_element && lane == 0) {
  $STORE
})";

constexpr const char* kShortLoop = R"($REAL* const subtotal = total;
UNROLL(4)
for (idx term = first_term; term < terms; term += term_step) {
  $ADD_TERM
})";

constexpr const char* kLongLoop = R"(for (idx first = first_term; first < terms; first += term_step * $SERIAL_TERMS) {
  const idx end = lesser(first + term_step * $SERIAL_TERMS, terms);
  $REAL subtotal[$WIDTH];
  EACH(e, $WIDTH) subtotal[e] = identity_$REAL($IS_MAX);
  UNROLL(4)
  for (idx term = first; term < end; term += term_step) {
    $ADD_TERM
  }
  EACH(e, $WIDTH) total[e] = combine_$REAL($IS_MAX, total[e], subtotal[e]);
})";

constexpr const char* kReduceTeam =
    "EACH(e, $RESULTS) total[e] = reduce_team_$REAL($IS_MAX, total[e], team_memory, $LANES, $LANE_STEP);";

}  // namespace

std::string TeamSum::combine(const std::string& term) const {
  return formatted("subtotal[e] = combine_%s(%s, subtotal[e], %s);", type_text(dtype), is_max ? "true" : "false", term);
}

std::string TeamSum::body(const KernelText& text) const {
  const int64_t teams = text.geometry().group_size / lanes;
  const std::string skeleton =
      fill(kTeamSum, {{"$LOOP", is_long ? kLongLoop : kShortLoop}, {"$REDUCE_TEAM", lanes > 1 ? kReduceTeam : ""}});
  return fill(skeleton.c_str(), {{"$REAL", type_text(dtype)},
                                 {"$IS_MAX", is_max ? "true" : "false"},
                                 {"$LANES", lanes},
                                 {"$LANE_STEP", runs_along_terms ? 1 : teams},
                                 {"$TEAMS", teams},
                                 {"$TEAM_STEP", runs_along_terms ? lanes : 1},
                                 {"$WIDTH", text.width()},
                                 {"$RESULTS", runs_along_terms ? 1 : text.width()},
                                 {"$TERM_WIDTH", runs_along_terms ? text.width() : 1},
                                 {"$PARTS", parts},
                                 {"$TERMS", terms},
                                 {"$SERIAL_TERMS", kMaxSerialTerms},
                                 {"$ELEMENTS", text.nest().count(kept).text()},
                                 {"$COORDINATES", text.coordinates(kept, "element")},
                                 {"$ADD_TERM", add_term},
                                 {"$STORE", store}});
}

PerBatch TeamSum::groups(const KernelText& text) const {
  const Count elements = text.nest().count(kept);
  const int64_t elements_of_group = text.geometry().group_size / lanes * (runs_along_terms ? 1 : text.width());
  return [=](int64_t batch) { return divide_up(elements(batch), elements_of_group); };
}

std::string store_total(const KernelText& text) {
  const int output = text.nest().output();
  if (!text.nest().is_contraction()) return text.store(output, "total");
  return formatted("if (%s) {\n%s}\n", text.is_inside(output), text.compute_and_store_all());
}

PartialSums::PartialSums(const KernelText& text, Axes kept, const PerBatch& parts, bool is_max)
    : text_(text.with_vectors(last_of(kept))), kept_(std::move(kept)), parts_(parts), is_max_(is_max) {
  const Count elements = text.nest().count(kept_);
  const DType dtype = text.sum_type();
  array_ = text.context().add_array(type_text(dtype), size_of(dtype),
                                    [=](int64_t batch) { return parts(batch) * elements(batch); });
  parts_text_ = text.context().add_setting(parts);
}

PartialSums PartialSums::of_tensor(const KernelText& text, int output, const PerBatch& parts) {
  return {KernelText(text.nest().over_whole_tensor(output), text.context()), {0}, parts};
}

std::string PartialSums::store(int width) const {
  const std::string place = formatted("%s + (part * %s + element)", array_, text_.nest().count(kept_).text());
  if (width == kVectorWidth && text_.sum_type() == DType::kF32)
    return formatted("STORE4(GLOBAL, float4, %s, total);\n", place);
  return formatted("EACH(e, %d) (%s)[e] = total[e];\n", width, place);
}

BytesPerBatch PartialSums::bytes() const {
  const Count elements = text_.nest().count(kept_);
  const auto element_bytes = static_cast<double>(size_of(text_.sum_type()));
  return [=, parts = parts_](int64_t batch) {
    return static_cast<double>(parts(batch) * elements(batch)) * element_bytes;
  };
}

BytesPerBatch PartialSums::bytes_of_kernel() const {
  const BytesPerBatch inputs = bytes_moved_by({&text_.nest(), 1}, /*with_inputs=*/true, /*with_outputs=*/false);
  return [inputs, all = text_.bytes(), sums = bytes()](int64_t batch) {
    return sums(batch) > 0 ? inputs(batch) + sums(batch) : all(batch);
  };
}

Pass PartialSums::combining_pass(int round) const {
  // Few results need more lanes to keep the device busy.
  constexpr int64_t kManyResults = 16384;
  const Count elements = text_.nest().count(kept_);
  const int64_t group_size = text_.geometry().group_size;
  const int64_t teams = power_of_two(elements.factor / text_.width(), std::min(kNeighbours, group_size));
  TeamSum sum = {.kept = kept_,
                 .dtype = text_.sum_type(),
                 .is_max = is_max_,
                 .lanes = elements.batched || elements.factor >= kManyResults ? 1 : group_size / teams,
                 .terms = parts_text_,
                 .store = store_total(text_)};

  const std::string place = formatted("%s + (term * %s + element)", array_, elements.text());
  const bool loads_vectors = text_.width() == kVectorWidth && sum.dtype == DType::kF32;
  sum.add_term = loads_vectors ? formatted("float partial[4];\nLOAD4(GLOBAL, float4, partial, %s);\n", place)
                               : formatted("GLOBAL const %s* const partial = %s;\n", type_text(sum.dtype), place);
  sum.add_term += text_.for_each_element(sum.combine("partial[e]"));

  const BytesPerBatch outputs = bytes_moved_by({&text_.nest(), 1}, /*with_inputs=*/false, /*with_outputs=*/true);
  const bool epilogue_reads = text_.nest().is_contraction() && text_.nest().input_count > 2;
  return {.body = text_.with_pointers(sum.body(text_)),
          .groups = [parts = parts_,
                     groups = sum.groups(text_)](int64_t batch) { return parts(batch) > 0 ? groups(batch) : 0; },
          .bytes = [outputs, sums = bytes()](int64_t batch) { return sums(batch) + outputs(batch); },
          .round = round,
          .may_lag = !epilogue_reads};
}

}  // namespace lazuli::gpu
