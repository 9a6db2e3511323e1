#include "lazuli/recipe/data_opener.h"

#include <algorithm>

#include "lazuli/io/arrays/npy.h"
#include "lazuli/io/arrays/npz.h"
#include "lazuli/io/arrays/safetensors_header.h"
#include "lazuli/io/data_file.h"
#include "lazuli/io/files/output_path.h"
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
  if (path.extension() == ".safetensors" || path.extension() == ".npz") return true;
  if (!has_contents(path)) return false;  // A pipe cannot be looked into without using it up.
  const absl::StatusOr<LargeFile> file = LargeFile::open(path);
  const std::string start = file.ok() ? file->read(0, std::min<int64_t>(file->size(), 9)).value_or("") : "";
  // A board may start as a safetensors file does, but cannot go on with the brace of its header.
  return looks_like_npz(start) || looks_like_npy(start) || (looks_like_safetensors(start) && start.ends_with('{'));
}

}  // namespace

absl::StatusOr<DataOpener::Opened> DataOpener::open(const std::vector<chess::PositionFiles>& files,
                                                    const chess::PositionOptions& options, const Graph& graph,
                                                    const std::vector<NamedType>& inputs) {
  if (files.empty() || files[0].paths.empty()) return invalid("there is no data");
  const std::filesystem::path& first = files[0].paths[0];
  const int64_t usual_buffer = BatchOptions().shuffle_buffer;

  if (files[0].format || ((options.features || takes_positions(graph)) && !looks_like_arrays(first))) {
    LZ_ASSIGN_OR_RETURN(const auto opened, positions_.open(files, graph, options));
    return Opened{opened.source, opened.has_games ? 8 * usual_buffer : usual_buffer};
  }

  if (files.size() > 1)
    return invalid("%s: it holds arrays, but only chess positions are mixed by weight", first.string());
  if (options.wdl || options.final_wdl || options.eval_scale || options.filter || options.rules != chess::FilterRules())
    return invalid("%s: it holds arrays, but wdl, the eval scale and the filter are for chess positions",
                   first.string());
  ArrayGroups groups;
  for (const std::filesystem::path& path : files[0].paths) {
    LZ_ASSIGN_OR_RETURN(groups.emplace_back(), load_compact_arrays(path, inputs, graph.optional_inputs()));
    if (files[0].paths.size() > 1)
      LZ_RETURN_IF_ERROR(within(path.string(), DataSet::create_nonempty(groups.back(), inputs).status()));
  }
  return Opened{groups.size() == 1 ? Data(std::move(groups[0])) : Data(std::move(groups)), usual_buffer};
}

}  // namespace lazuli
