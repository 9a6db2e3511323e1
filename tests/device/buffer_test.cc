#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("an array checks its size, and its rows share its values") {
  check_error(Array::from({2, 2}, std::vector<float>{1, 2, 3}), {"3 values", "f32[2, 2]"});
  check_error(Array::zeros(DType::kF32, {kBatch, 2}), {"[batch, 2]"});
  const Array array = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  CHECK(array.values<int32_t>().empty());
  must(array.rows(1, 3)).values()[0] = 9;
  check_values(array, {1, 2, 9, 4, 5, 6});
  check_error(array.rows(2, 4), {"no rows 2 to 4"});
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
