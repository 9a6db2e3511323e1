#include "lazuli/train/optim/blender.h"

#include <algorithm>

#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/ops/ops.h"
#include "lazuli/train/optim/ranges.h"

namespace lazuli {
namespace {

constexpr const char* kShareName = "lazuli.share";

TensorRef find_or_add_leaf(const Graph& graph, NodeKind kind, const std::string& name, const TensorType& type) {
  const TensorRef found = graph.find(name);
  return found.valid() ? found : GraphData::of(graph).append({.kind = kind, .type = type, .name = name});
}

/// Compiles a graph that only commits updates. Training mode keeps the compiler from deriving weights, and the constant
/// is there because a program needs an output.
absl::StatusOr<Program> compile_updates(Graph graph, const Parameters& parameters) {
  constexpr const char* kNothing = "lazuli.nothing";
  GraphData::of(graph).name_internally(kNothing, graph.constant(0));
  return Program::compile(graph, parameters, {.outputs = {{kNothing}}, .training = true});
}

}  // namespace

absl::StatusOr<Blender> Blender::create(const Parameters& from, const Parameters& to, std::string_view from_prefix,
                                        std::string_view to_prefix) {
  if (from.device() != to.device()) return invalid("the two sets of parameters are on different devices");
  const bool is_one_set = &ParameterStore::of(from) == &ParameterStore::of(to);
  const auto& targets = ParameterStore::of(to).buffers();
  const bool has_f64 =
      std::ranges::any_of(targets, [](const auto& each) { return each.second.type().dtype == DType::kF64; });

  // `blending` runs on `to`. Between two sets, `fetching` runs on `from` and copies the sources into its state, which
  // `blending` reads as inputs.
  const Graph blending;
  const Graph fetching;
  const TensorRef share =
      find_or_add_leaf(blending, NodeKind::kInput, kShareName, {has_f64 ? DType::kF64 : DType::kF32});
  for (const auto& [name, buffer] : targets) {
    if (!name.starts_with(to_prefix)) continue;
    const TensorType& type = buffer.type();
    const std::string source_name = std::string(from_prefix) + name.substr(to_prefix.size());
    LZ_ASSIGN_OR_RETURN(const Buffer values,
                        within("the source of " + quote(name), ParameterStore::of(from).find(source_name)));
    if (values.type() != type) {
      return invalid("parameter %s is %s, but its source %s is %s", quote(name), type.to_string(), quote(source_name),
                     values.type().to_string());
    }

    TensorRef source = find_or_add_leaf(is_one_set ? blending : fetching, NodeKind::kParameter, source_name, type);
    if (!is_one_set) {
      const std::string copy_name = "lazuli.fetched." + name;
      GraphData::commit(find_or_add_leaf(fetching, NodeKind::kState, copy_name, type), source);
      source = find_or_add_leaf(blending, NodeKind::kInput, copy_name, type);
    }

    const TensorRef target = find_or_add_leaf(blending, NodeKind::kParameter, name, type);
    if (!is_float(type.dtype)) {
      GraphData::commit(target, source);  // Integers are never trained.
      continue;
    }

    const TensorRef part = cast(share, widened(type.dtype));
    const auto wide = [&](const TensorRef& x) { return is_narrow(x.dtype()) ? cast(x, part.dtype()) : x; };
    const TensorRef mixed = wide(target) + part * (wide(source) - wide(target));
    // A share of 1 takes the source as it is, which is exact even if the target is not finite.
    GraphData::commit(target, where(equal(part, 1), source, is_narrow(type.dtype) ? cast(mixed, type.dtype) : mixed));
  }
  if (GraphData::of(blending).updates.empty())
    return error(absl::StatusCode::kNotFound, "no parameter starts with %s", quote(to_prefix));

  LZ_ASSIGN_OR_RETURN(Program program, compile_updates(blending, to));
  LZ_ASSIGN_OR_RETURN(const Array share_value, Array::zeros(share.dtype(), {}));
  Blender blender(std::move(program), share_value);
  LZ_RETURN_IF_ERROR(blender.program_.bind(kShareName, share_value));

  if (is_one_set) return blender;
  LZ_ASSIGN_OR_RETURN(blender.fetch_, compile_updates(fetching, from));
  for (const auto& [name, copy] : ParameterStore::of(blender.fetch_->state()).buffers())
    LZ_RETURN_IF_ERROR(blender.program_.bind(name, copy));
  return blender;
}

absl::Status Blender::blend(double share) {
  LZ_RETURN_IF_ERROR(check_unit_interval("the share", share));
  share_.set(0, share);
  if (fetch_) LZ_RETURN_IF_ERROR(fetch_->run());
  return program_.run();
}

}  // namespace lazuli
