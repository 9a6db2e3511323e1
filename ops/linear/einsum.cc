#include "lazuli/ops/linear/einsum.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/linear/einsum_equation.h"
#include "lazuli/ops/linear/integer_sums.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/zeros.h"

namespace lazuli {
namespace {

bool has_letter(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

/// The letters of two factors and of their product. Each stands in at least two of them, and in none twice.
using ContractionLetters = std::array<std::string, 3>;

/// Inputs: a, b. It is one kernel over all letters, which reads both where they lie.
class Contraction final : public DeviceOperation {
 public:
  explicit Contraction(const ContractionLetters& letters)
      : DeviceOperation("Contraction", Attributes{{"", formatted("%s,%s->%s", letters[0], letters[1], letters[2])}}),
        letters_(letters) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[0].type.dtype, shape_of(letters_[2], inputs)};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    std::string all = letters_[2];
    std::ranges::copy_if(letters_[0], std::back_inserter(all),
                         [&](char letter) { return !has_letter(letters_[2], letter); });
    std::ranges::stable_partition(all, [&](char letter) { return shape_of({&letter, 1}, inputs).batched(); });
    const Shape domain = shape_of(all, inputs);

    const auto view = [&](const Operand& operand, const std::string& letters) {
      const Sizes dense = dense_strides(operand.shape());
      Sizes strides;
      for (const char letter : all) strides.push_back(has_letter(letters, letter) ? dense[letters.find(letter)] : 0);
      return strided_view(operand, strides);
    };
    const std::vector factors = {view(inputs[0], letters_[0]), view(inputs[1], letters_[1])};
    const View result = view(output, letters_[2]);

    // A matmul pays only if it sums, and reads each element of one factor several times.
    const auto product = [](auto x) { return x[0] * x[1]; };
    if (all.size() == letters_[2].size()) return recorder.map(domain, factors, result, product);
    if (!is_float(output.type.dtype)) return record_integer_matmul(recorder, domain, factors, output, result.strides);
    const bool is_dot_product = all.size() == letters_[0].size() && all.size() == letters_[1].size();
    if (is_dot_product) return recorder.reduce(Opcode::kAdd, domain, factors, result, product);
    recorder.matmul(domain, factors[0], factors[1], result);
  }

 private:
  Shape shape_of(std::string_view letters, Operands inputs) const {
    Sizes sizes;
    for (const char letter : letters) {
      const int input = has_letter(letters_[0], letter) ? 0 : 1;
      sizes.push_back(inputs[input].shape()[static_cast<int>(letters_[input].find(letter))]);
    }
    return Shape(sizes);
  }

  ContractionLetters letters_;
};

TensorRef contract(const TensorRef& a, const TensorRef& b, const ContractionLetters& letters) {
  return add_builtin(std::make_shared<Contraction>(letters), {a, b}, [letters](const Backward& backward) {
    const int other = 1 - backward.which;
    return contract(backward.gradient, backward.inputs[other], {letters[2], letters[other], letters[backward.which]});
  });
}

/// A tensor with a letter for each axis.
struct Term {
  TensorRef tensor;
  std::string letters;

  void sum_over(size_t axis) {
    tensor = sum(tensor, {static_cast<int64_t>(axis)});
    letters.erase(axis, 1);
  }
};

class Einsum final : public Composite {
 public:
  explicit Einsum(std::string_view equation) : text_(equation) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect_numbers(inputs));
    LZ_ASSIGN_OR_RETURN(const EinsumEquation equation, EinsumEquation::parse(text_, inputs));
    return TensorType{inputs[0].type.dtype, equation.shape_of(equation.output)};
  }

  TensorRef decompose(const Decomposition& node) const override {
    std::vector<Operand> operands;
    for (const TensorRef& input : node.inputs) {
      if (input.shape().count() == 0) return zeros(input.graph(), node.type.shape, node.type.dtype);
      operands.push_back({.type = input.type()});
    }
    const EinsumEquation equation = *EinsumEquation::parse(text_, operands);  // It has passed the shape rule.

    std::vector<Term> terms;
    terms.reserve(operands.size());
    for (size_t i = 0; i < operands.size(); ++i)
      terms.push_back(with_distinct_letters({node[i], equation.inputs[i]}, equation));
    for (size_t i = 0; i < terms.size(); ++i) {
      const std::string kept = letters_after(terms, i, i, equation);
      for (size_t axis = terms[i].letters.size(); axis-- > 0;) {
        if (!has_letter(kept, terms[i].letters[axis])) terms[i].sum_over(axis);
      }
    }
    while (terms.size() > 1) contract_best_pair(terms, equation);

    std::vector<int64_t> axes;
    for (const char letter : equation.output) axes.push_back(static_cast<int64_t>(terms[0].letters.find(letter)));
    return std::ranges::is_sorted(axes) ? terms[0].tensor : transpose(terms[0].tensor, axes);
  }

 private:
  /// Drops the axes that are broadcast, and takes the diagonal where a letter stands twice.
  static Term with_distinct_letters(Term term, const EinsumEquation& equation) {
    for (size_t axis = term.letters.size(); axis-- > 0;) {
      const Shape shape = term.tensor.shape();
      const auto at = static_cast<int>(axis);
      const auto first = static_cast<int>(term.letters.find(term.letters[axis]));
      if (shape.dim(at) != equation.sizes.at(term.letters[axis])) {
        term = {reshape(term.tensor, without_axis(shape, at)), term.letters.erase(axis, 1)};
      } else if (first != at) {
        const auto along = [&](int which) {
          return positions(term.tensor.graph(), with_size(Shape(Sizes(shape.rank(), 1)), which, shape[which]));
        };
        const TensorRef rows = along(first);
        term.tensor = where(equal(rows, along(at)), term.tensor, 0);
        term.sum_over(axis);
      }
    }
    return term;
  }

  /// The letters of terms a and b that the result or another term has. The batch comes first, and the rest in the order
  /// of the result.
  static std::string letters_after(const std::vector<Term>& terms, size_t a, size_t b, const EinsumEquation& equation) {
    std::string wanted = equation.output;
    for (size_t other = 0; other < terms.size(); ++other)
      wanted += other == a || other == b ? "" : terms[other].letters;
    std::string letters;
    for (const char letter : wanted) {
      if (has_letter(terms[a].letters + terms[b].letters, letter) && !has_letter(letters, letter)) letters += letter;
    }
    std::ranges::stable_partition(letters, [&](char letter) { return equation.sizes.at(letter) == kBatch; });
    return letters;
  }

  static void contract_best_pair(std::vector<Term>& terms, const EinsumEquation& equation) {
    std::pair<size_t, size_t> best;
    double least = INFINITY;
    for (size_t b = 1; b < terms.size(); ++b) {
      for (size_t a = 0; a < b; ++a) {
        double elements = 1;
        for (const char letter : letters_after(terms, a, b, equation))
          elements *= equation.sizes.at(letter).is_fixed() ? static_cast<double>(equation.sizes.at(letter).size())
                                                           : kTypicalSamples;
        if (elements < least) std::tie(best, least) = std::pair(std::pair(a, b), elements);
      }
    }
    const auto [a, b] = best;
    const std::string letters = letters_after(terms, a, b, equation);
    terms[a] = {contract(terms[a].tensor, terms[b].tensor, {terms[a].letters, terms[b].letters, letters}), letters};
    terms.erase(terms.begin() + static_cast<int64_t>(b));
  }

  static constexpr double kTypicalSamples = 32;
  std::string text_;
};

}  // namespace

TensorRef einsum(std::string_view equation, const std::vector<TensorRef>& operands, Caller caller) {
  std::vector<Arg> inputs;
  std::vector<Operand> types;
  for (const TensorRef& operand : operands) {
    inputs.emplace_back(operand, caller);
    types.push_back({.type = operand.type()});
  }
  Operation operation = {.name = "einsum",
                         .attributes = {{"equation", std::string(equation)}},
                         .composite = std::make_shared<Einsum>(equation)};

  // Two letters for the batch pair each sample with all others.
  if (const absl::StatusOr<EinsumEquation> parsed = EinsumEquation::parse(equation, types); parsed.ok())
    operation.crosses_samples = std::ranges::count(parsed->sizes, Dim(kBatch), &std::pair<const char, Dim>::second) > 1;
  return add_node(std::move(operation), inputs);
}

}  // namespace lazuli
