#include "lazuli/train/data/data_set.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

absl::StatusOr<DataSet> DataSet::create(const Arrays& data, const std::vector<NamedType>& inputs) {
  DataSet set;
  CommonBatch common;
  for (const auto& [name, type] : inputs) {
    const auto found = data.find(name);
    if (found == data.end()) return error(absl::StatusCode::kNotFound, "the data has no input %s", quote(name));
    LZ_ASSIGN_OR_RETURN(const int64_t samples,
                        within("input " + quote(name), count_samples(type, found->second.type())));
    if (type.shape.batched()) LZ_RETURN_IF_ERROR(common.add(name, samples));
    set.columns_.push_back({name, type.shape.batched(), found->second});
  }
  set.samples_ = common.size();
  return set;
}

absl::StatusOr<DataSet> DataSet::create_nonempty(const Arrays& data, const std::vector<NamedType>& inputs) {
  LZ_ASSIGN_OR_RETURN(DataSet set, create(data, inputs));
  if (set.samples() == 0) return invalid("there are no samples");
  return set;
}

absl::Status DataSet::bind_range(int64_t begin, int64_t end, Bind bind) const {
  for (const Column& column : columns_) {
    LZ_ASSIGN_OR_RETURN(const Array values, column.batched ? column.values.rows(begin, end) : column.values);
    LZ_RETURN_IF_ERROR(bind(column.name, values));
  }
  return absl::OkStatus();
}

absl::Status DataSet::bind_chosen(std::span<const int64_t> chosen, Bind bind) {
  for (Column& column : columns_) {
    if (!column.batched) {
      LZ_RETURN_IF_ERROR(bind(column.name, column.values));
      continue;
    }

    // The copy only grows, so later batches allocate nothing.
    const Shape shape = with_size(column.values.shape(), 0, std::ssize(chosen));
    if (column.gathered.shape()[0] < shape[0]) {
      LZ_ASSIGN_OR_RETURN(column.gathered, Array::zeros(column.values.dtype(), shape));
    }

    const int64_t row_bytes = without_axis(shape, 0).elements() * size_of(column.values.dtype());
    std::byte* out = column.gathered.bytes().data();
    const std::byte* const all = column.values.bytes().data();
    for (const int64_t sample : chosen) out = std::copy_n(all + sample * row_bytes, row_bytes, out);

    LZ_ASSIGN_OR_RETURN(const Array values, column.gathered.rows(0, shape[0]));
    LZ_RETURN_IF_ERROR(bind(column.name, values));
  }
  return absl::OkStatus();
}

}  // namespace lazuli
