// As with a plain matmul, the product and both its gradients run over one domain, [batch, depth, m]. Each reads two of
// the three tensors that have the shapes of the weights, x and the result, and sums into the third.
#include "lazuli/ops/linear/grouped_matmul.h"

#include <array>

#include "lazuli/device/kernel/recording.h"
#include "lazuli/graph/operation.h"

namespace lazuli {
namespace {

/// The three tensors, in the order in which an operation takes the two that it reads.
enum class GroupedRole : uint8_t { kWeights, kX, kResult };

struct GroupedSizes {
  int64_t buckets;
  int64_t depth;
  int64_t columns;  ///< Of one bucket.
};

/// Inputs: the index, and the two tensors other than `written`.
class GroupedMatmul final : public DeviceOperation {
 public:
  GroupedMatmul(GroupedRole written, GroupedSizes sizes)
      : DeviceOperation("GroupedMatmul", Attributes{{"", name_of(written)}, {"buckets", sizes.buckets}}),
        written_(static_cast<int>(written)),
        sizes_(sizes) {}

  absl::StatusOr<TensorType> result_type(Operands /*inputs*/) const override {
    const auto [buckets, depth, columns] = sizes_;
    const std::array<Shape, 3> shapes = {Shape{depth, buckets * columns}, Shape{kBatch, depth}, Shape{kBatch, columns}};
    return TensorType{DType::kF32, shapes[written_]};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    const auto [buckets, depth, columns] = sizes_;
    const std::array<Sizes, 3> strides = {Sizes{0, buckets * columns, 1}, Sizes{depth, 1, 0}, Sizes{columns, 0, 1}};
    Kernel kernel = make_kernel(KernelKind::kGroupedMatmul, {kBatch, depth, columns},
                                {strided_view(inputs[0], {1, 0, 0})}, {strided_view(output, strides[written_])});
    for (int role = 0; role < 3; ++role) {
      if (role != written_) kernel.inputs.push_back(strided_view(inputs[kernel.inputs.size()], strides[role]));
    }
    Recording::of(recorder).indexed(std::move(kernel), inputs[0], /*limit=*/buckets, /*step=*/columns);
  }

 private:
  static const char* name_of(GroupedRole role) { return std::array{"weights", "x", "result"}[static_cast<int>(role)]; }

  int written_;
  GroupedSizes sizes_;
};

/// Adds the operation that computes `tensors[written]` from the other two.
TensorRef add_grouped(GroupedRole written, const GroupedSizes& sizes, const TensorRef& index,
                      const std::array<TensorRef, 3>& tensors) {
  std::vector<Arg> inputs = {index};
  std::vector<GroupedRole> roles_of_factors;
  for (const GroupedRole role : {GroupedRole::kWeights, GroupedRole::kX, GroupedRole::kResult}) {
    if (role == written) continue;
    inputs.emplace_back(tensors[static_cast<int>(role)]);
    roles_of_factors.push_back(role);
  }

  // It is linear in both factors. So the gradient of one is the operation that writes that role, with the output's
  // gradient in the place of the output.
  const auto gradient = [=](const Backward& backward) {
    std::array<TensorRef, 3> known;
    known[static_cast<int>(roles_of_factors[0])] = backward.inputs[1];
    known[static_cast<int>(roles_of_factors[1])] = backward.inputs[2];
    known[static_cast<int>(written)] = backward.gradient;
    return add_grouped(roles_of_factors[backward.which - 1], sizes, backward.inputs[0], known);
  };
  return add_builtin(std::make_shared<GroupedMatmul>(written, sizes), inputs, gradient);
}

}  // namespace

TensorRef grouped_matmul(const TensorRef& x, const TensorRef& weights, const TensorRef& index, int64_t buckets) {
  const GroupedSizes sizes = {buckets, weights.shape()[0], weights.shape()[1] / buckets};
  return add_grouped(GroupedRole::kResult, sizes, index, {weights, x, {}});
}

}  // namespace lazuli
