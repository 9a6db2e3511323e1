// Running the segments of a program in turn. Most programs are a single one; partition.h says which are not.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/compiler/input_bindings.h"
#include "lazuli/compiler/memory_count.h"
#include "lazuli/compiler/segment.h"
#include "lazuli/compiler/value_store.h"

namespace lazuli {

class SegmentSequence {
 public:
  /// The computation has the roots of roots_of(), or else `output_count` outputs and then its next states. `bindings`,
  /// in which all inputs are declared, and `shared` have to outlive this.
  SegmentSequence(const StatefulComputation& source, size_t output_count, InputBindings& bindings,
                  SharedBySegments& shared);

  /// The free dimensions of the inputs for whose sizes it is compiled.
  const Dims& dims() const { return dims_; }
  /// Whether it has no such sizes, nor any that depend on the data.
  bool has_one_plan() const { return dims_.empty() && measured_dims_.empty(); }

  /// The current program of the last segment, if it has one. Only that one can have a tail or updates.
  SizedProgram* last() const { return segments_[calls_.back().segment]->current(); }

  /// Null unless the program has state.
  ValueStore* state() { return values_ && values_->has_state() ? &*values_ : nullptr; }

  absl::Status compile_on_trial();
  /// Derives and packs the weights now, so that the first run does not have to. Here and in compute(), the caller holds
  /// a lock on the parameters.
  absl::Status prepare(uint64_t weights_version);

  /// Chooses the programs for these sizes of dims(), and compiles those that are new. Those that need a size from the
  /// data are left to compute().
  absl::Status select(std::span<const int64_t> sizes);
  /// Brings the samples [begin, end) of the inputs to the device.
  absl::Status feed(int64_t begin, int64_t end, Queue& queue);
  /// Enqueues all but the commit, for the samples that were fed.
  /// With `also_commit`, which needs can_join_commit(), it enqueues that too.
  absl::Status compute(uint64_t weights_version, Queue& queue, bool also_commit);
  bool can_join_commit() const { return !is_cut() && last()->runner->can_join_commit(); }
  absl::Status wait();

  /// Where compute() leaves an output, and its type in numbers.
  std::pair<Address, TensorType> result(size_t output) const;
  /// The queue on which to read it.
  Queue& last_queue() const { return last()->runner->queue(); }

  /// Joins the listings of all parts, each under a heading.
  std::string list(std::string (*list_part)(const Runner&)) const;
  /// Of one run at the current sizes.
  Description describe_run(int64_t batch) const;
  /// Adds all but the parameters, at the current sizes.
  void count_memory(MemoryCount& count, int64_t batch, const std::vector<NamedType>& inputs) const;

 private:
  bool is_cut() const { return values_.has_value(); }
  void add_segments(Partition partition, size_t output_count, SharedBySegments& shared);
  bool needs_measured_size(const Segment& segment) const;
  absl::Status select(Segment& segment);
  absl::Status read_measurements(const SegmentCall& call);

  /// For a run of `batch` samples at the current sizes: the product of `sizes`, and the samples of a segment.
  double product_at_sizes(std::span<const int64_t> sizes, int64_t batch) const;
  int64_t samples_of_segment(size_t index, int64_t batch) const;

  /// The samples of a call, which for a row segment are its rows.
  int64_t batch_of(const SegmentCall& call) const;
  void bind_inputs(const SegmentCall& call);
  absl::Status bind_outputs(const SegmentCall& call, Queue& queue);

  InputBindings& bindings_;
  Device device_;
  std::vector<std::unique_ptr<Segment>> segments_;
  /// For each segment, SegmentGraph::row_axes.
  std::vector<int> row_axes_;
  std::vector<SegmentCall> calls_;
  Dims dims_;

  Dims measured_dims_;
  /// For `dims_`, and then for `measured_dims_`.
  std::vector<int64_t> sizes_;

  /// These three are empty for a single segment, and the results also if the last one keeps its own.
  std::optional<ValueStore> values_;
  std::vector<int> results_;
  std::vector<bool> is_input_read_;

  int64_t batch_ = 0;
  /// The sizes of one segment. It is kept for its memory.
  std::vector<int64_t> own_sizes_;
};

}  // namespace lazuli
