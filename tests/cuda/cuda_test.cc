// The CUDA back end's host code, on the fake.
#include <cuda_runtime_api.h>

#include <numeric>
#include <thread>

#include "lazuli/tests/cuda/on_fake.h"
#include "lazuli/tests/support/standard_error.h"

namespace lazuli::testing {
namespace {

/// y = x w, where w is [[1, 2, 3], [4, 5, 6]].
Graph matmul_graph() {
  Graph graph;
  graph.add_output("y",
                   matmul(graph.input("x", {kBatch, 2}), graph.parameter("w", floats({2, 3}, {1, 2, 3, 4, 5, 6}))));
  return graph;
}

/// Trains on batches of these sizes, with other data and another rate in each step, and compares with the reference.
void check_training(const Device& device, const std::vector<int64_t>& batches) {
  const auto train = [&](const Device& on) {
    Trainer trainer = must(Trainer::create(small_classifier(), on, AdamW{.epsilon = 1e-3}));
    for (const int64_t batch : batches) {
      must(trainer.bind(classifier_data(batch, 4, 3, trainer.steps())));
      must(trainer.set_rate(0.1 / static_cast<double>(trainer.steps() + 1)));
      must(trainer.step());
    }
    return must(trainer.parameters().get_all());
  };
  const Arrays found = train(device);
  check_arrays(found, train(on_reference().device), 1e-5);
}

TEST_CASE_FIXTURE(OnFake, "a missing driver or device is an error that says so") {
  check_error(open_device("cuda:2"), {"cuda:2", "the last one is cuda:1"});
  cuda.has_driver = false;
  check_error(open_device("cuda"), {"no NVIDIA driver"});
  CHECK(absl::IsUnavailable(open_device("cuda").status()));
}

TEST_CASE_FIXTURE(OnFakeLibraries, "cuBLAS is given row-major operands the other way round") {
  const Arrays results =
      must(Setup{open()}.evaluate(matmul_graph(), {{"x", floats({4, 2}, {1, 0, 0, 1, 1, 10, -1, 1})}}));
  check_values(results.at("y"), {1, 2, 3, 4, 5, 6, 41, 52, 63, 3, 3, 3}, 0);
}

TEST_CASE_FIXTURE(OnFakeLibraries, "matmuls on cuBLAS conform") { check_conforms(open(), "matmul/"); }

TEST_CASE_FIXTURE(OnFake, "a threshold for the BLAS that is no number is an error") {
  const PreferLibraries until_the_end;
  setenv("LAZULI_BLAS_THRESHOLD", "many", 1);
  check_error(open_device("cuda"), {"$LAZULI_BLAS_THRESHOLD is \"many\""});
}

TEST_CASE_FIXTURE(OnFakeLibraries, "TF32 is used only on request") {
  for (const bool allowed : {true, false}) {
    const Device device = allowed ? must(open_device("cuda", {.allow_tf32 = true})) : open();
    must(Setup{device}.evaluate(matmul_graph(), {{"x", filled({1, 2}, 1)}}));
    CHECK(cuda.last_product_was_tf32 == allowed);
  }
}

TEST_CASE_FIXTURE(OnFake, "a thread keeps its own current device") {
  for (const int own : {0, 1}) {
    cudaSetDevice(own);
    check_training(open(own == 0 ? "cuda:1" : "cuda:0"), {5, 5, 5});
    int current = -1;
    cudaGetDevice(&current);
    CHECK(current == own);
  }
}

TEST_CASE_FIXTURE(OnFake, "work on the second device makes no context on the first") {
  int current = -1;
  std::thread([&] {  // A new thread has no context.
    check_training(open("cuda:1"), {5, 5, 5});
    cudaGetDevice(&current);
  })
      .join();
  CHECK(cuda.has_context == std::array{false, true});
  CHECK(current == 0);
}

TEST_CASE_FIXTURE(OnFake, "a card that NVRTC does not know gets PTX, unless it is too old") {
  // There has never been a compute capability 8.5.
  for (const int architecture : {90, 85, 990}) {
    cuda.architecture = architecture;
    check_values(must(Setup{open()}.evaluate(doubling_graph(), {{"x", filled({1}, 3)}})).at("y"), {6});
    CHECK(cuda.last_library_was_ptx == (architecture != 90));
  }
  cuda.architecture = 30;
  check_error(open_device("cuda"), {"sm_30", "too old for NVRTC"});
}

TEST_CASE_FIXTURE(OnFake, "an upload larger than all pinned memory arrives whole") {
  std::vector<int32_t> values(20'000'003);
  std::iota(values.begin(), values.end(), 0);
  const Buffer buffer = must(Buffer::from(open(), {kBatch}, values));
  CHECK(cuda.pinned_bytes < std::ssize(values) * 4);
  CHECK(std::ranges::equal(must(buffer.read()).values<int32_t>(), values));
}

TEST_CASE_FIXTURE(OnFake, "the next batch crosses the bus during a run, which does not see it") {
  Program program = must(Program::compile(doubling_graph(), open()));
  std::vector<float> x(50'000, 1);
  must(program.bind("x", x));
  must(program.launch());

  const int64_t sent = cuda.bytes_beside_kernels;
  std::ranges::fill(x, 10);
  must(program.upload("x"));
  CHECK(cuda.kernels_run == 0);
  CHECK(cuda.bytes_beside_kernels == sent + 200'000);
  check_values(must(program.read("y")), std::vector<double>(x.size(), 2));

  must(program.run());
  CHECK(cuda.bytes_beside_kernels == sent + 200'000);
  check_values(must(program.read("y")), std::vector<double>(x.size(), 20));

  std::ranges::fill(x, 100);  // An upload serves one run.
  must(program.run());
  check_values(must(program.read("y")), std::vector<double>(x.size(), 200));
}

TEST_CASE_FIXTURE(OnFake, "fit uploads each batch once, during the step before it") {
  constexpr int64_t kBatchBytes = int64_t{32} * 1000 * 4;
  Trainer trainer = must(Trainer::create(small_classifier(1000, 2), open(), Sgd()));
  const int64_t start = cuda.bytes_beside_kernels;
  std::vector<int64_t> batches_sent;
  const auto count = [&](const Progress&) {
    batches_sent.push_back((cuda.bytes_beside_kernels - start) / kBatchBytes);
    return absl::OkStatus();
  };
  must(fit(trainer, classifier_data(96, 1000), {.batch = 32, .epochs = 2, .on_step = count}));
  CHECK(batches_sent == std::vector<int64_t>{2, 3, 4, 5, 6, 6});
}

TEST_CASE_FIXTURE(OnFake, "a step is launched once and then replayed, with new data and rates") {
  check_training(open(), {8});
  const int64_t launches_of_a_step = cuda.launches;
  check_training(open(), {8, 8, 8, 8, 8});
  CHECK(cuda.launches == 2 * launches_of_a_step);
  CHECK(cuda.kernels_run == 6 * launches_of_a_step);
  CHECK(cuda.captures == 1);
  CHECK(cuda.replays == 4);
}

TEST_CASE_FIXTURE(OnFake, "a short batch costs no graph, and a larger one cannot use the old ones") {
  check_training(open(), {8, 8, 3, 8, 8, 3, 8, 3});
  CHECK(cuda.captures == 2);
  check_training(open(), {8, 8, 8, 300, 8, 8, 0, 300, 0, 1, 2, 3, 4, 5, 8, 8});
}

TEST_CASE_FIXTURE(OnFake, "a capture that fails only costs time") {
  cuda.spoils_captures = true;
  check_training(open(), {8, 8, 8});
  CHECK(cuda.replays == 0);
}

TEST_CASE_FIXTURE(OnFake, "captures that keep failing are reported once, and tried again now and then") {
  Program program = must(Program::compile(doubling_graph(), open()));
  must(program.bind("x", filled({1}, 3)));
  const auto run = [&](int times) {
    return standard_error_of([&] {
      for (int i = 0; i < times; ++i) must(program.run());
    });
  };
  cuda.spoils_captures = true;
  CHECK(run(2).empty());
  const std::string said = run(150);
  check_text(said, {"cuda", "launched one by one", "cudaLaunchKernel failed", "during capture"});
  CHECK(count_of("\n", said) == 1);
  CHECK(cuda.captures_begun < 10);

  cuda.spoils_captures = false;
  CHECK(run(150).empty());
  CHECK(cuda.replays > 0);
  check_values(must(program.read("y")), {6});
}

TEST_CASE_FIXTURE(OnFake, "a bad index in a replayed step changes nothing") {
  Trainer trainer = must(Trainer::create(small_classifier(), open(), AdamW()));
  must(trainer.bind(classifier_data(2)));
  for (int step = 0; step < 3; ++step) must(trainer.step());
  const Arrays before = must(trainer.parameters().get_all());
  must(trainer.bind("label", ints({2}, {0, 3})));
  check_error(trainer.step(), {"step 4", "row 1: index 3"});
  CHECK(same_bits(must(trainer.parameters().get_all()), before));
  must(trainer.bind("label", ints({2}, {0, 2})));
  must(trainer.step());
  CHECK(!same_bits(must(trainer.parameters().get_all()), before));
  CHECK(cuda.replays == 4);
}

TEST_CASE_FIXTURE(OnFakeLibraries, "memory may run out anywhere, and the work succeeds once there is more") {
  const Arrays data = {{"x", filled({100'000, 2}, 1)}};
  int failures = 0;
  for (const int64_t limit : {0, 1 << 20, 3 << 20, 5 << 20, 6 << 20, 20 << 20}) {
    const Setup setup = {open()};
    cuda.memory_limit = limit;
    const absl::Status status = setup.evaluate(matmul_graph(), data).status();
    check_error(status, {"cuda:0", "out of memory"});
    failures += absl::IsResourceExhausted(status) ? 1 : 0;
    cuda.memory_limit = 1 << 30;
    CHECK(must(setup.evaluate(matmul_graph(), data)).at("y").values().back() == 9);
  }
  CHECK(failures == 6);
}

TEST_CASE_FIXTURE(OnFakeLibraries, "cuBLAS's lack of memory is ResourceExhausted, and the same run succeeds later") {
  for (const bool is_hidden : {false, true}) {
    cuda.blas_hides_lack_of_memory = is_hidden;
    Program program = must(Program::compile(matmul_graph(), open()));
    must(program.bind("x", filled({1, 2}, 1)));
    cuda.memory_limit = cuda.device_bytes + (7 << 20);  // Enough for all but cuBLAS.
    const absl::Status status = program.run();
    check_error(status, {"cublasCreate", "out of memory"});
    CHECK(absl::IsResourceExhausted(status));

    cuda.memory_limit = 1 << 30;
    must(program.run());  // It starts cuBLAS, so it must not be captured.
    check_values(must(program.read("y")), {5, 7, 9});
  }
}

TEST_CASE_FIXTURE(OnFake, "the profile has each kernel's time from events") {
  const Device device = must(open_device("cuda", {.profile = true}));
  check_training(device, {8, 8, 8});
  REQUIRE(device.profile()->entries().size() > 5);
  for (const Profile::Entry& entry : device.profile()->entries()) {
    CHECK(entry.runs == 3);
    CHECK(entry.seconds > 0);
  }
}

TEST_CASE_FIXTURE(OnFake, "no name reaches a kernel's source") {
  Graph graph;
  graph.add_output("*/ secret output", graph.input("secret\"; input", {kBatch}) * graph.parameter("#secret", {}));
  Setup{open()}.compile(graph);
  const std::string source = contents_of(*std::filesystem::directory_iterator(cache.path()));
  check_text(source, {"KERNEL kernel0"});
  CHECK(count_of("secret", source) == 0);
}

}  // namespace
}  // namespace lazuli::testing
