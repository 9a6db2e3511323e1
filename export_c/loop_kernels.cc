#include "lazuli/export_c/loop_kernels.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <cmath>
#include <optional>

namespace lazuli::export_c {
namespace {

/// Writes statements for the current point, and returns an expression of them.
using Term = absl::FunctionRef<std::string()>;

/// From the axis with the longest steps in `view` to the one with the shortest.
Axes in_order_of(const View& view, Axes axes) {
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return std::abs(view.strides[axis]); });
  return axes;
}

/// Declares `index`, and returns the condition that it is present.
std::string load_index(KernelFunction& function) {
  function.code.line("const ptrdiff_t index = ", function.element(function.kernel().inputs[0]), ";");
  return absl::StrCat("index >= 0 && index < ", function.kernel().index_limit);
}

std::string index_shift(const Kernel& kernel) { return absl::StrCat("index * ", kernel.index_step); }

/// A sum or a maximum of many terms.
struct Total {
  Opcode combine;
  DType dtype;
  int64_t terms;

  DType running_type() const {
    return dtype == DType::kF32 && combine == Opcode::kAdd && terms > kMaxPlainSum ? DType::kF64 : dtype;
  }
  std::string start() const {
    const Exact lowest = is_float(dtype) ? -INFINITY : traits_of(dtype).lowest;
    return c_constant(combine == Opcode::kAdd ? 0 : lowest, running_type());
  }
  /// The statement that takes a term into `total`.
  std::string update(const std::string& total, const std::string& term) const {
    const std::string wide = running_type() == dtype ? term : "(double)(" + term + ")";
    return total + " = " + combination(combine, running_type(), total, wide) + ";";
  }
  std::string result(const std::string& total) const { return running_type() == dtype ? total : "(float)" + total; }
};

/// Opens a loop over blocks of an axis, which declares `first` and `count`.
void open_blocks(KernelFunction& function, int axis, int64_t block) {
  const int64_t extent = function.kernel().extents[axis];
  function.code.open("for (ptrdiff_t first = 0; first < ", extent, "; first += ", block, ")");
  const bool are_equal = extent <= block || extent % block == 0;
  function.code.line("const ptrdiff_t count = ",
                     are_equal ? absl::StrCat(std::min(extent, block))
                               : absl::StrCat(extent, " - first < ", block, " ? ", extent % block, " : ", block),
                     ";");
}

/// Opens the loop of `j` over one such block.
void open_block(KernelFunction& function, int axis) {
  function.code.open_loop("j", "count");
  function.set_coordinate(axis, "first + j");
}

/// Takes the terms along an axis into the variable `name`. A compiler may not reorder a sum of floats. So the terms go
/// to an array, which it can do in vectors, and the runtime combines those in an order that suits vectors too.
void combine_along(KernelFunction& function, int axis, const Total& total, const std::string& name, Term term) {
  constexpr int64_t kBlock = 256;
  constexpr int64_t kMinVectorized = 8;
  Code& code = function.code;
  if (function.kernel().extents[axis] < kMinVectorized) {
    function.open_loops({axis});
    code.line(total.update(name, term()));
    return code.close();
  }

  open_blocks(function, axis, kBlock);
  code.line(c_type(total.dtype), " terms[", std::min(kBlock, function.kernel().extents[axis]), "];");
  open_block(function, axis);
  code.line("terms[j] = ", term(), ";");
  code.close();
  code.line(total.update(name, absl::StrCat(name_of(total.combine), "_all_", name_of(total.dtype), "(terms, count)")));
  code.close();
}

class ReductionWriter {
 public:
  explicit ReductionWriter(KernelFunction& function)
      : function_(function),
        kernel_(function.kernel()),
        code_(function.code),
        output_(kernel_.outputs[0]),
        kept_(in_order_of(output_, function.axes_where([&](int axis) { return output_.strides[axis] != 0; }))),
        reduced_(function.axes_where([&](int axis) { return output_.strides[axis] == 0; })),
        total_{kernel_.combine, type_of_terms(), function.count_points(reduced_)} {}

  void write() {
    const std::optional<int> inner = choose_inner_axis();
    if (inner && output_.strides[*inner] != 0) return write_blocks_of_results(*inner);

    function_.open_loops(kept_);
    code_.line(c_type(total_.running_type()), " total = ", total_.start(), ";");
    const size_t depth = code_.depth();
    if (inner) std::erase(reduced_, *inner);
    open_terms();
    if (inner) {
      combine_along(function_, *inner, total_, "total", [&] { return term(); });
    } else {
      code_.line(total_.update("total", term()));
    }
    code_.close_to(depth);
    finish("total");
  }

 private:
  DType type_of_terms() const {
    if (kernel_.is_contraction()) return widened(kernel_.inputs[0].dtype);
    return kernel_.has_formula() ? kernel_.formula[kernel_.results[0]].dtype : output_.dtype;
  }

  /// The axis to vectorise along: a long one, on which few inputs skip elements. The index has to stand still there.
  std::optional<int> choose_inner_axis() const {
    constexpr int64_t kFullVector = 16;
    const auto gain = [&](int axis) {
      const auto skips = [&](const View& view) { return view.strides[axis] != 0 && view.strides[axis] != 1; };
      const auto width = static_cast<double>(std::min(kernel_.extents[axis], kFullVector));
      const double cost = 1 + 8 * static_cast<double>(std::ranges::count_if(kernel_.inputs, skips));
      return std::pair(width / cost, output_.strides[axis] == 1);
    };
    const Axes axes =
        function_.axes_where([&](int axis) { return !kernel_.is_sparse() || kernel_.inputs[0].strides[axis] == 0; });
    return axes.empty() ? std::nullopt : std::optional(std::ranges::max(axes, {}, gain));
  }

  /// The totals of a block of results stay in registers while the terms pass.
  void write_blocks_of_results(int axis) {
    constexpr int64_t kBlock = 64;
    std::erase(kept_, axis);
    function_.open_loops(kept_);
    open_blocks(function_, axis, kBlock);
    code_.line(c_type(total_.running_type()), " totals[", std::min(kBlock, kernel_.extents[axis]), "];");
    code_.line("for (ptrdiff_t j = 0; j < count; ++j) totals[j] = ", total_.start(), ";");

    const size_t depth = code_.depth();
    open_terms();
    open_block(function_, axis);
    code_.line(total_.update("totals[j]", term()));
    code_.close_to(depth);

    open_block(function_, axis);
    finish("totals[j]");
  }

  void open_terms() {
    function_.open_loops(reduced_);
    if (kernel_.is_sparse()) code_.open("if (", load_index(function_), ")");
  }

  /// An input in the type of the terms.
  std::string factor(int input, const std::string& shift = "") {
    const View& view = kernel_.inputs[input];
    const std::string element = function_.element(view, shift);
    const bool is_narrow_float = is_float(view.dtype) && is_narrow(view.dtype);
    return is_narrow_float ? absl::StrCat("widen_", name_of(view.dtype), "(", element, ")") : element;
  }

  std::string term() {
    if (kernel_.is_contraction()) {
      const std::string first = factor(0);
      return combination(Opcode::kMul, total_.dtype, first, factor(1));
    }
    if (kernel_.is_sparse()) {
      const std::string entry = factor(1, index_shift(kernel_));
      return kernel_.inputs.size() > 2 ? combination(Opcode::kMul, total_.dtype, entry, factor(2)) : entry;
    }
    function_.compute(kernel_.results);
    return function_.value(kernel_.results[0]);
  }

  void finish(const std::string& total) {
    if (!kernel_.is_contraction()) return function_.store(output_, total_.result(total));
    code_.line("const ", c_type(total_.dtype), " product MAYBE_UNUSED = ", total_.result(total), ";");
    function_.store_results();
  }

  KernelFunction& function_;
  const Kernel& kernel_;
  Code& code_;
  const View& output_;
  Axes kept_;
  Axes reduced_;
  Total total_;
};

/// It goes along the row once for each reduction, and once more to store the results. A costly function is computed
/// only in the first pass that needs it, and kept in memory for the others.
class RowWriter {
 public:
  explicit RowWriter(KernelFunction& function)
      : function_(function),
        kernel_(function.kernel()),
        formula_(kernel_.formula),
        code_(function.code),
        axis_(kernel_.rank() - 1) {}

  void write() {
    function_.open_loops(function_.axes_where([&](int axis) { return axis != axis_; }));
    for (int value = 0; value < formula_.size(); ++value) {
      if (reduces_row(formula_[value].opcode)) reduce(value);
    }

    // What is the same for the whole row is stored with its first element.
    for (const bool is_along_row : {true, false}) {
      std::vector<size_t> outputs;
      std::vector<int> results;
      for (size_t i = 0; i < kernel_.outputs.size(); ++i) {
        if ((kernel_.outputs[i].strides[axis_] != 0) != is_along_row) continue;
        outputs.push_back(i);
        results.push_back(kernel_.results[i]);
      }
      if (outputs.empty()) continue;

      code_.open_loop(KernelFunction::coordinate(axis_), is_along_row ? kernel_.extents[axis_] : 1);
      compute(results, /*keeps=*/false);
      for (const size_t i : outputs) function_.store(kernel_.outputs[i], function_.value(kernel_.results[i]));
      code_.close();
    }
  }

 private:
  void reduce(int value) {
    const Instruction& reduction = formula_[value];
    const Total total = {combine_of(reduction.opcode), reduction.dtype, kernel_.extents[axis_]};
    const std::string name = absl::StrCat("total", value);
    code_.line(c_type(total.running_type()), " ", name, " = ", total.start(), ";");
    combine_along(function_, axis_, total, name, [&] {
      compute(reduction.operands(), /*keeps=*/true);
      return function_.value(reduction.slots[0]);
    });
    code_.line("const ", c_type(reduction.dtype), " ", function_.value(value), " = ", total.result(name), ";");
    reduced_.insert(value);
  }

  void compute(std::span<const int> values, bool keeps) {
    std::set<int> known = reduced_;
    std::set<int> reached(values.begin(), values.end());
    std::vector<int> costly;
    const auto kept = [&](int value) {
      return absl::StrCat("kept", value, "[", KernelFunction::coordinate(axis_), "]");
    };
    for (int value = formula_.size() - 1; value >= 0; --value) {
      if (!reached.contains(value) || reduced_.contains(value)) continue;
      if (kept_.contains(value)) {
        code_.line("const ", c_type(formula_[value].dtype), " ", function_.value(value), " = ", kept(value), ";");
        known.insert(value);
        continue;
      }
      if (keeps && class_of(formula_[value].opcode) == OpcodeClass::kTranscendental) costly.push_back(value);
      reached.insert(formula_[value].operands().begin(), formula_[value].operands().end());
    }

    function_.compute(values, known);
    for (const int value : costly) {
      function_.add_work_memory(absl::StrCat("kept", value), formula_[value].dtype, kernel_.extents[axis_]);
      code_.line(kept(value), " = ", function_.value(value), ";");
      kept_.insert(value);
    }
  }

  KernelFunction& function_;
  const Kernel& kernel_;
  const Formula& formula_;
  Code& code_;
  int axis_;
  std::set<int> reduced_;
  std::set<int> kept_;
};

}  // namespace

void write_map(KernelFunction& function) {
  function.open_loops(in_order_of(function.kernel().outputs[0], function.all_axes()));
  function.store_results();
}

void write_gather(KernelFunction& function) {
  const Kernel& kernel = function.kernel();
  const View& source = kernel.inputs[1];
  const View& output = kernel.outputs[0];
  function.open_loops(in_order_of(output, function.all_axes()));
  const std::string is_present = load_index(function);
  std::string element = function.element(source, index_shift(kernel));
  if (source.dtype != output.dtype) element = absl::StrCat("widen_", name_of(source.dtype), "(", element, ")");
  function.store(output,
                 absl::StrCat("(", is_present, " ? ", element, " : ", c_constant(kernel.fill, output.dtype), ")"));
}

void write_scatter(KernelFunction& function) {
  const Kernel& kernel = function.kernel();
  const View& output = kernel.outputs[0];
  const int64_t elements = function.location_of(output).type.shape.elements();
  const std::string result = function.pointer(output);
  Code& code = function.code;

  // The sums are in double, since any number of terms may meet in one.
  function.add_work_memory("sums", DType::kF64, elements);
  const std::string for_all = absl::StrCat("for (ptrdiff_t j = 0; j < ", elements, "; ++j) ");
  code.line(for_all, "sums[j] = ", output.accumulate ? "(double)" + result + "[j]" : "0", ";");
  const size_t depth = code.depth();
  function.open_loops(function.all_axes());
  code.open("if (", load_index(function), ")");
  code.line("sums[", function.position(output), " + ", index_shift(kernel), "] += (double)",
            function.element(kernel.inputs[1]), ";");
  code.close_to(depth);
  code.line(for_all, result, "[j] = (", c_type(output.dtype), ")sums[j];");
}

void write_check(KernelFunction& function) {
  const Kernel& kernel = function.kernel();
  Code& code = function.code;
  const size_t depth = code.depth();
  code.line("int has_failed = 0;");
  function.open_loops(function.all_axes());
  code.line("const double checked = (double)", function.element(kernel.inputs[0]), ";");
  if (kernel.kind == KernelKind::kCheckIndices) {
    code.line("has_failed |= (checked < -1) | (checked >= ", kernel.index_limit, ");");
  } else {
    code.line("has_failed |= !(fabs(checked) < ", c_constant(kernel.fill, DType::kF64), ");");
  }
  code.close_to(depth);
  code.line("return has_failed;");
}

void write_row(KernelFunction& function) { RowWriter(function).write(); }

void write_reduction(KernelFunction& function) { ReductionWriter(function).write(); }

}  // namespace lazuli::export_c
