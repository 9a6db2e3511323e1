// Checks and commits. The bad elements lie beyond the small batches, so a run with a fault is followed by one without.
#include <cmath>
#include <map>

#include "lazuli/backends/conformance/case.h"
#include "lazuli/device/kernel/recording.h"

namespace lazuli::conformance {
namespace {

constexpr int64_t kLimit = 7;

Tensor spoilt(Tensor tensor, const std::map<int64_t, double>& bad) {
  tensor.values = [bad, good = tensor.values](int64_t position, uint32_t random) {
    return bad.contains(position) ? bad.at(position) : good(position, random);
  };
  return tensor;
}

void emit_checks(Recorder& recorder, Operands t) {
  for (size_t i = 0; i < t.size(); ++i) {
    if (t[i].type.dtype == DType::kI32) recorder.check_indices(t[i], kLimit);
    if (is_float(t[i].type.dtype)) recorder.check_finite(t[i], "tensor " + std::to_string(i));
  }
}

/// The indices are far enough out to crash a kernel that follows them.
void emit_wild_indices(Recorder& recorder, Operands t) {
  const Shape domain = {kBatch, 5, 3};
  const View index = strided_view(t[0], {5, 1, 0});
  const View table = strided_view(t[1], {0, 0, 1});
  const View dense = strided_view(t[2], {3, 0, 1});
  const auto record = [&](KernelKind kind, std::vector<View> inputs, const View& result) {
    Recording::of(recorder).indexed(make_kernel(kind, domain, std::move(inputs), {result}), t[0], kLimit, 3);
  };
  record(KernelKind::kGather, {index, table}, dense_view(t[3]));
  record(KernelKind::kScatter, {index, dense}, strided_view(t[4], {0, 0, 1}));
  record(KernelKind::kSpmm, {index, table}, strided_view(t[5], {3, 0, 1}));
  record(KernelKind::kSpmmTransposed, {index, dense}, strided_view(t[6], {0, 0, 1}));
  record(KernelKind::kSddmm, {index, table, dense}, strided_view(t[7], {5, 1, 0}));
}

void emit_update(Recorder& recorder, Operands t) {
  recorder.check_indices(t[0], kLimit);
  recorder.map(t[2].shape(), {dense_view(t[1]), dense_view(t[2])}, dense_view(t[3]),
               [](auto x) { return x[1] - x[0]; });
}

}  // namespace

void add_check_cases(Cases& cases) {
  const Tensor good = indices({kBatch, 5}, kLimit);
  const auto add = [&](const char* name, std::vector<Tensor> tensors, void (*emit)(Recorder&, Operands) = emit_checks) {
    cases.push_back({.name = name, .tensors = std::move(tensors), .emit = emit, .faults = true});
  };
  add("check/index at the limit", {spoilt(good, {{334, kLimit}})});
  add("check/first of several indices", {spoilt(good, {{58, -2}, {59, 99}, {300, INT32_MAX}})});
  add("check/infinity", {spoilt(eighths({kBatch, 5}), {{1, 3e38}, {100, -INFINITY}})});
  add("check/NaN in a long tensor", {spoilt(eighths({20011}), {{9001, NAN}, {19000, INFINITY}})});
  add("check/a value past the limit", {spoilt(eighths({kBatch, 5}), {{1, 1.8e19}, {100, -1.9e19}})},
      [](Recorder& recorder, Operands t) { Recording::of(recorder).check_below(t[0], "the tensor", 0x1p64); });
  add("check/first of two checks", {spoilt(good, {{300, -9}}), spoilt(eighths({kBatch, 5}), {{20, NAN}})});
  add("check/wild indices are not followed",
      {spoilt(good, {{30, INT32_MAX}, {31, INT32_MIN}, {32, kLimit}, {33, -2}}), eighths({kLimit, 3}),
       eighths({kBatch, 3}), output({kBatch, 5, 3}), accumulator({kLimit, 3}), output({kBatch, 3}), output({kLimit, 3}),
       output({kBatch, 5})},
      emit_wild_indices);
  add("check/no commit after a fault", {spoilt(good, {{30, kLimit}}), eighths({301}), eighths({301})}, emit_update);
  cases.back().commits = true;
}

}  // namespace lazuli::conformance
