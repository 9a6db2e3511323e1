#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>

#include "lazuli/executor/commands/commands.h"
#include "lazuli/train/data/batch_kinds.h"

namespace lazuli::executor {
namespace {

/// Makes an evaluator for the graph's score, with the weights that the graph was loaded with.
absl::StatusOr<Evaluator> scorer(const Graph& graph, const Device& device, const std::string& output) {
  if (output.empty() && graph.outputs().empty()) return invalid("the graph has no outputs");
  const std::string name = output.empty() ? graph.outputs()[0].name() : output;
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, device));
  LZ_ASSIGN_OR_RETURN(Evaluator evaluator, Evaluator::create(graph, parameters, {.outputs = {{name}}}));
  const Shape shape = graph.find(name).shape();
  if (shape.batched() && shape.elements() == 1) return evaluator;
  return invalid("a score is one value a position, but %s is %s", quote(name), shape.to_string());
}

absl::StatusOr<Array> scores_of(Evaluator& evaluator, const Arrays& inputs) {
  LZ_ASSIGN_OR_RETURN(const Arrays outputs, evaluator.run(inputs, 4096));
  return outputs.begin()->second;
}

/// A JSON document has only initial weights, while other graph files may have been trained.
bool is_document(const std::string& path) { return kind_of_file(path) == FileKind::kGraphDocument; }

/// The flag, or else what the network was trained with.
absl::StatusOr<double> eval_scale_of(const ChessFlags& flags) {
  if (flags.eval_scale) return *flags.eval_scale;
  LZ_ASSIGN_OR_RETURN(Trainer::Texts settings, Trainer::settings_in(flags.graph));
  double scale = 0;
  return absl::SimpleAtod(settings["source.eval_scale"], &scale) ? scale : chess::PositionOptions().eval_scale;
}

absl::StatusOr<std::string> score_changes(const Device& device, const ChessFlags& flags, const Graph& graph,
                                          const chess::Export& exported) {
  constexpr int64_t kMaxPositions = 100'000;
  if (!exported.quantized) return invalid("--data: the graph's outputs are not computed from the exported tensors");
  LZ_ASSIGN_OR_RETURN(Evaluator exact, scorer(graph, device, ""));
  LZ_ASSIGN_OR_RETURN(Evaluator quantized, scorer(*exported.quantized, device, ""));
  LZ_ASSIGN_OR_RETURN(const Arrays inputs,
                      load_data(flags.data, flags.positions, graph, exact.inputs(), kMaxPositions));
  LZ_ASSIGN_OR_RETURN(const Array before, scores_of(exact, inputs));
  LZ_ASSIGN_OR_RETURN(const Array after, scores_of(quantized, inputs));
  LZ_ASSIGN_OR_RETURN(const double scale, eval_scale_of(flags));

  const int64_t count = before.shape().elements();
  double sum = 0;
  double largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double change = std::abs(after.at(i) - before.at(i)) * scale;
    sum += change;
    largest = std::max(largest, change);
  }
  return absl::StrFormat(
      "Quantising changes the scores of %d positions by %.2f centipawns on average, and %.2f at most\n", count,
      sum / static_cast<double>(count), largest);
}

void print_entries(const std::vector<chess::ExportedTensor>& layout, const chess::Export& exported) {
  absl::PrintF("%-14s %10s  %-18s %10s %10s %12s %12s\n", "tensor", "offset", "type", "multiplier", "largest",
               "mean error", "max error");
  for (size_t i = 0; i < layout.size(); ++i) {
    const chess::Export::Entry& entry = exported.entries[i];
    const char* const type = chess::ExportedTensor::kTypeNames[static_cast<size_t>(layout[i].type)];
    absl::PrintF("%-14s %10d  %-18s %10g %10g %12.3g %12.3g\n", quote(layout[i].name), entry.offset,
                 type + entry.shape.to_string(), layout[i].multiplier, entry.largest, entry.mean_error,
                 entry.largest_error);
  }
  absl::PrintF("%d bytes with the padding\n", exported.bytes.size());
}

}  // namespace

absl::Status chess_features(const ChessFlags& flags) {
  const Output out = {"--out", flags.out, OutputFormat::kSafetensors, FileKind::kArrays, flags.overwrite};
  LZ_RETURN_IF_ERROR(check_output(out, {flags.data, flags.graph}));
  LZ_ASSIGN_OR_RETURN(const Graph graph, flags.graph.empty() ? Graph() : load_graph(flags.graph));
  chess::PositionOptions options = flags.positions.options;
  options.unscored = true;
  LZ_ASSIGN_OR_RETURN(const auto source, chess::open_positions({flags.data}, *flags.positions.format, graph, options));
  LZ_ASSIGN_OR_RETURN(const Arrays inputs, read_all(source, source->inputs()));
  return write_arrays(out, inputs);
}

absl::Status chess_eval(const Device& device, const ChessFlags& flags) {
  std::vector<chess::Position> positions;
  for (const std::string& fen : flags.fens) {
    LZ_ASSIGN_OR_RETURN(positions.emplace_back(), chess::parse_fen(fen));
  }
  LZ_ASSIGN_OR_RETURN(const Graph graph, load_graph(flags.graph));
  if (is_document(flags.graph))
    absl::FPrintF(stderr, "%s holds no weights, so these are its initial ones\n", flags.graph);
  LZ_ASSIGN_OR_RETURN(Evaluator evaluator, within(flags.graph, scorer(graph, device, flags.output)));
  LZ_ASSIGN_OR_RETURN(const double scale, eval_scale_of(flags));
  LZ_ASSIGN_OR_RETURN(const Arrays inputs, chess::encode_positions(positions, graph, {.eval_scale = scale}));
  LZ_ASSIGN_OR_RETURN(const Array scores, scores_of(evaluator, inputs));
  for (int64_t i = 0; i < std::ssize(positions); ++i) absl::PrintF("%.2f\n", scores.at(i) * scale);
  return absl::OkStatus();
}

absl::Status chess_export(const Device& device, const ChessFlags& flags) {
  const Output out = {"--out", flags.out, OutputFormat::kEngineBytes, FileKind::kOther, flags.overwrite};
  LZ_RETURN_IF_ERROR(check_output(out, {flags.graph, flags.data}));
  LZ_ASSIGN_OR_RETURN(const Graph graph, load_graph(flags.graph));
  if (is_document(flags.graph)) {
    return invalid(
        "%s holds no weights. Export a checkpoint, or what `lazuli convert` makes of it for the initial ones",
        flags.graph);
  }
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, device));
  const std::vector<chess::ExportedTensor> layout =
      flags.layout.empty() ? chess::standard_layout(graph, !flags.truncate) : flags.layout;
  const std::string place = flags.graph + (flags.layout.empty() ? ", in the standard layout for lack of --tensor" : "");
  LZ_ASSIGN_OR_RETURN(const chess::Export exported, within(place, chess::export_network(graph, parameters, layout)));
  for (const std::string& name : exported.left_out) {
    if (flags.layout.empty()) return invalid("%s: the parameter %s would be left out", place, quote(name));
    absl::FPrintF(stderr, "The parameter %s is in no exported tensor\n", quote(name));
  }
  LZ_ASSIGN_OR_RETURN(const std::string changes,
                      flags.data.empty() ? "" : score_changes(device, flags, graph, exported));
  LZ_RETURN_IF_ERROR(write_output(out, [&] { return write_file(flags.out, exported.bytes); }));
  print_entries(layout, exported);
  absl::PrintF("%s", changes);
  return absl::OkStatus();
}

absl::Status chess_import(const Device& device, const ChessFlags& flags) {
  const Output out = {"--out", flags.out, OutputFormat::kSafetensors, FileKind::kGraphWithWeights, flags.overwrite};
  LZ_RETURN_IF_ERROR(check_output(out, {flags.graph, flags.data}));
  LZ_ASSIGN_OR_RETURN(const Model model, load_model(device, {.graph = flags.graph}));
  LZ_ASSIGN_OR_RETURN(const Arrays weights, chess::load_bullet_weights(flags.data, model.graph));
  LZ_RETURN_IF_ERROR(model.parameters.set_all(weights));
  return write_output(out, [&] { return save_graph(flags.out, model.graph, model.parameters); });
}

}  // namespace lazuli::executor
