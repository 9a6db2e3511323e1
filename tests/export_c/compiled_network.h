// An exported network, compiled by the system's C compiler and loaded into the test.
#pragma once

#include "lazuli/export_c/export_c.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

class CompiledNetwork {
 public:
  /// Warnings are errors. The flags are $LAZULI_C_FLAGS, or else those of a quick build for this processor.
  explicit CompiledNetwork(const Graph& graph, const export_c::ExportOptions& options = {});
  CompiledNetwork(const CompiledNetwork&) = delete;
  CompiledNetwork& operator=(const CompiledNetwork&) = delete;
  ~CompiledNetwork();

  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

  /// Calls net_run, or with `scratch` the other form. An error has the message of net_error.
  absl::StatusOr<Arrays> run(const Arrays& sample, void* scratch = nullptr) const;

  export_c::ExportedFiles files;

 private:
  void* symbol(const char* name) const;

  int64_t batch_;
  Folder folder_;
  std::vector<NamedType> inputs_;
  std::vector<NamedType> outputs_;
  void* library_ = nullptr;
};

/// The outputs in inference, by the reference back end without any optimisation.
absl::StatusOr<Arrays> expected_outputs(const Graph& graph, const Arrays& sample);

/// Checks the exported graph against that.
void check_export(const Graph& graph, const Arrays& sample, double tolerance = 1e-5);

}  // namespace lazuli::testing
