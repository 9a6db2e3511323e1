#include "lazuli/io/onnx_module.h"

#include <absl/strings/str_split.h>

#include "lazuli/base/modules.h"
#include "lazuli/base/status.h"
#include "lazuli/io/document.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/graph_archive.h"

namespace lazuli {
namespace {

absl::StatusOr<const OnnxModule*> load_onnx_module() {
  LZ_ASSIGN_OR_RETURN(const std::filesystem::path path, within("ONNX needs a module", find_module("onnx")));
  LZ_ASSIGN_OR_RETURN(const void* const module, load_symbol(path, kOnnxModuleSymbol));
  if (module == nullptr) return error(absl::StatusCode::kUnavailable, "%s is from another release", path.string());
  return static_cast<const OnnxModule*>(module);
}

absl::Status status_of(const OnnxReply& reply) { return {static_cast<absl::StatusCode>(reply.code), reply.text}; }

}  // namespace

absl::StatusOr<Graph> import_onnx(const OnnxSource& source, const LoadOptions& options) {
  LZ_ASSIGN_OR_RETURN(const OnnxModule* const module, load_onnx_module());
  const OnnxReply reply = module->translate(source, options);
  LZ_RETURN_IF_ERROR(status_of(reply));
  LZ_ASSIGN_OR_RETURN(Graph graph, read_document(reply.text));
  for (Node& node : GraphData::of(graph).nodes) {
    if (node.kind == NodeKind::kParameter) node.initial_values = std::make_shared<Array>(reply.arrays.at(node.name));
  }
  return graph;
}

absl::StatusOr<std::vector<std::string>> external_files_of(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const auto file, open_file_bytes(path));
  LZ_ASSIGN_OR_RETURN(const OnnxModule* const module, load_onnx_module());
  const OnnxReply reply = module->list_external_files({file->bytes(), path, file});
  LZ_RETURN_IF_ERROR(status_of(reply));
  return std::vector<std::string>(absl::StrSplit(reply.text, '\0', absl::SkipEmpty()));
}

absl::StatusOr<std::vector<std::string>> save_onnx(const std::filesystem::path& path,
                                                   const std::filesystem::path& original, const Graph& graph,
                                                   const Parameters& parameters) {
  LZ_RETURN_IF_ERROR(check_extension(path, OutputFormat::kOnnx));
  LZ_ASSIGN_OR_RETURN(const Arrays weights, values_of_parameters(graph, parameters));
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(original));
  LZ_ASSIGN_OR_RETURN(const OnnxModule* const module, load_onnx_module());

  const OnnxReply reply = module->write_back({bytes, original}, weights);
  LZ_RETURN_IF_ERROR(within(original.string(), status_of(reply)));
  LZ_RETURN_IF_ERROR(write_file(path, reply.text));

  std::vector<std::string> left_out;
  for (const auto& [name, values] : reply.arrays) {
    if (!name.starts_with(kComputedConstantPrefix)) left_out.push_back(name);
  }
  return left_out;
}

}  // namespace lazuli
