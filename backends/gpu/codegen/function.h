// A function runs several passes side by side, in one launch. Each pass has a range of the launch's groups.
#pragma once

#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lazuli/backends/gpu/codegen/routine.h"

namespace lazuli::gpu {

using MarkedValue = std::pair<Mark, int64_t>;

std::set<MarkedValue> marks_in(const std::string& text);

/// A function's parameters are, in this order:
///
///   - the number of the launch's first group, the batch size, the status memory and the scratch memory;
///   - for each pass, the group before which its range ends;
///   - one for each mark, or for a tensor its memory and an offset in bytes, since the host cannot point into the
///     middle of an OpenCL buffer. That of an array is its offset in the scratch memory.
struct Function {
  /// All but its name. Functions that differ only in what their marks stand for have the same text.
  std::string definition;
  std::vector<MarkedValue> marks;
};

int64_t count_parameters(int64_t passes, const std::set<MarkedValue>& marks);

/// Numbers for which there is no room among `max_parameters` become constants.
Function define_function(std::span<const Pass> passes, int64_t max_parameters);

}  // namespace lazuli::gpu
