// What the layers refuse, with the numbers.
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

struct Image {
  Graph graph;
  TensorRef x = graph.input("x", {kBatch, 6, 4, 5});
  TensorRef labels = graph.input("labels", {kBatch, 6}, DType::kI32);

  TensorRef w(const Shape& shape) { return graph.parameter("w" + std::to_string(graph.parameters().size()), shape); }
};

void check_layer_refused(const std::function<TensorRef(Image&)>& build, std::vector<std::string> parts,
                         Caller caller = Caller::current()) {
  Image image;
  CHECK_FALSE(build(image).valid());
  parts.emplace_back("layer_errors_test.cc:");
  check_error(image.graph.status(), parts, caller);
}

TEST_CASE("convolutions and pools that do not fit") {
  check_layer_refused([](Image& t) { return conv2d(t.x, t.w({2, 6, 5, 5})); },
                      {"conv2d", "kernel of 5", "axis 2", "has 4"});
  check_layer_refused([](Image& t) { return conv2d("c", t.x, 2, {1, 3}, {.padding = 1, .dilation = 4}); },
                      {"dilated to 9", "has 7 with its padding"});
  check_layer_refused([](Image& t) { return conv2d(t.x, t.w({4, 1, 1, 1}), {.groups = 4}); },
                      {"4 groups", "6 channels"});
  check_layer_refused([](Image& t) { return conv2d(t.x, t.w({4, 2, 1, 1}), {.groups = 3}); },
                      {"3 groups", "4 filters"});
  check_layer_refused([](Image& t) { return conv2d("c", t.x, 4, 1, {.groups = 3}); }, {"3 groups", "4 filters"});
  check_layer_refused([](Image& t) { return conv2d("c", t.x, 4, 1, {.groups = 0}); }, {"0 groups"});
  check_layer_refused([](Image& t) { return conv2d(t.x, t.w({4, 3, 1, 1})); }, {"take 3 channels", "has 6"});
  check_layer_refused([](Image& t) { return conv2d(t.x, t.w({4, 6, 1, 1}), t.w({6})); }, {"the bias must be [4]"});
  check_layer_refused([](Image& t) { return conv1d("c", t.x, 4, 1); }, {"conv1d", "3 axes"});
  check_layer_refused([](Image& t) { return conv2d("c", t.x, 4, 1, {.stride = 0}); }, {"stride must be 1"});
  check_layer_refused([](Image& t) { return conv2d("c", t.x, 4, 1, {.padding = INT64_MAX}); },
                      {"padding must be 0 to 2^20"});
  check_layer_refused([](Image& t) { return conv2d("c", t.x, 4, 1, {.stride = {1, 1, 1}}); }, {"3 numbers for 2"});
  check_layer_refused([](Image& t) { return conv2d("c", t.x, 4, 1, {.output_padding = 1}); }, {"only a transposed"});
  check_layer_refused([](Image& t) { return conv_transpose2d("c", t.x, 4, 1, {.output_padding = 1}); },
                      {"output_padding of 1"});
  check_layer_refused([](Image& t) { return conv_transpose2d("c", t.x, 4, 1, {.padding = 2}); },
                      {"padding of 2", "4 elements"});
  check_layer_refused([](Image& t) { return max_pool2d(t.x, {2, 6}); }, {"max_pool2d", "window of 6", "has 5"});
  check_layer_refused([](Image& t) { return avg_pool2d(t.x, 3, {.padding = 2}); }, {"padding of 2", "window of 3"});
  check_layer_refused([](Image& t) { return global_avg_pool(t.w({2, 2})); }, {"spatial axis"});
}

TEST_CASE("a layer whose result is small but whose work is beyond the limits") {
  constexpr int64_t kLarge = 1 << 20;
  const auto compiled = [](const std::function<TensorRef(Graph&)>& build) {
    Graph graph;
    graph.add_output("y", build(graph));
    return Program::compile(graph, on_cpu().device);
  };
  check_error(compiled([](Graph& g) {
                return conv2d(g.input("x", {1, kLarge, 2, 2}), g.input("w", {1, kLarge, 1, 1}),
                              {.stride = kLarge, .padding = kLarge - 1});
              }),
              {"conv2d", "with its padding", "2^40"});
  check_error(
      compiled([](Graph& g) { return conv_transpose2d("c", g.input("x", {1, 1, 1, 1}), 1, 1024, {.stride = 1024}); }),
      {"1048576 phases"});
  const Program long_window = must(compiled([](Graph& g) {
    const TensorRef x = g.input("x", {1, 1, 1, kLarge});
    return gradient(avg_pool2d(x, {1, kLarge}, {.stride = 1}), x);
  }));
  const int maps = count_of("map", long_window.list_kernels());
  CHECK(maps > 0);
  CHECK(maps < 5);
}

TEST_CASE("other layers that do not fit") {
  check_layer_refused([](Image& t) { return layer_norm(t.x, t.w({4}), t.w({5})); }, {"the scale must be [5]"});
  check_layer_refused([](Image& t) { return rms_norm("n", t.x, -1); }, {"epsilon"});
  check_layer_refused([](Image& t) { return batch_norm(t.x, t.w({6}), t.w({6}), t.w({6}), t.w({6})); },
                      {"frozen parameters"});
  check_layer_refused([](Image& t) { return batch_norm("n", t.x, {.momentum = 2}); }, {"momentum"});
  check_layer_refused([](Image& t) { return dropout(t.x, kNan); }, {"dropout", "0 to 1"});
  check_layer_refused([](Image& t) { return attention(t.x, t.x, t.w({5, 5})); }, {"k and v differ in length"});
  check_layer_refused([](Image& t) { return attention(t.x, t.x, t.x, t.w({4, 5})); },
                      {"mask [4, 5]", "[batch, 6, 4, 4]"});
  check_layer_refused([](Image& t) { return self_attention("a", embedding("e", t.labels, 3, 10), 4); },
                      {"4 heads", "10"});
  check_layer_refused([](Image& t) { return pad(t.x, {1}); }, {"1 numbers"});
  check_layer_refused([](Image& t) { return pad(t.x, {-1, 0}); }, {"padding must be 0"});
  check_layer_refused([](Image& t) { return pad(t.labels, {0, 0, 1, 0}); }, {"is the batch"});
  check_layer_refused([](Image& t) { return pad(t.x, {5, 0}, PadMode::kReflect); },
                      {"reflect padding of 5", "5 elements"});
  check_layer_refused([](Image& t) { return resize(t.x, 2, ResizeMode::kNearest, true); }, {"align_corners"});
  check_layer_refused([](Image& t) { return gather(t.x, t.labels, 1); }, {"gather", "rank"});
  check_layer_refused([](Image& t) { return index_select(t.x, t.labels, 1); }, {"index_select", "must be a list"});
  check_layer_refused([](Image& t) { return nll_loss(t.x, t.labels); }, {"the labels must be [batch, 6, 4]"});
  check_layer_refused([](Image& t) { return argmax(t.w({(1 << 24) + 1})); }, {"limit is 2^24"});
  check_layer_refused([](Image& t) { return split(t.x, {2, 3}, 1)[1]; }, {"[2, 3]", "add up to the 6"});
  check_layer_refused([](Image& t) { return chunk(t.x, 4, 1)[3]; }, {"4 parts"});
  check_layer_refused([](Image& t) { return t.labels < 0.5; }, {"less: 0.5 cannot be an i32"});
  check_layer_refused([](Image& t) { return where(t.labels, t.labels, t.w({6})); }, {"cannot mix i32", "cast"});
}

}  // namespace
}  // namespace lazuli::testing
