#include <stdexcept>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("an array checks its size, and its rows share its values") {
  check_error(Array::from({2, 2}, std::vector<float>{1, 2, 3}), {"3 values", "f32[2, 2]"});
  check_error(Array::zeros(DType::kF32, {kBatch, 2}), {"[batch, 2]"});
  const Array array = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  must(array.rows(1, 3)).values()[0] = 9;
  check_values(array, {1, 2, 9, 4, 5, 6});
  check_error(array.rows(2, 4), {"no rows 2 to 4"});
}

TEST_CASE("an array refuses the wrong type, a missing element, and a value that it cannot hold") {
  const Array array = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  CHECK_THROWS_WITH_AS(array.values<int32_t>(), "Array::values: the array is f32[3, 2], not i32",
                       std::invalid_argument);
  CHECK_THROWS_AS(converted(array, DType::kF64).values(), std::invalid_argument);
  CHECK(array.at(5) == 6);
  CHECK_THROWS_WITH_AS(array.at(6), "the array f32[3, 2] has no element 6", std::out_of_range);
  CHECK_THROWS_AS(array.set(-1, 0), std::out_of_range);

  const Array indices = ints({1}, {7});
  CHECK_THROWS_AS(indices.set(0, 3e9), std::out_of_range);
  CHECK_THROWS_AS(indices.set(0, kNan), std::out_of_range);
  check_values(indices, {7});
}

TEST_CASE("a shape counts negative axes from the end, and refuses those that it lacks") {
  const Shape shape = {4, 5, 6};
  CHECK(shape[-1] == 6);
  CHECK(shape[-3] == 4);
  CHECK_THROWS_WITH_AS(shape[3], "the shape [4, 5, 6] has no axis 3", std::out_of_range);
  CHECK_THROWS_AS(shape[-4], std::out_of_range);

  // Code that reads the shape of a failed tensor still gets to the first error.
  Graph graph;
  const TensorRef failed = matmul(graph.input("a", {2, 3}), graph.input("b", {2, 3}));
  affine("layer", failed, failed.shape()[1]);
  check_error(graph.status(), {"the inner sizes differ"});
}

TEST_CASE("a buffer takes its batch size from its values") {
  for_each_setup([](const Setup& setup) {
    const Buffer buffer = must(Buffer::from(setup.device, {kBatch, 2}, std::vector<int32_t>{1, 2, 3, 4, 5, 6}));
    CHECK(buffer.batch() == 3);
    must(buffer.write(ints({3, 2}, {6, 5, 4, 3, 2, 1})));
    check_values(must(buffer.read()), {6, 5, 4, 3, 2, 1});
    check_error(buffer.write(ints({2, 2}, {1, 2, 3, 4})), {"expected i32[3, 2]", "i32[2, 2]"});
    check_error(Buffer::from(setup.device, {kBatch, 2}, std::vector<float>{1, 2, 3}), {"[batch, 2]", "3 f32 values"});
  });
}

TEST_CASE("a size that does not fit in memory is an error") {
  const Device device = on_any().device;
  for (const int64_t batch : {int64_t{1} << 29, INT64_MAX}) {
    const absl::Status status = Buffer::zeros(device, {DType::kF32, {kBatch, 1024}}, batch).status();
    CHECK(absl::IsResourceExhausted(status));
    check_error(status, {"does not fit in memory"});
  }
}

}  // namespace
}  // namespace lazuli::testing
