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
#include "lazuli/compiler/sized_program.h"
#include "lazuli/compiler/specializer.h"

namespace lazuli {

/// The nodes that `options` asks for. It fails if the graph has an error, or if there are none.
absl::StatusOr<std::vector<int>> find_outputs(const Graph& graph, const CompileOptions& options);

CompileMode compile_mode(const Device& device, const CompileOptions& options);

/// For optimised inference, takes what depends on the parameters alone out of the graph's lowered `operations`.
Derivation split_derived_weights(OperationList& operations, const GraphData& graph, const CompileOptions& options);
/// The listing of a program with derived weights, from those of its two parts.
std::string join_with_derivation(const std::string& derivation, const std::string& each_run);

/// It compiles the graph for each choice of sizes that its runs bring. All of those share its memory and its weights.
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
  ProgramTail* tail() const { return current_ != nullptr ? current_->tail.get() : nullptr; }
  /// The free dimensions for whose sizes it is compiled.
  const Dims& dims() const { return specializer_.dims(); }
  /// Makes the program for these sizes of dims() the current one, and compiles it if it is new.
  absl::Status select(std::span<const int64_t> sizes);

 private:
  friend class Program;

  CompiledProgram(const Graph& graph, const std::vector<int>& outputs, const Parameters& parameters, Parameters state,
                  CompileOptions options);

  /// Declares the graph's inputs. `needed` says which nodes the results depend on.
  absl::Status declare_inputs(const GraphData& graph, std::vector<bool> needed);
  absl::Status declare_optional_input(const GraphData& graph, int index, bool is_needed);
  absl::Status declare_random_key();
  /// Compiles for some sizes before any are known. That finds most errors, and does the work that all sizes share.
  absl::Status compile_on_trial();
  absl::Status compile_for(std::span<const int64_t> sizes, const Computation& sized);
  absl::StatusOr<std::shared_ptr<SharedDerivation>> share(Derivation derivation, const GraphData& graph);
  /// Binds the parameters and the state that `runner` reads.
  absl::Status connect_parameters(Runner& runner, const GraphData& graph) const;
  absl::Status feed(int64_t begin, int64_t end);
  /// The caller holds a lock on the parameters.
  absl::Status refresh_derived_weights(uint64_t version);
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
  CompileOptions options_;
  TailCutter cut_tail_;
  Specializer specializer_;
  InputBindings bindings_;
  /// For uploads.
  std::unique_ptr<Queue> queue_;
  std::shared_ptr<Workspace> workspace_ = std::make_shared<Workspace>();
  SizedProgramCache cache_;
  SizedProgram* current_ = nullptr;
  /// The sizes of the run that is being fed. It is kept for its memory.
  std::vector<int64_t> sizes_;
  /// TensorInfo::weights_number for each parameter, and the first one that nothing has.
  std::map<std::string, int, std::less<>> parameter_numbers_;
  int next_weights_number_ = 0;

  std::vector<NamedType> inputs_;
  std::vector<NamedType> optional_inputs_;
  std::vector<NamedType> outputs_;
  /// For each output, its place among those that were asked for.
  std::map<std::string, size_t, std::less<>> output_places_;
  size_t output_count_;
  /// The batch size of the last launch, unless that failed.
  std::optional<int64_t> last_batch_;
  Array random_key_;
  /// For reading an output in another type. It only grows.
  std::vector<std::byte> unconverted_;
  uint64_t runs_without_defaults_ = 0;
};

}  // namespace lazuli
