#include "lazuli/ops/nn/attention.h"

#include "lazuli/graph/operation.h"
#include "lazuli/ops/nn/attention_operation.h"

namespace lazuli {
namespace {

TensorRef add_attention(absl::Span<const Arg> inputs, const AttentionOptions& options) {
  return add_node(
      {"attention", {{"causal", options.causal}}, std::make_shared<Attention>(AttentionSettings{options.causal})},
      inputs);
}

}  // namespace

TensorRef attention(const Arg& q, const Arg& k, const Arg& v, const AttentionOptions& options) {
  return add_attention({q, k, v}, options);
}

TensorRef attention(const Arg& q, const Arg& k, const Arg& v, const Arg& mask, const AttentionOptions& options) {
  return add_attention({q, k, v, mask}, options);
}

}  // namespace lazuli
