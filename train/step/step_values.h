#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "lazuli/compiler/program.h"

namespace lazuli {

/// The scalars that the host gives a training step. They are one input, so a device gets them in one copy, and a
/// recorded step can be replayed with new ones.
class StepValues {
 public:
  enum Slot : uint8_t {
    kRate,
    kShare,            ///< The fraction of the batch that the running part is.
    kHasEarlierParts,  ///< Whether other parts have run before it in this step.
    kStartsState,      ///< Whether Update::state gives its `start`.
    kSamples,          ///< The size of the whole batch.
    kRank,
    kFirstByStep,
  };
  static constexpr int kMaxByStep = 16;

  /// The values are f64 if any parameter of `graph` is, and otherwise f32.
  static absl::StatusOr<StepValues> create(const Graph& graph);

  void add_input_to(const Graph& graph) const;
  /// The scalar in a graph that has the input.
  static TensorRef node(const Graph& graph, int slot, DType dtype);
  /// Returns the slot for a name of Update::by_step, and assigns one if the name is new.
  absl::StatusOr<int> slot_of(const std::string& name, std::function<double(int64_t step)> value);
  /// After this, each run of `program` reads the values as they are at that moment.
  absl::Status bind_to(Program& program) const;

  void set(Slot slot, double value) const { values_.set(slot, value); }
  void set_step(int64_t step) const;

 private:
  explicit StepValues(Array values) : values_(std::move(values)) {}

  Array values_;
  std::vector<std::pair<std::string, std::function<double(int64_t)>>> by_step_;
};

}  // namespace lazuli
