#include "lazuli/executor/commands/commands.h"
#include "lazuli/io/narrow_weights.h"
#include "lazuli/io/state_pairs.h"

namespace lazuli::executor {

absl::Status convert(const Device& device, const CommonFlags& common, const ConvertFlags& flags) {
  const bool writes_onnx = !flags.original.empty();
  if (!writes_onnx && std::filesystem::path(flags.out).extension() == ".onnx")
    return invalid("an ONNX file is written as a copy of the one that the graph came from, which --original names");
  const Output out = {"--out", flags.out, writes_onnx ? OutputFormat::kOnnx : OutputFormat::kSafetensors,
                      writes_onnx ? FileKind::kOnnxModel : FileKind::kGraphWithWeights, flags.overwrite};
  LZ_RETURN_IF_ERROR(check_output(out, {common.graph, flags.data, flags.original}));
  LZ_ASSIGN_OR_RETURN(Model model, load_model(device, common, {flags.data}));
  for (const std::string_view pair : flags.state) {
    const size_t sign = pair.find('=');
    if (sign == std::string_view::npos) return invalid("--state takes INPUT=OUTPUT, not %s", quote(pair));
    LZ_ASSIGN_OR_RETURN(model.graph,
                        within("--state", with_state(model.graph, pair.substr(0, sign), pair.substr(sign + 1))));
  }
  if (flags.weights) {
    LZ_ASSIGN_OR_RETURN(const Graph narrow,
                        within(common.graph, with_narrow_weights(model.graph, model.parameters, *flags.weights)));
    LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(narrow, device));
    return write_output(out, [&] { return save_graph(flags.out, narrow, parameters); });
  }
  if (!writes_onnx) return write_output(out, [&] { return save_graph(flags.out, model.graph, model.parameters); });

  std::vector<std::string> left_out;
  LZ_RETURN_IF_ERROR(write_output(out, [&]() -> absl::Status {
    LZ_ASSIGN_OR_RETURN(left_out, save_onnx(flags.out, flags.original, model.graph, model.parameters));
    return absl::OkStatus();
  }));
  if (left_out.empty()) return absl::OkStatus();
  return invalid("%s is not the whole of %s: it has the other weights, but %s has no place for %s", flags.out,
                 common.graph, flags.original, quoted_list(left_out));
}

}  // namespace lazuli::executor
