// DeviceOperations run directly on buffers, with no graph.
#include <iostream>

#include "lazuli/lazuli.h"

namespace lz = lazuli;

namespace {

absl::Status print(const lz::DeviceOperation& operation, const lz::Buffer& buffer) {
  LZ_ASSIGN_OR_RETURN(const lz::Array array, buffer.read());
  absl::PrintF("%-28s", operation.to_string());
  for (const float value : array.values()) absl::PrintF(" %6.3f", value);
  absl::PrintF("\n");
  return absl::OkStatus();
}

absl::Status demonstrate() {
  LZ_ASSIGN_OR_RETURN(const lz::Device cpu, lz::open_device("cpu"));
  // Two samples, each with two buckets of two logits.
  const std::vector<float> logits = {1, 2, 3, 5, 0, 0, 7, 9};
  LZ_ASSIGN_OR_RETURN(const auto wide, lz::Buffer::from(cpu, {lz::kBatch, 4}, logits));
  LZ_ASSIGN_OR_RETURN(const auto bucket, lz::Buffer::from(cpu, {lz::kBatch}, std::vector<int32_t>{1, 0}));
  const lz::TensorType pairs = {lz::DType::kF32, {lz::kBatch, 2}};
  LZ_ASSIGN_OR_RETURN(const auto chosen, lz::Buffer::zeros(cpu, pairs, /*batch=*/2));
  LZ_ASSIGN_OR_RETURN(const auto probabilities, lz::Buffer::zeros(cpu, pairs, /*batch=*/2));

  const lz::Select select(/*buckets=*/2);
  LZ_RETURN_IF_ERROR(lz::run(select, {wide, bucket}, chosen));
  LZ_RETURN_IF_ERROR(print(select, chosen));

  const lz::Softmax softmax;
  LZ_RETURN_IF_ERROR(lz::run(softmax, {chosen}, probabilities));
  LZ_RETURN_IF_ERROR(print(softmax, probabilities));

  // A backward operation can add to what its output holds.
  const lz::SelectBackprop backprop(/*buckets=*/2);
  LZ_RETURN_IF_ERROR(lz::run(backprop, {probabilities, bucket}, wide, lz::Write::kAccumulate));
  LZ_RETURN_IF_ERROR(print(backprop, wide));

  // Each operation checks its own operands.
  LZ_ASSIGN_OR_RETURN(const auto three_samples, lz::Buffer::zeros(cpu, pairs, /*batch=*/3));
  std::cout << lz::run(softmax, {chosen}, three_samples) << '\n' << lz::run(softmax, {chosen}, wide) << '\n';
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = demonstrate();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
