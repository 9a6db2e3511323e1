// The OpenCL back end's host code, on a driver that is as strict as a GPU's.
#include <clblast.h>

#include <array>

#include "lazuli/compiler/compiled_program.h"
#include "lazuli/tests/opencl/strict_driver.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

struct OnStrictDriver {
  OnStrictDriver() { driver = {}; }
  ~OnStrictDriver() { CHECK(strict_driver::allocated_bytes() == 0); }

  strict_driver::Controls& driver = strict_driver::controls();
};

/// From now on CLBlast takes a GEMM for large if m · n · k is at least the cube of `side`, on every device.
void set_least_large_side(size_t side) {
  constexpr cl_uint kRoom = 16;
  std::array<cl_platform_id, kRoom> platforms = {};
  REQUIRE(clGetPlatformIDs(kRoom, platforms.data(), nullptr) == CL_SUCCESS);
  for (cl_platform_id platform : platforms) {
    std::array<cl_device_id, kRoom> devices = {};
    if (platform != nullptr) clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kRoom, devices.data(), nullptr);
    for (cl_device_id device : devices) {
      if (device == nullptr) continue;
      for (const auto precision : {clblast::Precision::kSingle, clblast::Precision::kDouble}) {
        const auto code =
            clblast::OverrideParameters(device, "GemmRoutine", precision, {{"XGEMM_MIN_INDIRECT_SIZE", side}});
        REQUIRE(code == clblast::StatusCode::kSuccess);
      }
    }
  }
}

/// Every GEMM goes the way of CLBlast's large ones, which start at about 900 × 900 × 900.
struct WithLargeGemms : OnStrictDriver, PreferLibraries {
  WithLargeGemms() { set_least_large_side(1); }
  ~WithLargeGemms() { set_least_large_side(896); }
};

/// Trains a small net while profiling.
void check_each_kernel_has_a_time() {
  const Device device = must(open_device("opencl", {.profile = true}));
  Trainer trainer = must(Trainer::create(small_classifier(), device, Sgd()));
  must(trainer.bind(classifier_data(8)));
  must(trainer.step());
  REQUIRE(device.profile()->entries().size() > 5);
  for (const Profile::Entry& entry : device.profile()->entries()) {
    INFO(entry.kernel);
    CHECK(entry.seconds > 0);
  }
}

TEST_CASE_FIXTURE(OnStrictDriver, "a lack of memory shows at once, and a smaller batch runs after it") {
  Graph graph;
  graph.add_output("y", graph.input("x", {kBatch, 1}) * graph.parameter("w", filled({1000}, 2)));
  Program program = must(Program::compile(graph, must(open_device("opencl"))));
  driver.memory_limit = 1 << 20;

  must(program.bind("x", filled({1000, 1}, 3)));
  const absl::Status status = program.run();
  check_error(status, {"batch size 1000", "does not fit", "opencl:0"});
  CHECK(absl::IsResourceExhausted(status));

  must(program.bind("x", filled({2, 1}, 3)));
  must(program.run());
  check_values(must(program.read("y")), std::vector<double>(2000, 6));
}

TEST_CASE_FIXTURE(OnStrictDriver, "kernels that allow only small groups are built again for those") {
  driver.passes_for_gpu = true;
  driver.kernel_group_limit = 1;
  Graph graph;
  graph.add_output("y", softmax(graph.input("x", {kBatch, 5000})) * 5000);
  const Setup setup = {must(open_device("opencl"))};
  check_values(must(setup.evaluate(graph, {{"x", filled({3, 5000}, 0)}})).at("y"), std::vector<double>(15'000, 1));
  check_conforms(setup.device, "check/");
}

TEST_CASE_FIXTURE(OnStrictDriver, "the profile has each kernel's time, though markers have none") {
  check_each_kernel_has_a_time();
}

TEST_CASE_FIXTURE(OnStrictDriver, "the launches that a step is described with are those that the driver receives") {
  Trainer trainer = must(Trainer::create(small_classifier(70, 90), must(open_device("opencl")), AdamW()));
  must(trainer.bind(classifier_data(40, 70)));
  must(trainer.step());
  CHECK(driver.launches == CompiledProgram::of(trainer.program()).describe_run(40).launches);
}

TEST_CASE_FIXTURE(WithLargeGemms, "CLBlast's large GEMMs conform") {
  check_conforms(must(open_device("opencl")), "matmul/");
  CHECK(driver.large_gemms > 0);
}

TEST_CASE_FIXTURE(WithLargeGemms, "CLBlast's large GEMMs have times") {
  check_each_kernel_has_a_time();
  CHECK(driver.large_gemms > 0);
}

TEST_CASE_FIXTURE(WithLargeGemms, "no step after the first allocates") {
  Trainer trainer = must(Trainer::create(small_classifier(), must(open_device("opencl")), Sgd()));
  must(trainer.bind(classifier_data(8)));
  must(trainer.step());
  driver = {};
  must(trainer.step());
  CHECK(driver.large_gemms > 0);
  CHECK(driver.buffers_created == 0);
}

TEST_CASE_FIXTURE(WithLargeGemms, "a lack of memory for CLBlast's temporary buffer leaves room for a smaller batch") {
  Graph graph;
  graph.add_output("y", matmul(graph.input("x", {kBatch, 1}), graph.parameter("w", filled({1, 1}, 2))));
  Program program = must(Program::compile(graph, must(open_device("opencl"))));
  driver.memory_limit = 4 << 20;

  must(program.bind("x", filled({50'000, 1}, 3)));  // CLBlast pads each row to a whole tile.
  const absl::Status status = program.run();
  check_error(status, {"CLBlast's temporary buffer", "out of memory"});
  CHECK(absl::IsResourceExhausted(status));

  must(program.bind("x", filled({2, 1}, 3)));
  must(program.run());
  check_values(must(program.read("y")), {6, 6});
}

}  // namespace
}  // namespace lazuli::testing
