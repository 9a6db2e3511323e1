#include "lazuli/backends/gpu/matmul.h"

#include <algorithm>

#include "lazuli/backends/gpu/codegen/kernel_text.h"
#include "lazuli/base/status.h"

namespace lazuli::gpu {
namespace {

constexpr int64_t kTermsPerPart = kMaxPlainSum;
/// About one for each compute unit of a large GPU.
constexpr int64_t kMaxCopies = 128;
constexpr int64_t kMaxFloatsOfCopies = int64_t{4} << 20;

/// The sizes are settings, so that all of a program's matmuls share one or two functions.
constexpr const char* kSumOfCopies = R"(
const i64 elements = setting0, copies = setting1;
const i64 element = group * GROUP_SIZE + thread;
if (element >= elements) return;
GLOBAL const $REAL* const partial = (GLOBAL const $REAL*)scratch;
$REAL total = partial[element];
for (i64 copy = 1; copy < copies; ++copy) total += partial[copy * elements + element];
out0[element] $STORE total;
)";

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

Gemm gemm_of(const lz_kernel& kernel, const lz_launch& launch) {
  const lz_gemm& form = *kernel.gemm;
  const auto extent = [&](int axis) { return lz_extent(&kernel, axis, launch.batch); };
  const auto matrices = [&](const lz_view& view, int32_t transposed, int64_t leading) {
    return Matrices{start_of(view, launch), transposed != 0, leading, view.strides[form.stack_axis]};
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

absl::Status add_parts_in_turn(Driver& driver, const Gemm& whole) {
  for (int64_t number = 0; number < divide_up(whole.k, kTermsPerPart); ++number) {
    Gemm part = part_of(whole, number);
    part.accumulate |= number > 0;
    LZ_RETURN_IF_ERROR(driver.gemm(part));
  }
  return absl::OkStatus();
}

/// Multiplies `count` whole parts, starting with `first`, into as many copies of the result, starting with that of
/// `first`. One call takes either all matrices of a part or all parts of a matrix, whichever makes fewer calls.
absl::Status multiply_side_by_side(Driver& driver, const Gemm& first, int64_t count) {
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
    LZ_RETURN_IF_ERROR(driver.gemm(call));
    call.a.start.offset += bytes_of(a_step, call);
    call.b.start.offset += bytes_of(b_step, call);
    call.c.start.offset += bytes_of_sums(c_step, call);
  }
  return absl::OkStatus();
}

/// Deals the parts out to the copies, in as many rounds as it takes. There are at least `copies` whole parts.
absl::Status multiply_into_copies(Driver& driver, Gemm whole, int64_t copies, void* scratch) {
  whole.c.start = {scratch};
  const int64_t whole_parts = whole.k / kTermsPerPart;
  for (int64_t first = 0; first < whole_parts; first += copies) {
    whole.accumulate = first > 0;
    LZ_RETURN_IF_ERROR(multiply_side_by_side(driver, part_of(whole, first), std::min(copies, whole_parts - first)));
  }

  // A short last part is added to the first copy.
  if (whole.k % kTermsPerPart == 0) return absl::OkStatus();
  whole.accumulate = true;
  return driver.gemm(part_of(whole, whole_parts));
}

}  // namespace

Routine matmul_routine(const lz_kernel& kernel, const Geometry& geometry) {
  const int64_t room = max_copies(kernel);
  if (room == 0) return {};
  const lz_view& result = kernel.outputs[0];
  const int64_t elements = elements_of_result(kernel);
  const int64_t groups = divide_up(elements, geometry.group_size);
  return {.body = fill(kSumOfCopies,
                       {{"$REAL", type_text(dtype_of(result))}, {"$STORE", result.accumulate != 0 ? "+=" : "="}}),
          .passes = [=](int64_t copies) { return Passes{{groups, {elements, copies}}}; },
          .scratch_floats = room * elements};
}

absl::StatusOr<int64_t> multiply(Driver& driver, const lz_kernel& kernel, const lz_launch& launch, void* scratch) {
  const Gemm gemm = gemm_of(kernel, launch);
  const int64_t elements = gemm.stack * gemm.m * gemm.n;
  if (elements == 0) return 0;
  if (gemm.k == 0 && !gemm.accumulate) LZ_RETURN_IF_ERROR(driver.clear(gemm.c.start, bytes_of_sums(elements, gemm)));

  const int64_t copies = std::min(max_copies(kernel), gemm.k / kTermsPerPart);
  if (copies < 2) {
    LZ_RETURN_IF_ERROR(add_parts_in_turn(driver, gemm));
    return 0;
  }
  LZ_RETURN_IF_ERROR(multiply_into_copies(driver, gemm, copies, scratch));
  return copies;
}

}  // namespace lazuli::gpu
