// Values that are worked out by hand. Each case is one program, since a GPU back end takes long to compile one.
#include <cmath>
#include <map>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

class Expectations {
 public:
  TensorRef input(const Shape& shape, const Array& values) {
    const std::string name = "input" + std::to_string(data_.size());
    data_[name] = values;
    return graph_.input(name, shape, values.dtype());
  }
  /// One sample.
  TensorRef batched(const Shape& shape, const std::vector<float>& values) {
    return input(shape, floats(shape.at_batch(1), values));
  }
  TensorRef weights(const Shape& shape, const std::vector<float>& values) {
    return graph_.parameter("weights" + std::to_string(graph_.parameters().size()), floats(shape, values));
  }

  void expect(const std::string& name, const TensorRef& tensor, const std::vector<double>& values) {
    graph_.add_output(name, tensor);
    expected_[name] = values;
  }

  void check() const {
    REQUIRE(!expected_.empty());
    for_each_setup([&](const Setup& setup) {
      const Arrays results = must(setup.evaluate(graph_, data_));
      for (const auto& entry : expected_) {
        CAPTURE(entry.first);
        check_values(results.at(entry.first), entry.second);
      }
    });
  }

 private:
  Graph graph_;
  Arrays data_;
  std::map<std::string, std::vector<double>> expected_;
};

TEST_CASE("convolutions and pools") {
  Expectations all;
  const TensorRef x = all.batched({kBatch, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const TensorRef kernel = all.weights({1, 1, 2, 2}, {1, 10, 100, 1000});
  all.expect("plain", conv2d(x, kernel, all.weights({1}, {0.5})), {5421.5, 6532.5, 8754.5, 9865.5});
  const TensorRef strided = conv2d(x, kernel, {.stride = 2, .padding = 1});
  all.expect("strided", strided, {1000, 3200, 7040, 9865});
  all.expect("its gradient", gradient(strided, x), {1000, 100, 1000, 10, 1, 10, 1000, 100, 1000});
  all.expect("that of the kernel", gradient(strided, kernel), {5, 10, 10, 20});
  all.expect("dilated", conv2d(x, kernel, {.dilation = 2}), {9731});
  const TensorRef lines = all.batched({kBatch, 2, 2}, {1, 2, 3, 4});
  all.expect("depthwise", conv1d(lines, all.weights({2, 1, 2}, {1, 10, 2, 20}), {.groups = 2}), {21, 86});
  all.expect("transposed", conv_transpose1d(lines, all.weights({2, 1, 2}, {1, 10, 0, 100}), {.stride = 3}),
             {1, 310, 0, 2, 420});

  all.expect("average with padding", avg_pool2d(x, 2, {.padding = 1}), {0.25, 1.25, 2.75, 7});
  const TensorRef ties = all.batched({kBatch, 1, 2, 3}, {-kInf, -5, -5, -kInf, -5, -7});
  const TensorRef most = max_pool2d(ties, 2, {.padding = {0, 1}});
  all.expect("maximum", most, {-kInf, -5});
  all.expect("goes to the first, never to the padding", gradient(most, ties), {1, 1, 0, 0, 0, 0});
  all.expect("global", global_max_pool(lines) + global_avg_pool(lines), {3.5, 7.5});
  all.check();
}

TEST_CASE("padding, resizing and indices") {
  Expectations all;
  const TensorRef x = all.batched({kBatch, 1, 1, 3}, {1, 2, 4});
  all.expect("constant", pad(x, {1, 0, 0, 1}, PadMode::kConstant, 9), {9, 1, 2, 4, 9, 9, 9, 9});
  all.expect("reflect", pad(x, {2, 1}, PadMode::kReflect), {4, 2, 1, 2, 4, 2});
  all.expect("replicate", pad(x, {2, 1}, PadMode::kReplicate), {1, 1, 1, 2, 4, 4});
  all.expect("circular", pad(x, {2, 1}, PadMode::kCircular), {2, 4, 1, 2, 4, 1});
  all.expect("nearest", resize(x, {1, 5}), {1, 1, 2, 2, 4});
  all.expect("bilinear", resize(x, {1, 6}, ResizeMode::kBilinear), {1, 1.25, 1.75, 2.5, 3.5, 4});
  all.expect("aligned", resize(x, {1, 5}, ResizeMode::kBilinear, true), {1, 1.5, 2, 3, 4});

  const TensorRef indices = all.input({kBatch, 3}, ints({1, 3}, {1, -1, 1}));
  const TensorRef table = all.weights({2, 2}, {kNan, kNan, 3, 4});
  all.expect("embedding", embedding(indices, table), {3, 4, 0, 0, 3, 4});
  all.expect("repeats add up", gradient(embedding(indices, table), table), {0, 0, 2, 2});
  all.expect("gather of i32", gather(pad(indices, {1, 0}, PadMode::kConstant, 7), indices, 1), {1, 0, 1});
  const TensorRef scores = all.batched({kBatch, 3, 3}, {1, 5, 5, 2, kNan, kNan, -kInf, -kInf, -kInf});
  all.expect("argmax", argmax(scores), {1, 1, 0});
  all.expect("accuracy", accuracy(scores, indices), {1, 0, 0});
  all.expect("nll_loss", nll_loss(scores, indices), {-5, 0, kInf});
  all.expect("where", where(indices >= 0, reshape(x, {kBatch, 3}), -1), {1, -1, 4});
  all.expect("NaN equals nothing", not_equal(table, table), {1, 1, 0, 0});
  all.expect("cast", cast(all.batched({kBatch, 4}, {-1.9, 2.9, -0.5, 1e6}), DType::kI32), {-1, 2, 0, 1e6});
  all.check();
}

TEST_CASE("normalisations, attention and their kin") {
  Expectations all;
  const TensorRef scale = all.weights({2}, {1, 2});
  all.expect("layer_norm", layer_norm(all.batched({kBatch, 2}, {1e6, 1e6 + 2}), scale, scale, 3), {0.5, 3});
  all.expect("rms_norm", rms_norm(all.batched({kBatch, 2}, {1, 7}), scale, 0), {0.2, 2.8});
  const TensorRef q = all.batched({kBatch, 1, 2, 1}, {5, std::log(3.0F)});
  const TensorRef k = all.batched({kBatch, 1, 2, 1}, {0, 1});
  const TensorRef v = all.batched({kBatch, 1, 2, 1}, {4, 8});
  all.expect("causal", attention(q, k, v, {.causal = true}), {4, 7});
  all.expect("masked", attention(q, k, v, all.weights({2, 2}, {-kInf, -kInf, std::log(3.0F), 0})), {0, 6});
  const TensorRef spoilt = all.batched({kBatch, 1, 2, 1}, {2, kNan});
  const TensorRef unspoilt = attention(q, spoilt, spoilt, all.weights({2}, {0, -kInf}));
  all.expect("a hidden NaN", unspoilt, {2, 2});
  all.expect("is not in the gradient either", gradient(unspoilt, q), {0, 0});
  const TensorRef far = all.batched({kBatch, 3}, {-200, 0, 200});
  all.expect("the slope of gelu_tanh", gradient(gelu_tanh(far), far), {0, 0.5, 1});
  all.expect("softplus", softplus(far, 1, kInf), {0, std::log(2), 200});
  all.expect("a small softplus", softplus(all.batched({kBatch, 1}, {-30})) * std::exp(30), {1});
  all.expect("logistic loss", binary_cross_entropy_with_logits(far, 1), {200, std::log(2), 0});
  all.check();
}

TEST_CASE("a bad index names its input, through any layer") {
  Graph graph;
  const TensorRef labels = graph.input("labels", {kBatch, 2}, DType::kI32);
  graph.add_output("y", nll_loss(embedding("table", labels, 9, 3), labels));
  check_error(on_cpu().evaluate(graph, {{"labels", ints({2, 2}, {0, 1, 2, 9})}}),
              {"\"labels\"", "row 1", "index 9", "0 to 8"});
  check_error(on_cpu().evaluate(graph, {{"labels", ints({2, 2}, {0, 1, 3, 2})}}),
              {"\"labels\"", "row 1", "index 3", "0 to 2"});

  Graph scored;
  scored.add_output("y", accuracy(scored.parameter("scores", {2, 3}), scored.input("labels", {2}, DType::kI32)));
  check_error(on_cpu().evaluate(scored, {{"labels", ints({2}, {0, 7})}}), {"\"labels\"", "row 1", "index 7"});
}

}  // namespace
}  // namespace lazuli::testing
