// Convolutions on the fake's cuDNN.
#include "lazuli/tests/cuda/on_fake.h"
#include "lazuli/tests/support/standard_error.h"

namespace lazuli::testing {
namespace {

#if __has_include(<cudnn.h>)
struct WithCudnn : OnFakeLibraries {
  WithCudnn() {
    const TensorRef stem = tanh(conv2d("stem", graph.input("x", {kBatch, 2, 7, 6}), 4, 1));
    graph.add_output("y", tanh(conv2d("strided", stem, 8, 3, {.stride = 2, .padding = 1})));
    graph.set_loss(sum(square(graph.find("y")), {1, 2, 3}));
  }

  /// Compares the results and gradients with the reference's, and returns cuDNN's calls for the last batch.
  int64_t count_calls(const std::vector<int64_t>& batches) {
    const auto evaluator = [&](const Device& device) {
      return must(Evaluator::create(graph, must(Parameters::create(graph, device)), {.gradients = true}));
    };
    Evaluator tested = evaluator(open());
    Evaluator trusted = evaluator(on_reference().device);
    for (const int64_t batch : batches) {
      const Arrays data = {{"x", random_floats({batch, 2, 7, 6}, batch)}};
      cuda.cudnn_calls = 0;
      check_arrays(must(tested.run(data)), must(trusted.run(data)), 1e-5);
    }
    return cuda.cudnn_calls;
  }

  Graph graph;
};

TEST_CASE_FIXTURE(WithCudnn, "cuDNN takes a convolution and both its gradients, without TF32") {
  cuda.cudnn = fake::CudnnState::kRight;
  CHECK(count_calls({3, 3, 0, 9, 3, 5}) >= 3);
  CHECK(!cuda.last_product_was_tf32);
}

TEST_CASE_FIXTURE(WithCudnn, "generated kernels take the place of a cuDNN that is missing, wrong or unwilling") {
  SUBCASE("missing") { CHECK(count_calls({3}) == 0); }
  SUBCASE("wrong") {
    cuda.cudnn = fake::CudnnState::kWrong;
    check_text(standard_error_of([&] { CHECK(count_calls({3, 4}) == 0); }), {"wrong result", "generated kernel"});
  }
  SUBCASE("unwilling") {
    cuda.cudnn = fake::CudnnState::kDeclinesLargeBatches;
    CHECK(count_calls({3, 4}) > 0);
    CHECK(count_calls({3, 5}) == 0);
  }
}
#else
TEST_CASE_FIXTURE(OnFakeLibraries, "convolutions conform without cuDNN") { check_conforms(open(), "convolution/"); }
#endif

}  // namespace
}  // namespace lazuli::testing
