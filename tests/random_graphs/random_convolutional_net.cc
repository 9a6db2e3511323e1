// A chain of a few layers over small images, [batch, channels, height, width].
#include <algorithm>
#include <cmath>

#include "lazuli/tests/random_graphs/random_builder.h"

namespace lazuli::testing {
namespace {

class ConvolutionalNetBuilder : RandomBuilder {
 public:
  explicit ConvolutionalNetBuilder(uint64_t seed) : RandomBuilder(seed, "convolutions", {0, 1, 1, 2, 2, 3, 3, 7}) {}

  RandomGraph build() {
    using Self = ConvolutionalNetBuilder;
    using Layer = TensorRef (Self::*)(const TensorRef&);
    const std::vector<Layer> layers = {&Self::convolution, &Self::convolution, &Self::transposed, &Self::depthwise,
                                       &Self::wide_3x3,    &Self::one_axis,    &Self::max_pool,   &Self::resampled};

    const auto channels = pick<int64_t>({1, 3, 4, 6});
    const int64_t height = between(4, kMaxSide);
    const int64_t width = between(4, kMaxSide);
    TensorRef x = noise({kBatch, channels, height, width});
    if (one_in(2)) x = x + parameter({channels, height, width});  // Its gradient shows each pixel's.

    for (int64_t left = between(2, 4); left > 0; --left) {
      const TensorRef input = cropped(x, kMaxSide);
      x = (this->*pick(layers))(input);
    }
    result_.graph.add_output("pooled", global_avg_pool(x));
    return finish_with(x);
  }

 private:
  static constexpr int64_t kMaxSide = 11;

  /// A window along one spatial axis.
  struct Window {
    int64_t size;
    int64_t stride;
    int64_t dilation;
    int64_t padding;

    int64_t span() const { return (size - 1) * dilation + 1; }
  };

  static TensorRef cropped(TensorRef x, int64_t side) {
    for (const int axis : {2, 3}) {
      if (x.shape()[axis] > side) x = slice(x, axis, 0, side);
    }
    return x;
  }

  static ConvOptions options_of(const Window& down, const Window& across, int64_t groups) {
    return {.stride = {down.stride, across.stride},
            .padding = {down.padding, across.padding},
            .dilation = {down.dilation, across.dilation},
            .groups = groups};
  }

  /// A window that fits an axis of this length, once that is padded.
  Window window_for(int64_t length) {
    Window window = {pick<int64_t>({1, 2, 3, 3, 5}), pick<int64_t>({1, 1, 2, 3}), pick<int64_t>({1, 1, 2}),
                     between(0, 2)};  // Braces are evaluated from left to right.
    while (length + 2 * window.padding < window.span()) ++window.padding;
    note("strided", window.stride > 1);
    note("dilated", window.dilation > 1 && window.size > 1);
    return window;
  }

  int64_t groups_for(int64_t channels) {
    const int64_t groups = between(1, 3);
    if (channels % groups != 0) return 1;
    note("grouped", groups > 1 && groups < channels);
    return groups;
  }

  /// Weights for this many output channels, scaled so that the outputs are about as large as the inputs.
  TensorRef weights(const Shape& shape, int64_t outputs) {
    const int64_t terms_per_output = shape.elements() / outputs;
    return parameter(shape, 1.5 / std::sqrt(terms_per_output));
  }

  /// A 1 × 1 convolution.
  TensorRef with_channels(const TensorRef& x, int64_t channels) {
    return tanh(conv2d(x, weights({channels, x.shape()[1], 1, 1}, channels)));
  }

  /// Where two back ends round a value to different sides of a kink, both are right but their gradients differ. So only
  /// small tensors, in which that is unlikely, go through relu or a max pool.
  bool may_have_kinks(const TensorRef& x) const { return x.shape().elements(batch_) <= 2000; }

  TensorRef activated(const TensorRef& x) {
    using Function = TensorRef (*)(const Arg&);
    return may_have_kinks(x) && one_in(2) ? relu(x) : pick<Function>({tanh, gelu})(x);
  }

  TensorRef batch_normalized(const TensorRef& x) {
    const Shape each_channel = {x.shape()[1]};
    const TensorRef scale = parameter(each_channel, 0.5, /*center=*/1);
    const TensorRef bias = parameter(each_channel);
    const TensorRef running_mean = parameter(each_channel);
    const TensorRef running_variance = parameter(each_channel, 0.5, /*center=*/1);
    result_.graph.freeze(running_mean);
    result_.graph.freeze(running_variance);

    // A large epsilon keeps a channel that is nearly constant from magnifying the rounding errors.
    const int64_t values_per_channel = x.shape().elements(batch_) / x.shape()[1];
    const bool frozen = values_per_channel < 8 || one_in(4);
    note(frozen ? "frozen batch norm" : "batch norm");
    return batch_norm(x, scale, bias, running_mean, running_variance, {.epsilon = 0.05, .frozen_statistics = frozen});
  }

  /// What follows a convolution, and may be fused or folded into it.
  TensorRef with_epilogue(TensorRef y, const TensorRef& input) {
    if (one_in(3)) y = batch_normalized(y);
    if (y.shape() == input.shape()) {
      note("residual");
      y = y + input;
    }
    y = activated(y);
    if (!one_in(8)) return y;
    note("dropout");
    return dropout(y, 0.25);
  }

  TensorRef convolved(const TensorRef& x, int64_t filters, int64_t groups) {
    const Window down = window_for(x.shape()[2]);
    const Window across = window_for(x.shape()[3]);
    const ConvOptions options = options_of(down, across, groups);
    const TensorRef w = weights({filters, x.shape()[1] / groups, down.size, across.size}, filters);
    return with_epilogue(one_in(3) ? conv2d(x, w, options) : conv2d(x, w, parameter({filters}), options), x);
  }

  TensorRef convolution(const TensorRef& x) {
    const int64_t groups = groups_for(x.shape()[1]);
    return convolved(x, groups * pick<int64_t>({1, 2, 4, 9}), groups);
  }

  TensorRef depthwise(const TensorRef& x) {
    note("depthwise");
    const auto channels = pick<int64_t>({5, 16, 19});
    const int64_t filters = channels * pick<int64_t>({1, 1, 2});
    return convolved(with_channels(x, channels), filters, /*groups=*/channels);
  }

  TensorRef transposed(const TensorRef& image) {
    note("transposed");
    const TensorRef x = cropped(image, 6);
    const int64_t groups = groups_for(x.shape()[1]);
    const int64_t filters = groups * between(1, 4);

    // Here padding removes outputs, so it has to leave one.
    const auto window = [&](int axis) {
      Window drawn = window_for(x.shape()[axis]);
      drawn.padding = std::min(drawn.padding, (drawn.span() - 1) / 2);
      return drawn;
    };
    const Window down = window(2);
    const Window across = window(3);
    ConvOptions options = options_of(down, across, groups);
    options.output_padding = {random_.below(down.stride), random_.below(across.stride)};

    const TensorRef w = weights({x.shape()[1], filters / groups, down.size, across.size}, filters);
    return with_epilogue(conv_transpose2d(x, w, parameter({filters}), options), x);
  }

  /// The CPU takes this by Winograd's method: at least 32 channels and filters, in whole vectors, and 4 × 4 outputs.
  TensorRef wide_3x3(const TensorRef& image) {
    note("Winograd", result_.dtype == DType::kF32 && batch_ > 0);
    const int64_t padding = between(0, 2);
    const int64_t height = between(4, 5) + 2 - 2 * padding;
    const int64_t width = between(4, 7) + 2 - 2 * padding;
    const auto channels = pick<int64_t>({32, 32, 48});
    const auto filters = pick<int64_t>({32, 32, 80});

    const TensorRef x = with_channels(resize(image, {height, width}), channels);
    const TensorRef w = weights({filters, channels, 3, 3}, filters);
    TensorRef y = conv2d(x, w, parameter({filters}), {.padding = padding});
    if (filters == channels && one_in(2)) {
      note("shared filters");  // The second gradient is added to the first.
      y = conv2d(tanh(y), w, {.padding = 1});
    }
    const TensorRef features = with_epilogue(y, x);
    return with_channels(features, between(2, 6));
  }

  /// A convolution along all the pixels in one line.
  TensorRef one_axis(const TensorRef& x) {
    note("one axis");
    const int64_t channels = x.shape()[1];
    const int64_t length = x.shape()[2] * x.shape()[3];
    const int64_t filters = between(1, 8);
    const Window window = window_for(length);
    const ConvOptions options = {.stride = window.stride, .padding = window.padding, .dilation = window.dilation};

    const TensorRef line = reshape(x, {kBatch, channels, length});
    const TensorRef y = conv1d(line, weights({filters, channels, window.size}, filters), options);
    return activated(reshape(y, {kBatch, filters, 1, y.shape()[2]}));
  }

  TensorRef pooled(const TensorRef& x, TensorRef (*pool)(const Arg&, const PerAxis&, const PoolOptions&)) {
    const int64_t down = std::min(between(2, 3), x.shape()[2]);
    const int64_t across = std::min(between(2, 3), x.shape()[3]);
    const PoolOptions options = {.stride = between(1, 3), .padding = {between(0, down / 2), between(0, across / 2)}};
    return pool(x, {down, across}, options);
  }

  TensorRef max_pool(const TensorRef& x) {
    if (!may_have_kinks(x)) return resampled(x);
    note("max pool");
    const TensorRef untied = x + noise(x.shape());
    return pooled(one_in(2) ? relu(untied) : untied, max_pool2d);
  }

  TensorRef resampled(const TensorRef& x) {
    if (one_in(3)) {
      note("resize");
      return resize(x, {between(2, kMaxSide), between(2, kMaxSide)}, ResizeMode::kBilinear);
    }
    note("average pool");
    return pooled(x, avg_pool2d);
  }
};

}  // namespace

RandomGraph random_convolutional_net(uint64_t seed) { return ConvolutionalNetBuilder(seed).build(); }

}  // namespace lazuli::testing
