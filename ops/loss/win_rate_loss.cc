#include "lazuli/ops/loss/win_rate_loss.h"

#include <array>

#include "lazuli/base/status.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/elementwise/unary.h"

namespace lazuli {
namespace {

TensorRef expected_points(const TensorRef& score, const TensorRef& offset, const TensorRef& scale) {
  const TensorRef win = sigmoid((score - offset) / scale);
  const TensorRef loss = sigmoid((-score - offset) / scale);
  return (1 + win - loss) / 2;
}

TensorRef with_mates_tamed(const TensorRef& score) {
  constexpr double kMate = 32000;
  constexpr double kLeastMate = 31755;
  const TensorRef plies_to_mate = relu(kMate - abs(score));
  const TensorRef tamed = 4000 * (1 + pow(0.85, plies_to_mate));
  return where(abs(score) >= kLeastMate, where(score > 0, tamed, -tamed), score);
}

class WinRateLoss final : public Composite {
 public:
  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    constexpr auto kInputNames =
        std::to_array({"prediction", "score", "result", "wdl", "prediction_offset", "prediction_scale", "score_offset",
                       "score_scale", "power", "asymmetry"});
    const TensorType& prediction = inputs[0].type;
    if (!is_float(prediction.dtype)) return invalid("the prediction must be floats, not %s", prediction.to_string());
    for (size_t i = 1; i < inputs.size(); ++i) {
      const TensorType& type = inputs[i].type;
      if (type == prediction || type == TensorType{prediction.dtype, {}}) continue;
      return invalid("%s must be %s or such a scalar, not %s", kInputNames[i], prediction.to_string(),
                     type.to_string());
    }
    return prediction;
  }

  TensorRef decompose(const Decomposition& node) const override {
    const TensorRef predicted = expected_points(node[kPrediction], node[kPredictionOffset], node[kPredictionScale]);
    const TensorRef searched = expected_points(with_mates_tamed(node[kScore]), node[kScoreOffset], node[kScoreScale]);
    const TensorRef target = (1 - node[kWdl]) * searched + node[kWdl] * node[kResult];
    const TensorRef error = pow(abs(predicted - target), node[kPower]);
    return where(predicted > target, error * (1 + node[kAsymmetry]), error);
  }

 private:
  enum Input : uint8_t {
    kPrediction,
    kScore,
    kResult,
    kWdl,
    kPredictionOffset,
    kPredictionScale,
    kScoreOffset,
    kScoreScale,
    kPower,
    kAsymmetry,
  };
};

}  // namespace

TensorRef win_rate_loss(const Arg& prediction, const Arg& score, const Arg& result, const Arg& wdl,
                        const WinRateConstants& constants) {
  return add_composite("win_rate_loss", {}, std::make_shared<WinRateLoss>(),
                       {prediction, score, result, wdl, constants.prediction_offset, constants.prediction_scale,
                        constants.score_offset, constants.score_scale, constants.power, constants.asymmetry});
}

}  // namespace lazuli
