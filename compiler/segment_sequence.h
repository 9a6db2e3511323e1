// Running the segments of a program in turn. Most programs are a single one; partition.h says which are not.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lazuli/compiler/input_bindings.h"
#include "lazuli/compiler/memory_count.h"
#include "lazuli/compiler/segment.h"

namespace lazuli {

class SegmentSequence {
 public:
  /// `source` has the roots of roots_of(). `bindings`, in which all inputs are declared, and `shared` have to outlive
  /// this.
  SegmentSequence(const Computation& source, size_t output_count, InputBindings& bindings, SharedBySegments& shared);

  /// The free dimensions for whose sizes it is compiled.
  const Dims& dims() const { return dims_; }
  /// The current program of the first segment, if it has one. Only a program of one segment has a tail or updates.
  SizedProgram* first() const { return segments_[calls_[0].segment]->current(); }

  absl::Status compile_on_trial();
  /// Derives and packs the weights now, so that the first run does not have to. Here and in compute(), the caller holds
  /// a lock on the parameters.
  absl::Status prepare(uint64_t weights_version);

  /// Chooses the programs for these sizes of dims(), and compiles those that are new.
  absl::Status select(std::span<const int64_t> sizes);
  /// Brings the samples [begin, end) of the inputs to the device.
  absl::Status feed(int64_t begin, int64_t end, Queue& queue);
  /// Enqueues all but the commit, for the samples that were fed.
  absl::Status compute(uint64_t weights_version);
  absl::Status wait();

  /// Where compute() leaves an output, and its type in numbers.
  std::pair<Address, TensorType> result(size_t output) const;
  /// The queue on which to read it.
  Queue& last_queue() const { return segments_[calls_.back().segment]->current()->runner->queue(); }

  /// Joins the listings of all parts, each under a heading.
  std::string list(std::string (*list_part)(const Runner&)) const;
  /// Adds all but the parameters, at the current sizes.
  void count_memory(MemoryCount& count, int64_t batch, const std::vector<NamedType>& inputs) const;

 private:
  /// A tensor that one call writes for later ones, or for the caller.
  struct Value {
    /// As the graph has it, and in numbers as of the last run.
    TensorType type;
    Sizes sizes;
    size_t slot = 0;
  };

  /// Memory for values that are not needed at the same time. It only grows.
  struct Slot {
    std::shared_ptr<void> memory;
    int64_t bytes = -1;
  };

  bool is_cut() const { return !values_.empty(); }
  void assign_slots();
  /// The samples of a call, which for a row segment are its rows.
  int64_t batch_of(const SegmentCall& call) const;
  void bind_inputs(const SegmentCall& call);
  absl::Status bind_outputs(const SegmentCall& call);

  InputBindings& bindings_;
  Device device_;
  int input_count_ = 0;
  std::vector<std::unique_ptr<Segment>> segments_;
  /// For each segment, SegmentGraph::row_axes.
  std::vector<int> row_axes_;
  std::vector<SegmentCall> calls_;
  Dims dims_;

  /// These four are empty for a single segment.
  std::vector<Value> values_;
  std::vector<Slot> slots_;
  std::vector<int> results_;
  std::vector<bool> is_input_read_;

  int64_t batch_ = 0;
  /// The sizes of one segment. It is kept for its memory.
  std::vector<int64_t> own_sizes_;
};

}  // namespace lazuli
