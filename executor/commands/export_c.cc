#include "lazuli/export_c/export_c.h"

#include "lazuli/executor/commands/commands.h"

namespace lazuli::executor {

absl::Status export_as_c(const Device& device, const CommonFlags& common, const ExportCFlags& flags) {
  const std::filesystem::path source = flags.out;
  if (source.extension() != ".c") return invalid("--out must name a .c file, not %s", quote(flags.out));
  const std::filesystem::path header = std::filesystem::path(source).replace_extension(".h");
  LZ_RETURN_IF_ERROR(check_is_not_among("--weights-file", flags.weights_file, {source, header}));

  const auto output_at = [&](const char* flag, const std::filesystem::path& path) {
    return Output{flag, path, OutputFormat::kExportedC, FileKind::kOther, flags.overwrite};
  };
  const std::array outputs = {output_at("--out", source), output_at("--out", header),
                              output_at("--weights-file", flags.weights_file)};
  for (const Output& output : outputs) LZ_RETURN_IF_ERROR(check_output(output, {common.graph}));

  // The batch stays free while the graph is read, since some operations take nothing else in its place.
  CommonFlags other_sizes = common;
  const auto batch = other_sizes.dims.extract(std::string(Dim(kBatch).name()));
  LZ_ASSIGN_OR_RETURN(const Model model, load_model(device, other_sizes));
  if (batch && std::ranges::count(model.graph.dims(), kBatch) == 0)
    return invalid("%s has no dimension \"batch\"", common.graph);

  export_c::ExportOptions options = {
      flags.name, flags.weights_file.empty(), batch ? batch.mapped() : 1, {.optimize = common.optimize()}};
  if (!flags.outputs.empty()) options.compile.outputs = flags.outputs;
  const absl::StatusOr<export_c::ExportedFiles> files = export_c::export_graph(model.graph, model.parameters, options);
  if (absl::IsFailedPrecondition(files.status()))
    return invalid("%s: %s; --dim NAME=N gives a dimension its size", common.graph, files.status().message());
  LZ_RETURN_IF_ERROR(within(common.graph, files.status()));

  const std::array contents = {&files->source, &files->header, &files->weights};
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].path.empty()) continue;
    LZ_RETURN_IF_ERROR(write_output(outputs[i], [&] { return write_file(outputs[i].path, *contents[i]); }));
  }
  return absl::OkStatus();
}

}  // namespace lazuli::executor
