// The accumulator loop against scalar arithmetic, on random formulas. Every operation in them is correctly rounded, so
// the results have to be equal to the bit, apart from those of a NaN.
#include "lazuli/backends/cpu/elementwise/accumulator_loop.h"

#include <bit>
#include <cmath>

#include "lazuli/backends/cpu/instruction_set.h"
#include "lazuli/base/host_memory.h"
#include "lazuli/base/random.h"
#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

constexpr int64_t kLoopRows = 2;
/// More than a piece, with a rest for each size of block.
constexpr int64_t kLoopColumns = 1024 + 16 * (8 + 4 + 3);
constexpr int kLoopInputs = 4;
constexpr std::array kAwkwardValues = {0.0F, -0.0F, 1.0F, -1.0F, 0.5F, kInf, -kInf, kNan};

/// A map of three tensors and one scalar for each row. Some of its outputs overwrite those tensors.
class RandomMap {
 public:
  explicit RandomMap(uint64_t seed) : random_(seed, "map") {
    kernel.extents = {kLoopRows, kLoopColumns};
    for (int input = 0; input < kLoopInputs; ++input) values_.push_back(load(kernel, view_of(input)));
    for (int i = 0; i < 9; ++i) values_.push_back(draw_value());

    for (int output = 0; output < 3; ++output) {
      if (output > 0 && random_.below(2) == 0) continue;
      kernel.outputs.push_back(view_of(random_.below(2) == 0 ? output : kLoopInputs + output));
      kernel.outputs.back().accumulate = kernel.outputs.back().tensor >= kLoopInputs && random_.below(4) == 0;
      kernel.results.push_back(values_[values_.size() - 1 - random_.below(3)]);
    }
    prune(kernel);

    for (std::vector<float>& tensor : tensors) {
      tensor.resize(kLoopRows * kLoopColumns);
      for (float& x : tensor) x = random_.below(4) == 0 ? awkward_value() : static_cast<float>(random_.normal());
    }
  }

  static View view_of(int tensor) {
    return {tensor, DType::kF32, 0, {kLoopColumns, tensor == kLoopInputs - 1 ? 0 : 1}};
  }

  /// What the tensors hold after the map.
  auto expected() const {
    auto after = tensors;
    std::vector<float> v(kernel.formula.size());
    for (int64_t point = 0; point < kLoopRows * kLoopColumns; ++point) {
      for (int value = 0; value < kernel.formula.size(); ++value) v[value] = evaluate(kernel.formula[value], v, point);
      for (size_t i = 0; i < kernel.outputs.size(); ++i) {
        float& element = after[kernel.outputs[i].tensor][point];
        element = kernel.outputs[i].accumulate ? element + v[kernel.results[i]] : v[kernel.results[i]];
      }
    }
    return after;
  }

  Kernel kernel;
  std::array<std::vector<float>, kLoopInputs + 3> tensors;

 private:
  float awkward_value() { return kAwkwardValues[random_.below(kAwkwardValues.size())]; }
  int any() { return values_[random_.below(2) == 0 ? values_.size() - 1 : random_.below(std::ssize(values_))]; }
  int number() { return kernel.formula.add_constant(awkward_value(), DType::kF32); }
  int any_or_number() { return random_.below(3) == 0 ? number() : any(); }

  int apply(Opcode opcode, int a, int b = kNoValue, int c = kNoValue) {
    const bool gives_truth = compares(opcode) || opcode == Opcode::kAnd;
    return kernel.formula.add({.opcode = opcode, .dtype = gives_truth ? DType::kI32 : DType::kF32, .slots = {a, b, c}});
  }

  int draw_value() {
    using enum Opcode;
    const int x = any();
    const int y = any_or_number();
    const int low = number();
    const int high = number();
    const Opcode relation = random_.below(2) == 0 ? kLess : kLessEqual;
    const bool swaps = random_.below(2) == 0;
    const auto in_any_order = [&](Opcode opcode, int a, int b) {
      return swaps ? apply(opcode, b, a) : apply(opcode, a, b);
    };

    const int64_t choice = random_.below(8);
    if (choice == 0) return apply(std::array{kSqrt, kNeg, kAbs}[random_.below(3)], x);
    if (choice == 1) return apply(kMin, apply(kMax, x, low), high);
    if (choice == 2) return in_any_order(random_.below(2) == 0 ? kAdd : kSub, apply(kMul, low, x), y);
    if (choice == 3) return apply(kWhere, in_any_order(relation, x, low), y, any_or_number());
    if (choice == 4) {
      const int above = apply(kLess, low, x);
      return apply(kWhere, apply(kAnd, above, apply(relation, x, high)), y, low);
    }
    return in_any_order(std::array{kAdd, kSub, kMul, kDiv, kMin, kMax}[random_.below(6)], x, y);
  }

  float evaluate(const Instruction& instruction, const std::vector<float>& v, int64_t point) const {
    const auto operand = [&](int which) {
      return instruction.slots[which] == kNoValue ? 0 : v[instruction.slots[which]];
    };
    const float a = operand(0);
    const float b = operand(1);
    if (instruction.opcode == Opcode::kLoad) {
      const View& view = kernel.inputs[instruction.input];
      return tensors[view.tensor][view.strides[1] == 0 ? point - point % kLoopColumns : point];
    }
    // clang-format off
    switch (instruction.opcode) {
      case Opcode::kConstant: return static_cast<float>(instruction.constant);
      case Opcode::kSqrt: return std::sqrt(a);
      case Opcode::kNeg: return -a;
      case Opcode::kAbs: return std::abs(a);
      case Opcode::kAdd: return a + b;
      case Opcode::kSub: return a - b;
      case Opcode::kMul: return a * b;
      case Opcode::kDiv: return a / b;
      case Opcode::kMin: return a < b || std::isnan(a) ? a : b;
      case Opcode::kMax: return a > b || std::isnan(a) ? a : b;
      case Opcode::kLess: return a < b ? 1 : 0;
      case Opcode::kLessEqual: return a <= b ? 1 : 0;
      case Opcode::kAnd: return a * b;
      default: return a != 0 ? b : operand(2);
    }
    // clang-format on
  }

  Random random_;
  std::vector<int> values_;
};

TEST_CASE("an accumulator loop gives the bits of scalar arithmetic, also in place") {
  const std::vector<cpu::InstructionSet> sets = cpu::usable_instruction_sets();
  int loops = 0;
  for (int seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    const cpu::Primitives simd = cpu::primitives_for(sets[seed % sets.size()]);
    RandomMap map(seed);
    const std::optional<cpu::AccumulatorLoop> loop =
        cpu::AccumulatorLoop::create(map.kernel, simd, 0, 1, map.kernel.extents[1]);
    if (!loop) continue;
    ++loops;

    const auto expected = map.expected();
    std::vector<cpu::Cursor> cursors;
    map.kernel.for_each_view([&](const View& view) { cursors.push_back({map.tensors[view.tensor].data()}); });
    const HostMemory scratch = must(allocate_host_memory(loop->scratch_bytes()));
    loop->run({.cursors = cursors.data(), .scratch = scratch.get()}, kLoopRows, kLoopColumns);

    const auto is_same = [](float a, float b) {
      return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) || (std::isnan(a) && std::isnan(b));
    };
    for (size_t tensor = 0; tensor < expected.size(); ++tensor) {
      REQUIRE(std::ranges::equal(map.tensors[tensor], expected[tensor], is_same));
    }
  }
  CHECK(loops > 400);
}

}  // namespace
}  // namespace lazuli::testing
