// Learns to balance a pole with double DQN. Two actor threads play with the newest weights while a learner trains them,
// and a target network trails behind on the device.
// Usage: cartpole [DEVICE]
#include <array>
#include <cmath>
#include <condition_variable>
#include <future>
#include <iostream>
#include <mutex>
#include <random>

#include "lazuli/lazuli.h"

namespace lz = lazuli;

namespace {

constexpr int kLongestEpisode = 200;
constexpr int kMaxSteps = 200'000;
constexpr int64_t kBatchSize = 128;

/// The cart's place and speed, and the pole's angle and its speed.
using State = std::array<float, 4>;

State first_state(std::mt19937& random) {
  State state;
  for (float& value : state) value = std::uniform_real_distribution(-0.05F, 0.05F)(random);
  return state;
}

/// Barto, Sutton and Anderson's system, 20 ms after a push to the left (0) or the right (1).
State after_push(const State& state, int action) {
  constexpr float kTime = 0.02F, kGravity = 9.8F, kPoleMass = 0.1F, kMass = 1.1F, kHalfLength = 0.5F;
  const auto [place, speed, angle, spin] = state;
  const float sine = std::sin(angle);
  const float cosine = std::cos(angle);
  const float push = ((action == 1 ? 10.0F : -10.0F) + kPoleMass * kHalfLength * spin * spin * sine) / kMass;
  const float turning =
      (kGravity * sine - cosine * push) / (kHalfLength * (4 / 3.0F - kPoleMass * cosine * cosine / kMass));
  const float moving = push - kPoleMass * kHalfLength * turning * cosine / kMass;
  return {place + kTime * speed, speed + kTime * moving, angle + kTime * spin, spin + kTime * turning};
}

bool is_up(const State& state) { return std::abs(state[0]) <= 2.4F && std::abs(state[2]) <= 0.2094F; }

struct Transition {
  State state;
  int32_t action;
  State next;
};

/// What the actors have seen. It keeps them and the learner in step: two new transitions for each batch.
class Replay {
 public:
  /// False once it is closed.
  bool add(const Transition& transition) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_closed_ || seen_.size() < needed_ + 64; });
    seen_.push_back(transition);
    changed_.notify_all();
    return !is_closed_;
  }

  /// Empty once it is closed.
  std::vector<Transition> sample(std::mt19937& random) {
    std::unique_lock lock(mutex_);
    needed_ += 2;
    changed_.notify_all();
    changed_.wait(lock, [&] { return is_closed_ || seen_.size() >= needed_; });
    std::vector<Transition> batch(is_closed_ ? 0 : kBatchSize);
    for (Transition& transition : batch) transition = seen_[random() % seen_.size()];
    return batch;
  }

  absl::Status close(absl::Status reason) {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
    return reason;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Transition> seen_;
  size_t needed_ = 1000;
  bool is_closed_ = false;
};

/// From a state to the value of each action.
auto network(const lz::Graph& graph, const std::string& name) {
  return [first = lz::Affine(graph, name + ".first", 4, 64), second = lz::Affine(graph, name + ".second", 64, 64),
          out = lz::Affine(graph, name + ".out", 64, 2)](const lz::TensorRef& state) {
    return out(lz::relu(second(lz::relu(first(4 * state)))));
  };
}

lz::Graph build_graph() {
  lz::Graph graph;
  const lz::TensorRef state = graph.input("state", {lz::kBatch, 4});
  const lz::TensorRef action = graph.input("action", {lz::kBatch}, lz::DType::kI32);
  const lz::TensorRef next = graph.input("next", {lz::kBatch, 4});
  const lz::TensorRef up = graph.input("up", {lz::kBatch, 1});
  const auto online = network(graph, "online");
  const auto target = network(graph, "target");
  const lz::TensorRef values = online(state);
  graph.add_output("best", lz::argmax(values, 1));
  // A reward of 0.01 a step keeps the values between 0 and 1.
  const lz::TensorRef wanted = 0.01 + 0.99 * up * lz::select(target(next), lz::argmax(online(next), 1), 2);
  graph.set_loss(lz::square(lz::select(values, action, 2) - wanted));
  return graph;
}

/// Plays an episode, with a share of random actions, and returns its length. `record` may end it by returning false.
absl::StatusOr<int> play(lz::Program& player, std::mt19937& random, double exploration,
                         absl::FunctionRef<bool(const Transition&)> record) {
  Transition step = {.next = first_state(random)};
  int length = 0;
  do {
    step.state = step.next;
    LZ_RETURN_IF_ERROR(player.bind("state", step.state));
    LZ_RETURN_IF_ERROR(player.run());
    LZ_RETURN_IF_ERROR(player.read("best", {&step.action, 1}));
    if (std::bernoulli_distribution(exploration)(random)) step.action = static_cast<int32_t>(random() % 2);
    step.next = after_push(step.state, step.action);
  } while (++length, record(step) && is_up(step.next) && length < kLongestEpisode);
  return length;
}

absl::Status act(const lz::Graph& graph, const lz::Parameters& parameters, double exploration, Replay& replay) {
  LZ_ASSIGN_OR_RETURN(lz::Program player, lz::Program::compile(graph, parameters));
  std::mt19937 random(std::random_device{}());
  for (bool is_open = true; is_open;) {
    const auto record = [&](const Transition& transition) { return is_open = replay.add(transition); };
    LZ_RETURN_IF_ERROR(play(player, random, exploration, record).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<double> mean_length(lz::Program& player, std::mt19937& random) {
  double sum = 0;
  for (int episode = 0; episode < 100; ++episode) {
    LZ_ASSIGN_OR_RETURN(const int length, play(player, random, 0, [](const Transition&) { return true; }));
    sum += length;
  }
  return sum / 100;
}

absl::Status train_on(lz::Trainer& trainer, const std::vector<Transition>& batch) {
  std::vector<float> states, nexts, ups;
  std::vector<int32_t> actions;
  for (const auto& [state, action, next] : batch) {
    states.insert(states.end(), state.begin(), state.end());
    actions.push_back(action);
    nexts.insert(nexts.end(), next.begin(), next.end());
    ups.push_back(is_up(next) ? 1 : 0);
  }
  LZ_RETURN_IF_ERROR(trainer.bind("state", states));
  LZ_RETURN_IF_ERROR(trainer.bind("action", actions));
  LZ_RETURN_IF_ERROR(trainer.bind("next", nexts));
  LZ_RETURN_IF_ERROR(trainer.bind("up", ups));
  return trainer.step();
}

absl::Status learn(const lz::Graph& graph, const lz::Parameters& parameters, Replay& replay) {
  LZ_ASSIGN_OR_RETURN(lz::Trainer trainer,
                      lz::Trainer::create(graph, parameters, lz::Adam(), {.parameters = {"online.*"}}));
  LZ_ASSIGN_OR_RETURN(lz::Blender follower, lz::Blender::create(parameters, parameters, "online.", "target."));
  LZ_ASSIGN_OR_RETURN(lz::Program player, lz::Program::compile(graph, parameters));
  LZ_RETURN_IF_ERROR(follower.copy());
  std::mt19937 random(0);
  for (double length = 0; length < kLongestEpisode && trainer.steps() < kMaxSteps;) {
    const std::vector<Transition> batch = replay.sample(random);
    if (batch.empty()) return absl::OkStatus();  // An actor has failed, and will say why.
    LZ_RETURN_IF_ERROR(train_on(trainer, batch));
    LZ_RETURN_IF_ERROR(follower.blend(0.02));
    if (trainer.steps() % 1000 != 0) continue;
    LZ_ASSIGN_OR_RETURN(length, mean_length(player, random));
    absl::FPrintF(stderr, "step %d: %.1f\n", trainer.steps(), length);
  }
  LZ_ASSIGN_OR_RETURN(const double length, mean_length(player, random));
  absl::PrintF("in 100 new episodes the pole stays up for %.1f steps of %d on average\n", length, kLongestEpisode);
  return absl::OkStatus();
}

absl::Status run(const char* device_name) {
  LZ_ASSIGN_OR_RETURN(const lz::Device device, lz::open_device(device_name, {.threads = 1}));
  const lz::Graph graph = build_graph();
  LZ_ASSIGN_OR_RETURN(const lz::Parameters parameters, lz::Parameters::create(graph, device));
  Replay replay;
  const auto actor = [&](double exploration) { return replay.close(act(graph, parameters, exploration, replay)); };
  std::array actors = {std::async(std::launch::async, actor, 0.05), std::async(std::launch::async, actor, 0.4)};
  absl::Status status = replay.close(learn(graph, parameters, replay));
  for (std::future<absl::Status>& each : actors) status.Update(each.get());
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = run(argc > 1 ? argv[1] : "cpu");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
