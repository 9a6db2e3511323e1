// Gather, scatter and the sparse kernels. A fifth of the indices are absent.
#include <absl/strings/str_cat.h>

#include <cmath>

#include "lazuli/backends/conformance/case.h"
#include "lazuli/device/kernel/recording.h"

namespace lazuli::conformance {
namespace {

constexpr int64_t kTableRows = 11;

/// Whole rows of a table.
Case rows_case(const char* name, KernelKind kind, Tensor source, Tensor result, double fill = 0) {
  return {name,
          {indices({kBatch, 3}, kTableRows), std::move(source), std::move(result)},
          [=](Recorder& recorder, Operands t) {
            const bool gathers = kind == KernelKind::kGather;
            const Shape& domain = t[gathers ? 2 : 1].shape();
            const auto view = [](const Operand& operand, bool is_table) {
              return is_table ? strided_view(operand, {0, 0, 1}) : dense_view(operand);
            };
            Kernel kernel =
                make_kernel(kind, domain, {strided_view(t[0], {3, 1, 0}), view(t[1], gathers)}, {view(t[2], !gathers)});
            kernel.fill = fill;
            Recording::of(recorder).indexed(std::move(kernel), t[0], kTableRows, domain[2]);
          }};
}

/// Single elements of each sample's own row.
Case columns_case(const char* name, KernelKind kind, Tensor source, Tensor result, int64_t columns = 19) {
  return {name,
          {indices({kBatch, columns}, kTableRows), std::move(source), std::move(result)},
          [=](Recorder& recorder, Operands t) {
            const auto view = [](const Operand& operand) {
              return operand.shape()[1] == kTableRows ? strided_view(operand, {kTableRows, 0}) : dense_view(operand);
            };
            Recording::of(recorder).indexed(
                make_kernel(kind, t[0].shape(), {dense_view(t[0]), view(t[1])}, {view(t[2])}), t[0], kTableRows, 1);
          }};
}

struct Sparse {
  int64_t rows = kBatch;
  int64_t slots = 0;
  int64_t width = 0;
  bool has_values = false;
  bool accumulates = false;
  int64_t table_rows = kTableRows;
};

Case sparse_case(KernelKind kind, const Sparse& form) {
  const Shape domain = {form.rows, form.slots, form.width};
  const std::pair<Shape, Sizes> entries = {{form.rows, form.slots}, {form.slots, 1, 0}};
  const std::pair<Shape, Sizes> table = {{form.table_rows, form.width}, {0, 0, 1}};
  const std::pair<Shape, Sizes> dense = {{form.rows, form.width}, {form.width, 0, 1}};
  std::vector operands = {entries, table, dense};
  if (kind == KernelKind::kSpmmTransposed) std::swap(operands[1], operands[2]);
  if (kind == KernelKind::kSddmm) operands.push_back(entries);
  if (form.has_values) operands.insert(operands.begin() + 2, entries);

  Case made = {absl::StrCat("sparse/", name_of(kind), " ", domain.to_string(), form.has_values ? " with values" : "",
                            form.accumulates ? ", accumulating" : "")};
  for (const auto& [shape, strides] : operands) made.tensors.push_back(eighths(shape));
  made.tensors.front() = indices(entries.first, form.table_rows - 1);  // No index names the last row.
  made.tensors.back() = form.accumulates ? accumulator(operands.back().first) : output(operands.back().first);
  made.emit = [=](Recorder& recorder, Operands t) {
    Kernel kernel = make_kernel(kind, domain, {}, {});
    for (size_t i = 0; i < t.size(); ++i) {
      (i + 1 < t.size() ? kernel.inputs : kernel.outputs).push_back(strided_view(t[i], operands[i].second));
    }
    Recording::of(recorder).indexed(std::move(kernel), t[0], form.table_rows, domain[2]);
  };
  return made;
}

}  // namespace

void add_indexed_cases(Cases& cases) {
  using enum KernelKind;
  const Shape table = {kTableRows, 13};
  const Shape rows = {kBatch, 3, 13};
  cases.insert(
      cases.end(),
      {rows_case("gather/rows", kGather, eighths_with(table, NAN, 50), output(rows)),
       rows_case("gather/rows, accumulating", kGather, eighths(table), accumulator(rows)),
       rows_case("gather/i32 with a fill", kGather, indices(table, INT32_MAX), output(rows, DType::kI32), -1),
       columns_case("gather/columns", kGather, eighths({kBatch, kTableRows}), output({kBatch, 19})),
       rows_case("scatter/rows", kScatter, eighths(rows), accumulator(table)),
       columns_case("scatter/many columns", kScatter, eighths({kBatch, 401}), accumulator({kBatch, kTableRows}), 401),
       columns_case("scatter/columns", kScatter, eighths_with({kBatch, 19}, NAN, 30),
                    accumulator({kBatch, kTableRows}))});

  for (const KernelKind kind : {kSpmm, kSpmmTransposed, kSddmm}) {
    const bool takes_values = kind != kSddmm;
    for (const Sparse& form : {Sparse{.slots = 1, .width = 1},
                               {.slots = 5, .width = 37, .has_values = takes_values, .accumulates = true},
                               {.rows = 3, .slots = 2, .width = 1031},
                               {.rows = 2, .slots = 2053, .width = 3},
                               {.slots = 4, .width = 72, .has_values = takes_values},
                               {.rows = 40, .slots = 60, .width = 4, .table_rows = 2100}}) {
      cases.push_back(sparse_case(kind, form));
    }
    // It counts beside an index that is present, and not beside one that is absent.
    Case with_nan = sparse_case(kind, {.slots = 3, .width = 5, .has_values = takes_values});
    with_nan.name += ", with NaN";
    with_nan.tensors[2] = eighths_with(with_nan.tensors[2].type.shape, NAN, 17);
    cases.push_back(with_nan);
  }
}

}  // namespace lazuli::conformance
