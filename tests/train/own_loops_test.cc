#include <thread>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// The parameters PREFIXa [300] and PREFIXb [], filled with a value for each prefix.
Parameters pairs_of_weights(const Device& device, const std::map<std::string, double>& values) {
  Graph graph;
  for (const auto& [prefix, value] : values) {
    graph.parameter(prefix + "a", {300}, Init::constant(value));
    graph.parameter(prefix + "b", {}, Init::constant(value));
  }
  return must(Parameters::create(graph, device));
}

TEST_CASE("each of two losses trains its own parameters") {
  Graph graph;
  const TensorRef actor = graph.parameter("actor.w", {}, Init::constant(2));
  const TensorRef critic = graph.parameter("critic.w", {}, Init::constant(3));
  graph.name("actor_loss", actor * critic);
  graph.name("critic_loss", square(critic - actor));
  const Parameters parameters = must(Parameters::create(graph, on_any().device));
  Trainer first =
      must(Trainer::create(graph, parameters, Sgd{.rate = 0.5}, {.loss = "actor_loss", .parameters = {"actor.*"}}));
  Trainer second =
      must(Trainer::create(graph, parameters, Adam{.rate = 1}, {.loss = "critic_loss", .parameters = {"critic.*"}}));
  must(first.step());
  must(second.step());
  CHECK(first.loss() == 6);
  CHECK(second.loss() == 2.5 * 2.5);
  check_values(must(parameters.get("actor.w")), {0.5});
  check_values(must(parameters.get("critic.w")), {2});

  const Folder folder;
  must(first.save(folder / "actor.safetensors"));
  check_error(second.restore(folder / "actor.safetensors"), {"loss differs", "actor_loss", "critic_loss"});
}

TEST_CASE("a blender moves parameters within one set, or between two") {
  const Device device = on_any().device;
  const Parameters both = pairs_of_weights(device, {{"online.", 8}, {"target.", kNan}});
  Blender within = must(Blender::create(both, both, "online.", "target."));
  must(within.copy());
  check_values(must(both.get("target.a")), std::vector(300, 8.0), 0);

  const Parameters other = pairs_of_weights(device, {{"", 0}});
  must(must(Blender::create(both, other, "target.", "")).blend(0.25));
  check_values(must(other.get("a")), std::vector(300, 2.0), 0);
  must(must(Blender::create(other, both, "", "online.")).copy());
  must(within.blend(0.5));
  check_values(must(both.get("target.b")), {5}, 0);

  check_error(within.blend(1.5), {"share", "1.5"});
  check_error(Blender::create(other, both), {"\"online.a\""});
  check_error(Blender::create(both, both, "online.", "slow."), {"\"slow.\""});
  check_error(Blender::create(both, both, "online.a", "target.b"), {"f32[300]", "f32[]"});
  check_error(Blender::create(pairs_of_weights(on_reference().device, {{"", 0}}), other), {"different devices"});
}

TEST_CASE("blends in both directions at once keep each set whole") {
  const Device device = on_any().device;
  const std::array sets = {pairs_of_weights(device, {{"", 0}}), pairs_of_weights(device, {{"", 1e6}})};
  std::array<bool, 2> stayed_whole = {true, true};
  const auto blend_into = [&](int to) {
    absl::StatusOr<Blender> blender = Blender::create(sets[1 - to], sets[to]);
    for (int i = 0; i < 200; ++i) {
      const Arrays values =
          blender.ok() && blender->blend(0.01).ok() ? sets[1 - to].get_all().value_or(Arrays()) : Arrays();
      stayed_whole[to] &= !values.empty() && values.at("a").at(299) == values.at("b").at(0);
    }
  };
  std::thread other(blend_into, 0);
  blend_into(1);
  other.join();
  CHECK(stayed_whole == std::array{true, true});
}

}  // namespace
}  // namespace lazuli::testing
