// Sorts the entries of a scatter or a transposed SpMM by the row of the output that they add to.
//
// The axes of such a kernel are of three kinds. Points that differ only along the "terms" may add to one element. Along
// the "lines" both the index and the output move, and along the "columns" only the output does. An "entry" is a point
// of the lines and terms, numbered in that order. The row of an entry is its index times the number of lines, plus its
// line.
#pragma once

#include <string>

#include "lazuli/backends/gpu/codegen/kernel_text.h"

namespace lazuli::gpu {

struct ScatterAxes {
  explicit ScatterAxes(const LoopNest& nest);

  Axes lines;
  Axes terms;
  Axes columns;
  /// The lines and then the terms.
  Axes entries;
  Count rows;
};

struct SortedEntries {
  /// All come before round 0.
  Routine passes;
  /// An array of the entries that are present, by their rows. Those of one row keep their order.
  std::string order;
  /// An array that says for each row, and for one more, where it starts in `order`.
  std::string starts;
};

SortedEntries sort_entries(const KernelText& text, const ScatterAxes& axes);

/// Declares the coordinates of `entry`, its `index`, and its `entry_row`.
std::string describe_entry(const KernelText& text, const ScatterAxes& axes);

}  // namespace lazuli::gpu
