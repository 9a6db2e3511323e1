// Training with floats of 16 bits.
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("mixed precision follows the losses of f32, and keeps f32 weights") {
  const Graph graph = small_classifier(64, 96, 40);
  const auto losses_in = [&](DType precision) {
    Trainer trainer = must(Trainer::create(graph, on_any().device, AdamW{.rate = 0.01}, {.precision = precision}));
    std::vector<double> losses;
    for (int step = 0; step < 30; ++step) {
      must(trainer.bind(classifier_data(67, 64, 40, step)));
      must(trainer.step());
      losses.push_back(trainer.loss());
    }
    for (const auto& [name, values] : must(trainer.parameters().get_all())) CHECK(values.dtype() == DType::kF32);
    return losses;
  };
  const std::vector<double> exact = losses_in(DType::kF32);
  CHECK(exact.back() < 0.9 * exact.front());
  const std::vector<double> mixed = losses_in(DType::kBf16);
  for (size_t step = 0; step < exact.size(); ++step) CHECK(std::abs(mixed[step] / exact[step] - 1) < 0x1p-8);
}

TEST_CASE("a run does not resume in another precision") {
  const Folder folder;
  const auto run = [&](const char* file, DType precision, int64_t steps) {
    Trainer trainer = must(Trainer::create(small_classifier(), on_cpu().device, AdamW(), {.precision = precision}));
    return fit(trainer, classifier_data(8), {.steps = steps, .checkpoint = folder / file, .resume = true});
  };
  must(run("mixed.safetensors", DType::kBf16, 1));
  must(run("mixed.safetensors", DType::kBf16, 2));
  check_error(run("mixed.safetensors", DType::kF32, 3), {"precision", "bf16"});
  must(run("plain.safetensors", DType::kF32, 1));
  check_error(run("plain.safetensors", DType::kBf16, 2), {"precision", "bf16"});
}

TEST_CASE("updates that are too small for a narrow parameter add up all the same") {
  Graph graph;
  graph.set_loss(graph.parameter("w", {}, Init::constant(1), DType::kBf16));
  Trainer trainer = must(Trainer::create(graph, on_any().device, Sgd{.rate = 0x1p-12, .momentum = 0}));
  for (int step = 0; step < 256; ++step) must(trainer.step());
  check_values(must(trainer.parameters().get("w")), {1 - 0x1p-4}, 0);
}

TEST_CASE("data that is kept in bytes trains and resumes as the same values in f32 do") {
  const Folder folder;
  Arrays floats = classifier_data(600);
  for (float& value : floats.at("x").values<float>()) value = std::floor(4 * value + 4);
  Arrays bytes = floats;
  bytes["x"] = must(floats.at("x").as(DType::kU8));

  const auto weights_after = [&](const Arrays& data, int64_t steps, const char* file) {
    Trainer trainer = must(Trainer::create(small_classifier(), on_cpu().device, AdamW()));
    must(fit(trainer, data, {.steps = steps, .checkpoint = folder / file, .resume = true}));
    return must(trainer.parameters().get_all());
  };
  weights_after(floats, 2, "run.safetensors");
  CHECK(same_bits(weights_after(bytes, 6, "run.safetensors"), weights_after(floats, 6, "unbroken.safetensors")));
}

}  // namespace
}  // namespace lazuli::testing
