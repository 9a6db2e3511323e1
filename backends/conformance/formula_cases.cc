// Each opcode, on every pair of awkward values and then on random ones.
#include <absl/strings/str_cat.h>

#include <array>
#include <cmath>
#include <limits>

#include "lazuli/backends/conformance/case.h"

namespace lazuli::conformance {
namespace {

constexpr std::array kAwkwardFloats =
    std::to_array<double>({NAN, INFINITY, -INFINITY, 0.0,   -0.0, 1,   -1,  0.5,     -0.5,         1.5,  2.5, -2.5,
                           2,   -3,       1e-20,     -1e-4, 30,   -87, 100, 8388609, 2147483648.0, -3e9, 3e38});
constexpr std::array kAwkwardIntegers =
    std::to_array<double>({0, 1, -1, 2, -7, 31, 32, 33, 16777217, INT32_MAX, INT32_MIN});

/// Operand 0 goes through the awkward values fastest.
Tensor awkward(DType dtype, int operand) {
  const std::span<const double> table =
      dtype == DType::kF32 ? std::span<const double>(kAwkwardFloats) : kAwkwardIntegers;
  return {{dtype, {777}}, [=](int64_t position, uint32_t random) {
            const int64_t count = std::ssize(table);
            if (position < count * count) return table[(operand == 0 ? position : position / count) % count];
            const auto any = static_cast<int32_t>(random);
            return dtype == DType::kF32 ? std::ldexp(any, -28) : any >> random % 32;
          }};
}

using FormulaBody = std::function<Scalar(std::span<const Scalar>)>;

Case formula_case(const std::string& name, const std::vector<DType>& inputs, DType result, const FormulaBody& body,
                  double tolerance = 0) {
  Case made = {.name = "formula/" + name, .tolerance = tolerance};
  for (const DType dtype : inputs) made.tensors.push_back(awkward(dtype, static_cast<int>(made.tensors.size())));
  made.tensors.push_back(output(made.tensors[0].type.shape, result));
  made.emit = [=](Recorder& recorder, Operands t) {
    std::vector<View> views;
    for (const Operand& operand : t.first(t.size() - 1)) views.push_back(dense_view(operand));
    recorder.map(t[0].shape(), views, dense_view(t.back()), body);
  };
  return made;
}

void add_opcode(Cases& cases, Opcode opcode, DType dtype, double tolerance = 0) {
  const auto body = [=](std::span<const Scalar> x) {
    return x.size() == 1 ? scalar::unary(opcode, x[0]) : scalar::binary(opcode, x[0], x[1]);
  };
  cases.push_back(formula_case(absl::StrCat(name_of(opcode), " of ", name_of(dtype)),
                               std::vector(arity_of(opcode), dtype), compares(opcode) ? DType::kI32 : dtype, body,
                               tolerance));
}

}  // namespace

void add_formula_cases(Cases& cases) {
  using enum Opcode;
  using enum DType;
  for (const Opcode opcode : {kNeg, kAbs, kFloor, kRound, kAdd, kSub, kMul, kMin, kMax, kLess, kLessEqual, kEqual}) {
    add_opcode(cases, opcode, kF32);
  }
  for (const Opcode opcode : {kDiv, kSqrt, kExp, kLog, kSin, kCos, kTanh, kErf, kPow}) {
    add_opcode(cases, opcode, kF32, kRounding);
  }
  for (const Opcode opcode :
       {kAdd, kSub, kMul, kDiv, kMin, kMax, kLess, kLessEqual, kEqual, kAnd, kOr, kXor, kShiftRight}) {
    add_opcode(cases, opcode, kI32);
  }
  cases.push_back(formula_case("cast to i32", {kF32}, kI32, [](auto x) { return cast(x[0], kI32); }));
  cases.push_back(
      formula_case("cast to f32", {kI32}, kF32, [](auto x) { return cast(x[0], x[0].formula()->float_type()); }));
  cases.push_back(formula_case("where of f32", {kI32, kF32}, kF32, [](auto x) { return where(x[0], x[1], 7); }));
  cases.push_back(formula_case("where of i32", {kI32, kI32}, kI32, [](auto x) { return where(x[0], 7, x[1]); }));
  cases.push_back(formula_case("no contraction", {kF32, kF32}, kF32, [](auto x) { return x[0] * x[1] + x[1]; }));
  cases.push_back(formula_case("f32 constants", {kF32}, kF32, [](auto x) {
    Scalar result = NAN;
    double bound = 4;
    for (const float constant : {INFINITY, -INFINITY, 0.1F, -1.0F / 3, 16777215.0F, std::numeric_limits<float>::max(),
                                 std::numeric_limits<float>::min()}) {
      result = where(x[0] < bound--, constant, result);
    }
    return result;
  }));
  cases.push_back(formula_case("i32 constants", {kI32}, kI32,
                               [](auto x) { return where(x[0] < 0, x[0] ^ INT32_MIN, x[0] - INT32_MAX) * -16777217; }));
}

}  // namespace lazuli::conformance
