#include "lazuli/executor/common/data_files.h"

namespace lazuli::executor {

absl::StatusOr<Data> open_data(const std::vector<std::string>& files, const PositionFlags& positions,
                               const Graph& graph, const std::vector<NamedType>& inputs) {
  if (positions.format) {
    LZ_ASSIGN_OR_RETURN(
        auto source, chess::open_positions({files.begin(), files.end()}, *positions.format, graph, positions.options));
    return Data(std::move(source));
  }
  const std::filesystem::path extension = std::filesystem::path(files[0]).extension();
  absl::StatusOr<Arrays> arrays = load_arrays(files[0], inputs, graph.optional_inputs());
  if (arrays.ok()) return Data(*std::move(arrays));
  if (!graph.find("stm").valid() || extension == ".safetensors" || extension == ".npz") return arrays.status();
  return error(arrays.status().code(), "%s. Chess positions need --format", arrays.status().message());
}

absl::StatusOr<Arrays> load_data(const std::string& file, PositionFlags positions, const Graph& graph,
                                 const std::vector<NamedType>& inputs, int64_t most) {
  positions.options.unscored = true;
  LZ_ASSIGN_OR_RETURN(const Data data, open_data({file}, positions, graph, inputs));
  if (const auto* arrays = std::get_if<Arrays>(&data)) return *arrays;
  LZ_ASSIGN_OR_RETURN(
      const auto batches,
      within(file, Batches::open(data, inputs, {.batch = most, .shuffle = false, .decode_threads = 0, .epochs = 1})));
  LZ_ASSIGN_OR_RETURN(const Batch first, batches->next());
  return first.inputs;
}

}  // namespace lazuli::executor
