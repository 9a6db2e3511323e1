#include "lazuli/chess/nets/stockfish_net.h"

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/chess/features/features.h"
#include "lazuli/graph/export_layout.h"
#include "lazuli/ops/ops.h"

namespace lazuli::chess {
namespace {

constexpr int64_t kKingSquares = 32;
/// The score that an output of 1 is. The engine sums its terms in sixteenths of a score.
constexpr double kScoreScale = 600;
constexpr double kTermScale = 16 * kScoreScale;

/// No operator here has two operands that add nodes. Compilers evaluate those in different orders, and would build
/// graphs that cannot resume each other's checkpoints.
class StockfishBuilder {
 public:
  StockfishBuilder(StockfishVersion version, const StockfishSizes& sizes)
      : sizes_(sizes),
        is_newest_(version == StockfishVersion::kNewest),
        accumulator_scale_(is_newest_ ? 256 : 127),
        activation_scale_(is_newest_ ? 128 : 127),
        layout_{.tensors = std::vector<ExportedTensor>(is_newest_ ? kThreatPsqt + 1 : kThreatWeights)} {}

  absl::StatusOr<Graph> build() {
    add_transformer();
    const TensorRef bucket = graph_.input("bucket", {kBatch}, DType::kI32);
    const TensorRef pairs = graph_.name("pairs", concat({pairs_of("stm"), pairs_of("ntm")}, 1));
    const TensorRef hidden = graph_.name("h1", as_activation(as_product(pairs), accumulator_scale_ * 128));
    const TensorRef own_psqt = psqt_of("stm");
    const TensorRef material = graph_.name("material", select(own_psqt - psqt_of("ntm"), bucket, kLayerStacks) / 2);
    graph_.add_output("eval",
                      is_newest_ ? newest_score(hidden, material, bucket) : score_of_15(hidden, material, bucket));
    add_loss();

    LZ_RETURN_IF_ERROR(graph_.status());
    LZ_RETURN_IF_ERROR(set_features(graph_, {.set = "stockfish", .wdl = 0, .eval_scale = kScoreScale}));
    LZ_RETURN_IF_ERROR(set_export_layout(graph_, layout_));
    return graph_;
  }

 private:
  using Type = ExportedTensor::Type;

  /// Enters `weights` into the export, and returns them as the engine will have them.
  TensorRef exported(int place, const TensorRef& weights, Type type, double multiplier, bool transpose = false) {
    layout_.tensors[place] = {.name = weights.name(), .type = type, .multiplier = multiplier, .transpose = transpose};
    return graph_.name(weights.name() + "_rounded", fake_quantize(weights, multiplier));
  }

  /// Adds a parameter that all `copies` along `axis` share, in the newest network.
  TensorRef factorised(const TensorRef& weights, const std::string& layer, int axis, int64_t copies) {
    if (!is_newest_) return weights;
    Sizes sizes = weights.shape().sizes();
    sizes[axis] /= copies;
    const TensorRef factoriser = graph_.parameter(layer + "f", Shape(sizes));
    return graph_.name(layer + "_merged", weights + graph_.name(layer + "_factor", repeat(factoriser, axis, copies)));
  }

  void add_transformer() {
    const int64_t rows = kKingSquares * sizes_.rows_of_king_square;
    const Init init = Init::uniform(0.02);
    const TensorRef weights = factorised(graph_.parameter("l0w", {rows, sizes_.width}, init), "l0", 0, kKingSquares);
    pieces_ = exported(kPieceWeights, weights, Type::kI16, accumulator_scale_);
    bias_ = exported(kTransformerBias, graph_.parameter("l0b", {sizes_.width}, Init::constant(0.25)), Type::kI16,
                     accumulator_scale_);
    piece_psqt_ = exported(kPiecePsqt, graph_.parameter("psqt", {rows, kLayerStacks}), Type::kI32, kTermScale);
    for (const char* side : {"stm", "ntm"}) graph_.input(side, {kBatch, 32}, DType::kI32);
    if (!is_newest_) return;

    const int64_t threat_rows = sizes_.threat_rows[0] + sizes_.threat_rows[1];
    threats_ = exported(kThreatWeights, graph_.parameter("l0t", {threat_rows, sizes_.width}, init), Type::kI8,
                        accumulator_scale_);
    threat_psqt_ =
        exported(kThreatPsqt, graph_.parameter("psqt_threats", {threat_rows, kLayerStacks}), Type::kI32, kTermScale);
    for (const char* side : {"stm_threats", "ntm_threats"}) graph_.input(side, {kBatch, 256}, DType::kI32);
  }

  TensorRef sum_of_rows(const std::string& side, const TensorRef& pieces, const TensorRef& threats) const {
    const TensorRef sum = sparse_matmul(graph_.find(side), pieces);
    return is_newest_ ? sum + sparse_matmul(graph_.find(side + "_threats"), threats) : sum;
  }

  TensorRef psqt_of(const std::string& side) {
    return graph_.name(side + "_psqt", sum_of_rows(side, piece_psqt_, threat_psqt_));
  }

  TensorRef pairs_of(const std::string& side) {
    const TensorRef accumulator = graph_.name(side + "_accumulator", sum_of_rows(side, pieces_, threats_) + bias_);
    return graph_.name(side + "_pairs",
                       pairwise_mul(is_newest_ ? clamp(accumulator, 0, 255.0 / 256) : crelu(accumulator)));
  }

  /// 15.1 shifts a product of two activations by 7 bits, where dividing by 127 would be exact.
  TensorRef as_product(const TensorRef& product) const { return is_newest_ ? product : product * (127.0 / 128); }

  /// Shifts a value from the integers of `scale` down to an activation. In 15.1 the scales are no powers of two, so a
  /// float may lie just below the integer that it stands for. A quarter of a unit lifts it back.
  TensorRef as_activation(const TensorRef& x, double scale) const {
    return fake_quantize(is_newest_ ? x : x + 0.25 / scale, activation_scale_, Rounding::kFloor);
  }

  TensorRef clipped(const TensorRef& x) const { return as_activation(clamp(x, 0, 127 / activation_scale_), 127 * 64); }

  TensorRef squared(const TensorRef& x) const {
    return fake_quantize(clamp(as_product(square(x)), 0, 127 / activation_scale_), activation_scale_, Rounding::kFloor);
  }

  /// The affine layer `number`, from 1, of the bucket's stack.
  TensorRef layer(int number, const TensorRef& x, const TensorRef& bucket, int64_t outputs, double weight_scale) {
    const std::string name = formatted("l%d", number);
    const int place = kFirstLayerWeights + 2 * (number - 1);
    const int64_t inputs = x.shape()[1];
    TensorRef weights =
        graph_.parameter(name + "w", {inputs, kLayerStacks * outputs}, Init::uniform(1 / std::sqrt(inputs)));
    if (number == 1) weights = factorised(weights, name, 1, kLayerStacks);

    const TensorRef product = matmul(x, exported(place, weights, Type::kI8, weight_scale, /*transpose=*/true));
    const TensorRef bias = graph_.parameter(name + "b", {kLayerStacks * outputs});
    const TensorRef sum = product + exported(place + 1, bias, Type::kI32, std::round(weight_scale * activation_scale_));
    return graph_.name(name, select(sum, bucket, kLayerStacks));
  }

  static TensorRef column(const TensorRef& x, int64_t index) { return slice(x, 1, index, index + 1); }
  static TensorRef truncated(const TensorRef& x, double scale) { return fake_quantize(x, scale, Rounding::kTruncate); }

  TensorRef score_of_15(const TensorRef& hidden, const TensorRef& material, const TensorRef& bucket) {
    const TensorRef first = layer(1, hidden, bucket, 16, 64);
    const TensorRef active = slice(first, 1, 0, 15);
    const TensorRef second = layer(2, graph_.name("h2", concat({squared(active), clipped(active)}, 1)), bucket, 32, 64);
    const TensorRef third = layer(3, graph_.name("h3", clipped(second)), bucket, 1, kTermScale / 127);
    const TensorRef skip = graph_.name("skip", truncated(column(first, 15), kTermScale));
    const TensorRef positional = graph_.name("positional", third + skip);
    return truncated(positional + truncated(material, kTermScale), kScoreScale);
  }

  TensorRef newest_score(const TensorRef& hidden, const TensorRef& material, const TensorRef& bucket) {
    const TensorRef first = layer(1, hidden, bucket, 32, 128);
    const TensorRef active = graph_.name("h2", concat({squared(first), clipped(first)}, 1));
    const TensorRef second = layer(2, active, bucket, 32, 64);
    const TensorRef third =
        layer(3, graph_.name("h3", concat({active, squared(second), clipped(second)}, 1)), bucket, 1, 128);
    const TensorRef added = column(first, 30);
    const TensorRef skip = graph_.name("skip", added - column(first, 31));
    const TensorRef positional = graph_.name("positional", truncated(third + skip, kScoreScale));
    return positional + truncated(material, kScoreScale);
  }

  /// The loss's constants are frozen parameters, which a recipe can set.
  void add_loss() {
    const auto constant = [&](const std::string& name, const Arg& usual) {
      const TensorRef parameter = graph_.parameter("loss." + name, {}, Init::constant(*usual.number()));
      graph_.freeze(parameter);
      return parameter;
    };
    const WinRateConstants usual;
    const WinRateConstants constants = {constant("prediction_offset", usual.prediction_offset),
                                        constant("prediction_scale", usual.prediction_scale),
                                        constant("score_offset", usual.score_offset),
                                        constant("score_scale", usual.score_scale),
                                        constant("power", usual.power),
                                        constant("asymmetry", usual.asymmetry)};
    const TensorRef score = graph_.input("score", {kBatch, 1});
    const TensorRef result = graph_.input("result", {kBatch, 1});
    const TensorRef wdl = graph_.input("wdl", {kBatch, 1});
    const TensorRef prediction = graph_.name("prediction", graph_.find("eval") * kScoreScale);
    graph_.set_loss(graph_.name("loss", win_rate_loss(prediction, score, result, wdl, constants)));
  }

  StockfishSizes sizes_;
  bool is_newest_;
  double accumulator_scale_;
  double activation_scale_;
  Graph graph_;
  ExportLayout layout_;
  /// The transformer's tensors, as the engine will have them.
  TensorRef bias_;
  TensorRef pieces_;
  TensorRef piece_psqt_;
  TensorRef threats_;
  TensorRef threat_psqt_;
};

}  // namespace

absl::StatusOr<Graph> stockfish_graph(StockfishVersion version, const StockfishSizes& sizes) {
  return StockfishBuilder(version, sizes).build();
}

}  // namespace lazuli::chess
