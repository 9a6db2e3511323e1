#include "lazuli/train/data/data_set.h"

#include <algorithm>
#include <ranges>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

absl::StatusOr<DataSet> DataSet::create(const Arrays& data, const std::vector<NamedType>& inputs) {
  DataSet set;
  CommonSizes common;
  for (const auto& [name, type] : inputs) {
    const auto found = data.find(name);
    if (found == data.end()) return error(absl::StatusCode::kNotFound, "the data has no input %s", quote(name));
    const Array& values = found->second;
    LZ_RETURN_IF_ERROR(
        within("input " + quote(name), count_samples(type, as_if_converted(values.type(), type)).status()));
    LZ_RETURN_IF_ERROR(common.add(name, type.shape, values.shape()));
    set.columns_.push_back({name, batch_axis_of(type.shape), values});
  }
  set.samples_ = common.size_of(kBatch);
  return set;
}

absl::StatusOr<DataSet> DataSet::create_nonempty(const Arrays& data, const std::vector<NamedType>& inputs) {
  LZ_ASSIGN_OR_RETURN(DataSet set, create(data, inputs));
  if (set.samples() == 0) return invalid("there are no samples");
  return set;
}

absl::Status DataSet::bind_range(int64_t begin, int64_t end, Bind bind) {
  for (Column& column : columns_) {
    absl::StatusOr<Array> values = column.values;
    if (column.batch_axis == 0) values = column.values.rows(begin, end);
    if (column.batch_axis > 0 && end - begin != samples_) values = gather(column, std::views::iota(begin, end));
    LZ_RETURN_IF_ERROR(values.ok() ? bind(column.name, *values) : values.status());
  }
  return absl::OkStatus();
}

absl::Status DataSet::bind_chosen(std::span<const int64_t> chosen, Bind bind) {
  for (Column& column : columns_) {
    LZ_ASSIGN_OR_RETURN(const Array values, column.batch_axis ? gather(column, chosen) : column.values);
    LZ_RETURN_IF_ERROR(bind(column.name, values));
  }
  return absl::OkStatus();
}

template <typename Samples>
absl::StatusOr<Array> DataSet::gather(Column& column, const Samples& chosen) {
  const int axis = *column.batch_axis;
  const Shape& whole = column.values.shape();
  const Shape shape = with_size(whole, axis, std::ssize(chosen));

  // Along the first axis the copy only grows, so later batches allocate nothing.
  if (axis == 0 ? column.gathered.shape()[0] < shape[0] : column.gathered.shape() != shape) {
    LZ_ASSIGN_OR_RETURN(column.gathered, Array::zeros(column.values.dtype(), shape));
  }

  const int64_t run_bytes = dense_strides(whole)[axis] * size_of(column.values.dtype());
  std::byte* out = column.gathered.bytes().data();
  for (std::span<const std::byte> rest = column.values.bytes(); !rest.empty();
       rest = rest.subspan(whole[axis] * run_bytes)) {
    for (const int64_t sample : chosen) out = std::copy_n(rest.data() + sample * run_bytes, run_bytes, out);
  }
  return column.gathered.rows(0, shape[0]);
}

}  // namespace lazuli
