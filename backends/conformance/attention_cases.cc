// The two attention kernels. The statistics are the back end's own business, so a backward case runs the forward kernel
// first, and neither compares them.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "lazuli/backends/conformance/case.h"
#include "lazuli/device/kernel/attention.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli::conformance {
namespace {

/// Results are sums that cancel, so their error is measured against the terms, which are about 1.
constexpr double kAttentionTolerance = 2e-5;
constexpr double kAttentionScale = 0.375;

struct AttentionForm {
  const char* name;
  Tensor q;
  Tensor k;
  Tensor v;
  std::optional<Tensor> mask;
  bool causal = false;
  /// If so, the outputs have their heads after their rows in memory, as a transpose would leave them.
  bool joins_heads = false;

  /// A shape with the leading axes of q, which are also those of the result, and the last two of `like`.
  Shape per_head(const Tensor& like) const {
    Sizes sizes = q.type.shape.sizes();
    sizes[sizes.size() - 2] = like.type.shape[-2];
    sizes.back() = like.type.shape[-1];
    return Shape(sizes);
  }

  Shape result_shape() const { return with_size(q.type.shape, q.type.shape.rank() - 1, v.type.shape[-1]); }
};

/// Has the kernel see each of `tensors`, which are [samples, heads, rows, columns], as [samples, rows, heads, columns].
void join_heads(Kernel& kernel, Operands tensors) {
  kernel.for_each_view([&](View& view) {
    const auto tensor = std::ranges::find(tensors, view.tensor, &Operand::tensor);
    if (tensor == tensors.end()) return;
    const AttentionAxes axes(kernel);
    view.strides[1] = tensor->shape()[3];
    for (const int rows : {axes.query, axes.key}) view.strides[rows] *= tensor->shape()[1];
  });
}

/// Its tensors are q, k, v, the mask if there is one, and y. With `backward`, dy, dq, dk and dv follow.
Case attention_case(const AttentionForm& form, bool backward) {
  const KernelKind kind = backward ? KernelKind::kAttentionBackward : KernelKind::kAttention;
  Case made = {.name = std::string(name_of(kind)) + '/' + form.name,
               .tensors = {form.q, form.k, form.v},
               .tolerance = kAttentionTolerance,
               .least_magnitude = 1,
               .needs = kind};
  if (form.mask) made.tensors.push_back(*form.mask);
  const size_t y = made.tensors.size();
  made.tensors.push_back(output(form.result_shape()));
  if (backward) {
    made.tensors.push_back(eighths(form.result_shape()));
    for (const Tensor& input : {form.q, form.k, form.v}) made.tensors.push_back(output(form.per_head(input)));
  }

  made.emit = [=, has_mask = form.mask.has_value(), causal = form.causal](Recorder& recorder, Operands t) {
    const Operand statistics = recorder.temporary({t[y].type.dtype, attention_statistics_shape(t[y].shape())});
    const AttentionOperands operands = {t[0], t[1],      t[2], has_mask ? std::optional(t[3]) : std::nullopt,
                                        t[y], statistics};
    const auto record = [&](Kernel kernel) {
      if (form.joins_heads) join_heads(kernel, t.subspan(y));
      Recording::of(recorder).record(std::move(kernel));
    };
    record(make_attention(operands, {causal, kAttentionScale}));
    if (backward)
      record(make_attention_backward(operands, {t[y + 1], t[y + 2], t[y + 3], t[y + 4]}, {causal, kAttentionScale}));
  };
  return made;
}

/// Eighths, with `value` all along one row of each matrix.
Tensor eighths_with_row(const Shape& shape, int64_t row, double value) {
  Tensor tensor = eighths(shape);
  tensor.values = [=, others = tensor.values](int64_t position, uint32_t random) {
    return position / shape[-1] % shape[-2] == row ? value : others(position, random);
  };
  return tensor;
}

}  // namespace

void add_attention_cases(Cases& cases) {
  const Tensor q = eighths({kBatch, 2, 5, 3});
  const Tensor k = eighths({kBatch, 2, 7, 3});
  const Tensor v = eighths({kBatch, 2, 7, 4});
  const Tensor last_key_nan = eighths_with_row(k.type.shape, 6, NAN);
  const Tensor last_value_infinite = eighths_with_row(v.type.shape, 6, INFINITY);
  const std::vector<AttentionForm> forms = {
      {"plain", q, k, v},
      {"causal", q, k, v, std::nullopt, true},
      {"heads that are joined", q, k, v, std::nullopt, true, true},
      {"causal, with more queries than keys", eighths({kBatch, 9, 3}), eighths({kBatch, 4, 3}), eighths({kBatch, 4, 1}),
       std::nullopt, true},
      {"a mask for each pair", q, k, v, eighths_with({kBatch, 1, 5, 7}, -INFINITY, 3), true},
      {"a query that sees no key", q, k, v, eighths_with_row({5, 7}, 2, -INFINITY)},
      {"keys that the heads share", q, eighths({kBatch, 1, 7, 3}), eighths({7, 4})},
      {"a masked key that is not finite", q, last_key_nan, last_value_infinite, eighths_with({7}, -INFINITY, 7)},
      {"a key after the last query that is not finite", q, last_key_nan, last_value_infinite, std::nullopt, true},
      {"long", eighths({67, 16}), eighths({131, 16}), eighths({131, 8})},
      {"long, wide and causal", eighths({70, 36}), eighths({66, 36}), eighths({66, 132}), std::nullopt, true}};

  for (const bool backward : {false, true}) {
    for (const AttentionForm& form : forms) cases.push_back(attention_case(form, backward));
  }

  // Only the forward kernel has to keep a key from the queries that do not see it, while others do.
  const Tensor later_value_nan = eighths_with_row(v.type.shape, 3, NAN);
  cases.push_back(
      attention_case({"a NaN that only later queries see", q, k, later_value_nan, std::nullopt, true}, false));
}

}  // namespace lazuli::conformance
