#include "lazuli/recipe/data_opener.h"

#include <algorithm>

#include "lazuli/base/text.h"
#include "lazuli/io/input_files.h"
#include "lazuli/train/data/batches.h"
#include "lazuli/train/data/data_set.h"

namespace lazuli {
namespace {

bool takes_positions(const Graph& graph) {
  const auto is_list_of_features = [](const TensorRef& input) {
    return input.name() == "stm" || input.name() == "stm_threats";
  };
  return !chess::stored_features(graph).empty() || std::ranges::any_of(graph.inputs(), is_list_of_features);
}

bool looks_like_arrays(const std::filesystem::path& path) {
  return path.extension() == ".safetensors" || path.extension() == ".npz" || starts_as_array_file(path);
}

/// An input that this run does not need may have columns, so that one set of flags serves every command.
absl::Status check_columns_have_inputs(const TableOptions& table, const Graph& graph) {
  for (const auto& [name, columns] : table.columns) {
    if (std::ranges::count(graph.inputs(), name, &TensorRef::name) > 0) continue;
    if (std::ranges::count(graph.optional_inputs(), name, &NamedType::name) > 0) continue;
    return invalid("columns are chosen for %s, but the graph has no such input", quote(name));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DataOpener::Opened> DataOpener::open(const std::vector<chess::PositionFiles>& files,
                                                    const chess::PositionOptions& options, const Graph& graph,
                                                    const std::vector<NamedType>& inputs) {
  if (files.empty() || files[0].paths.empty()) return invalid("there is no data");
  const std::filesystem::path& first = files[0].paths[0];
  const int64_t usual_buffer = BatchOptions().shuffle_buffer;

  const bool expects_positions = table_.columns.empty() && (options.features || takes_positions(graph));
  if (files[0].format || (expects_positions && !looks_like_arrays(first))) {
    LZ_ASSIGN_OR_RETURN(const auto opened, positions_.open(files, graph, options));
    return Opened{opened.source, opened.has_games ? 8 * usual_buffer : usual_buffer};
  }

  if (files.size() > 1)
    return invalid("%s: it holds arrays, but only chess positions are mixed by weight", first.string());
  if (options.wdl || options.final_wdl || options.eval_scale || options.filter || options.rules != chess::FilterRules())
    return invalid("%s: it holds arrays, but wdl, the eval scale and the filter are for chess positions",
                   first.string());
  LZ_RETURN_IF_ERROR(check_columns_have_inputs(table_, graph));

  ArrayGroups groups;
  for (const std::filesystem::path& path : files[0].paths) {
    LZ_ASSIGN_OR_RETURN(groups.emplace_back(), open_inputs(path, inputs, graph.optional_inputs(), table_));
    if (files[0].paths.size() > 1)
      LZ_RETURN_IF_ERROR(within(path.string(), DataSet::create_nonempty(groups.back(), inputs).status()));
  }
  return Opened{groups.size() == 1 ? Data(std::move(groups[0])) : Data(std::move(groups)), usual_buffer};
}

}  // namespace lazuli
