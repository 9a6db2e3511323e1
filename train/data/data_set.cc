#include "lazuli/train/data/data_set.h"

#include <algorithm>
#include <ranges>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/io/arrays/in_place.h"
#include "lazuli/io/input_files.h"

namespace lazuli {
namespace {

/// An array of `type` in the memory of `buffer`. That only grows, so later batches allocate nothing.
absl::StatusOr<Array> room_in(Array& buffer, const TensorType& type) {
  if (std::ssize(buffer.bytes()) < type.bytes()) {
    LZ_ASSIGN_OR_RETURN(buffer, Array::zeros(type.dtype, type.shape));
  }
  return Array::view(type, buffer.bytes().first(type.bytes()), buffer.owner());
}

}  // namespace

absl::StatusOr<DataSet::Column> DataSet::make_column(const NamedType& input, Array values) {
  const auto& [name, type] = input;
  if (const Shape shape = shape_for_input(values.shape(), type.shape); shape != values.shape()) {
    LZ_ASSIGN_OR_RETURN(values, Array::view({values.dtype(), shape}, values.bytes(), values.owner()));
  }

  // The arrays that users hold are writable, and their types have to fit as they do in Program::bind.
  const FileBytes* const file = FileBytes::mapped_behind(values.owner());
  const bool converts = file != nullptr && file->is_read_only();
  const DType dtype = converts ? compact_dtype(values.dtype(), type.dtype) : values.dtype();
  LZ_RETURN_IF_ERROR(count_samples(type, as_if_converted({dtype, values.shape()}, type)).status());
  return Column{.name = name, .batch_axis = batch_axis_of(type.shape), .values = values, .file = file, .dtype = dtype};
}

absl::StatusOr<DataSet> DataSet::create(const Arrays& data, const std::vector<NamedType>& inputs) {
  DataSet set;
  CommonSizes common;
  for (const NamedType& input : inputs) {
    const auto found = data.find(input.name);
    if (found == data.end()) return error(absl::StatusCode::kNotFound, "the data has no input %s", quote(input.name));
    LZ_ASSIGN_OR_RETURN(Column column, within("input " + quote(input.name), make_column(input, found->second)));
    LZ_RETURN_IF_ERROR(common.add(input.name, input.type.shape, column.values.shape()));
    set.columns_.push_back(std::move(column));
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
    const auto take = [&]() -> absl::StatusOr<Array> {
      if (column.batch_axis == 0) return column.values.rows(begin, end);
      if (column.batch_axis > 0 && end - begin != samples_) return gather(column, std::views::iota(begin, end));
      return column.values;
    };
    LZ_RETURN_IF_ERROR(bind_column(column, take, bind));
  }
  return absl::OkStatus();
}

absl::Status DataSet::bind_chosen(std::span<const int64_t> chosen, Bind bind) {
  for (Column& column : columns_) {
    const auto take = [&] { return column.batch_axis ? gather(column, chosen) : column.values; };
    LZ_RETURN_IF_ERROR(bind_column(column, take, bind));
  }
  return absl::OkStatus();
}

absl::Status DataSet::bind_column(Column& column, absl::FunctionRef<absl::StatusOr<Array>()> take, Bind bind) {
  // The first check avoids pages that have been cut off, and the second finds what was written during the copy.
  if (column.file != nullptr) LZ_RETURN_IF_ERROR(column.file->check_unchanged());
  LZ_ASSIGN_OR_RETURN(Array values, take());
  if (column.file == nullptr) return bind(column.name, values);

  // All of a column stays in the file if it can, since a copy of that may not fit in memory.
  const StoredTensor stored = as_stored(values);
  const bool is_in_file = FileBytes::mapped_behind(stored.owner) != nullptr;
  const bool can_stay = values.shape() == column.values.shape() && is_aligned(stored);
  if (values.dtype() != column.dtype || (is_in_file && !can_stay)) {
    LZ_ASSIGN_OR_RETURN(values, room_in(column.converted, {column.dtype, values.shape()}));
    LZ_RETURN_IF_ERROR(convert_into(stored, values));
  }
  LZ_RETURN_IF_ERROR(column.file->check_unchanged());
  return bind(column.name, values);
}

template <typename Samples>
absl::StatusOr<Array> DataSet::gather(Column& column, const Samples& chosen) {
  const int axis = *column.batch_axis;
  const Shape& whole = column.values.shape();
  const TensorType type = {column.values.dtype(), with_size(whole, axis, std::ssize(chosen))};
  LZ_ASSIGN_OR_RETURN(Array gathered, room_in(column.gathered, type));

  const int64_t run_bytes = dense_strides(whole)[axis] * size_of(column.values.dtype());
  std::byte* out = gathered.bytes().data();
  for (std::span<const std::byte> rest = column.values.bytes(); !rest.empty();
       rest = rest.subspan(whole[axis] * run_bytes)) {
    for (const int64_t sample : chosen) out = std::copy_n(rest.data() + sample * run_bytes, run_bytes, out);
  }
  return gathered;
}

}  // namespace lazuli
