// DeviceOperations run directly on buffers, and their checks.
#include <cmath>
#include <memory>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TensorType f32(const Shape& shape) { return {DType::kF32, shape}; }
TensorType i32(const Shape& shape) { return {DType::kI32, shape}; }

struct Signature {
  std::shared_ptr<DeviceOperation> operation;
  std::string printed;
  /// The inputs, then the output.
  std::vector<TensorType> types;
};

template <typename T, typename... Args>
std::shared_ptr<DeviceOperation> make(const Args&... args) {
  return std::make_shared<T>(args...);
}

std::vector<Signature> signatures() {
  const TensorType wide = f32({kBatch, 4});
  const TensorType half = f32({kBatch, 2});
  const TensorType rows = f32({kBatch});
  const TensorType index = i32({kBatch});
  const TensorType slots = i32({kBatch, 2});
  const UnaryFunction clamping = {UnaryKind::kClamp, -0.5, 0.5};
  using Axes = std::vector<int64_t>;
  return {
      {make<Unary>(clamping), "Unary(clamp, min=-0.5, max=0.5)", {wide, wide}},
      {make<UnaryBackward>(UnaryFunction{UnaryKind::kTanh}), "UnaryBackward(tanh)", {wide, wide, wide, wide}},
      {make<Binary>(BinaryKind::kMul), "Binary(mul)", {wide, wide, wide}},
      {make<AbsPowerError>(2.6), "AbsPowerError(power=2.6)", {wide, wide, wide}},
      {make<AbsPowerErrorBackward>(2.0), "AbsPowerErrorBackward(power=2)", {wide, wide, wide, wide}},
      {make<CrossEntropy>(), "CrossEntropy", {wide, wide, wide}},
      {make<CrossEntropyBackward>(1), "CrossEntropyBackward(input=1)", {wide, wide, wide, wide}},
      {make<Softmax>(), "Softmax(axis=-1)", {wide, wide}},
      {make<SoftmaxBackward>(0), "SoftmaxBackward(axis=0)", {wide, wide, wide}},
      {make<LogSoftmax>(1), "LogSoftmax(axis=1)", {wide, wide}},
      {make<LogSoftmaxBackward>(), "LogSoftmaxBackward(axis=-1)", {wide, wide, wide}},
      {make<SoftmaxCrossEntropy>(), "SoftmaxCrossEntropy", {wide, index, rows}},
      {make<SoftmaxCrossEntropyBackward>(), "SoftmaxCrossEntropyBackward(input=0)", {wide, wide, rows, wide}},
      {make<Select>(2), "Select(buckets=2)", {wide, index, half}},
      {make<SelectBackprop>(2), "SelectBackprop(buckets=2)", {half, index, wide}},
      {make<SelectBackprop>(2, false), "SelectBackprop(buckets=2, unbatched)", {half, index, f32({4})}},
      {make<Take>(0.5), "Take(fill=0.5)", {wide, slots, half}},
      {make<TakeBackward>(4), "TakeBackward(size=4)", {half, slots, wide}},
      {make<PairwiseMul>(), "PairwiseMul", {wide, half}},
      {make<PairwiseMulBackward>(1), "PairwiseMulBackward(offset=1)", {wide, wide, wide}},
      {make<Matmul>(), "Matmul", {wide, f32({4, 2}), half}},
      {make<MatmulBackward>(1), "MatmulBackward(input=1)", {wide, f32({4, 16}), f32({kBatch, 16}), f32({4, 16})}},
      {make<SparseMatmul>(), "SparseMatmul", {slots, f32({3, 4}), half, wide}},
      {make<SparseMatmulBackward>(3), "SparseMatmulBackward(rows=3)", {slots, wide, f32({3, 4})}},
      {make<SampledMatmul>(), "SampledMatmul", {slots, f32({3, 4}), wide, half}},
      {make<Concat>(1), "Concat(axis=1)", {half, half, wide}},
      {make<Slice>(1, 1, 3), "Slice(axis=1, start=1, stop=3)", {wide, half}},
      {make<SliceBackward>(1, 1, 4), "SliceBackward(axis=1, start=1, size=4)", {half, wide}},
      {make<Repeat>(1, 2), "Repeat(axis=1, times=2)", {half, wide}},
      {make<Reshape>(Shape{kBatch, 2, 2}), "Reshape([batch, 2, 2])", {wide, f32({kBatch, 2, 2})}},
      {make<Transpose>(Axes{0, 2, 1}), "Transpose(axes=[0, 2, 1])", {f32({kBatch, 2, 3}), f32({kBatch, 3, 2})}},
      {make<Reduce>(ReduceKind::kMax, Axes{1}), "Reduce(max, axes=[1])", {wide, rows}},
      {make<Reduce>(ReduceKind::kMean, Axes{1}), "Reduce(mean, axes=[1])", {wide, rows}},
  };
}

std::vector<Buffer> buffers_for(const Device& device, const std::vector<TensorType>& types, int longer = -1) {
  std::vector<Buffer> buffers;
  for (const TensorType& type : types) {
    const int index = static_cast<int>(buffers.size());
    const Shape shape = type.shape.at_batch(index == longer ? 6 : 5);
    const Array values =
        type.dtype == DType::kI32 ? random_indices(shape, index, 2) : random_floats(shape, index, 0.1, 1);
    buffers.push_back(must(Buffer::from(device, type.shape, values)));
  }
  return buffers;
}

absl::Status run_on(const DeviceOperation& operation, const std::vector<Buffer>& buffers,
                    Write write = Write::kOverwrite) {
  return run(operation, {buffers.begin(), buffers.end() - 1}, buffers.back(), write);
}

TEST_CASE("each operation prints its name, and tells mismatched batch sizes from a wrong format") {
  const Device device = on_any().device;
  for (const Signature& signature : signatures()) {
    const DeviceOperation& operation = *signature.operation;
    CAPTURE(signature.printed);
    CHECK(operation.to_string() == signature.printed);
    must(run_on(operation, buffers_for(device, signature.types)));

    for (int operand = 0; operand < std::ssize(signature.types); ++operand) {
      CAPTURE(operand);
      if (signature.types[operand].shape.batched()) {
        const absl::Status status = run_on(operation, buffers_for(device, signature.types, operand));
        CHECK(absl::IsFailedPrecondition(status));
        check_error(status, {operation.name() + ": mismatched batch sizes", "has 5", "has 6"});
      }
      std::vector<TensorType> retyped = signature.types;
      retyped[operand].dtype = retyped[operand].dtype == DType::kF32 ? DType::kI32 : DType::kF32;
      std::vector<TensorType> reshaped = signature.types;
      Sizes sizes = reshaped[operand].shape.sizes();
      sizes.insert(sizes.end(), {7, 11});
      reshaped[operand].shape = Shape(sizes);
      for (const std::vector<TensorType>& types : {retyped, reshaped}) {
        const absl::Status status = run_on(operation, buffers_for(device, types));
        CHECK(absl::IsInvalidArgument(status));
        check_error(status, {operation.name() + ": wrong format"});
      }
    }
    check_error(run(operation, {}, buffers_for(device, signature.types).back()), {"wrong format", "input"});
  }
}

TEST_CASE("each operation can overwrite or accumulate") {
  for (const Signature& signature : signatures()) {
    CAPTURE(signature.printed);
    const std::vector<Buffer> fresh = buffers_for(on_reference().device, signature.types);
    std::vector<double> expected = values_of(must(fresh.back().read()));
    must(run_on(*signature.operation, fresh));
    const std::vector<double> result = values_of(must(fresh.back().read()));
    for (size_t i = 0; i < result.size(); ++i) expected[i] += result[i];

    for (const Setup& setup : {on_reference(), on_any()}) {
      const std::vector<Buffer> buffers = buffers_for(setup.device, signature.types);
      must(run_on(*signature.operation, buffers, Write::kAccumulate));
      check_values(must(buffers.back().read()), expected);
      must(run_on(*signature.operation, buffers));
      check_values(must(buffers.back().read()), result);
    }
  }
}

TEST_CASE("PairwiseMulBackward reads at an offset, which it checks") {
  const Device device = on_any().device;
  const Buffer x = must(Buffer::from(device, {kBatch, 4}, std::vector<float>{1, 2, 3, 4}));
  const Buffer wide = must(Buffer::from(device, {kBatch, 5}, std::vector<float>{kNan, kNan, kNan, 10, 100}));
  const Buffer out = must(Buffer::zeros(device, x.type(), 1));
  must(run(PairwiseMulBackward(3), {x, wide}, out));
  check_values(must(out.read()), {30, 400, 10, 200});
  for (const int64_t offset : {int64_t{4}, int64_t{-1}, INT64_MAX}) {
    check_error(run(PairwiseMulBackward(offset), {x, wide}, out),
                {"wrong format", "offset " + std::to_string(offset), "[batch, 5]"});
  }
}

TEST_CASE("an unbatched tensor is not a batch of one") {
  const Device device = on_any().device;
  const Buffer batched = must(Buffer::zeros(device, f32({kBatch, 2}), 1));
  const Buffer unbatched = must(Buffer::zeros(device, f32({1, 2})));
  CHECK(absl::IsFailedPrecondition(run(Softmax(), {batched}, unbatched)));
  CHECK(absl::IsFailedPrecondition(
      run(SoftmaxBackward(), {batched, unbatched}, must(Buffer::zeros(device, batched.type(), 1)))));
}

TEST_CASE("bad settings, indices and buffers are errors") {
  const Device device = on_any().device;
  const std::vector<Buffer> three = buffers_for(device, std::vector(3, f32({kBatch, 4})));
  check_error(run_on(AbsPowerError(0), three), {"AbsPowerError", "power must be positive"});
  check_error(run_on(SoftmaxBackward(2), three), {"axis 2", "rank 2"});
  check_error(run(Softmax(), {three[0]}, three[0]), {"input 0 is also the output"});
  check_error(run(Softmax(), {must(Buffer::zeros(on_reference().device, three[0].type(), 5))}, three[0]),
              {"another device"});

  const Buffer index = must(Buffer::from(device, {kBatch}, std::vector<int32_t>{0, 0, 1, 2, 0}));
  const Buffer out = must(Buffer::zeros(device, f32({kBatch, 2}), 5));
  check_error(run(Select(2), {three[0], index}, out), {"Select: input 1, row 3: index 2 is out of range"});
  check_error(run(Select(3), {three[0], index}, out), {"wrong format", "3 * m", "[batch, 4]"});
  check_error(run(Select(0), {three[0], index}, out), {"buckets must be"});
}

}  // namespace
}  // namespace lazuli::testing
