#include "lazuli/train/blender.h"

#include <mutex>

#include "lazuli/device/text.h"
#include "lazuli/graph/parameter_store.h"
#include "lazuli/ops/ops.h"
#include "lazuli/train/ranges.h"

namespace lazuli {
namespace {

constexpr const char* kShareName = "lazuli.share";

}  // namespace

absl::StatusOr<Blender> Blender::create(const Parameters& from, const Parameters& to, std::string_view from_prefix,
                                        std::string_view to_prefix) {
  if (from.device() != to.device()) return invalid("the two sets of parameters are on different devices");
  const bool is_one_set = &ParameterStore::of(from) == &ParameterStore::of(to);
  const Graph graph;
  GraphData& data = GraphData::of(graph);
  const auto leaf = [&](NodeKind kind, const std::string& name, const TensorType& type) {
    return data.named.contains(name) ? graph.find(name) : data.append({.kind = kind, .type = type, .name = name});
  };
  std::vector<std::pair<std::string, Buffer>> foreign;
  const auto& targets = ParameterStore::of(to).buffers();
  const bool has_f64 =
      std::ranges::any_of(targets, [](const auto& each) { return each.second.type().dtype == DType::kF64; });
  const TensorRef share = leaf(NodeKind::kInput, kShareName, {has_f64 ? DType::kF64 : DType::kF32});
  for (const auto& [name, buffer] : targets) {
    if (!name.starts_with(to_prefix)) continue;
    std::string source_name = std::string(from_prefix) + name.substr(to_prefix.size());
    LZ_ASSIGN_OR_RETURN(const Buffer values,
                        within("the source of " + quote(name), ParameterStore::of(from).find(source_name)));
    if (values.type() != buffer.type()) {
      return invalid("parameter %s is %s, but its source %s is %s", quote(name), buffer.type().to_string(),
                     quote(source_name), values.type().to_string());
    }
    if (!is_one_set) foreign.emplace_back(source_name.insert(0, "lazuli.from."), values);
    const TensorRef source = leaf(is_one_set ? NodeKind::kParameter : NodeKind::kInput, source_name, values.type());
    const TensorRef target = leaf(NodeKind::kParameter, name, buffer.type());
    const TensorRef part = cast(share, target.dtype());
    const TensorRef next = where(equal(part, 1), source, target + part * (source - target));
    data.updates.push_back({GraphData::node_of(target), GraphData::node_of(next)});
  }
  if (data.updates.empty()) return error(absl::StatusCode::kNotFound, "no parameter starts with %s", quote(to_prefix));

  // As for training, since that derives no weights. A program needs some output.
  LZ_ASSIGN_OR_RETURN(Program program, Program::compile(graph, to, {.outputs = {{kShareName}}, .training = true}));
  LZ_ASSIGN_OR_RETURN(const Array share_value, Array::zeros(share.dtype(), {}));
  LZ_RETURN_IF_ERROR(program.bind(kShareName, share_value));
  for (const auto& [name, values] : foreign) LZ_RETURN_IF_ERROR(program.bind(name, values));
  Blender blender(std::move(program), share_value);
  if (!is_one_set) blender.from_ = from;
  return blender;
}

absl::Status Blender::blend(double share) {
  LZ_RETURN_IF_ERROR(check_share("the share", share));
  share_.set(0, share);
  if (!from_) return program_.run();
  // Nothing else holds two sets at once. Taking turns keeps blends in opposite directions from waiting for each other.
  static std::mutex turn;
  const std::lock_guard own_turn(turn);
  const auto lock = ParameterStore::of(*from_).lock_for_reading();
  return program_.run();
}

}  // namespace lazuli
