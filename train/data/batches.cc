#include "lazuli/train/data/batches.h"

#include <absl/strings/str_join.h>
#include <xxhash.h>

#include <algorithm>
#include <numeric>

#include "lazuli/base/random.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/device/runtime/fault_status.h"
#include "lazuli/io/arrays/stored_tensor.h"
#include "lazuli/train/data/batch_kinds.h"
#include "lazuli/train/data/data_set.h"
#include "lazuli/train/data/shuffle_buffer.h"

namespace lazuli {
namespace {

using SharedSource = std::shared_ptr<const DataSource>;

absl::Status check_source(const SharedSource& source, const std::vector<NamedType>& inputs) {
  if (source == nullptr) return invalid("the source is null");
  if (source->blocks() < 1) return invalid("there are no samples");
  const std::vector<NamedType> offered = source->inputs();
  for (const auto& [name, type] : inputs) {
    const auto found = std::ranges::find(offered, name, &NamedType::name);
    if (found == offered.end()) {
      const auto quoted = [](std::string* out, const NamedType& input) { *out += quote(input.name); };
      return error(absl::StatusCode::kNotFound, "the data has no input %s, only %s", quote(name),
                   absl::StrJoin(offered, ", ", quoted));
    }
    if (found->type != type)
      return invalid("input %s is %s in the graph, but %s in the data", quote(name), type.to_string(),
                     found->type.to_string());
    if (!type.shape.batched()) return invalid("input %s has no batch, so it cannot be streamed", quote(name));
  }
  return absl::OkStatus();
}

/// Plain arrays are one group, and a source has none.
std::span<const Arrays> groups_in(const Data& data) {
  if (const auto* arrays = std::get_if<Arrays>(&data)) return {arrays, 1};
  const auto* const groups = std::get_if<ArrayGroups>(&data);
  return groups != nullptr ? std::span(*groups) : std::span<const Arrays>();
}

/// The hash of the bytes that `values` have in `dtype`, whatever type they are kept in.
absl::StatusOr<uint64_t> hash_as(DType dtype, const Array& values, uint64_t seed) {
  if (values.dtype() == dtype) return XXH3_64bits_withSeed(values.bytes().data(), values.bytes().size(), seed);

  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_64bits_reset_withSeed(state.get(), seed);
  LZ_RETURN_IF_ERROR(convert_in_pieces(as_stored(values), dtype, [&](std::string_view piece) {
    XXH3_64bits_update(state.get(), piece.data(), piece.size());
    return absl::OkStatus();
  }));
  return XXH3_64bits_digest(state.get());
}

absl::Status check_batch_options(const BatchOptions& options) {
  constexpr int kMaxThreads = 256;
  constexpr int64_t kLargestBuffer = int64_t{1} << 31;
  if (options.batch < 1) return invalid("the batch size must be at least 1, not %d", options.batch);
  if (options.shuffle_buffer < 1 || options.shuffle_buffer > kLargestBuffer)
    return invalid("the shuffle buffer must hold 1 to %d samples, not %d", kLargestBuffer, options.shuffle_buffer);
  if (options.decode_threads < 0 || options.decode_threads > kMaxThreads)
    return invalid("there can be 0 to %d threads to decode, not %d", kMaxThreads, options.decode_threads);
  if (options.rank < 0 || options.rank >= options.ranks)
    return invalid("there is no rank %d among %d", options.rank, options.ranks);
  const auto [epoch, block, sample] = options.start;
  return std::min({epoch, block, sample}) < 0 ? invalid("a place cannot be negative") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Batches>> Batches::open(const Data& data, const std::vector<NamedType>& inputs,
                                                       const BatchOptions& options) {
  LZ_RETURN_IF_ERROR(check_batch_options(options));
  if (const auto* arrays = std::get_if<Arrays>(&data)) return open_arrays(*arrays, inputs, options);
  if (const auto* groups = std::get_if<ArrayGroups>(&data)) return open_groups(*groups, inputs, options);
  LZ_RETURN_IF_ERROR(check_source(std::get<SharedSource>(data), inputs));
  return open_stream(std::get<SharedSource>(data), inputs, options);
}

std::vector<NamedType> inputs_in(const Data& data, const Program& program) {
  const std::span<const Arrays> groups = groups_in(data);
  return groups.empty() ? program.inputs() : CompiledProgram::of(program).inputs_in(groups[0]);
}

absl::StatusOr<Arrays> read_all(std::shared_ptr<const DataSource> source, const std::vector<NamedType>& inputs) {
  LZ_ASSIGN_OR_RETURN(const auto batches,
                      Batches::open(std::move(source), inputs,
                                    {.batch = INT64_MAX, .shuffle = false, .decode_threads = 0, .epochs = 1}));
  LZ_ASSIGN_OR_RETURN(Batch all, batches->next());
  return std::move(all.inputs);
}

absl::StatusOr<std::string> identity_of(const Data& data, const std::vector<NamedType>& inputs) {
  if (const auto* source = std::get_if<SharedSource>(&data)) {
    LZ_RETURN_IF_ERROR(check_source(*source, inputs));
    return (*source)->identity();
  }

  LZ_ASSIGN_OR_RETURN(const int64_t samples, count_epoch(data, inputs, 0));
  uint64_t hash = 0;
  for (const Arrays& group : groups_in(data)) {
    for (const auto& [name, type] : inputs) {
      LZ_ASSIGN_OR_RETURN(hash, within("input " + quote(name), hash_as(type.dtype, group.at(name), hash)));
    }
  }
  return formatted("%d samples with the fingerprint %016x", samples, hash);
}

absl::StatusOr<int64_t> count_epoch(const Data& data, const std::vector<NamedType>& inputs, int threads) {
  if (const auto* arrays = std::get_if<Arrays>(&data)) {
    LZ_ASSIGN_OR_RETURN(const DataSet set, DataSet::create_nonempty(*arrays, inputs));
    return set.samples().value_or(1);
  }

  if (const auto* groups = std::get_if<ArrayGroups>(&data)) {
    LZ_ASSIGN_OR_RETURN(const std::vector<DataSet> sets, data_sets_of(*groups, inputs));
    int64_t samples = 0;
    for (const DataSet& set : sets) samples += set.samples().value_or(1);
    return samples;
  }

  const auto& source = std::get<SharedSource>(data);
  if (const std::optional<int64_t> samples = source->samples(); samples > 0) return *samples;

  const BatchOptions options = {.shuffle = false, .decode_threads = threads, .epochs = 1};
  LZ_RETURN_IF_ERROR(check_batch_options(options));
  LZ_ASSIGN_OR_RETURN(const auto prefetcher, Prefetcher::start(threads));
  ShuffleBuffer shuffle_buffer(source, options, *prefetcher);
  int64_t samples = 0;
  for (ShuffleWindow window; window.end.epoch == 0; samples += window.samples) {
    LZ_ASSIGN_OR_RETURN(window, shuffle_buffer.next());
  }
  return samples;
}

absl::StatusOr<int64_t> count_batches(const Data& data, const std::vector<NamedType>& inputs, int64_t samples_left,
                                      const BatchOptions& options) {
  const auto* const groups = std::get_if<ArrayGroups>(&data);
  if (groups == nullptr) return (samples_left - 1) / options.batch + 1;
  LZ_ASSIGN_OR_RETURN(const std::vector<DataSet> sets, data_sets_of(*groups, inputs));
  return count_batches_after(options.start, sets, options);
}

void choose_share(Batch& batch, const BatchOptions& options) {
  // The first samples % ranks shares have one sample more than the others.
  const auto start = [&](int64_t rank) {
    return batch.samples / options.ranks * rank + std::min(rank, batch.samples % options.ranks);
  };
  batch.share_begin = start(options.rank);
  batch.share_end = start(options.rank + 1);
}

absl::Status with_data_row(const absl::Status& status, const Batch& batch) {
  return renumber_sample(status, [&](int64_t row) { return batch.rows.empty() ? row : batch.rows[row]; });
}

std::vector<int64_t> order_in_epoch(int64_t count, int64_t epoch, const BatchOptions& options) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (!options.shuffle) return order;

  Random random(options.seed, "lazuli.epoch." + std::to_string(epoch));
  for (int64_t last = count - 1; last > 0; --last) std::swap(order[last], order[random.below(last + 1)]);
  return order;
}

}  // namespace lazuli
