// Every opcode again in f64, and a few cases of each kernel. Eighths alone would let a detour through f32 pass, so each
// case's first tensor of floats gets a bit that f32 has no room for.
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>

#include "lazuli/backends/conformance/case.h"

namespace lazuli::conformance {
namespace {

constexpr std::array kWidened = {"formula/",
                                 "map/broadcast",
                                 "map/negative",
                                 "map/batch size",
                                 "map/two outputs",
                                 "reduce/sum [batch, 131] to []",
                                 "reduce/max [batch, 37]",
                                 "reduce/sum [batch, 9, 33]",
                                 "row/[batch, 131]",
                                 "row/[batch, 37]",
                                 "matmul/sk,nk",
                                 "matmul/sk,sn->kn",
                                 "matmul/smk,skn",
                                 "matmul/parts",
                                 "matmul/overlapping",
                                 "matmul/epilogue",
                                 "convolution/grouped",
                                 "convolution_backward_data/grouped",
                                 "convolution_backward_filter/grouped",
                                 "attention/a mask",
                                 "attention_backward/a mask",
                                 "gather/rows",
                                 "scatter/rows",
                                 "sparse/spmm [batch, 5,",
                                 "sparse/spmm_transposed [batch, 1,",
                                 "sparse/spmm_transposed [batch, 5,",
                                 "sparse/sddmm [batch, 5,",
                                 "check/infinity",
                                 "check/no commit"};

constexpr double kF64Rounding = 1e-12;
/// Sums stay exact in f64, and so do products with eighths. Squares do not.
constexpr double kBeyondF32 = 0x1p-27;

Case widened(Case narrow) {
  const bool is_formula = absl::StartsWith(narrow.name, "formula/");
  const bool squares = absl::StartsWith(narrow.name, "row/");
  narrow.name = "f64 " + absl::StrReplaceAll(narrow.name, {{"f32", "f64"}});
  if (narrow.tolerance > 0 || squares) narrow.tolerance = kF64Rounding;
  bool is_first = true;
  for (Tensor& tensor : narrow.tensors) {
    if (tensor.type.dtype != DType::kF32) continue;
    tensor.type.dtype = DType::kF64;
    if (!is_formula && tensor.values && std::exchange(is_first, false)) {
      tensor.values = [values = tensor.values](int64_t position, uint32_t random) {
        return values(position, random) + kBeyondF32;
      };
    }
  }
  return narrow;
}

void emit_both_types(Recorder& recorder, Operands t) {
  const std::vector inputs = {dense_view(t[0]), dense_view(t[1])};
  recorder.map(t[0].shape(), inputs, dense_view(t[2]), [](auto x) { return cast(x[0] / 3, DType::kF32) + x[1]; });
  const auto two_reductions = [](auto x) { return cast(row_sum(x[1]), DType::kF64) + row_sum(x[0]) * 0.1; };
  recorder.map(t[0].shape(), inputs, dense_view(t[3]), two_reductions, /*row_axis=*/1);
}

}  // namespace

void add_f64_cases(Cases& cases) {
  Cases wide;
  for (const Case& narrow : cases) {
    const bool has_floats = std::ranges::any_of(narrow.tensors, [](const Tensor& t) { return is_float(t.type.dtype); });
    const auto names_it = [&](const char* start) { return absl::StartsWith(narrow.name, start); };
    if (has_floats && std::ranges::any_of(kWidened, names_it)) wide.push_back(widened(narrow));
  }
  const Shape rows = {kBatch, 37};
  wide.push_back({"f64 row/beside f32",
                  {{{DType::kF64, rows}, eighths(rows).values}, eighths(rows), output(rows), output(rows, DType::kF64)},
                  emit_both_types});
  cases.insert(cases.end(), wide.begin(), wide.end());
}

}  // namespace lazuli::conformance
