// Compiling a graph, or a segment of one, for each choice of sizes that its runs bring.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lazuli/compiler/partition.h"
#include "lazuli/compiler/program.h"
#include "lazuli/compiler/sized_program.h"
#include "lazuli/compiler/specializer.h"

namespace lazuli {

CompileMode compile_mode(const Device& device, const CompileOptions& options);

/// For optimised inference, takes what depends on the parameters alone out of the graph's lowered `operations`.
Derivation split_derived_weights(OperationList& operations, const GraphData& graph, const CompileMode& mode);
/// The listing of a program with derived weights, from those of its two parts.
std::string join_with_derivation(const std::string& derivation, const std::string& each_run);

/// What all segments of a program have in common, at all sizes.
struct SharedBySegments {
  Parameters parameters;
  Parameters state;
  CompileOptions options;
  TailCutter cut_tail;
  std::shared_ptr<Workspace> workspace = std::make_shared<Workspace>();
  /// TensorInfo::weights_number for each parameter, and the first one that nothing has.
  std::map<std::string, int, std::less<>> parameter_numbers;
  int next_weights_number = 0;
};

class Segment {
 public:
  struct Role {
    /// The first roots are outputs, and any others are those of updates.
    size_t output_count = 0;
    /// Whether the caller gives the outputs their memory, so that they outlast the runs of other segments.
    bool has_external_outputs = false;
    /// Its share of the memory that a program may keep plans in.
    double share_of_cache = 1;
  };

  /// `shared` has to outlive this.
  Segment(const SegmentGraph& graph, const Role& role, SharedBySegments& shared);

  const Specializer& specializer() const { return specializer_; }
  /// That of the last select(), or of the trial. It is null if there is none.
  SizedProgram* current() const { return current_; }

  /// Compiles for some sizes before any are known. That finds most errors, and does the work that all sizes share.
  absl::Status compile_on_trial();
  /// Makes the program for these sizes of specializer().dims() the current one, and compiles it if it is new.
  absl::Status select(std::span<const int64_t> sizes);
  /// Brings the current program's derived weights up to `version` of the parameters, on which the caller holds a lock.
  absl::Status refresh_weights(uint64_t version);

 private:
  absl::Status compile_for(std::span<const int64_t> sizes, const Computation& sized);
  /// For each input, its tensor among `tensors`, or -1.
  std::vector<int> find_inputs(const std::vector<TensorInfo>& tensors) const;
  absl::StatusOr<std::shared_ptr<SharedDerivation>> share(Derivation derivation, const GraphData& graph);
  /// Binds the parameters and the state that `runner` reads.
  absl::Status connect_parameters(Runner& runner, const GraphData& graph) const;

  SharedBySegments& shared_;
  Role role_;
  std::vector<std::string> input_names_;
  Specializer specializer_;
  SizedProgramCache cache_;
  SizedProgram* current_ = nullptr;
};

}  // namespace lazuli
