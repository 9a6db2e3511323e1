// Batches of arrays in memory.
#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/train/data/batch_kinds.h"
#include "lazuli/train/data/data_set.h"

namespace lazuli {
namespace {

class ArrayBatches final : public Batches {
 public:
  ArrayBatches(DataSet data, const BatchOptions& options)
      : data_(std::move(data)), samples_(data_.samples().value_or(1)), options_(options), place_(options.start) {}

  absl::StatusOr<Batch> next() override {
    const auto [epoch, block, begin] = place_;
    if (epoch >= options_.epochs) return absl::OutOfRangeError("the last epoch has ended");
    if (block != 0 || begin >= samples_) return invalid("the place to start from lies outside the data");
    if (begin == 0 || order_.empty()) order_ = order_in_epoch(samples_, epoch, options_);

    const int64_t size = std::min(options_.batch, samples_ - begin);
    const int64_t end = begin + size;
    Batch batch = {.samples = size,
                   .begin = place_,
                   .end = end == samples_ ? Place{epoch + 1} : Place{epoch, 0, end},
                   .rows = {order_.begin() + begin, order_.begin() + end}};

    LZ_RETURN_IF_ERROR(fill_batch(batch, data_, options_));
    place_ = batch.end;
    return batch;
  }

 private:
  DataSet data_;
  int64_t samples_;
  BatchOptions options_;
  Place place_;
  std::vector<int64_t> order_;
};

}  // namespace

absl::Status fill_batch(Batch& batch, DataSet& data, const BatchOptions& options) {
  choose_share(batch, options);
  const auto add = [&](const std::string& input, const Array& values) {
    batch.inputs[input] = values;
    return absl::OkStatus();
  };

  // Shuffled rows have to be gathered into a copy. Rows in the data's order are only referred to.
  const auto own_rows = std::span(batch.rows).first(batch.share_end).subspan(batch.share_begin);
  if (options.shuffle && !own_rows.empty()) return data.bind_chosen(own_rows, add);
  const int64_t first = own_rows.empty() ? 0 : own_rows[0];
  return data.bind_range(first, first + std::ssize(own_rows), add);
}

absl::StatusOr<std::unique_ptr<Batches>> open_arrays(const Arrays& data, const std::vector<NamedType>& inputs,
                                                     const BatchOptions& options) {
  LZ_ASSIGN_OR_RETURN(DataSet set, DataSet::create_nonempty(data, inputs));
  return std::make_unique<ArrayBatches>(std::move(set), options);
}

}  // namespace lazuli
