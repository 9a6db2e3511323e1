// Sums, or maxima, of which a team of threads computes each. Their terms are dealt out to its lanes.
#pragma once

#include <string>

#include "lazuli/backends/gpu/codegen/kernel_text.h"

namespace lazuli::gpu {

struct TeamSum {
  /// The axes of the results, in the order in which they are numbered. A vector of results runs along the last.
  Axes kept;
  DType dtype = DType::kF32;
  bool is_max = false;
  int64_t lanes = 1;
  /// If so, neighbouring threads are the lanes of one team, and a vector runs along the terms. Otherwise they are
  /// different teams, and it runs along the results.
  bool runs_along_terms = false;

  /// An expression for the number of terms, and whether a lane may get more than kMaxSerialTerms.
  std::string terms;
  bool is_long = true;
  /// Into how many parts the terms of each result are cut, each with a team of its own.
  std::string parts = "1";
  /// Statements that combine `subtotal[e]` with the vector at `term`.
  std::string add_term;
  /// Statements that store `total`. They see the result's number as `element`, and `part`.
  std::string store;

  std::string combine(const std::string& term) const;
  std::string body(const KernelText& text) const;
  /// For each part.
  PerBatch groups(const KernelText& text) const;
};

/// The results of a kernel in several parts, which have yet to be combined: an array [parts, results] in scratch
/// memory.
class PartialSums {
 public:
  /// The results are numbered along `kept`. With no parts, the kernel has stored its results itself.
  PartialSums(const KernelText& text, Axes kept, const PerBatch& parts, bool is_max = false);
  /// For the whole of the tensor that `output` shows, in its own order.
  static PartialSums of_tensor(const KernelText& text, int output, const PerBatch& parts);

  const std::string& array() const { return array_; }
  /// An expression.
  const std::string& parts() const { return parts_text_; }
  /// Statements that store `total`, for the vector of results from `element` on.
  std::string store(int width) const;
  /// What the kernel moves: its inputs, and these sums or its outputs.
  BytesPerBatch bytes_of_kernel() const;
  BytesPerBatch bytes() const;

  /// Combines the parts, and stores the results through the kernel's epilogue.
  Pass combining_pass(int round) const;

 private:
  KernelText text_;
  Axes kept_;
  PerBatch parts_;
  bool is_max_;
  std::string array_;
  std::string parts_text_;
};

/// Statements that store `total` in the outputs, through the epilogue if there is one.
std::string store_total(const KernelText& text);

}  // namespace lazuli::gpu
