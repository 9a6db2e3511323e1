#include "lazuli/chess/features/standard_inputs.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/introspection.h"

namespace lazuli::chess {
namespace {

using ListNames = std::array<std::string, 2>;

/// Checks that the tables have a row for every feature. Otherwise a run would fail only when a king first reaches the
/// last bucket, which can be hours away.
absl::Status check_tables(const ListNames& names, int rows, const Graph& graph) {
  const std::vector<NodeInfo> nodes = nodes_of(graph);
  for (const NodeInfo& node : nodes) {
    if (node.kind != "sparse_matmul") continue;
    const std::string indices = nodes[node.inputs[0]].tensor.name();
    const Shape table = nodes[node.inputs[1]].tensor.shape();
    if (std::ranges::count(names, indices) > 0 && table[0] < rows)
      return invalid("features: there are %d, but %s indexes a table of %s", rows, quote(indices), table.to_string());
  }
  return absl::OkStatus();
}

/// The number of slots that the graph gives these lists, or nothing if it has neither. A shape that will not do gets
/// the usual number, and is then refused as any wrong shape is.
std::optional<int64_t> slots_in(const Graph& graph, const ListNames& names) {
  for (const TensorRef& input : graph.inputs()) {
    if (std::ranges::count(names, input.name()) == 0) continue;
    return std::max<int64_t>(input.shape().rank() == 2 ? input.shape()[1] : 0, kMaxPieces);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<StandardInputs> StandardInputs::create(const FeatureSet& set, const Graph& graph) {
  constexpr int kMaxUsualSlots = 256;
  StandardInputs inputs;
  const auto add_lists = [&](const ListNames& names, const std::string& sets) -> absl::Status {
    LZ_ASSIGN_OR_RETURN(const IndexSet composed, compose_sets(sets, set));
    inputs.lists_.push_back(
        {names, composed, slots_in(graph, names).value_or(std::min(composed.max_slots, kMaxUsualSlots))});
    return check_tables(names, composed.rows, graph);
  };
  LZ_RETURN_IF_ERROR(add_lists({"stm", "ntm"}, set.set));
  const ListNames threats = {"stm_threats", "ntm_threats"};
  if (slots_in(graph, threats)) LZ_RETURN_IF_ERROR(add_lists(threats, set.threat_set));

  const BucketRule usual = names_set(set.set, "stockfish") ? BucketRule::kStockfish : BucketRule::kBullet;
  inputs.uncounted_pieces_ = set.bucket_rule.value_or(usual) == BucketRule::kStockfish ? 1 : 2;
  inputs.pieces_per_bucket_ = static_cast<int>((kMaxPieces - 1) / set.output_buckets + 1);
  return inputs;
}

std::vector<NamedType> StandardInputs::inputs() const {
  std::vector<NamedType> inputs;
  for (const Lists& lists : lists_) {
    for (const std::string& name : lists.names) inputs.push_back({name, {DType::kI32, {kBatch, lists.slots}}});
  }
  inputs.push_back({"bucket", {DType::kI32, {kBatch}}});
  return inputs;
}

absl::Status StandardInputs::fill(std::span<const Position> positions, const Arrays& arrays) const {
  for (const Lists& lists : lists_) LZ_RETURN_IF_ERROR(lists.fill(positions, arrays));
  if (const auto buckets = arrays.find("bucket"); buckets != arrays.end()) {
    std::ranges::transform(positions, buckets->second.values<int32_t>().begin(), [&](const Position& position) {
      return (count_of(position.occupied) - uncounted_pieces_) / pieces_per_bucket_;
    });
  }
  return absl::OkStatus();
}

absl::Status StandardInputs::Lists::fill(std::span<const Position> positions, const Arrays& arrays) const {
  std::array<int32_t*, 2> wanted = {};
  std::array<std::vector<int32_t>, 2> scratch;
  for (int side = 0; side < 2; ++side) {
    if (arrays.contains(names[side])) wanted[side] = arrays.at(names[side]).values<int32_t>().data();
    scratch[side].resize(set.max_slots);
  }
  if (wanted[0] == nullptr && wanted[1] == nullptr) return absl::OkStatus();

  for (int64_t row = 0; row < std::ssize(positions); ++row) {
    // A set may write past its row into the later ones. Near the end of the array, it writes into scratch instead.
    const bool has_room = (std::ssize(positions) - row) * slots >= set.max_slots;
    const auto list_of = [&](int side) {
      return has_room && wanted[side] != nullptr ? wanted[side] + row * slots : scratch[side].data();
    };
    const int white = positions[row].black_to_move ? 1 : 0;
    MappedPosition position(positions[row]);
    const int count = set.list(position, 0, list_of(white), list_of(1 - white));
    if (count > slots)
      return invalid("a position has %d features, but %s has only %d slots. Give it more", count, quote(names[0]),
                     slots);

    for (int side = 0; side < 2; ++side) {
      if (wanted[side] == nullptr) continue;
      int32_t* const list = wanted[side] + row * slots;
      if (!has_room) std::copy_n(scratch[side].data(), count, list);
      std::fill(list + count, list + slots, -1);
    }
  }
  return absl::OkStatus();
}

}  // namespace lazuli::chess
