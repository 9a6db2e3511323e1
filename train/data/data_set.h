#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/base/file_bytes.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// Arrays that have been checked against a program's inputs, to be fed in batches. An unbatched input is whole in each.
///
/// Arrays that lie in a mapped file, as those of open_inputs may, are copied out of it and converted a batch at a time.
/// So a file that has been written to in the meantime gives an error, instead of other data.
class DataSet {
 public:
  using Bind = absl::FunctionRef<absl::Status(const std::string& input, const Array& values)>;

  static absl::StatusOr<DataSet> create(const Arrays& data, const std::vector<NamedType>& inputs);
  static absl::StatusOr<DataSet> create_nonempty(const Arrays& data, const std::vector<NamedType>& inputs);

  /// The number of samples, or nothing if no input is batched.
  std::optional<int64_t> samples() const { return samples_; }

  /// Binds the samples [begin, end), without a copy where they lie along the first axis in memory.
  absl::Status bind_range(int64_t begin, int64_t end, Bind bind);
  /// Binds a copy of the `chosen` samples, which lasts until the next call.
  absl::Status bind_chosen(std::span<const int64_t> chosen, Bind bind);

 private:
  struct Column {
    std::string name;
    std::optional<int> batch_axis;
    Array values;
    /// The mapped file that holds the values, if one does.
    const FileBytes* file = nullptr;
    /// The type in which the values are bound.
    DType dtype = DType::kF32;
    Array gathered;
    Array converted;
  };

  static absl::StatusOr<Column> make_column(const NamedType& input, Array values);
  /// Binds the part of a column that `take` gives.
  static absl::Status bind_column(Column& column, absl::FunctionRef<absl::StatusOr<Array>()> take, Bind bind);

  template <typename Samples>
  static absl::StatusOr<Array> gather(Column& column, const Samples& chosen);

  std::vector<Column> columns_;
  std::optional<int64_t> samples_;
};

}  // namespace lazuli
