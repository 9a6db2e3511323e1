// The tables of types and opcodes, against the C++ library, plugin.h, arithmetic by hand and finite differences.
#include <array>
#include <cmath>
#include <limits>
#include <set>
#include <string>

#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/kernel/scalar.h"
#include "lazuli/device/kernel/type_check.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// What the type check says of `opcode` on loads of these types. It is empty if they are accepted.
std::string type_error_of(Opcode opcode, const std::vector<DType>& operands) {
  Formula formula;
  Instruction instruction = {.opcode = opcode};
  for (int i = 0; i < std::ssize(operands); ++i) instruction.slots[i] = formula.add_load(i, operands[i]);
  return std::string(check_operand_types(formula, instruction).message());
}

using Operands3 = std::array<double, 3>;

/// The value `result` of a formula whose loads are `inputs`, for rows of one element.
double evaluate_formula(const Formula& formula, int result, const Operands3& inputs) {
  std::vector<double> values;
  for (const Instruction& instruction : formula) {
    Operands3 operands{};
    for (int i = 0; i < arity_of(instruction.opcode); ++i) operands[i] = values[instruction.slots[i]];

    if (instruction.opcode == Opcode::kConstant) {
      values.push_back(instruction.constant);
    } else if (instruction.opcode == Opcode::kLoad) {
      values.push_back(inputs[instruction.input]);
    } else if (reduces_row(instruction.opcode)) {
      values.push_back(operands[0]);
    } else if (instruction.opcode == Opcode::kWhere) {
      values.push_back(operands[0] != 0 ? operands[1] : operands[2]);
    } else {
      const DType of_operands = formula[instruction.slots[0]].dtype;
      values.push_back(
          static_cast<double>(compute(instruction.opcode, of_operands, instruction.dtype, operands[0], operands[1])));
    }
  }
  return values[result];
}

TEST_CASE("each row of the table of types describes the C++ type that stores it") {
  for (const DTypeTraits& row : kDTypes) {
    CAPTURE(std::string(row.name));
    visit_dtype(row.dtype, [&]<typename T>(T) {
      using Numbers = std::numeric_limits<T>;
      CHECK(kDTypeOf<T> == row.dtype);
      CHECK(row.size == int64_t{sizeof(T)});
      if constexpr (Numbers::is_specialized) {
        CHECK(row.digits == Numbers::digits);
        CHECK(row.max_exponent == (Numbers::is_integer ? Numbers::digits : Numbers::max_exponent));
        CHECK(row.lowest == static_cast<Exact>(Numbers::lowest()));
        CHECK(row.highest == static_cast<Exact>(Numbers::max()));
        CHECK(is_float(row.dtype) == Numbers::is_iec559);
      } else {
        // The largest float lies just before the infinity, and has all its digits set.
        CHECK(row.highest == float{std::bit_cast<T>(static_cast<uint16_t>(T(kInf).bits - 1))});
        CHECK(row.highest == std::ldexp(1 - std::ldexp(1, -row.digits), row.max_exponent));
      }
    });
    CHECK(row.size == lz_size_of(static_cast<int32_t>(row.dtype)));
  }
  static_assert(!Element<char> && !Element<const float>);
}

TEST_CASE("types are found by the names that files use") {
  CHECK(dtype_named("f32") == DType::kF32);
  CHECK(dtype_named("i32") == DType::kI32);
  CHECK(dtype_named("f64") == DType::kF64);
  CHECK(!dtype_named("F32"));
  CHECK(!dtype_named(""));
}

TEST_CASE("a conversion rounds floats, and truncates and saturates integers") {
  CHECK(lazuli::converted(0.1, DType::kF32) == double{0.1F});
  CHECK(lazuli::converted(0.1, DType::kF64) == 0.1);
  CHECK(lazuli::converted(-2.9, DType::kI32) == -2);
  CHECK(lazuli::converted(1e10, DType::kI32) == 2147483647);
  CHECK(lazuli::converted(-INFINITY, DType::kI32) == -2147483648.0);
  CHECK(lazuli::converted(NAN, DType::kI32) == 0);

  CHECK(fits_in(2147483647.9, DType::kI32));
  CHECK(fits_in(-2147483648.9, DType::kI32));
  CHECK(!fits_in(2147483648.0, DType::kI32));
  CHECK(!fits_in(-2147483649.0, DType::kI32));
  CHECK(!fits_in(NAN, DType::kI32));
  CHECK(fits_in(NAN, DType::kF32));
}

TEST_CASE("integer arithmetic is exact and wraps around") {
  const auto on_i32 = [](Opcode opcode, double a, double b) { return compute(opcode, DType::kI32, DType::kI32, a, b); };
  CHECK(on_i32(Opcode::kAdd, 2147483647, 1) == -2147483648.0);
  CHECK(on_i32(Opcode::kSub, -2147483648.0, 1) == 2147483647);
  CHECK(on_i32(Opcode::kMul, 2147483647, 2147483647) == 1);
  CHECK(on_i32(Opcode::kDiv, -7, 2) == -3);
  CHECK(on_i32(Opcode::kDiv, 7, 0) == 0);
  CHECK(on_i32(Opcode::kDiv, -2147483648.0, -1) == -2147483648.0);
  CHECK(on_i32(Opcode::kMin, -5, 3) == -5);
  CHECK(on_i32(Opcode::kXor, 12, 10) == 6);
  CHECK(on_i32(Opcode::kShiftRight, -1, 28) == 15);
  CHECK(on_i32(Opcode::kShiftRight, 8, 33) == 4);
  // The operands of a comparison are not truncated to the type of its result.
  CHECK(compute(Opcode::kLess, DType::kF32, DType::kI32, 0.25, 0.5) == 1);
}

TEST_CASE("the opcodes have distinct names, and the arities and operand types that plugin.h gives them") {
  const std::set<std::string> leaves = {"constant", "load", "batch_size", "product"};
  const std::set<std::string> unary_on_floats = {"neg", "abs", "floor", "round", "sqrt",    "exp",    "log",
                                                 "sin", "cos", "tanh",  "erf",   "row_sum", "row_max"};
  const std::set<std::string> bitwise = {"and", "or", "xor", "shift_right"};

  std::set<std::string> names;
  for (const OpcodeTraits& row : kOpcodes) {
    const std::string name = row.name;
    CAPTURE(name);
    CHECK(names.insert(name).second);
    if (leaves.contains(name)) {
      CHECK(row.arity == 0);
      continue;
    }
    const int arity = unary_on_floats.contains(name) || name == "cast" ? 1 : name == "where" ? 3 : 2;
    REQUIRE(row.arity == arity);

    const auto accepts = [&](DType dtype) {
      std::vector<DType> operands(arity, dtype);
      if (name == "where") operands[0] = DType::kI32;
      return type_error_of(row.opcode, operands).empty();
    };
    CHECK(accepts(DType::kF32) == !bitwise.contains(name));
    CHECK(accepts(DType::kF64) == !bitwise.contains(name));
    CHECK(accepts(DType::kI32) == !(unary_on_floats.contains(name) || name == "pow"));

    const bool is_comparison = name == "less" || name == "less_equal" || name == "equal";
    CHECK(result_type_of(row.opcode, DType::kF64) == (is_comparison ? DType::kI32 : DType::kF64));
    CHECK(row.combine.has_value() == name.starts_with("row_"));
  }
  CHECK(combine_of(Opcode::kRowSum) == Opcode::kAdd);
  CHECK(combine_of(Opcode::kRowMax) == Opcode::kMax);
}

TEST_CASE("a type error names the opcode and the types") {
  using enum DType;
  CHECK(type_error_of(Opcode::kAdd, {kF32, kF64}) == "add mixes f32 and f64 without a cast");
  CHECK(type_error_of(Opcode::kWhere, {kI32, kI32, kF32}) == "where mixes i32 and f32 without a cast");
  CHECK(type_error_of(Opcode::kWhere, {kF32, kF32, kF32}) == "the condition of where must be i32");
  CHECK(type_error_of(Opcode::kExp, {kI32}) == "exp does not take i32");
  CHECK(type_error_of(Opcode::kXor, {kF32, kF32}) == "xor does not take f32");
}

// This also catches a row that wrongly says that its opcode has no derivative.
TEST_CASE("the derivative of each opcode on floats agrees with finite differences") {
  for (const OpcodeTraits& row : kOpcodes) {
    if (!takes_operands_of(row.opcode, DType::kF64) || compares(row.opcode)) continue;
    const int first_float = row.opcode == Opcode::kWhere ? 1 : 0;
    for (const Operands3& point : {Operands3{0.7, 1.3, -0.4}, Operands3{1.9, 0.6, 2.2}}) {
      for (int which = first_float; which < row.arity; ++which) {
        CAPTURE(std::string(row.name));
        CAPTURE(which);

        Formula formula(DType::kF64);
        Instruction instruction = {.opcode = row.opcode, .dtype = DType::kF64};
        for (int i = 0; i < row.arity; ++i) instruction.slots[i] = formula.add_load(i, DType::kF64);
        if (first_float == 1) instruction.slots[0] = (Scalar(formula, instruction.slots[0]) < 1).value();
        const Scalar y(formula, formula.add(instruction));
        const Scalar upstream(formula, formula.add_constant(3, DType::kF64));
        const Scalar gradient = scalar::differentiate(y, {formula, instruction.slots[which]}, upstream);

        constexpr double kStep = 1e-6;
        const auto y_after = [&](double step) {
          Operands3 moved = point;
          moved[which] += step;
          return evaluate_formula(formula, y.value(), moved);
        };
        const double expected = 3 * (y_after(kStep) - y_after(-kStep)) / (2 * kStep);
        CHECK(evaluate_formula(formula, gradient.value(), point) == doctest::Approx(expected).epsilon(1e-7));
      }
    }
  }
}

}  // namespace
}  // namespace lazuli::testing
