// The kinds of Batches, for arrays, groups of them and streams, and functions that take any kind of Data.
#pragma once

#include <string>

#include "lazuli/compiler/program.h"
#include "lazuli/train/data/batches.h"
#include "lazuli/train/data/data_set.h"

namespace lazuli {

absl::StatusOr<std::unique_ptr<Batches>> open_arrays(const Arrays& data, const std::vector<NamedType>& inputs,
                                                     const BatchOptions& options);
absl::StatusOr<std::unique_ptr<Batches>> open_groups(const ArrayGroups& groups, const std::vector<NamedType>& inputs,
                                                     const BatchOptions& options);
absl::StatusOr<std::unique_ptr<Batches>> open_stream(std::shared_ptr<const DataSource> source,
                                                     const std::vector<NamedType>& inputs, const BatchOptions& options);

/// What `program` takes from `data`: its inputs, and the optional ones that are there.
std::vector<NamedType> inputs_in(const Data& data, const Program& program);

/// Reads all samples of a source into memory, in the source's order.
absl::StatusOr<Arrays> read_all(std::shared_ptr<const DataSource> source, const std::vector<NamedType>& inputs);

/// Checks that `data` has `inputs`, and returns a fingerprint of their values. Checkpoints hold it, so its form must
/// never change.
absl::StatusOr<std::string> identity_of(const Data& data, const std::vector<NamedType>& inputs);
/// Counts the samples of an epoch, for which it may have to read the whole source.
absl::StatusOr<int64_t> count_epoch(const Data& data, const std::vector<NamedType>& inputs, int threads);

/// The batches from options.start to the end of its epoch, which are `samples_left` apart.
absl::StatusOr<int64_t> count_batches(const Data& data, const std::vector<NamedType>& inputs, int64_t samples_left,
                                      const BatchOptions& options);
/// The same for groups.
int64_t count_batches_after(Place place, const std::vector<DataSet>& groups, const BatchOptions& options);

/// Checks that each group has samples of `inputs`.
absl::StatusOr<std::vector<DataSet>> data_sets_of(const ArrayGroups& groups, const std::vector<NamedType>& inputs);

/// Gives a batch its share, and the inputs for that share of its rows.
absl::Status fill_batch(Batch& batch, DataSet& data, const BatchOptions& options);

/// Sets the batch's share for options.rank, from its number of samples.
void choose_share(Batch& batch, const BatchOptions& options);

/// If `status` is about an index in some row of `batch`, the same error about that sample's row in the data.
absl::Status with_data_row(const absl::Status& status, const Batch& batch);

/// The numbers 0 to count - 1, in the order of this epoch.
std::vector<int64_t> order_in_epoch(int64_t count, int64_t epoch, const BatchOptions& options);

}  // namespace lazuli
