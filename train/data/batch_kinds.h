// The two kinds of Batches, and what fit() has to know of either kind of Data.
#pragma once

#include <string>

#include "lazuli/train/data/batches.h"

namespace lazuli {

absl::StatusOr<std::unique_ptr<Batches>> open_arrays(const Arrays& data, const std::vector<NamedType>& inputs,
                                                     const BatchOptions& options);
absl::StatusOr<std::unique_ptr<Batches>> open_stream(std::shared_ptr<const DataSource> source,
                                                     const std::vector<NamedType>& inputs, const BatchOptions& options);

/// What `program` takes from `data`: its inputs, and the optional ones that are there.
inline std::vector<NamedType> inputs_in(const Data& data, const Program& program) {
  const auto* const arrays = std::get_if<Arrays>(&data);
  return arrays != nullptr ? program.inputs_in(*arrays) : program.inputs();
}

/// Checks that `data` has `inputs`, and returns text that differs if their values do.
absl::StatusOr<std::string> identity_of(const Data& data, const std::vector<NamedType>& inputs);
/// The samples of an epoch. It may have to read the whole source.
absl::StatusOr<int64_t> count_epoch(const Data& data, const std::vector<NamedType>& inputs, int threads);

/// Sets the share from the number of samples.
void choose_share(Batch& batch, const BatchOptions& options);

/// If `status` is about an index in some row of `batch`, the same error about that sample's row in the data.
absl::Status with_data_row(const absl::Status& status, const Batch& batch);

/// 0 to count - 1, shuffled for an epoch if `options` says so.
std::vector<int64_t> order_in_epoch(int64_t count, int64_t epoch, const BatchOptions& options);

}  // namespace lazuli
