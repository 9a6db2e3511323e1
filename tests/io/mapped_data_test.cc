// Data files that are large enough to be mapped.
#include <fstream>

#include "lazuli/base/file_bytes.h"
#include "lazuli/io/input_files.h"
#include "lazuli/tests/support/data_bytes.h"

namespace lazuli::testing {
namespace {

constexpr int64_t kMappedBytes = FileBytes::kMinMappedBytes;

struct MappedData : Folder {
  /// An npy file of one vector, which has `head` at its start, `tail` at its end, and zeros between them.
  std::filesystem::path write_vector(const char* descr, int64_t element_bytes, const std::string& head,
                                     const std::string& tail) const {
    const std::string shape = absl::StrFormat("(%d,)", kMappedBytes / element_bytes);
    std::filesystem::path file = write("x.npy", npy(descr, shape.c_str(), head));
    std::filesystem::resize_file(file, std::filesystem::file_size(file) + kMappedBytes - head.size() - tail.size());
    std::ofstream(file, std::ios::app) << tail;
    return file;
  }
};

bool is_in_mapped_file(const Array& array) { return FileBytes::mapped_behind(array.owner()) != nullptr; }

TEST_CASE_FIXTURE(MappedData, "releasing the pages of a mapping loses nothing") {
  constexpr int64_t kBytes = 1 << 18;
  platform::File file;
  REQUIRE(!file.open(write("bytes", std::string(kBytes, 7)), platform::File::Mode::kRead));
  platform::Mapping read_only;
  REQUIRE(!read_only.map(file, kBytes, FileBytes::Access::kReadOnly));

  platform::release_mapped_pages(read_only.bytes().subspan(1));
  CHECK(std::ranges::count(read_only.bytes(), std::byte{7}) == kBytes);
}

TEST_CASE_FIXTURE(MappedData, "stored arrays lie in their file, and writing to them leaves it as it is") {
  const Array large = must(Array::zeros(DType::kF32, {kMappedBytes / 4}));
  large.set(7, 3);
  must(save_arrays(path() / "d.safetensors", {{"x", large}}));

  const Array x = must(load_stored_arrays(path() / "d.safetensors")).at("x");
  CHECK(is_in_mapped_file(x));
  x.values()[7] = 4;
  CHECK(must(load_stored_arrays(path() / "d.safetensors")).at("x").at(7) == 3);
  CHECK(!is_in_mapped_file(must(load_arrays(path() / "d.safetensors")).at("x")));

  std::filesystem::remove(path() / "d.safetensors");
  CHECK(x.at(7) == 4);
  CHECK(x.at(kMappedBytes / 4 - 1) == 0);
}

TEST_CASE_FIXTURE(MappedData, "what an array cannot use in place is converted") {
  const Array swapped =
      must(load_stored_npy(write_vector("'>f8'", 8, bytes_of<double>({1.5}, true), bytes_of<double>({-2}, true))));
  CHECK(swapped.values<double>().front() == 1.5);
  CHECK(swapped.values<double>().back() == -2);
  swapped.set(1, 5);
  CHECK(swapped.at(1) == 5);

  // One of two neighbouring addresses is odd.
  const std::string three = bytes_of<float>({1, 2, 3});
  const std::string header = absl::StrFormat(
      R"({"a":{"dtype":"F32","shape":[3],"data_offsets":[0,12]},"b":{"dtype":"BOOL","shape":[1],"data_offsets":[12,13]},)"
      R"("c":{"dtype":"F32","shape":[3],"data_offsets":[13,25]},"d":{"dtype":"U8","shape":[%d],"data_offsets":[25,%d]}})",
      kMappedBytes, kMappedBytes + 25);
  const std::filesystem::path file = write("d.safetensors", safetensors(header, three + "\7" + three));
  std::filesystem::resize_file(file, std::filesystem::file_size(file) + kMappedBytes);
  const Arrays arrays = must(load_stored_arrays(file));
  for (const char* name : {"a", "c"}) {
    CHECK(reinterpret_cast<uintptr_t>(arrays.at(name).bytes().data()) % sizeof(float) == 0);
    check_values(arrays.at(name), {1, 2, 3});
  }
  CHECK(arrays.at("b").bytes()[0] == std::byte{1});
}

TEST_CASE_FIXTURE(MappedData, "a value of a mapped input that does not convert is found when the file is opened") {
  check_error(open_npy_input(write_vector("'<i8'", 8, "", bytes_of<int64_t>({1LL << 40})), {DType::kI32, {kBatch}}),
              {"x.npy", "row 2097151 holds 1099511627776"});
  check_error(
      open_npy_input(write_vector("'<f8'", 8, bytes_of<double>({kInf, kNan, 1e39}), ""), {DType::kF32, {kBatch}}),
      {"row 2 holds 1e+39"});
}

TEST_CASE_FIXTURE(MappedData, "batches go on after their file is replaced, and stop if it is written to") {
  const std::vector<NamedType> inputs = {{"x", {DType::kF32, {kBatch}}}};
  const auto open = [&] {
    const auto file = write_vector("'<f8'", 8, bytes_of<double>({1, 2, 3, 4}), "");
    const Arrays data = {{"x", must(open_npy_input(file, inputs[0].type))}};
    auto batches = must(Batches::open(data, inputs, {.batch = 2, .shuffle = false}));
    CHECK(same_bits(must(batches->next()).inputs, {{"x", floats({2}, {1, 2})}}));
    return batches;
  };

  const auto replaced = open();
  std::filesystem::rename(write("new.npy", "other"), path() / "x.npy");
  check_values(must(replaced->next()).inputs.at("x"), {3, 4});

  const auto cut = open();
  std::filesystem::resize_file(path() / "x.npy", 0);
  check_error(cut->next(), {"x.npy", "written to while it was in use"});

  const auto rewritten = open();
  const auto later = std::filesystem::last_write_time(path() / "x.npy") + std::chrono::seconds(1);
  std::filesystem::last_write_time(path() / "x.npy", later);
  check_error(rewritten->next(), {"written to"});
}

}  // namespace
}  // namespace lazuli::testing
