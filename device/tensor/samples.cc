#include "lazuli/device/tensor/samples.h"

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {

absl::StatusOr<int64_t> count_samples(const TensorType& wanted, const TensorType& given) {
  const int64_t batch = wanted.shape.batched() && given.shape.rank() > 0 ? given.shape[0] : 0;
  if (given.dtype != wanted.dtype || given.shape != wanted.shape.at_batch(batch)) {
    return invalid("expected %s, not %s", wanted.to_string(), given.to_string());
  }
  return batch;
}

absl::StatusOr<int64_t> count_samples(const TensorType& wanted, DType dtype, int64_t count) {
  const int64_t batch = wanted.shape.batched() ? count / wanted.shape.elements() : 0;
  if (dtype != wanted.dtype || count != wanted.shape.elements(batch)) {
    return invalid("expected %s, not %d %s values", wanted.to_string(), count, name_of(dtype));
  }
  return batch;
}

absl::Status CommonBatch::add(std::string_view input, int64_t samples) {
  if (!size_) {
    first_ = input;
    size_ = samples;
  }
  if (samples == *size_) return absl::OkStatus();
  return error(absl::StatusCode::kFailedPrecondition, "mismatched batch sizes: input %s has %d samples but %s has %d",
               quote(first_), *size_, quote(input), samples);
}

}  // namespace lazuli
