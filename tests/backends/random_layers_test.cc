#include "lazuli/tests/backends/random_comparison.h"

namespace lazuli::testing {
namespace {

constexpr GraphFamily kConvolutionalNets = {
    .generate = random_convolutional_net, .default_count = 60, .has_modes = true};
constexpr GraphFamily kTransformers = {.generate = random_transformer, .default_count = 40, .has_modes = true};

TEST_CASE("random convolutional nets agree with the reference") { check_family(kConvolutionalNets); }

TEST_CASE("random transformers agree with the reference") { check_family(kTransformers); }

TEST_CASE("the random nets have every form of each layer") {
  check_drawn(kConvolutionalNets, {"strided", "dilated", "grouped", "depthwise", "transposed", "one axis", "Winograd",
                                   "shared filters", "max pool", "average pool", "resize", "batch norm",
                                   "frozen batch norm", "dropout", "residual", "f64", "empty batch"});
  check_drawn(kTransformers,
              {"layer_norm", "rms_norm", "decomposed norm", "decomposed attention", "causal", "causal with a mask",
               "padding mask", "mask for each query", "learnt mask", "cross attention", "keys shared by heads",
               "query blocks", "causal query blocks", "f64", "empty batch"});
}

}  // namespace
}  // namespace lazuli::testing
