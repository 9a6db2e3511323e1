#include "lazuli/backends/gpu/library_convolution.h"

#include "lazuli/backends/gpu/codegen/kernel_text.h"

namespace lazuli::gpu {
namespace {

/// The domain of a convolution with two spatial axes.
enum ImageAxis : uint8_t { kImage, kRow, kColumn, kKernelRow, kKernelColumn, kGroup, kInputChannel, kOutputChannel };

constexpr const char* kCopyFilter = R"(
const idx point = group * GROUP_SIZE + thread;
if (point < $POINTS) {
  $COORDINATES
  GLOBAL float* const copy = $COPY + point;
  $MOVE
})";

struct ConvolutionViews {
  explicit ConvolutionViews(const lz_kernel& kernel)
      : x(kernel.kind == LZ_CONVOLUTION_BACKWARD_DATA ? kernel.outputs[0] : kernel.inputs[0]),
        w(kernel.kind == LZ_CONVOLUTION_BACKWARD_FILTER ? kernel.outputs[0] : kernel.inputs[1]),
        y(kernel.kind == LZ_CONVOLUTION ? kernel.outputs[0]
                                        : kernel.inputs[kernel.kind == LZ_CONVOLUTION_BACKWARD_DATA ? 0 : 1]) {}

  const lz_view& x;
  const lz_view& w;
  const lz_view& y;
};

int64_t count_filter_elements(const lz_convolution& geometry) {
  return geometry.axes[0].kernel_size * geometry.axes[1].kernel_size * geometry.input_channels *
         geometry.output_channels;
}

/// The pass that copies the filter to `copy`, or its gradient from there.
Pass filter_copying_pass(const lz_kernel& kernel, Context& context, const std::string& copy) {
  const bool is_gradient = kernel.kind == LZ_CONVOLUTION_BACKWARD_FILTER;
  const lz_view& filter = ConvolutionViews(kernel).w;
  LoopNest nest = LoopNest(kernel).over_whole_tensor(/*view=*/0);
  nest.extents.clear();
  nest.views = {filter};
  nest.input_count = is_gradient ? 0 : 1;
  for (const ImageAxis axis : {kOutputChannel, kKernelRow, kKernelColumn, kInputChannel}) {
    nest.views[0].strides[nest.rank()] = filter.strides[axis];
    nest.extents.push_back(kernel.extents[axis]);
  }

  const KernelText text(nest, context);
  const Count points = nest.count(nest.all_axes());
  const std::string body = fill(kCopyFilter, {{"$POINTS", points.text()},
                                              {"$COORDINATES", text.coordinates(nest.all_axes(), "point")},
                                              {"$COPY", copy},
                                              {"$MOVE", is_gradient ? text.store(0, "copy") : text.load(0, "copy")}});
  return {text.with_pointers(body), Count{divide_up(points.factor, context.geometry.group_size)},
          sum_of({text.bytes(), text.bytes()})};
}

}  // namespace

bool suits_library(const lz_kernel& kernel, int64_t min_weights) {
  const lz_convolution* const geometry = kernel.convolution;
  if (geometry == nullptr || geometry->spatial_rank != 2 || geometry->groups != 1 || kernel.inputs[0].dtype != LZ_F32)
    return false;
  const auto [x, w, y] = ConvolutionViews(kernel);
  const auto [rows, columns] = std::pair(geometry->axes[0], geometry->axes[1]);

  const int64_t x_row = columns.input_size * geometry->input_channels;
  const int64_t y_row = columns.output_size * geometry->output_channels;
  const bool is_x_dense = x.strides[kInputChannel] == 1 && lz_input_step(geometry, &x, 1) == geometry->input_channels &&
                          lz_input_step(geometry, &x, 0) == x_row && x.strides[kImage] == rows.input_size * x_row &&
                          lz_input_origin(geometry, &x) == 0;
  const bool is_y_dense = y.strides[kOutputChannel] == 1 && y.strides[kColumn] == geometry->output_channels &&
                          y.strides[kRow] == y_row && y.strides[kImage] == rows.output_size * y_row && y.offset == 0;

  // The library derives the size of y, where a kernel may also be given a part of that.
  const auto has_whole_output = [](const lz_spatial_axis& axis) {
    const int64_t window = (axis.kernel_size - 1) * axis.dilation + 1;
    return axis.output_size == (axis.input_size + 2 * axis.padding - window) / axis.stride + 1;
  };
  return is_x_dense && is_y_dense && has_whole_output(rows) && has_whole_output(columns) &&
         count_filter_elements(*geometry) >= min_weights;
}

Routine library_convolution_routine(const lz_kernel& kernel, Context& context) {
  const auto [x, w, y] = ConvolutionViews(kernel);
  const Assumptions& assumptions = context.assumptions;
  const bool is_aligned = !assumptions.unaligned.contains(x.tensor) && !assumptions.unaligned.contains(y.tensor);
  if (!assumptions.for_library.contains(&kernel) || assumptions.has_wide_indices || !is_aligned) return {};
  context.vector_tensors.insert({x.tensor, y.tensor});

  const std::string copy = context.add_array("float", sizeof(float), Count{count_filter_elements(*kernel.convolution)});
  const LoopNest nest(kernel);
  Pass call = {.body = copy, .groups = Count(), .bytes = bytes_moved_by({&nest, 1}), .calls_library = true};
  Pass copying = filter_copying_pass(kernel, context, copy);
  if (kernel.kind != LZ_CONVOLUTION_BACKWARD_FILTER) {
    call.round = 1;
    return {copying, call};
  }
  copying.round = 1;
  copying.may_lag = true;
  return {call, copying};
}

Convolution convolution_of(const lz_kernel& kernel, const lz_launch& launch, lz_address filter) {
  const auto [x, w, y] = ConvolutionViews(kernel);
  const bool accumulates = kernel.outputs[0].accumulate != 0 && kernel.kind != LZ_CONVOLUTION_BACKWARD_FILTER;
  return {kernel.kind,
          *kernel.convolution,
          lz_extent(&kernel, kImage, launch.batch),
          launch.tensors[x.tensor],
          filter,
          launch.tensors[y.tensor],
          accumulates};
}

absl::Status convolve_with_library(Driver& driver, const lz_kernel& kernel, const lz_launch& launch,
                                   lz_address filter) {
  const Convolution convolution = convolution_of(kernel, launch, filter);
  if (convolution.images > 0) return driver.convolve(convolution);
  if (kernel.kind != LZ_CONVOLUTION_BACKWARD_FILTER) return absl::OkStatus();
  return driver.clear(filter, count_filter_elements(*kernel.convolution) * int64_t{sizeof(float)});
}

}  // namespace lazuli::gpu
