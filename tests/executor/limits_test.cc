// Input past a limit is refused within 4 GB and 20 seconds of processor time. Sanitizers need more of both.
#include <sys/wait.h>

#include <cstdlib>

#include "lazuli/tests/support/data_bytes.h"
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

#ifdef LAZULI_SANITIZED
constexpr bool kIsSanitized = true;
#else
constexpr bool kIsSanitized = false;
#endif

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

struct Capped : Workspace {
  void check_refused(const std::string& arguments, const std::vector<std::string>& parts,
                     Caller caller = Caller::current()) const {
    const std::string caps = kIsSanitized ? "" : "ulimit -v 4000000 && ulimit -t 20 && ";
    const int status = std::system((caps + command(arguments + " --threads 1")).c_str());
    CHECK(WEXITSTATUS(status) == 1);
    const std::string message = contents_of(path() / ".err");
    check_text(message, parts, caller);
    CHECK(message.size() < 1000);
  }

  void check_graph(const std::string& members, const std::string& part, Caller caller = Caller::current()) const {
    write("g.json", R"({"lazuli": 1, )" + members + "}");
    check_refused("run g.json", {part}, caller);
  }

  void check_data(const std::string& bytes, const std::string& part, Caller caller = Caller::current()) const {
    write("d", bytes);
    check_refused(bytes[1] == 'N' ? "run line.json --input x=d" : "run line.json --data d", {"d: ", part}, caller);
  }
};

TEST_CASE_FIXTURE(Capped, "shapes and nesting past the limits") {
  const auto with_shape = [](const std::string& sizes) {
    return R"("parameters": [{"name": "w", "shape": [)" + sizes + R"(]}], "outputs": ["w"])";
  };
  check_graph(R"("nodes": )" + repeated("[", 1'000'000), "nested more than 32");
  check_graph(with_shape(repeated("1, ", 100'000) + "1"), "100001 axes, and the limit is 8");
  check_graph(with_shape("4294967296, 4294967296"), "2^40 elements");
  check_graph(with_shape("1048576, 1048576"), "4.0 TiB does not fit in memory");
  check_data(npy("'<f4'", "(4294967296, 4294967296)", ""), "2^40 elements");
  check_data(npy("'<f4'", ("(" + repeated("1,", 20'000) + ")").c_str(), "1234"), "the limit is 8");
  check_data(npy("'<f4'", ("(1,)" + repeated(" ", 1 << 20)).c_str(), "1234", "False", 2), "the limit is 1048576");
  check_data(safetensors(R"({"x": {"dtype": "F32", "shape": [4611686018427387904, 4], "data_offsets": [0, 0]}})", ""),
             "2^40 elements");
}

TEST_CASE_FIXTURE(Capped, "a zip entry that expands past the size that it declares") {
  std::string bytes =
      contents_of(write_npz(*this, {{"x", npy("'<f4'", "(1,)", std::string(10'000'000, 0))}}, ZIP_CM_DEFLATE));
  for (const auto& [signature, offset] : {std::pair("PK\3\4", 22), std::pair("PK\1\2", 24)})
    bytes.replace(bytes.find(signature) + offset, 4, bytes_of<uint32_t>({100}));
  check_data(bytes, "does not have the size that it declares");
}

TEST_CASE_FIXTURE(Capped, "too much JSON, and too many nodes" * doctest::skip(kIsSanitized)) {
  const std::string blanks = repeated(std::string(1000, ' '), 100'000);
  check_graph(R"("nodes": [])" + blanks, "the limit is 100000000");
  check_data(safetensors("{}" + blanks, ""), "the limit is 100000000");
  check_graph(R"("nodes": [)" + repeated("{},", 30'000'000) + "{}]", "more than 10000000 values");

  std::string gradients = R"({"name": "0", "op": "tanh", "inputs": ["w"]})";
  for (int order = 1; order <= 60; ++order)
    gradients += absl::StrFormat(R"(, {"name": "%d", "op": "gradient", "inputs": ["%d", "w"]})", order, order - 1);
  check_graph(R"("parameters": [{"name": "w", "shape": []}], "outputs": ["60"], "nodes": [)" + gradients + "]",
              "at most 2097152 nodes");
}

}  // namespace
}  // namespace lazuli::testing
