#include "lazuli/executor/common/data_files.h"

#include <algorithm>

#include "lazuli/io/input_files.h"
#include "lazuli/recipe/data_opener.h"

namespace lazuli::executor {

absl::StatusOr<Arrays> load_data(const std::string& file, PositionFlags positions, const TableOptions& table,
                                 const Graph& graph, const std::vector<NamedType>& inputs, int64_t most) {
  positions.options.unscored = true;
  LZ_ASSIGN_OR_RETURN(const DataOpener::Opened opened,
                      DataOpener(table).open(positions.part_of({file}), positions.options, graph, inputs));
  const Data& data = opened.data;
  if (const auto* arrays = std::get_if<Arrays>(&data)) return *arrays;
  LZ_ASSIGN_OR_RETURN(
      const auto batches,
      within(file, Batches::open(data, inputs, {.batch = most, .shuffle = false, .decode_threads = 0, .epochs = 1})));
  LZ_ASSIGN_OR_RETURN(const Batch first, batches->next());
  return first.inputs;
}

absl::Status check_has_table(const TableOptions& table, const std::vector<std::string>& files) {
  if ((table.columns.empty() && !table.decimal_mark) || !std::ranges::all_of(files, starts_as_array_file))
    return absl::OkStatus();
  return invalid("--column and --decimal are for tables, but the data is arrays");
}

}  // namespace lazuli::executor
