#include "lazuli/ops/registry.h"

#include <algorithm>
#include <array>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/node_reader.h"
#include "lazuli/ops/ops.h"

namespace lazuli {
namespace {

using In = NodeReader&;

template <TensorRef (*kBuild)(const Arg&)>
TensorRef of_one(In in) {
  return kBuild(in[0]);
}

template <TensorRef (*kBuild)(const Arg&, const Arg&)>
TensorRef of_two(In in) {
  return kBuild(in[0], in[1]);
}

template <TensorRef (*kBuild)(const Arg&, const std::vector<int64_t>&, bool)>
TensorRef reduction(In in) {
  return kBuild(in[0], in.integers("axes"), in.flag("keepdims", false));
}

struct Entry {
  std::string_view name;
  TensorRef (*build)(In in);
};

constexpr auto kOperations = std::to_array<Entry>({
    {"abs", of_one<abs>},
    {"abs_pow", [](In in) { return abs_pow(in[0], in.number("power")); }},
    {"abs_power_error", [](In in) { return abs_power_error(in[0], in[1], in.number("power")); }},
    {"add", of_two<add>},
    {"clamp", [](In in) { return clamp(in[0], in.number("min"), in.number("max")); }},
    {"concat", [](In in) { return concat(in.all_inputs(), in.integer("axis")); }},
    {"constant", [](In in) { return in.graph().constant(in.number("value")); }},
    {"crelu", of_one<crelu>},
    {"cross_entropy", of_two<cross_entropy>},
    {"div", of_two<div>},
    {"exp", of_one<exp>},
    {"fake_quantize", [](In in) { return fake_quantize(in[0], in.number("scale")); }},
    {"gelu", of_one<gelu>},
    {"gradient", of_two<gradient>},
    {"identity", of_one<identity>},
    {"log", of_one<log>},
    {"log_softmax", [](In in) { return log_softmax(in[0], in.integer("axis", -1)); }},
    {"matmul", of_two<matmul>},
    {"max", reduction<max>},
    {"maximum", of_two<maximum>},
    {"mean", reduction<mean>},
    {"minimum", of_two<minimum>},
    {"mul", of_two<mul>},
    {"neg", of_one<neg>},
    {"pairwise_mul", of_one<pairwise_mul>},
    {"relu", of_one<relu>},
    {"repeat", [](In in) { return repeat(in[0], in.integer("axis"), in.integer("times")); }},
    {"reshape", [](In in) { return reshape(in[0], in.shape("shape")); }},
    {"screlu", of_one<screlu>},
    {"select", [](In in) { return select(in[0], in[1], in.integer("buckets")); }},
    {"sigmoid", of_one<sigmoid>},
    {"silu", of_one<silu>},
    {"slice", [](In in) { return slice(in[0], in.integer("axis"), in.integer("start"), in.integer("stop")); }},
    {"softmax", [](In in) { return softmax(in[0], in.integer("axis", -1)); }},
    {"softmax_cross_entropy", of_two<softmax_cross_entropy>},
    {"sparse_matmul",
     [](In in) { return in.input_count() > 2 ? sparse_matmul(in[0], in[1], in[2]) : sparse_matmul(in[0], in[1]); }},
    {"sqrrelu", of_one<sqrrelu>},
    {"sqrt", of_one<sqrt>},
    {"square", of_one<square>},
    {"stop_gradient", of_one<stop_gradient>},
    {"sub", of_two<sub>},
    {"sum", reduction<sum>},
    {"take", [](In in) { return take(in[0], in[1], in.number("fill", 0)); }},
    {"tanh", of_one<tanh>},
    {"transpose", [](In in) { return transpose(in[0], in.integers("axes")); }},
});

}  // namespace

absl::StatusOr<TensorRef> add_operation(const Graph& graph, std::string_view name, const std::vector<TensorRef>& inputs,
                                        const Attributes& attributes) {
  const auto* const entry = std::ranges::find(kOperations, name, &Entry::name);
  if (entry == kOperations.end()) return invalid("unknown operation %s", quote(name));
  NodeReader reader(graph, inputs, attributes);
  TensorRef result = entry->build(reader);
  LZ_RETURN_IF_ERROR(within(name, reader.finish()));
  LZ_RETURN_IF_ERROR(GraphData::of(graph).failure);
  return result;
}

std::vector<std::string_view> operation_names() {
  std::vector<std::string_view> names;
  names.reserve(kOperations.size());
  for (const Entry& entry : kOperations) names.push_back(entry.name);
  return names;
}

}  // namespace lazuli
