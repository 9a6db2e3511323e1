#include "lazuli/device/passes/decomposition/decompose_convolutions.h"
#include "lazuli/backends/conformance/conformance.h"
#include "lazuli/backends/host/host_backend.h"
#include "lazuli/backends/reference/reference_backend.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

struct Convolutions : Kernels {
  void record(ConvolutionRole computed, const lz_convolution& geometry, std::optional<int> flag = std::nullopt) {
    const ConvolutionTensors<Shape> shapes = convolution_shapes(geometry, kBatch);
    Kernel kernel = make_convolution(
        computed, geometry, {external("x", shapes.input), external("w", shapes.filter), external("y", shapes.output)});
    kernel.nonfinite_filter_flag = flag;
    recording.record(std::move(kernel));
  }
};

bool has_no_padding(const Kernel& kernel) { return !is_padded(*kernel.convolution); }

TEST_CASE_FIXTURE(Convolutions, "a convolution stays whole for a back end that takes it") {
  record(ConvolutionRole::kOutput, small_convolution(1));
  limits.kernels |= kConvolutionKernels;
  decompose_convolutions(plan(), limits);
  // The view of x starts in the padding, one position of four channels before the tensor.
  CHECK(listing() == R"(
  convolution [batch, 8, 3, 1, 4, 16]
    v0 = convolution(x@-4, w, padding=[1])
    y = v0
)");
}

TEST_CASE_FIXTURE(Convolutions, "a back end that declines padding gets a padded copy and a plain convolution") {
  record(ConvolutionRole::kOutput, small_convolution(1));
  limits.kernels |= kConvolutionKernels;
  limits.supports = has_no_padding;
  decompose_convolutions(plan(), limits);
  CHECK(listing() == R"(
  map [batch, 10, 4]
    %3 = 0
  map [batch, 8, 4]
    %3@4 = x
  convolution [batch, 8, 3, 1, 4, 16]
    v0 = convolution(%3, w)
    y = v0
)");
}

TEST_CASE_FIXTURE(Convolutions, "without the kernel, a convolution is a matmul over overlapping windows") {
  record(ConvolutionRole::kOutput, small_convolution(0));
  decompose_convolutions(plan(), limits);
  CHECK(kinds() == "matmul");
  CHECK(plan().phases[0].kernels[0].inputs[0].strides == Sizes{32, 4, 4, 1, 0});
}

TEST_CASE_FIXTURE(Convolutions, "without the kernel, a depthwise convolution is a reduce kernel") {
  lz_convolution depthwise = small_convolution(0);
  depthwise.groups = 4;
  depthwise.input_channels = depthwise.output_channels = 1;
  record(ConvolutionRole::kFilter, depthwise);
  decompose_convolutions(plan(), limits);
  CHECK(kinds() == "reduce");
}

TEST_CASE_FIXTURE(Convolutions, "backward-data has a guarded fallback only where that is skipped") {
  record(ConvolutionRole::kInput, small_convolution(1), recorder.temporary({.dtype = DType::kI32}).tensor);
  SUBCASE("a back end that skips it") {
    limits.skips_guarded_kernels = true;
    decompose_convolutions(plan(), limits);
    CHECK(kinds() == "map map reduce matmul map");
    CHECK(plan().phases[0].kernels[2].guard.has_value());
  }
  SUBCASE("another") {
    decompose_convolutions(plan(), limits);
    CHECK(kinds() == "map map matmul reduce");
  }
}

/// The reference, which declares other limits.
class LimitedReference final : public HostBackend {
 public:
  explicit LimitedReference(Limits limits) : HostBackend({.name = "limited", .limits = std::move(limits)}) {}
  absl::StatusOr<std::unique_ptr<Executable>> compile(const Plan& plan) override { return reference_->compile(plan); }

 private:
  std::shared_ptr<Backend> reference_ = reference::open_backend();
};

TEST_CASE("each way of decomposing gives the values of the reference's whole kernels") {
  const auto declines = [](const Kernel& /*kernel*/) { return false; };
  const auto takes_plain_forward = [](const Kernel& kernel) {
    return kernel.kind == KernelKind::kConvolution && has_no_padding(kernel);
  };
  const uint64_t kernels = kBasicKernels | kConvolutionKernels;
  for (const Limits& limits : {Limits{.kernels = kernels, .supports = takes_plain_forward},
                               Limits{.kernels = kernels, .layouts = 0, .supports = declines},
                               Limits{.kernels = kernels & ~LZ_BIT(LZ_MATMUL), .supports = declines}}) {
    int cases = 0;
    check_conformance(Device(std::make_shared<LimitedReference>(limits)), "convolution",
                      [&](const std::string& name, const absl::Status& outcome) {
                        CHECK_MESSAGE(outcome.ok(), name, ": ", outcome.ToString());
                        ++cases;
                      });
    CHECK(cases > 30);
  }
}

}  // namespace
}  // namespace lazuli::testing
