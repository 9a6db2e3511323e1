#include "lazuli/ops/nn/attention.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/nn/attention_operation.h"

namespace lazuli {
namespace {

TensorRef add_attention(absl::Span<const Arg> inputs, const AttentionOptions& options) {
  return add_node({"attention", {{"causal", options.causal}}, std::make_shared<Attention>(options.causal)}, inputs);
}

}  // namespace

absl::StatusOr<TensorType> Attention::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_floats(inputs));
  const Shape& q = inputs[0].shape();
  const Shape& k = inputs[1].shape();
  const Shape& v = inputs[2].shape();
  const auto refuse = [&](const char* reason) {
    return invalid("q %s, k %s and v %s: %s", q.to_string(), k.to_string(), v.to_string(), reason);
  };
  for (const Shape& each : {q, k, v}) {
    if (each.rank() < (each.batched() ? 3 : 2)) return refuse("each needs a length and a depth, beside the batch");
  }
  const int64_t keys = k[k.rank() - 2];
  if (last_size(q) != last_size(k)) return refuse("q and k differ in depth");
  if (keys != v[v.rank() - 2]) return refuse("k and v differ in length");
  const auto leading = [](const Shape& x) { return with_size(with_size(x, x.rank() - 2, 1), x.rank() - 1, 1); };
  const absl::StatusOr<Shape> scores = broadcast(with_size(q, q.rank() - 1, keys), leading(k));
  const absl::StatusOr<Shape> all = scores.ok() ? broadcast(*scores, leading(v)) : scores;
  if (!all.ok()) return refuse("the leading axes do not broadcast with the batch first");
  if (inputs.size() > 3 && broadcast(*scores, inputs[3].shape()).value_or(Shape()) != *scores) {
    return invalid("the mask %s does not broadcast to the scores %s", inputs[3].shape().to_string(),
                   scores->to_string());
  }
  return TensorType{inputs[0].type.dtype, with_size(*all, all->rank() - 1, last_size(v))};
}

void Attention::emit(Recorder& /*recorder*/, Operands /*inputs*/, const Operand& /*output*/) const {
  throw std::logic_error("attention has no kernel, so the compiler has to decompose it");
}

TensorRef attention(const Arg& q, const Arg& k, const Arg& v, const AttentionOptions& options) {
  return add_attention({q, k, v}, options);
}

TensorRef attention(const Arg& q, const Arg& k, const Arg& v, const Arg& mask, const AttentionOptions& options) {
  return add_attention({q, k, v, mask}, options);
}

}  // namespace lazuli
