// Rewrite rules: how the compiler replaces a node with others, before it differentiates.
#pragma once

#include <vector>

#include <string_view>
#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// An i32 input that a Program binds itself: a hash of the seed and the step, and the number of the first sample.
inline constexpr const char* kRandomKeyName = "lazuli.random";

struct CompileMode {
  bool training = false;
  bool optimize = true;
  /// Whether the device is better off with more kernels whose data fits its caches, as a CPU is.
  bool works_from_caches = false;
};

/// While this lives, each node that is added to `graph` goes through its rewrite rule first, and so in turn do the
/// nodes that rewrite and gradient rules add.
class Rewriting {
 public:
  Rewriting(GraphData& graph, const CompileMode& mode) : graph_(graph), mode_(mode) { graph.rewriting = this; }
  ~Rewriting() { graph_.rewriting = nullptr; }
  Rewriting(const Rewriting&) = delete;
  Rewriting& operator=(const Rewriting&) = delete;

  const CompileMode& mode() const { return mode_; }
  TensorRef add(Node node);

  TensorRef random_key();

  /// Says whether the nodes since the last call stand for a tensor that has several readers. So does `result`, which
  /// is an older node if a rule has passed its input on.
  void mark_new_nodes(int result, bool shared);
  /// If so, computing something else in its place saves no work.
  bool is_shared(const TensorRef& tensor) const;

 private:
  GraphData& graph_;
  CompileMode mode_;
  std::vector<bool> shared_;
};

/// Whether `node` is the library's operation of this name. Unlike kind_name, a user's operation cannot pass for it.
bool is_operation(const Node& node, std::string_view name);

/// What a rewrite rule is asked: to build a node's output out of other operations.
struct Rewrite {
  const Node& node;
  std::vector<TensorRef> inputs;
  Rewriting& context;

  const TensorRef& operator[](size_t input) const { return inputs[input]; }
};

}  // namespace lazuli
