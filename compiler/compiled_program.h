// The inside of a Program, with the calls that only the library itself makes.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/compiler/derived_weights.h"
#include "lazuli/compiler/input_bindings.h"
#include "lazuli/compiler/program.h"
#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

/// The nodes that `options` asks for. It fails if the graph has an error, or if there are none.
absl::StatusOr<std::vector<int>> find_outputs(const Graph& graph, const CompileOptions& options);

CompileMode compile_mode(const Device& device, const CompileOptions& options);

/// For optimised inference, takes what depends on the parameters alone out of the graph's lowered `operations`.
absl::StatusOr<std::optional<DerivedWeights>> split_derived_weights(OperationList& operations, const Graph& graph,
                                                                    const Device& device,
                                                                    const CompileOptions& options);

/// The listing of a program with derived weights, from those of its two parts.
std::string join_with_derivation(const std::string& derivation, const std::string& each_run);

/// Operations that have been cut from the end of a program, so that their owner can act between the two parts. The
/// program keeps its tail alive and counts it in listings and in memory, but never runs it.
class ProgramTail {
 public:
  virtual ~ProgramTail() = default;

  /// Is called once with the runner of the operations before the cut.
  virtual void attach(Runner& head) = 0;
  virtual const Runner& runner() const = 0;
};

/// Takes a tail out of a program's lowered operations, before they are planned. It may return null.
using TailCutter = absl::FunctionRef<absl::StatusOr<std::unique_ptr<ProgramTail>>(OperationList& operations)>;

class CompiledProgram {
 public:
  static absl::StatusOr<Program> compile(const Graph& graph, const Parameters& parameters,
                                         const CompileOptions& options, TailCutter cut_tail);
  static CompiledProgram& of(Program& program) { return *program.compiled_; }
  static const CompiledProgram& of(const Program& program) { return *program.compiled_; }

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
  absl::Status feed_without_samples() { return bindings_.feed(*runner_, 0, 0); }

 private:
  friend class Program;

  CompiledProgram(const Parameters& parameters, Parameters state)
      : parameters_(parameters), state_(std::move(state)), bindings_(parameters.device()) {}

  /// Connects the graph's leaves to the runner's external tensors. `needed` says which nodes the results depend on.
  absl::Status connect_leaves(const GraphData& graph, const std::vector<bool>& needed);
  absl::Status connect_parameter(const GraphData& graph, int index, int tensor);
  absl::Status declare_optional_input(const GraphData& graph, int index, int tensor);
  absl::Status declare_random_key(int tensor);
  uint64_t next_weights_version();

  struct Result {
    int tensor;
    /// The type at the batch size of the last run.
    TensorType type;
  };
  absl::StatusOr<Result> find_result(std::string_view output) const;
  absl::Status read_bytes(std::string_view output, DType dtype, std::span<std::byte> bytes);
  absl::Status wait();
  /// Joins the listings of the program's parts, each under a heading.
  std::string list(std::string (*list_part)(const Runner&)) const;

  Parameters parameters_;
  Parameters state_;
  InputBindings bindings_;
  std::unique_ptr<Runner> runner_;
  std::optional<DerivedWeights> derived_;
  std::unique_ptr<ProgramTail> tail_;

  std::vector<NamedType> inputs_;
  std::vector<NamedType> optional_inputs_;
  std::vector<NamedType> outputs_;
  std::map<std::string, int, std::less<>> output_tensors_;
  /// The batch size of the last launch, unless that failed.
  std::optional<int64_t> last_batch_;
  /// Is set only if the program draws random numbers.
  std::optional<Array> random_key_;
  uint64_t runs_without_defaults_ = 0;
};

}  // namespace lazuli
