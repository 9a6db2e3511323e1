// The chess commands that work on networks.
#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>

#include "lazuli/chess/encoder.h"
#include "lazuli/chess/nets/integer_net.h"
#include "lazuli/chess/nets/nnue_file.h"
#include "lazuli/executor/commands/commands.h"

namespace lazuli::executor {
namespace {

absl::StatusOr<std::string> name_of_score(const Graph& graph, const std::string& output) {
  if (output.empty() && graph.outputs().empty()) return invalid("the graph has no outputs");
  return output.empty() ? graph.outputs()[0].name() : output;
}

/// Makes an evaluator for the graph's score, with the weights that the graph was loaded with.
absl::StatusOr<Evaluator> scorer(const Graph& graph, const Device& device, const std::string& output) {
  LZ_ASSIGN_OR_RETURN(const std::string name, name_of_score(graph, output));
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, device));
  LZ_ASSIGN_OR_RETURN(Evaluator evaluator, Evaluator::create(graph, parameters, {.outputs = {{name}}}));
  const Shape shape = graph.find(name).shape();
  if (shape.batched() && shape.count() == kBatch) return evaluator;
  return invalid("a score is one value a position, but %s is %s", quote(name), shape.to_string());
}

absl::StatusOr<std::vector<double>> scores_of(Evaluator& evaluator, const Arrays& inputs, double scale) {
  LZ_ASSIGN_OR_RETURN(const Arrays outputs, evaluator.run(inputs, 4096));
  const Array& values = outputs.begin()->second;
  std::vector<double> scores(values.shape().elements());
  for (int64_t i = 0; i < std::ssize(scores); ++i) scores[i] = values.at(i) * scale;
  return scores;
}

/// A JSON document has only initial weights, while other graph files may have been trained.
bool is_document(const std::string& path) { return kind_of_file(path) == FileKind::kGraphDocument; }

/// The flag, or else what the network was trained with, or else its graph's.
absl::StatusOr<double> eval_scale_of(const ChessFlags& flags, const Graph& graph) {
  if (flags.eval_scale) return *flags.eval_scale;
  LZ_ASSIGN_OR_RETURN(Trainer::Texts settings, Trainer::settings_in(flags.graph));
  if (double scale = 0; absl::SimpleAtod(settings["source.eval_scale"], &scale)) return scale;
  LZ_ASSIGN_OR_RETURN(const chess::Encoder encoder, chess::Encoder::create(graph, {}));
  return encoder.eval_scale();
}

struct QuantizedNet {
  std::vector<ExportedTensor> layout;
  chess::Export exported;
};

/// Exports by --tensor, or else by the graph's own layout, or else by the standard one.
absl::StatusOr<QuantizedNet> quantize_net(const Device& device, const ChessFlags& flags, const Graph& graph) {
  QuantizedNet net = {flags.layout.empty() ? export_layout(graph).tensors : flags.layout};
  const std::string place = flags.graph + (net.layout.empty() ? ", in the standard layout for lack of --tensor" : "");
  if (net.layout.empty()) net.layout = chess::standard_layout(graph);
  for (ExportedTensor& tensor : net.layout) tensor.round &= !flags.truncate || !flags.layout.empty();

  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, device));
  LZ_ASSIGN_OR_RETURN(net.exported, within(place, chess::export_network(graph, parameters, net.layout)));
  for (const std::string& name : net.exported.left_out) {
    if (flags.layout.empty()) return invalid("%s: the parameter %s would be left out", place, quote(name));
    absl::FPrintF(stderr, "The parameter %s is in no exported tensor\n", quote(name));
  }
  return net;
}

absl::StatusOr<std::vector<double>> integer_scores(const Graph& graph, const QuantizedNet& net,
                                                   const std::string& output, const Arrays& inputs, int64_t count,
                                                   double scale) {
  LZ_ASSIGN_OR_RETURN(const std::string name, name_of_score(graph, output));
  LZ_ASSIGN_OR_RETURN(const chess::IntegerNet integers,
                      chess::IntegerNet::create(graph, net.layout, net.exported, name));
  std::vector<double> scores(count);
  for (int64_t row = 0; row < count; ++row) {
    LZ_ASSIGN_OR_RETURN(scores[row], integers.score(inputs, row, scale));
  }
  return scores;
}

std::string describe_changes(const std::vector<double>& before, const std::vector<double>& after) {
  double sum = 0;
  double largest = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    sum += std::abs(after[i] - before[i]);
    largest = std::max(largest, std::abs(after[i] - before[i]));
  }
  return absl::StrFormat("%.2f centipawns on average, and %.2f at most", sum / static_cast<double>(before.size()),
                         largest);
}

absl::StatusOr<std::string> score_changes(const Device& device, const ChessFlags& flags, const Graph& graph,
                                          const QuantizedNet& net) {
  constexpr int64_t kMaxPositions = 100'000;
  if (!net.exported.quantized) return invalid("--data: the graph's outputs are not computed from the exported tensors");
  LZ_ASSIGN_OR_RETURN(Evaluator exact, scorer(graph, device, ""));
  LZ_ASSIGN_OR_RETURN(Evaluator quantized, scorer(*net.exported.quantized, device, ""));
  LZ_ASSIGN_OR_RETURN(const Arrays inputs,
                      load_data(flags.data, flags.positions, /*table=*/{}, graph, exact.inputs(), kMaxPositions));
  LZ_ASSIGN_OR_RETURN(const double scale, eval_scale_of(flags, graph));
  LZ_ASSIGN_OR_RETURN(const std::vector<double> before, scores_of(exact, inputs, scale));
  LZ_ASSIGN_OR_RETURN(const std::vector<double> after, scores_of(quantized, inputs, scale));

  const absl::StatusOr<std::vector<double>> integers =
      integer_scores(graph, net, "", inputs, std::ssize(before), scale);
  return absl::StrFormat(
      "Quantising changes the scores of %d positions by %s\n%s\n", before.size(), describe_changes(before, after),
      integers.ok() ? "With integer arithmetic too, they change by " + describe_changes(before, *integers)
                    : absl::StrFormat("Integer arithmetic was not tried: %s", integers.status().message()));
}

/// The version of Stockfish that the file is for, or nothing if it is to be the tensors alone. Other engines call
/// those .nnue too, so the extension only tells that a graph with Stockfish's features was meant for Stockfish.
absl::StatusOr<std::optional<chess::StockfishVersion>> stockfish_version_for(const ChessFlags& flags,
                                                                             const Graph& graph) {
  if (!flags.layout.empty()) return std::nullopt;
  const absl::StatusOr<chess::StockfishVersion> version = chess::stockfish_version_of(graph);
  if (version.ok()) return *version;
  const bool has_stockfish_set = chess::feature_set_of(graph).value_or(chess::FeatureSet()).set == "stockfish";
  if (!has_stockfish_set || !flags.out.ends_with(".nnue")) return std::nullopt;
  return invalid("%s: Stockfish could not load it: %s. For another engine, give --out another extension", flags.graph,
                 version.status().message());
}

void print_entries(const std::vector<ExportedTensor>& layout, const chess::Export& exported, bool has_offsets) {
  absl::PrintF("%-14s %10s  %-18s %10s %10s %12s %12s\n", "tensor", "offset", "type", "multiplier", "largest",
               "mean error", "max error");
  for (size_t i = 0; i < layout.size(); ++i) {
    const chess::Export::Entry& entry = exported.entries[i];
    const char* const type = layout[i].type_name();
    absl::PrintF("%-14s %10s  %-18s %10.7g %10.10g %12.3g %12.3g\n", quote(layout[i].name),
                 has_offsets ? std::to_string(entry.offset) : "-", type + entry.shape.to_string(), layout[i].multiplier,
                 entry.largest, entry.mean_error, entry.largest_error);
  }
}

absl::StatusOr<chess::ImportedNet> read_stockfish_net(const std::string& path) {
  if (const FileKind kind = kind_of_file(path); kind == FileKind::kGraphDocument || kind == FileKind::kGraphWithWeights)
    return invalid("%s is a graph, so bullet's WEIGHTS have to follow it", path);
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  return within(path, chess::parse_nnue(bytes));
}

absl::StatusOr<chess::ImportedNet> read_bullet_net(const ChessFlags& flags) {
  LZ_ASSIGN_OR_RETURN(const Graph graph, load_graph(flags.graph));
  LZ_ASSIGN_OR_RETURN(Arrays weights, chess::load_bullet_weights(flags.data, graph));
  return chess::ImportedNet{graph, std::move(weights)};
}

}  // namespace

absl::Status chess_eval(const Device& device, const ChessFlags& flags) {
  std::vector<chess::Position> positions;
  for (const std::string& fen : flags.fens) {
    LZ_ASSIGN_OR_RETURN(positions.emplace_back(), chess::parse_fen(fen));
  }
  LZ_ASSIGN_OR_RETURN(const Graph graph, load_graph(flags.graph));
  if (is_document(flags.graph))
    absl::FPrintF(stderr, "%s holds no weights, so these are its initial ones\n", flags.graph);
  LZ_ASSIGN_OR_RETURN(const double scale, eval_scale_of(flags, graph));
  LZ_ASSIGN_OR_RETURN(const Arrays inputs, chess::encode_positions(positions, graph, {.eval_scale = scale}));

  std::vector<double> scores;
  if (flags.quantized) {
    LZ_ASSIGN_OR_RETURN(const QuantizedNet net, quantize_net(device, flags, graph));
    LZ_ASSIGN_OR_RETURN(
        scores, within(flags.graph, integer_scores(graph, net, flags.output, inputs, std::ssize(positions), scale)));
  } else {
    LZ_ASSIGN_OR_RETURN(Evaluator evaluator, within(flags.graph, scorer(graph, device, flags.output)));
    LZ_ASSIGN_OR_RETURN(scores, scores_of(evaluator, inputs, scale));
  }
  for (const double score : scores) absl::PrintF("%.*f\n", flags.quantized ? 0 : 2, score);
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
  LZ_ASSIGN_OR_RETURN(const auto version, stockfish_version_for(flags, graph));
  LZ_ASSIGN_OR_RETURN(const QuantizedNet net, quantize_net(device, flags, graph));
  LZ_ASSIGN_OR_RETURN(const std::string changes, flags.data.empty() ? "" : score_changes(device, flags, graph, net));

  const std::string bytes = version ? chess::nnue_bytes(*version, graph, net.exported) : net.exported.bytes;
  LZ_RETURN_IF_ERROR(write_output(out, [&] { return write_file(flags.out, bytes); }));
  print_entries(net.layout, net.exported, /*has_offsets=*/!version);
  absl::PrintF("%d bytes %s\n%s", bytes.size(), version ? "in Stockfish's format" : "with the padding", changes);
  return absl::OkStatus();
}

absl::Status chess_import(const Device& device, const ChessFlags& flags) {
  const Output out = {"--out", flags.out, OutputFormat::kSafetensors, FileKind::kGraphWithWeights, flags.overwrite};
  LZ_RETURN_IF_ERROR(check_output(out, {flags.graph, flags.data}));
  LZ_ASSIGN_OR_RETURN(const chess::ImportedNet net,
                      flags.data.empty() ? read_stockfish_net(flags.graph) : read_bullet_net(flags));
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, within(flags.graph, Parameters::create(net.graph, device)));
  LZ_RETURN_IF_ERROR(parameters.set_all(net.weights));
  return write_output(out, [&] { return save_graph(flags.out, net.graph, parameters); });
}

}  // namespace lazuli::executor
