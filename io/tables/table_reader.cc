#include "lazuli/io/tables/table_reader.h"

#include "lazuli/base/file_bytes.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/tables/cell_numbers.h"
#include "lazuli/io/tables/sample_rows.h"
#include "lazuli/io/tables/table_header.h"
#include "lazuli/io/tables/table_text.h"

namespace lazuli {
namespace {

/// Collects the values of one input, row by row.
class InputColumns {
 public:
  static absl::StatusOr<InputColumns> find(const NamedType& input, const TableHeader& header,
                                           const TableOptions& options) {
    const auto& [dtype, shape] = input.type;
    if (shape.rank() == 0 || batch_axis_of(shape).value_or(0) != 0)
      return invalid("it is %s, but a table needs the samples along the first axis", input.type.to_string());

    InputColumns found;
    found.input_ = input;
    LZ_ASSIGN_OR_RETURN(found.columns_, find_columns(header, input.name, options));
    const int64_t count = std::ssize(found.columns_);
    const absl::StatusOr<Shape> sample = shape_of_values({dtype, without_axis(shape, 0)}, dtype, count);
    if (!sample.ok())
      return invalid("it is %s, which cannot be made of %d column%s", input.type.to_string(), count,
                     count == 1 ? "" : "s");
    found.sample_ = *sample;
    return found;
  }

  const std::string& name() const { return input_.name; }
  const std::vector<size_t>& columns() const { return columns_; }

  absl::Status add_row(const SampleRows& rows, DecimalMark mark) {
    const DType dtype = input_.type.dtype;
    int64_t position = rows_++ * std::ssize(columns_);
    values_.resize(rows_ * columns_.size() * size_of(dtype));
    for (const size_t column : columns_) {
      LZ_ASSIGN_OR_RETURN(const Exact value, read_cell(rows.cell(column), mark, dtype));
      write_element(values_.data(), dtype, position++, value);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Array> take_array() {
    const TensorType type = {input_.type.dtype, with_axis(sample_, 0, rows_)};
    LZ_RETURN_IF_ERROR(count_samples(input_.type, type).status());
    const auto owner = std::make_shared<std::vector<std::byte>>(std::move(values_));
    return Array::view(type, *owner, owner);
  }

 private:
  NamedType input_;
  std::vector<size_t> columns_;
  Shape sample_;
  int64_t rows_ = 0;
  std::vector<std::byte> values_;
};

/// Looks only at the columns of `inputs`, and usually only at their first rows.
absl::StatusOr<DecimalMark> find_decimal_mark(std::string_view text, const TableHeader& header,
                                              const std::vector<InputColumns>& inputs) {
  DecimalMarkFinder finder(header.separator);
  SampleRows rows(text, header);
  while (!finder.is_certain()) {
    LZ_ASSIGN_OR_RETURN(const bool has_row, rows.next());
    if (!has_row) break;
    for (const InputColumns& input : inputs) {
      for (const size_t column : input.columns()) finder.examine(rows.cell(column));
    }
  }
  return finder.result();
}

absl::Status read_rows(std::string_view text, const TableHeader& header, const TableOptions& options,
                       std::vector<InputColumns>& inputs) {
  LZ_ASSIGN_OR_RETURN(const DecimalMark mark,
                      options.decimal_mark ? *options.decimal_mark : find_decimal_mark(text, header, inputs));
  SampleRows rows(text, header);
  while (true) {
    LZ_ASSIGN_OR_RETURN(const bool has_row, rows.next());
    if (!has_row) return absl::OkStatus();
    for (InputColumns& input : inputs) LZ_RETURN_IF_ERROR(input.add_row(rows, mark));
  }
}

}  // namespace

absl::StatusOr<Arrays> parse_table(std::string_view bytes, const std::vector<NamedType>& inputs,
                                   const std::vector<NamedType>& optional, const TableOptions& options) {
  std::string storage;
  LZ_ASSIGN_OR_RETURN(const std::string_view text, text_of_table(bytes, storage));
  LZ_ASSIGN_OR_RETURN(const TableHeader header, find_header(text, inputs, options));

  std::vector<NamedType> wanted = inputs;
  for (const NamedType& input : optional) {
    if (options.columns.contains(input.name) || !absl::IsNotFound(find_columns(header, input.name, options).status()))
      wanted.push_back(input);
  }
  std::vector<InputColumns> found;
  for (const NamedType& input : wanted) {
    LZ_ASSIGN_OR_RETURN(found.emplace_back(),
                        within("input " + quote(input.name), InputColumns::find(input, header, options)));
  }

  LZ_RETURN_IF_ERROR(read_rows(text, header, options, found));
  Arrays arrays;
  for (InputColumns& input : found) {
    LZ_ASSIGN_OR_RETURN(arrays[input.name()], within("input " + quote(input.name()), input.take_array()));
  }
  return arrays;
}

absl::StatusOr<Arrays> load_table(const std::filesystem::path& path, const std::vector<NamedType>& inputs,
                                  const TableOptions& options) {
  LZ_ASSIGN_OR_RETURN(const auto file, open_file_bytes(path));
  return within(path.string(), parse_table(file->bytes(), inputs, {}, options));
}

}  // namespace lazuli
