#include "lazuli/executor/commands.h"

namespace lazuli::executor {

absl::Status convert(const Device& device, const CommonFlags& common, const ConvertFlags& flags) {
  LZ_RETURN_IF_ERROR(check_overwrite("--out", flags.out, {common.graph, flags.data, flags.original}));
  if (flags.original.empty() && std::filesystem::path(flags.out).extension() == ".onnx")
    return invalid("an ONNX file is written as a copy of the one that the graph came from, which --original names");
  LZ_ASSIGN_OR_RETURN(const Model model, load_model(device, common, {flags.data}));
  if (flags.original.empty()) return save_graph(flags.out, model.graph, model.parameters);
  LZ_ASSIGN_OR_RETURN(const auto left_out, save_onnx(flags.out, flags.original, model.graph, model.parameters));
  if (left_out.empty()) return absl::OkStatus();
  return invalid("%s is not the whole of %s: it has the other weights, but %s has no place for %s", flags.out,
                 common.graph, flags.original, quoted_list(left_out));
}

}  // namespace lazuli::executor
