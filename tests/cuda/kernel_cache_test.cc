// The cache of compiled kernels, which the CUDA and OpenCL back ends share.
#include <absl/strings/str_format.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <fstream>

#include "lazuli/tests/cuda/on_fake.h"

namespace lazuli::testing {
namespace {

namespace fs = std::filesystem;

struct WithCache : OnFake {
  /// Runs one graph on a device of its own.
  int64_t compilations_for(const fs::path& folder) {
    cuda.compilations = 0;
    const Setup setup = {must(open_device("cuda", {.cache_folder = folder}))};
    check_values(must(setup.evaluate(doubling_graph(), {{"x", filled({1}, 3)}})).at("y"), {6});
    return cuda.compilations;
  }

  /// A file with holes, which takes no room on the disk.
  fs::path plant(const std::string& name, uintmax_t bytes, int hours_old) const {
    fs::path path = cache.write(name, "");
    fs::resize_file(path, bytes);
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(hours_old));
    return path;
  }

  int64_t count_files() const { return std::distance(fs::directory_iterator(cache.path()), {}); }
};

std::string cache_name(int number, const char* ending) { return absl::StrFormat("%032x%s", number, ending); }

TEST_CASE_FIXTURE(OnFake, "a new size compiles nothing, unless a row needs another number of threads") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, Dim("length"), 6});
  const TensorRef scores = softmax(matmul(x, transpose(x, {0, 2, 1})));
  graph.add_output("y", mean(matmul(scores, x), {1}) + cast(sum(arange(graph, Dim("length")), {0}), DType::kF32));
  Program program = must(Program::compile(graph, open()));

  const auto compilations_at = [&](int64_t length) {
    const Arrays data = {{"x", random_floats({2, length, 6}, length)}};
    cuda.compilations = 0;
    must(program.bind(data));
    must(program.run());
    check_values(must(program.read("y")), values_of(must(on_reference().evaluate(graph, data)).at("y")), 1e-5);
    return cuda.compilations;
  };
  CHECK(compilations_at(33) == 1);
  for (const int64_t length : {34, 41, 50, 63, 17, 31}) CHECK(compilations_at(length) == 0);
}

TEST_CASE_FIXTURE(WithCache, "kernels are compiled once, unless the cache is damaged or unwritable") {
  CHECK(compilations_for(cache.path()) == 1);
  CHECK(compilations_for(cache.path()) == 0);

  const fs::path entry = *fs::directory_iterator(cache.path());
  const std::string whole = contents_of(entry);
  std::string altered = whole;
  altered.replace(position_of("0x40000000", altered), 10, "0x41000000");
  for (const std::string& damaged : {std::string(), whole.substr(0, whole.size() / 2), altered}) {
    std::ofstream(entry) << damaged;
    CHECK(compilations_for(cache.path()) == 1);
    CHECK(compilations_for(cache.path()) == 0);
  }
  for (const fs::path& folder : {entry / "below a file", fs::path()}) {
    CHECK(compilations_for(folder) == 1);
    CHECK(compilations_for(folder) == 1);
  }
}

TEST_CASE_FIXTURE(WithCache, "the cache keeps 256 MiB, and the least recently used entry goes first") {
  CHECK(compilations_for(cache.path()) == 1);
  const fs::path first_written = *fs::directory_iterator(cache.path());
  fs::last_write_time(first_written, fs::file_time_type::clock::now() - std::chrono::hours(9));
  CHECK(compilations_for(cache.path()) == 0);  // That is a use.

  const fs::path oldest = plant(cache_name(1, ".opencl"), 100 << 20, 3);
  const fs::path older = plant(cache_name(2, ".cuda"), 100 << 20, 2);
  const fs::path old = plant(cache_name(3, ".cuda"), 100 << 20, 1);
  CHECK(compilations_for(cache.path()) == 0);
  CHECK_FALSE(fs::exists(oldest));
  CHECK(fs::exists(older));
  CHECK(fs::exists(old));
}

TEST_CASE_FIXTURE(WithCache, "a new entry makes room for itself") {
  const fs::path filler = plant(cache_name(1, ".cuda"), 256 << 20, 1);
  const Device device = open();
  CHECK(fs::exists(filler));
  Setup{device}.compile(doubling_graph());
  CHECK_FALSE(fs::exists(filler));
  CHECK(count_files() == 1);
}

TEST_CASE_FIXTURE(WithCache, "the cache keeps 4,096 entries") {
  for (int number = 0; number < 4200; ++number) plant(cache_name(number, ".cuda"), 1, 1);
  open();
  CHECK(count_files() == 4096);
}

TEST_CASE_FIXTURE(WithCache, "a killed writer's temporary file is swept, and no other file") {
  const fs::path abandoned = plant(cache_name(1, ".cuda.Ab3xYz"), 10, 0);
  const fs::path in_progress = plant(cache_name(2, ".opencl.Ab3xYz"), 10, 0);
  const int writer = ::open(in_progress.c_str(), O_RDWR);
  REQUIRE(flock(writer, LOCK_EX) == 0);
  for (const std::string& name :
       {std::string("kernels.cuda"), cache_name(3, ".safetensors"), cache_name(4, ".cuda.bak")})
    plant(name, 300 << 20, 1000);

  open();
  CHECK_FALSE(fs::exists(abandoned));
  CHECK(count_files() == 4);
  close(writer);
  open();
  CHECK_FALSE(fs::exists(in_progress));
  CHECK(count_files() == 3);
}

}  // namespace
}  // namespace lazuli::testing
