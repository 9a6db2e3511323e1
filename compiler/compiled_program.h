// The inside of a Program, with the calls that only the library itself makes.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/compiler/input_bindings.h"
#include "lazuli/compiler/program.h"
#include "lazuli/compiler/rewrite/computation.h"
#include "lazuli/compiler/segment_sequence.h"

namespace lazuli {

/// The nodes that `options` asks for. It fails if the graph has an error, or if there are none.
absl::StatusOr<std::vector<int>> find_outputs(const Graph& graph, const CompileOptions& options);

class CompiledProgram {
 public:
  static absl::StatusOr<Program> compile(const Graph& graph, const Parameters& parameters,
                                         const CompileOptions& options, TailCutter cut_tail = nullptr);
  static CompiledProgram& of(const Program& program) { return *program.compiled_; }

  /// The required inputs, and those of the optional ones that `data` has.
  std::vector<NamedType> inputs_in(const Arrays& data) const;
  /// Gives all optional inputs their defaults again.
  void use_defaults() { bindings_.use_defaults(); }
  /// The batch size of the bound inputs, which is 0 if none of them is batched.
  absl::StatusOr<int64_t> bound_samples() const { return bindings_.samples(); }
  /// Fails if no run can have this many samples, as when they are too few for batch normalisation.
  absl::Status check_batch(int64_t batch) const;

  /// Does what Program::launch does, for the samples [begin, end) of those that are bound.
  absl::Status launch(int64_t begin, int64_t end);
  /// Puts the unbatched inputs on the device and computes nothing, so that a tail can run on its own.
  absl::Status feed_without_samples() { return feed(0, 0); }
  /// That of the sizes which were fed last, or before that of a trial. It is null if there is none.
  ProgramTail* tail() const { return segments_->last() != nullptr ? segments_->last()->tail.get() : nullptr; }
  /// The free dimensions for whose sizes it is compiled.
  const Dims& dims() const { return segments_->dims(); }
  /// Makes the program for these sizes of dims() the current one, and compiles it if it is new.
  absl::Status select(std::span<const int64_t> sizes) { return segments_->select(sizes); }
  /// Where the last run has left an output, and its type at the sizes of that run.
  absl::StatusOr<std::pair<Address, TensorType>> find_result(std::string_view output) const;
  Description describe_run(int64_t batch) const { return segments_->describe_run(batch); }

 private:
  friend class Program;

  CompiledProgram(const Graph& graph, const std::vector<int>& outputs, SharedBySegments shared);

  /// Declares the inputs of the source's graph.
  absl::Status declare_inputs(const Computation& source);
  absl::Status declare_optional_input(const GraphData& graph, int index, bool is_needed);
  absl::Status declare_random_key(const GraphData& graph);
  void write_random_key(const RandomKey& key);
  /// With free dimensions, does now what the runs at all sizes share.
  absl::Status prepare();
  /// Lets the state take the next values of the last run, if that has succeeded.
  absl::Status advance_state();
  absl::Status feed(int64_t begin, int64_t end);
  uint64_t next_weights_version();

  absl::Status read_bytes(std::string_view output, DType dtype, std::span<std::byte> bytes);
  absl::Status wait();

  SharedBySegments shared_;
  InputBindings bindings_;
  /// For uploads.
  std::unique_ptr<Queue> queue_;
  /// It is set once the inputs are declared.
  std::unique_ptr<SegmentSequence> segments_;
  /// The sizes of the run that is being fed. It is kept for its memory.
  std::vector<int64_t> sizes_;

  std::vector<NamedType> inputs_;
  std::vector<NamedType> optional_inputs_;
  std::vector<NamedType> outputs_;
  /// For each output, its place among those that were asked for.
  std::map<std::string, size_t, std::less<>> output_places_;
  /// Whether the last launch has results, as far as is known.
  bool has_run_ = false;
  Array random_key_;
  /// Counts the runs of inference with random tensors, until the caller sets a key.
  std::optional<int64_t> random_runs_;
  /// The sizes of the inputs and of the state. It is kept for its memory.
  CommonSizes with_state_;
  /// Whether the last launch has computed next values that the state has yet to take.
  bool has_next_state_ = false;
  /// For reading an output in another type. It only grows.
  std::vector<std::byte> unconverted_;
  uint64_t runs_without_defaults_ = 0;
};

}  // namespace lazuli
