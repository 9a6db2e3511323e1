#include "lazuli/export_c/winograd.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/export_c/loop_kernels.h"
#include "lazuli/export_c/tiled_matmul.h"

namespace lazuli::export_c {
namespace {

enum ConvolutionAxis : uint8_t { kImage, kRow, kColumn, kKernelRow, kKernelColumn, kGroup, kInput, kOutput };

constexpr int64_t kPositionsOfPatch = 16;
/// No sum of products of such numbers overflows.
constexpr float kModerate = 0x1p50F;

int64_t count_patches(const Kernel& kernel, ConvolutionAxis axis) { return (kernel.extents[axis] + 1) / 2; }

/// G w Gᵀ for each pair of channels, as [positions, panels, inputs, 16].
absl::StatusOr<Array> transform_filter(const Kernel& kernel, const Array& filter) {
  constexpr std::array<std::array<double, 3>, 4> kG = {{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
  const View& w = kernel.inputs[1];
  const int64_t inputs = kernel.extents[kInput];
  const int64_t matrix = inputs * round_up(kernel.extents[kOutput], kPanel);
  LZ_ASSIGN_OR_RETURN(Array packed, Array::zeros(DType::kF32, {kPositionsOfPatch, matrix}));
  const std::span<float> to = packed.values();

  for (int64_t input = 0; input < inputs; ++input) {
    for (int64_t output = 0; output < kernel.extents[kOutput]; ++output) {
      const float* const taps = &filter.values()[w.offset + input * w.strides[kInput] + output * w.strides[kOutput]];
      for (int64_t position = 0; position < kPositionsOfPatch; ++position) {
        double sum = 0;
        for (int64_t i = 0; i < 3; ++i) {
          for (int64_t j = 0; j < 3; ++j)
            sum += kG[position / 4][i] * kG[position % 4][j] *
                   taps[i * w.strides[kKernelRow] + j * w.strides[kKernelColumn]];
        }
        to[position * matrix + (output / kPanel * inputs + input) * kPanel + output % kPanel] = static_cast<float>(sum);
      }
    }
  }
  return packed;
}

/// Opens a block that runs if every element of the input is of moderate size.
void open_if_moderate(KernelFunction& function) {
  const View& x = function.kernel().inputs[0];
  const Sizes& extents = function.kernel().extents;
  Code& code = function.code;
  const size_t depth = code.depth();
  code.line("int is_moderate = 1;");
  for (const int axis : {kImage, kRow, kColumn, kInput})
    code.open_loop(KernelFunction::coordinate(axis), extents[axis] + (axis == kRow || axis == kColumn ? 2 : 0));
  code.line("is_moderate &= fabsf(", function.pointer(x), "[", function.position(x, {kImage, kRow, kColumn, kInput}),
            "]) < ", c_constant(kModerate, DType::kF32), ";");
  code.close_to(depth);
  code.open("if (is_moderate)");
}

void write_patches(KernelFunction& function) {
  // Each is a multiple of every TILE_ROWS. A block of patches is transformed, multiplied, and transformed back.
  constexpr int64_t kRowsOfTiles = 6;
  constexpr int64_t kMaxBlock = 60;
  const Kernel& kernel = function.kernel();
  const View& x = kernel.inputs[0];
  const int64_t inputs = kernel.extents[kInput];
  const int64_t padded_outputs = round_up(kernel.extents[kOutput], kPanel);
  const int64_t across = count_patches(kernel, kColumn);
  const int64_t patches = count_patches(kernel, kRow) * across;
  const int64_t blocks = round_up(patches, kMaxBlock) / kMaxBlock;
  const int64_t block = round_up(round_up(patches, blocks) / blocks, kRowsOfTiles);
  function.add_work_memory("transformed", DType::kF32, kPositionsOfPatch * block * inputs);
  function.add_work_memory("sums", DType::kF32, kPositionsOfPatch * block * padded_outputs);
  function.add_work_memory("results", DType::kF32, 4 * padded_outputs);

  Code& code = function.code;
  code.open_loop(KernelFunction::coordinate(kImage), kernel.extents[kImage]);
  code.open("for (ptrdiff_t first = 0; first < ", patches, "; first += ", block, ")");
  code.line("const ptrdiff_t count = ", patches, " - first < ", block, " ? ", patches, " - first : ", block, ";");
  code.line("const ptrdiff_t rows = (count + TILE_ROWS - 1) / TILE_ROWS * TILE_ROWS;");
  const auto open_patches = [&](const char* end) {
    code.open_loop("j", end);
    code.line("const ptrdiff_t patch = first + (j < count ? j : 0), top = patch / ", across, " * 2, left = patch % ",
              across, " * 2;");
  };

  open_patches("rows");
  code.line("winograd_input(", function.pointer(x), " + (", function.position(x, {kImage}), " + top * ",
            x.strides[kRow], " + left * ", x.strides[kColumn], "), ", x.strides[kRow], ", top + 1 < ",
            kernel.extents[kRow], ", ", x.strides[kColumn], ", left + 1 < ", kernel.extents[kColumn], ", ", inputs,
            ", transformed + j * ", inputs, ", ", block * inputs, ");");
  code.close();
  code.line("winograd_multiply(rows, ", block, ", ", inputs, ", ", kernel.extents[kOutput],
            ", transformed, packed, sums);");

  open_patches("count");
  code.line("winograd_output(sums + j * ", padded_outputs, ", ", block * padded_outputs, ", VECTORS(",
            kernel.extents[kOutput], ") * LANES, results);");
  code.open_loop("pixel", 4);
  function.set_coordinate(kRow, "top + pixel / 2");
  function.set_coordinate(kColumn, "left + pixel % 2");
  code.line("if (", KernelFunction::coordinate(kRow), " == ", kernel.extents[kRow], " || ",
            KernelFunction::coordinate(kColumn), " == ", kernel.extents[kColumn], ") continue;");
  function.open_loops({kOutput});
  code.line("const float product MAYBE_UNUSED = results[pixel * VECTORS(", kernel.extents[kOutput], ") * LANES + ",
            KernelFunction::coordinate(kOutput), "];");
  function.store_results();
}

}  // namespace

bool suits_winograd(const Kernel& kernel) {
  // With fewer channels or patches the transforms are not repaid, and with more the filter would be too large.
  constexpr int64_t kMinChannels = 16;
  constexpr int64_t kMinPatches = 12;
  constexpr int64_t kMaxPairsOfChannels = int64_t{256} * 256;
  if (kernel.kind != KernelKind::kConvolution) return false;
  const lz_convolution& geometry = *kernel.convolution;
  const auto is_plain = [](const lz_spatial_axis& axis) {
    return axis.kernel_size == 3 && axis.stride == 1 && axis.dilation == 1 && axis.padding == 0 &&
           axis.output_size + 2 <= axis.input_size;
  };
  return geometry.spatial_rank == 2 && geometry.groups == 1 && is_plain(geometry.axes[0]) &&
         is_plain(geometry.axes[1]) && kernel.inputs[0].dtype == DType::kF32 && kernel.inputs[1].dtype == DType::kF32 &&
         kernel.inputs[0].strides[kInput] == 1 &&
         std::min(geometry.input_channels, geometry.output_channels) >= kMinChannels &&
         geometry.input_channels * geometry.output_channels <= kMaxPairsOfChannels &&
         count_patches(kernel, kRow) * count_patches(kernel, kColumn) >= kMinPatches;
}

absl::StatusOr<bool> try_winograd(KernelFunction& function) {
  const View& w = function.kernel().inputs[1];
  const Location& filter = function.location_of(w);
  if (!filter.weight || !std::ranges::all_of(filter.weight->values(), [](float x) { return std::abs(x) < kModerate; }))
    return false;

  LZ_ASSIGN_OR_RETURN(const Array packed, transform_filter(function.kernel(), *filter.weight));
  const std::string key = absl::StrCat(filter.key, " transformed ", function.position(w), " for ",
                                       function.kernel().extents[kInput], " by ", function.kernel().extents[kOutput]);
  function.add_weights("packed", DType::kF32, function.weights().place(key, packed));

  const size_t depth = function.code.depth();
  open_if_moderate(function);
  write_patches(function);
  function.code.close_to(depth + 1);
  function.code.line("return;");
  function.code.close();
  write_reduction(function);
  return true;
}

}  // namespace lazuli::export_c
