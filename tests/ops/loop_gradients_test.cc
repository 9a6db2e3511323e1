// Gradients of loops, scatters, selections and transforms. tests/peers/gradients.py compares them with PyTorch's.
#include "lazuli/tests/ops/derivatives.h"

namespace lazuli::testing {
namespace {

TEST_CASE("gradients of trigonometry") {
  using Function = TensorRef (*)(const Arg&);
  for (const Function function : std::vector<Function>{tan, asin, acos, atan, sinh, cosh, asinh, atanh, expm1, log1p})
    check_derivatives("a function", [&](Inputs& in) { return function(in({kBatch, 2})); });
  check_derivatives("acosh", [](Inputs& in) { return acosh(in({kBatch, 2}) + 2); });
  check_derivatives("atan2", [](Inputs& in) { return atan2(in({kBatch, 2}), in({2})); });
}

TEST_CASE("gradients of scatters and selections") {
  for (size_t i = 0; i < kScatterReductionNames.size(); ++i) {
    check_derivatives(kScatterReductionNames[i], [&](Inputs& in) {
      const TensorRef x = in({kBatch, 3});
      const TensorRef indices = in.indices({kBatch, 2}, {0, 2, -1, 2, 1, 1});
      return scatter(x, indices, in({kBatch, 2}), 1, static_cast<ScatterReduction>(i));
    });
  }
  check_derivatives("top_k", [](Inputs& in) { return square(top_k(in({kBatch, 4}), 2).values); });
  check_derivatives("compress", [](Inputs& in) {
    const TensorRef x = in({5});
    return sum(square(compress(x, x > 0, 0)), {0});
  });
}

TEST_CASE("gradients of products and transforms") {
  check_derivatives("einsum",
                    [](Inputs& in) { return einsum("bij,jj,j->bi", {in({kBatch, 2, 2}), in({2, 2}), in({2})}); });
  check_derivatives("stft", [](Inputs& in) { return stft(in({kBatch, 5}), in({3}), 2); });
  check_derivatives(
      "conv3d", [](Inputs& in) { return conv3d(in({1, 2, 2, 3, 2}), in({2, 2, 2, 2, 1}), {.padding = {1, 0, 0}}); });
  check_derivatives("max_pool3d", [](Inputs& in) { return max_pool3d(in({1, 1, 2, 3, 2}), 2, {.stride = 1}); });
}

TEST_CASE("gradients of recurrent layers") {
  using Layer = RecurrentResults (*)(const Arg&, const RecurrentCell&, const RecurrentOptions&);
  for (const auto& kind : std::vector<std::pair<Layer, int64_t>>{{lstm, 8}, {gru, 6}, {rnn, 2}}) {
    check_derivatives("a recurrent layer", [&](Inputs& in) {
      const RecurrentCell cell = {in({1, kind.second}), in({2, kind.second})};
      const RecurrentOptions options = {.reverse = kind.second == 6, .lengths = in.indices({kBatch}, {3, 1, 2})};
      return kind.first(in({kBatch, 3, 1}), cell, options).outputs;
    });
  }
}

TEST_CASE("gradients of branches, and of a while loop around one") {
  const auto branch = [](const TensorRef& x) {
    return cond(sum(x, {0}) > 0, [&] { return Tensors{sin(x)}; }, [&] { return Tensors{x * x}; })[0];
  };
  check_derivatives("cond", [&](Inputs& in) { return branch(in({3})); });
  check_derivatives("while_loop", [&](Inputs& in) {
    const TensorRef factor = in({3}, false);
    return while_loop(
        {in({3})}, [](const Tensors& state) { return sum(abs(state[0]), {0}) > 0.1; },
        [&](const Tensors& state) { return Tensors{branch(state[0]) * factor}; }, 20)[0];
  });
}

}  // namespace
}  // namespace lazuli::testing
