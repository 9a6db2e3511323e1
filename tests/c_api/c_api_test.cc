// The shared library of the C API, as another language calls it.
#include "lazuli/c_api.h"

#include <array>
#include <thread>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

void check_refused(lazuli_status status, const std::vector<std::string>& parts,
                   lazuli_status expected = LAZULI_INVALID_ARGUMENT, Caller caller = Caller::current()) {
  CHECK(status == expected);
  check_text(lazuli_last_error(), parts, caller);
}

void succeeds(lazuli_status status, Caller caller = Caller::current()) {
  must(status == LAZULI_OK ? absl::OkStatus() : absl::UnknownError(lazuli_last_error()), caller);
}

/// y = x * w + table[index] with w = 2 and a table of zeros. The loss is (y - target)².
struct Handles : Folder {
  Handles() {
    Graph built;
    const TensorRef input = built.input("x", {kBatch, Dim("length")});
    const TensorRef rows = embedding(built.input("index", {kBatch}, DType::kI32), built.parameter("table", {3, 1}));
    built.add_output("y", input * built.parameter("w", {1}, Init::constant(2)) + rows);
    built.set_loss(square(built.find("y") - built.input("target", {kBatch, Dim("length")})));
    document = must(graph_document(built));

    succeeds(lazuli_parse_graph(document.data(), document.size(), nullptr, 0, &graph));
    succeeds(lazuli_open_device("cpu", 2, &device));
    succeeds(lazuli_create_parameters(graph, device, 0, &parameters));
    succeeds(lazuli_compile(graph, parameters, &program));
    const std::array<lazuli_setting, 2> settings = {{{"rate", 0.01}, {"momentum", 0}}};
    succeeds(lazuli_compile_training(graph, parameters, "sgd", settings.data(), settings.size(), 0, &trainer));
    for (lazuli_program* const each : {program, trainer}) bind_sample(each);
  }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;

  /// In the order in which a careless caller might.
  ~Handles() {
    lazuli_free_graph(graph);
    lazuli_free_device(device);
    lazuli_free_parameters(parameters);
    lazuli_free_program(program);
    lazuli_free_program(trainer);
  }

  void bind_sample(lazuli_program* to) const {
    succeeds(lazuli_bind_shaped(to, "x", LAZULI_F32, x.data(), 2, shape.data(), 2));
    succeeds(lazuli_bind_shaped(to, "target", LAZULI_F32, target.data(), 2, shape.data(), 2));
    succeeds(lazuli_bind(to, "index", LAZULI_I64, &index, 1));
  }

  float weight() const {
    float w = 0;
    succeeds(lazuli_get_parameter(parameters, "w", LAZULI_F32, &w, 1));
    return w;
  }

  std::string document;
  std::array<float, 2> x = {1, 3};
  std::array<float, 2> target = {3, 4};
  std::array<int64_t, 2> shape = {1, 2};
  int64_t index = -1;
  std::array<float, 2> y = {};
  lazuli_tensor_info info = {};
  lazuli_graph* graph = nullptr;
  lazuli_device* device = nullptr;
  lazuli_parameters* parameters = nullptr;
  lazuli_program* program = nullptr;
  lazuli_program* trainer = nullptr;
};

TEST_CASE_FIXTURE(Handles, "a program describes its tensors, and runs") {
  CHECK(lazuli_input_count(program) == 2);
  CHECK(lazuli_output_count(program) == 1);
  CHECK(lazuli_parameter_count(parameters) == 2);
  succeeds(lazuli_input_info(program, 1, &info));
  CHECK(std::tuple(std::string(info.name), info.dtype, info.rank, info.shape[0]) ==
        std::tuple("index", LAZULI_I32, 1, LAZULI_FREE));

  const float five = 5;
  succeeds(lazuli_set_parameter(parameters, "w", LAZULI_F32, &five, 1));
  succeeds(lazuli_run(program));
  succeeds(lazuli_result_info(program, "y", &info));
  CHECK(std::tuple(info.rank, info.shape[0], info.shape[1]) == std::tuple(2, 1, 2));
  succeeds(lazuli_read(program, "y", LAZULI_F32, y.data(), 2));
  CHECK(y == std::array<float, 2>{5, 15});
}

TEST_CASE_FIXTURE(Handles, "training is saved and restored") {
  // The errors are -1 and 2, so the gradient is 2 * (-1 * 1 + 2 * 3).
  double loss = 0;
  succeeds(lazuli_step(trainer, &loss));
  CHECK(loss == 5);
  CHECK(weight() == doctest::Approx(1.9));
  const std::string checkpoint = path() / "run.safetensors";
  const std::string network = path() / "net.safetensors";
  succeeds(lazuli_save_checkpoint(trainer, checkpoint.c_str()));
  succeeds(lazuli_save_graph(network.c_str(), graph, parameters));

  succeeds(lazuli_set_rate(trainer, 0.02));
  succeeds(lazuli_step(trainer, nullptr));
  CHECK(weight() == doctest::Approx(1.74));
  succeeds(lazuli_restore_checkpoint(trainer, checkpoint.c_str()));
  CHECK(lazuli_steps(trainer) == 1);
  CHECK(weight() == doctest::Approx(1.9));

  lazuli_graph* loaded = nullptr;
  lazuli_program* fixed = nullptr;
  const lazuli_dim length = {"length", 7};
  succeeds(lazuli_load_graph(network.c_str(), &length, 1, &loaded));
  succeeds(lazuli_compile(loaded, parameters, &fixed));
  lazuli_free_graph(loaded);
  succeeds(lazuli_output_info(fixed, 0, &info));
  CHECK(info.shape[1] == 7);
  lazuli_free_program(fixed);
}

TEST_CASE_FIXTURE(Handles, "a bad step changes nothing") {
  index = 3;
  check_refused(lazuli_step(trainer, nullptr), {"index", "3"}, LAZULI_OUT_OF_RANGE);
  index = 0;
  x[0] = kInf;
  check_refused(lazuli_step(trainer, nullptr), {"not finite"}, LAZULI_ABORTED);
  CHECK(weight() == 2);
  CHECK(lazuli_steps(trainer) == 0);
}

TEST_CASE_FIXTURE(Handles, "every pointer may be null") {
  lazuli_graph* no_graph = graph;
  lazuli_device* no_device = device;
  lazuli_parameters* no_parameters = parameters;
  lazuli_program* no_program = program;
  const lazuli_dim unnamed_dim = {};
  const lazuli_setting unnamed_setting = {};
  for (const lazuli_status status :
       {lazuli_load_graph(nullptr, nullptr, 0, &no_graph),
        lazuli_load_graph("a", nullptr, 1, &no_graph),
        lazuli_load_graph("a", &unnamed_dim, 1, &no_graph),
        lazuli_load_graph("a", nullptr, 0, nullptr),
        lazuli_parse_graph(nullptr, 5, nullptr, 0, &no_graph),
        lazuli_save_graph(nullptr, graph, parameters),
        lazuli_save_graph("a", nullptr, parameters),
        lazuli_save_graph("a", graph, nullptr),
        lazuli_open_device(nullptr, 0, &no_device),
        lazuli_open_device("cpu", 0, nullptr),
        lazuli_create_parameters(nullptr, device, 0, &no_parameters),
        lazuli_create_parameters(graph, nullptr, 0, &no_parameters),
        lazuli_parameter_info(nullptr, 0, &info),
        lazuli_parameter_info(parameters, 0, nullptr),
        lazuli_get_parameter(nullptr, "w", LAZULI_F32, y.data(), 1),
        lazuli_get_parameter(parameters, nullptr, LAZULI_F32, y.data(), 1),
        lazuli_get_parameter(parameters, "w", LAZULI_F32, nullptr, 1),
        lazuli_set_parameter(parameters, "w", LAZULI_F32, nullptr, 1),
        lazuli_compile(nullptr, parameters, &no_program),
        lazuli_compile(graph, nullptr, &no_program),
        lazuli_compile(graph, parameters, nullptr),
        lazuli_input_info(nullptr, 0, &info),
        lazuli_output_info(nullptr, 0, &info),
        lazuli_output_info(program, 0, nullptr),
        lazuli_bind(nullptr, "x", LAZULI_F32, x.data(), 2),
        lazuli_bind(program, nullptr, LAZULI_F32, x.data(), 2),
        lazuli_bind(program, "index", LAZULI_I32, nullptr, 1),
        lazuli_bind_shaped(program, "x", LAZULI_F32, x.data(), 2, nullptr, 2),
        lazuli_run(nullptr),
        lazuli_reset(nullptr),
        lazuli_result_info(program, nullptr, &info),
        lazuli_read(program, nullptr, LAZULI_F32, y.data(), 2),
        lazuli_read(program, "y", LAZULI_F32, nullptr, 2),
        lazuli_compile_training(graph, parameters, nullptr, nullptr, 0, 0, &no_program),
        lazuli_compile_training(graph, parameters, "sgd", nullptr, 1, 0, &no_program),
        lazuli_compile_training(graph, parameters, "sgd", &unnamed_setting, 1, 0, &no_program),
        lazuli_step(nullptr, nullptr),
        lazuli_set_rate(nullptr, 1),
        lazuli_save_checkpoint(trainer, nullptr),
        lazuli_restore_checkpoint(trainer, nullptr)})
    CHECK(status == LAZULI_INVALID_ARGUMENT);
  check_text(lazuli_last_error(), {"\"path\" is null"});

  CHECK((no_graph == nullptr && no_device == nullptr && no_parameters == nullptr && no_program == nullptr));
  CHECK(lazuli_input_count(nullptr) + lazuli_output_count(nullptr) + lazuli_parameter_count(nullptr) +
            lazuli_steps(nullptr) ==
        0);
  lazuli_free_graph(nullptr);
  lazuli_free_device(nullptr);
  lazuli_free_parameters(nullptr);
  lazuli_free_program(nullptr);
}

TEST_CASE_FIXTURE(Handles, "wrong sizes are refused before any memory is touched") {
  succeeds(lazuli_run(program));
  for (const size_t count : {size_t{0}, size_t{1}, size_t{3}, size_t{1} << 39, SIZE_MAX}) {
    CAPTURE(count);
    CHECK(lazuli_read(program, "y", LAZULI_F32, y.data(), count) != LAZULI_OK);
    CHECK(lazuli_bind_shaped(trainer, "x", LAZULI_F32, x.data(), count, shape.data(), 2) != LAZULI_OK);
    if (count == 3) continue;
    CHECK(lazuli_get_parameter(parameters, "table", LAZULI_F32, y.data(), count) != LAZULI_OK);
    CHECK(lazuli_set_parameter(parameters, "table", LAZULI_F32, y.data(), count) != LAZULI_OK);
  }
  for (const int32_t rank : {-1, 0, 1, 9})
    CHECK(lazuli_bind_shaped(program, "x", LAZULI_F32, x.data(), 2, shape.data(), rank) != LAZULI_OK);
  for (const std::array<int64_t, 2> sizes : {std::array<int64_t, 2>{-1, -2}, {INT64_MIN, 2}, {INT64_MAX, INT64_MAX}})
    CHECK(lazuli_bind_shaped(program, "x", LAZULI_F32, x.data(), 2, sizes.data(), 2) != LAZULI_OK);

  check_refused(lazuli_input_info(program, 2, &info), {"2"}, LAZULI_OUT_OF_RANGE);
  lazuli_graph* cut = nullptr;
  CHECK(lazuli_parse_graph(document.data(), document.size() / 2, nullptr, 0, &cut) != LAZULI_OK);
  CHECK(lazuli_parse_graph(document.data(), SIZE_MAX, nullptr, 0, &cut) != LAZULI_OK);
  lazuli_device* crowded = nullptr;
  CHECK(lazuli_open_device("cpu", -1, &crowded) != LAZULI_OK);
}

TEST_CASE_FIXTURE(Handles, "wrong types, names and handles are refused") {
  succeeds(lazuli_run(program));
  check_refused(lazuli_read(program, "y", LAZULI_I32, y.data(), 2), {"\"y\"", "f32", "i32"});
  check_refused(lazuli_read(program, "z", LAZULI_F32, y.data(), 2), {"\"z\""}, LAZULI_NOT_FOUND);
  check_refused(lazuli_bind(program, "index", LAZULI_F32, x.data(), 1), {"\"index\"", "f32"});
  check_refused(lazuli_bind(program, "index", 9, x.data(), 1), {"9 is no lazuli_dtype"});
  check_refused(lazuli_bind(program, "index", LAZULI_I32, reinterpret_cast<const char*>(x.data()) + 1, 1), {"aligned"});
  check_refused(lazuli_run(program), {"\"index\" is not bound"}, LAZULI_FAILED_PRECONDITION);
  check_refused(lazuli_get_parameter(parameters, "w", LAZULI_I32, y.data(), 1), {"\"w\"", "f32"});
  check_refused(lazuli_set_parameter(parameters, "w", LAZULI_I32, y.data(), 1), {"\"w\""});

  check_refused(lazuli_run(trainer), {"inference"}, LAZULI_FAILED_PRECONDITION);
  check_refused(lazuli_step(program, nullptr), {"training"}, LAZULI_FAILED_PRECONDITION);
  check_refused(lazuli_run(reinterpret_cast<lazuli_program*>(graph)), {"another kind of handle"});
  lazuli_free_program(reinterpret_cast<lazuli_program*>(device));

  lazuli_program* none = nullptr;
  const lazuli_setting momentum = {"momentum", 0.5};
  check_refused(lazuli_compile_training(graph, parameters, "lion", nullptr, 0, 0, &none), {"\"lion\"", "\"adamw\""});
  check_refused(lazuli_compile_training(graph, parameters, "adam", &momentum, 1, 0, &none), {"\"momentum\""});
}

TEST_CASE_FIXTURE(Handles, "each thread has its own last error") {
  lazuli_graph* none = nullptr;
  CHECK(lazuli_load_graph("missing.json", nullptr, 0, &none) == LAZULI_NOT_FOUND);
  std::string at_start = "?";
  std::jthread([&] {
    at_start = lazuli_last_error();
    lazuli_run(nullptr);
  }).join();
  CHECK(at_start.empty());
  check_text(lazuli_last_error(), {"missing.json"});
}

}  // namespace
}  // namespace lazuli::testing
