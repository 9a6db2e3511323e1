// i64 and the narrow types. Each type is a family of its own, so that a back end which lacks one is tried on the rest.
#include <absl/strings/str_cat.h>

#include <array>
#include <cmath>

#include "lazuli/backends/conformance/case.h"
#include "lazuli/device/tensor/element.h"

namespace lazuli::conformance {
namespace {

Shape typed_rows() { return {kBatch, 37}; }

/// The values at which casts go wrong: ties, the ends of each range, subnormal halves, and what is not finite.
Tensor awkward_floats(DType dtype) {
  static constexpr auto kValues =
      std::to_array<Exact>({0,          1,       -1,      0.1,    -2.75,   2049,    2051,     257,       259,
                            65504,      65519.9, 65520,   -70000, 0x1p-24, 0x1p-25, 0x3p-25,  0x1p-14,   6e-5,
                            0x1.ffp127, 0x1p31,  -0x1p31, 0x1p63, -0x1p63, 1e30,    INFINITY, -INFINITY, NAN});
  return {{dtype, typed_rows()},
          [](int64_t position, uint32_t /*random*/) { return kValues[position % kValues.size()]; }};
}

/// Small ones, the ends of the range, and ones that use all digits. A `seed` tells two operands apart.
Tensor awkward_integers(DType dtype, uint64_t seed = 0) {
  return {{dtype, typed_rows()}, [=](int64_t /*position*/, uint32_t random) -> Exact {
            if (random % 8 == 0) return random % 16 == 0 ? traits_of(dtype).lowest : traits_of(dtype).highest;
            if (random % 8 < 4) return static_cast<Exact>(random / 8 % 7) - 3;
            const auto bits = static_cast<int64_t>((random + seed) * 0x9E3779B97F4A7C15);
            return bits >> (63 - traits_of(dtype).digits);
          }};
}

Tensor awkward_values(DType dtype) { return is_float(dtype) ? awkward_floats(dtype) : awkward_integers(dtype); }

Tensor eighths_of(DType dtype, const Shape& shape) { return {{dtype, shape}, eighths(shape).values}; }

Case cast_case(DType family, DType from, DType to) {
  return {absl::StrCat(name_of(family), "/cast of ", name_of(from), " to ", name_of(to)),
          {awkward_values(from), output(typed_rows(), to)},
          [](Recorder& recorder, Operands t) { recorder.convert(t[0], t[1]); }};
}

Case transposing_case(DType dtype) {
  return {absl::StrCat(name_of(dtype), "/strided copy"),
          {awkward_values(dtype), output({kBatch, 5, 7}, dtype)},
          [](Recorder& recorder, Operands t) {
            recorder.copy(t[1].shape(), strided_view(t[0], {37, 1, 5}, 2), dense_view(t[1]));
          }};
}

/// Looks up the rows of a table with a gather, or sums them with an SpMM. A narrow table is widened on the way.
Case lookup_case(DType dtype, KernelKind kind) {
  constexpr int64_t kRows = 11;
  constexpr int64_t kWidth = 150;
  const bool gathers = kind == KernelKind::kGather;
  const Shape domain = {kBatch, 3, kWidth};
  Tensor table = is_float(dtype) ? eighths_of(dtype, {kRows, kWidth})
                                 : Tensor{{dtype, {kRows, kWidth}}, awkward_integers(dtype).values};
  return {
      absl::StrCat(name_of(dtype), "/", name_of(kind)),
      {indices({kBatch, 3}, kRows), std::move(table), output(gathers ? domain : Shape{kBatch, kWidth}, widened(dtype))},
      [=](Recorder& recorder, Operands t) {
        const View source = strided_view(recorder.converted(t[1], widened(dtype)), {0, 0, 1});
        const View result = gathers ? dense_view(t[2]) : strided_view(t[2], {kWidth, 0, 1});
        Recording::of(recorder).indexed(make_kernel(kind, domain, {strided_view(t[0], {3, 1, 0}), source}, {result}),
                                        t[0], kRows, kWidth);
      }};
}

struct NarrowProduct {
  const char* name;
  bool has_narrow_left = true;
  bool transposes_left = false;
  bool transposes_right = false;
};

/// The depth is odd, and more than one block of the CPU's. There is no batch, which a simulated device would take
/// minutes over.
Case narrow_matmul_case(DType dtype, NarrowProduct form) {
  constexpr int64_t kRows = 11;
  constexpr int64_t kDepth = 259;
  constexpr int64_t kColumns = 70;
  return {absl::StrCat(name_of(dtype), "/matmul of ", form.name),
          {eighths_of(form.has_narrow_left ? dtype : DType::kF32, {kRows * kDepth}),
           eighths_of(dtype, {kDepth * kColumns}), output({kRows, kColumns})},
          [=](Recorder& recorder, Operands t) {
            const Sizes left = form.transposes_left ? Sizes{1, kRows, 0} : Sizes{kDepth, 1, 0};
            const Sizes right = form.transposes_right ? Sizes{0, 1, kDepth} : Sizes{0, kColumns, 1};
            const Operand a = form.has_narrow_left ? recorder.converted(t[0], DType::kF32) : t[0];
            const Operand b = recorder.converted(t[1], DType::kF32);
            recorder.matmul({kRows, kDepth, kColumns}, strided_view(a, left), strided_view(b, right),
                            strided_view(t[2], {kColumns, 0, 1}));
          }};
}

Case i64_formula_case(Opcode opcode) {
  return {absl::StrCat("i64/", name_of(opcode)),
          {awkward_integers(DType::kI64), awkward_integers(DType::kI64, 1),
           output(typed_rows(), compares(opcode) ? DType::kI32 : DType::kI64)},
          [=](Recorder& recorder, Operands t) {
            recorder.map(t[2].shape(), {dense_view(t[0]), dense_view(t[1])}, dense_view(t[2]),
                         [=](auto x) { return scalar::binary(opcode, x[0], x[1]); });
          }};
}

Case i64_reduce_case(Opcode combine, const Shape& result) {
  return {absl::StrCat("i64/reduce by ", name_of(combine), " to ", result.to_string()),
          {awkward_integers(DType::kI64), output(result, DType::kI64)},
          [=](Recorder& recorder, Operands t) {
            recorder.reduce(combine, t[0].shape(), dense_view(t[0]), broadcast_view(t[1], t[0].shape()));
          }};
}

void emit_long_constants(Recorder& recorder, Operands t) {
  recorder.map(t[1].shape(), {dense_view(t[0])}, dense_view(t[1]),
               [](auto x) { return where(x[0] < 0, x[0] + Exact{INT64_MAX - 2}, x[0] * Exact{9007199254740993}); });
}

void add_i64_cases(Cases& cases) {
  using enum Opcode;
  for (const Opcode opcode :
       {kAdd, kSub, kMul, kDiv, kRemainder, kMin, kMax, kLess, kLessEqual, kEqual, kAnd, kOr, kXor, kShiftRight})
    cases.push_back(i64_formula_case(opcode));
  cases.push_back({"i64/constants of 63 digits",
                   {awkward_integers(DType::kI64), output(typed_rows(), DType::kI64)},
                   emit_long_constants});
  for (const Opcode combine : {kAdd, kMax}) {
    for (const Shape& result : {Shape{kBatch, 1}, Shape{37}}) cases.push_back(i64_reduce_case(combine, result));
  }
  for (const DType other : {DType::kI32, DType::kF32, DType::kF64}) {
    cases.push_back(cast_case(DType::kI64, DType::kI64, other));
    cases.push_back(cast_case(DType::kI64, other, DType::kI64));
  }
}

}  // namespace

void add_type_cases(Cases& cases) {
  add_i64_cases(cases);
  for (const DTypeTraits& type : kDTypes) {
    const DType dtype = type.dtype;
    if (!is_narrow(dtype) && dtype != DType::kI64) continue;
    cases.push_back(transposing_case(dtype));
    cases.push_back(lookup_case(dtype, KernelKind::kGather));
    if (!is_narrow(dtype)) continue;

    cases.push_back(cast_case(dtype, dtype, type.wide));
    cases.push_back(cast_case(dtype, type.wide, dtype));
    if (!is_float(dtype)) continue;

    cases.push_back(lookup_case(dtype, KernelKind::kSpmm));
    for (const NarrowProduct& form : std::to_array<NarrowProduct>({{"both"},
                                                                   {"both, transposed", true, true, true},
                                                                   {"weights", false},
                                                                   {"transposed weights", false, false, true}}))
      cases.push_back(narrow_matmul_case(dtype, form));
  }
}

}  // namespace lazuli::conformance
