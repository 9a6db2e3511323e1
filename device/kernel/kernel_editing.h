// The edits that recording and the planning passes make to kernels.
#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "lazuli/device/kernel/kernel.h"
#include "lazuli/device/kernel/scalar.h"

namespace lazuli {

/// The value of `view` in `kernel`'s formula. The view becomes an input unless it is one.
int load(Kernel& kernel, const View& view);

/// Gives a kernel with one output and no inputs its formula. Each of `inputs` has a load of its own, even if two are
/// the same view, so that `body` can differentiate by either.
void write_formula(Kernel& kernel, const std::vector<View>& inputs,
                   absl::FunctionRef<Scalar(std::span<const Scalar> inputs)> body);

/// Copies `from`'s formula into `to`, over the same domain, and returns what each value has become. `replace` is asked
/// about each value of `from` first, and answers with a value of `to` to stand for it, or with kNoValue.
std::vector<int> append_formula(Kernel& to, const Kernel& from, absl::FunctionRef<int(int value)> replace);

/// `kernel` with some values of its formula replaced, as for append_formula, and pruned.
Kernel with_replaced_values(const Kernel& kernel, absl::FunctionRef<int(Kernel& rewritten, int value)> replace);

/// Drops the instructions and loads that no output needs. A row kernel that is left with no reduction may become a map.
void prune(Kernel& kernel);

/// Drops the axes of extent 1, other than the batch, so that equal domains and views compare equal.
void drop_unit_axes(Kernel& kernel);

/// Merges neighbouring axes that every view walks as one.
void merge_axes(Kernel& kernel);

/// Whether `view` visits consecutive elements from its tensor's first, in the domain's order.
bool is_dense(const View& view, const Kernel& kernel);

}  // namespace lazuli
