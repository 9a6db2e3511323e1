#include "lazuli/backends/gpu/blas_matmul.h"

#include <algorithm>
#include <vector>

#include "lazuli/backends/gpu/skeletons/team_sum.h"
#include "lazuli/base/status.h"

namespace lazuli::gpu {
namespace {

constexpr int64_t kTermsPerPart = kMaxPlainSum;
/// About one for each compute unit of a large GPU.
constexpr int64_t kMaxCopies = 128;
constexpr int64_t kMaxFloatsOfCopies = int64_t{4} << 20;

using Multiply = absl::FunctionRef<absl::Status(const Gemm&)>;

/// For a kernel whose result does not grow with the batch.
int64_t elements_of_result(const lz_kernel& kernel) {
  const lz_gemm& form = *kernel.gemm;
  return kernel.extents[form.stack_axis] * kernel.extents[form.m_axis] * kernel.extents[form.n_axis];
}

/// How many copies of the result the scratch memory has room for, or 0 if the matmul cannot be split. A copy is laid
/// out as the result is, so that has to have a fixed size and no gaps.
int64_t max_copies(const lz_kernel& kernel) {
  const lz_gemm& form = *kernel.gemm;
  const bool sums_over_batch = kernel.batched != 0 && form.k_axis == 0;
  const int64_t elements = elements_of_result(kernel);
  if (elements == 0 || (kernel.batched != 0 && !sums_over_batch)) return 0;

  const int64_t last_matrix = (kernel.extents[form.stack_axis] - 1) * kernel.outputs[0].strides[form.stack_axis];
  const int64_t last_row = (kernel.extents[form.m_axis] - 1) * form.c_leading;
  const bool has_gaps = last_matrix + last_row + kernel.extents[form.n_axis] != elements;
  if (has_gaps) return 0;

  const int64_t whole_parts = sums_over_batch ? kMaxCopies : kernel.extents[form.k_axis] / kTermsPerPart;
  const int64_t copies = std::min({whole_parts, kMaxCopies, kMaxFloatsOfCopies / elements});
  return copies >= 2 ? copies : 0;
}

/// How many of those it uses.
int64_t count_copies(const lz_kernel& kernel, int64_t batch) {
  const int64_t copies = std::min(max_copies(kernel), lz_extent(&kernel, kernel.gemm->k_axis, batch) / kTermsPerPart);
  return copies < 2 ? 0 : copies;
}

Gemm gemm_of(const lz_kernel& kernel, const lz_launch& launch) {
  const lz_gemm& form = *kernel.gemm;
  const auto extent = [&](int axis) { return lz_extent(&kernel, axis, launch.batch); };
  const auto matrices = [&](const lz_view& view, int32_t transposed, int64_t leading) {
    const lz_address& tensor = launch.tensors[view.tensor];
    return Matrices{{tensor.memory, tensor.offset + view.offset * lz_size_of(view.dtype)},
                    transposed != 0,
                    leading,
                    view.strides[form.stack_axis]};
  };
  return {extent(form.stack_axis),
          extent(form.m_axis),
          extent(form.n_axis),
          extent(form.k_axis),
          matrices(kernel.inputs[0], form.a_transposed, form.a_leading),
          matrices(kernel.inputs[1], form.b_transposed, form.b_leading),
          matrices(kernel.outputs[0], 0, form.c_leading),
          kernel.outputs[0].accumulate != 0,
          dtype_of(kernel.inputs[0])};
}

int64_t bytes_of(int64_t elements, const Gemm& gemm) { return elements * size_of(gemm.dtype); }
int64_t bytes_of_sums(int64_t elements, const Gemm& gemm) { return elements * size_of(widened(gemm.dtype)); }

/// The elements from the start of one part to that of the next.
int64_t part_stride_of_a(const Gemm& gemm) { return kTermsPerPart * (gemm.a.transposed ? gemm.a.leading : 1); }
int64_t part_stride_of_b(const Gemm& gemm) { return kTermsPerPart * (gemm.b.transposed ? 1 : gemm.b.leading); }

/// The GEMM over the terms of one part. The last part may be short.
Gemm part_of(Gemm gemm, int64_t part) {
  gemm.k = std::min(kTermsPerPart, gemm.k - part * kTermsPerPart);
  gemm.a.start.offset += bytes_of(part * part_stride_of_a(gemm), gemm);
  gemm.b.start.offset += bytes_of(part * part_stride_of_b(gemm), gemm);
  return gemm;
}

absl::Status add_parts_in_turn(Multiply multiply, const Gemm& whole) {
  for (int64_t number = 0; number < divide_up(whole.k, kTermsPerPart); ++number) {
    Gemm part = part_of(whole, number);
    part.accumulate |= number > 0;
    LZ_RETURN_IF_ERROR(multiply(part));
  }
  return absl::OkStatus();
}

/// Multiplies `count` whole parts, starting with `first`, into as many copies of the result, starting with that of
/// `first`. One call takes either all matrices of a part or all parts of a matrix, whichever makes fewer calls.
absl::Status multiply_side_by_side(Multiply multiply, const Gemm& first, int64_t count) {
  // The BLAS loops over the matrices, and this function over the parts, unless the two loops are swapped.
  Gemm call = first;
  int64_t calls = count;
  int64_t a_step = part_stride_of_a(first);
  int64_t b_step = part_stride_of_b(first);
  int64_t c_step = first.stack * first.m * first.n;
  if (first.stack < count) {
    std::swap(calls, call.stack);
    std::swap(a_step, call.a.stride);
    std::swap(b_step, call.b.stride);
    std::swap(c_step, call.c.stride);
  }

  for (; calls > 0; --calls) {
    LZ_RETURN_IF_ERROR(multiply(call));
    call.a.start.offset += bytes_of(a_step, call);
    call.b.start.offset += bytes_of(b_step, call);
    call.c.start.offset += bytes_of_sums(c_step, call);
  }
  return absl::OkStatus();
}

/// Deals the parts out to the copies, in as many rounds as it takes. There are at least `copies` whole parts.
absl::Status multiply_into_copies(Multiply multiply, Gemm whole, int64_t copies, lz_address start) {
  whole.c.start = start;
  const int64_t whole_parts = whole.k / kTermsPerPart;
  for (int64_t first = 0; first < whole_parts; first += copies) {
    whole.accumulate = first > 0;
    LZ_RETURN_IF_ERROR(multiply_side_by_side(multiply, part_of(whole, first), std::min(copies, whole_parts - first)));
  }

  // A short last part is added to the first copy.
  if (whole.k % kTermsPerPart == 0) return absl::OkStatus();
  whole.accumulate = true;
  return multiply(part_of(whole, whole_parts));
}

}  // namespace

Routine blas_routine(const lz_kernel& kernel, Context& context) {
  const KernelText text(LoopNest(kernel), context);
  if (max_copies(kernel) == 0) return {{.groups = Count(), .bytes = text.bytes(), .calls_library = true}};

  // A copy is laid out as the result is, and has its type.
  LoopNest result = text.nest().over_whole_tensor(text.nest().output());
  result.extents = {elements_of_result(kernel)};
  result.views[0].offset = kernel.outputs[0].offset;
  const PartialSums copies({result, context}, {0}, [&kernel](int64_t batch) { return count_copies(kernel, batch); });
  return {{.body = copies.array(),
           .groups = Count(),
           .bytes = sum_of({text.bytes(), copies.bytes()}),
           .calls_library = true},
          copies.combining_pass(/*round=*/1)};
}

absl::Status for_each_gemm(const lz_kernel& kernel, const lz_launch& launch, lz_address copies, Multiply multiply) {
  const Gemm gemm = gemm_of(kernel, launch);
  if (gemm.stack * gemm.m * gemm.n == 0) return absl::OkStatus();
  if (gemm.k == 0) return gemm.accumulate ? absl::OkStatus() : multiply(gemm);
  const int64_t count = count_copies(kernel, launch.batch);
  return count == 0 ? add_parts_in_turn(multiply, gemm) : multiply_into_copies(multiply, gemm, count, copies);
}

int64_t count_gemms(const lz_kernel& kernel, int64_t batch) {
  const int last_tensor = std::max({kernel.inputs[0].tensor, kernel.inputs[1].tensor, kernel.outputs[0].tensor});
  const std::vector<lz_address> nowhere(last_tensor + 1);
  int64_t count = 0;
  for_each_gemm(kernel, {batch, std::ssize(nowhere), nowhere.data()}, {}, [&](const Gemm&) {
    ++count;
    return absl::OkStatus();
  }).IgnoreError();
  return count;
}

}  // namespace lazuli::gpu
