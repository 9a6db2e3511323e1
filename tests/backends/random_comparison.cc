#include "lazuli/tests/backends/random_comparison.h"

#include <cstdlib>
#include <map>

#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

/// The chosen device. Or else the CPU without the passes, the reference with them, and each instruction set with them.
std::vector<Setup> setups_to_compare() {
  if (const std::optional<Setup> chosen = on_chosen_device()) return {*chosen};
  std::vector<Setup> setups = {{must(open_device("cpu", {.threads = 1})), /*optimize=*/false}, on_reference()};
  for (const Device& device : cpu_of_each_instruction_set(3)) setups.push_back({device});
  return setups;
}

int count_of_seeds(const GraphFamily& family) {
  const char* const wanted = std::getenv("LAZULI_RANDOM_GRAPHS");
  if (wanted == nullptr) return family.default_count;
  return (std::stoi(wanted) * family.default_count + 199) / 200;
}

/// What one evaluator gives for each set of data in turn. A name from a later run ends with that run's number.
absl::StatusOr<Arrays> run_in_turn(const Setup& setup, const RandomGraph& random, bool with_gradients) {
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(random.graph, setup.device));
  LZ_ASSIGN_OR_RETURN(
      Evaluator evaluator,
      Evaluator::create(random.graph, parameters, {.gradients = with_gradients, .optimize = setup.optimize}));
  LZ_ASSIGN_OR_RETURN(Arrays all, evaluator.run(random.data));
  for (size_t run = 0; run < random.later_data.size(); ++run) {
    LZ_ASSIGN_OR_RETURN(const Arrays results, evaluator.run(random.later_data[run]));
    for (const auto& [name, values] : results) all[name + " in run " + std::to_string(run + 2)] = values;
  }
  return all;
}

absl::StatusOr<Arrays> run_training(const Setup& setup, const RandomGraph& random) {
  return run_in_turn(setup, random, /*with_gradients=*/true);
}

absl::StatusOr<Arrays> run_inference(const Setup& setup, const RandomGraph& random) {
  return run_in_turn(setup, random, /*with_gradients=*/false);
}

/// Where a sum in another order rounds a narrow float the other way, it is off by a unit in its last place.
double tolerance_for(DType dtype) {
  if (is_narrow(dtype)) return std::ldexp(2, 1 - traits_of(dtype).digits);
  return dtype == DType::kF64 ? 1e-12 : 1e-4;
}

/// The parameters after one step, running statistics included.
absl::StatusOr<Arrays> run_step(const Setup& setup, const RandomGraph& random) {
  LZ_ASSIGN_OR_RETURN(Trainer trainer,
                      Trainer::create(random.graph, setup.device, Sgd{.rate = 0.5}, {.optimize = setup.optimize}));
  LZ_RETURN_IF_ERROR(trainer.bind(random.data));
  LZ_RETURN_IF_ERROR(trainer.step());
  return trainer.parameters().get_all();
}

void compare_with_reference(const RandomGraph& random, const std::vector<Setup>& setups, const std::string& mode,
                            absl::StatusOr<Arrays> (*run)(const Setup&, const RandomGraph&)) {
  CAPTURE(mode);
  const Arrays expected = must(run({on_reference().device, /*optimize=*/false}, random));
  const bool needs_only_f32_and_i32 =
      !random.features.contains("f64") && !random.features.contains("f64 within f32") && random.later_data.empty();
  const bool may_lack_types = std::getenv("LAZULI_TEST_PLUGIN") != nullptr;

  for (const Setup& setup : setups) {
    INFO("on ", setup.device.description(), std::string(setup.optimize ? "" : " at -O0"));
    const absl::StatusOr<Arrays> found = run(setup, random);
    if (!needs_only_f32_and_i32 && may_lack_types && absl::IsUnimplemented(found.status())) {
      check_error(found, {"needs the"});
      continue;
    }
    const Arrays results = must(found);
    check_distances(results, expected, tolerance_for(random.dtype));
    for (const auto& [name, values] : expected) {
      if (!is_float(values.dtype())) CHECK_MESSAGE(exact_values_of(results.at(name)) == exact_values_of(values), name);
    }
  }
}

}  // namespace

void check_family(const GraphFamily& family) {
  const std::vector<Setup> setups = setups_to_compare();
  const int count = count_of_seeds(family);
  REQUIRE(count > 0);

  for (int seed = 0; seed < count; ++seed) {
    const RandomGraph random = family.generate(seed);
    INFO("seed ", seed, ", with ", quoted_list(random.features));
    compare_with_reference(random, setups, "training", run_training);
    if (family.has_modes) compare_with_reference(random, setups, "inference", run_inference);
    if (random.features.contains("batch norm")) compare_with_reference(random, setups, "a step", run_step);
  }
}

void check_drawn(const GraphFamily& family, const std::vector<std::string>& features) {
  std::map<std::string, int> counts;
  for (int seed = 0; seed < family.default_count; ++seed) {
    for (const std::string& feature : family.generate(seed).features) ++counts[feature];
  }
  for (const std::string& feature : features) {
    CAPTURE(feature);
    CHECK(counts[feature] >= 3);
  }
}

}  // namespace lazuli::testing
