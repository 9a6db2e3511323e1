// The kinds of data that run, train and bench read: tables, and files of arrays that exceed memory.
#include <cstdlib>

#include "lazuli/tests/support/data_bytes.h"
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Workspace, "run reads a table, also from a pipe, and writes one") {
  write("t.csv", "name;x;size, in cm\r\none;1;0,5\r\ntwo;2;4\r\n");
  output_of("run line.json --data t.csv --out y.csv");
  CHECK(contents_of(path() / "y.csv") == "y\n3\n5\n");
  output_of(R"(run line.json --data t.csv --column 'x="size, in cm"' --output y --output scaled --out y.tsv)");
  CHECK(contents_of(path() / "y.tsv") == "scaled\ty\n1\t2\n8\t9\n");

  REQUIRE(std::system(("echo 'x\n7' | (" + command("run line.json --data /dev/stdin") + ")").c_str()) == 0);
  check_text(contents_of(path() / ".out"), {" 15\n"});

  check_fails(1, "run line.json --data t.csv --out t.csv --overwrite", {"would overwrite t.csv"});
  check_fails(1, "run line.json --data t.csv --column x=name", {R"(t.csv: row 2, column "name")"});
  check_fails(1, "run line.json --data t.csv --column z=x", {R"("z")", "no such input"});
  check_fails(1, "run line.json --data data.safetensors --column x=a", {"for tables"});
  check_fails(1, "run line.json --data t.csv --output y --output w --out z.csv", {R"("w")", "no row for each sample"});
  check_fails(1, "run line.json --data t.csv --grads --out z.csv", {"gradients"});
  check_fails(2, "run line.json --data t.csv --column x", {"INPUT=A,B,C"});
  check_fails(2, "run line.json --data t.csv --column x=a --column x=b", {"twice"});
}

TEST_CASE_FIXTURE(Workspace, "train takes a table, or labels in a column, as the same data as plain arrays") {
  write("t.tsv", "truth\tx\n3\t1\n4\t2\n9\t3\n");
  write_npz(*this,
            {{"x", npy("'<f8'", "(3,)", bytes_of<double>({1, 2, 3}))},
             {"target", npy("'<i8'", "(3, 1)", bytes_of<int64_t>({3, 4, 9}))}},
            ZIP_CM_STORE);
  const std::string train = "train line.json --batch 2 --epochs 2 --overwrite ";
  output_of(train + "--data data.safetensors --valid data.safetensors --out a.safetensors");
  for (const char* data : {"--data t.tsv --valid t.tsv --column target=truth", "--data data.npz --valid data.npz"}) {
    output_of(train + data + " --out b.safetensors");
    CHECK(contents_of(path() / "b.safetensors") == contents_of(path() / "a.safetensors"));
  }
  check_text(output_of("bench line.json --data t.tsv --column target=truth --json"), {R"("batch":3)"});
}

TEST_CASE_FIXTURE(Workspace, "data files may be larger than the memory that the process may have") {
#ifdef LAZULI_SANITIZED
  const std::string cap;
#else
  const std::string cap = "ulimit -d 24576 && ";
#endif
  const auto check_runs = [&](const std::string& arguments) {
    const int status = std::system((cap + command(arguments + " --threads 1 --batch 16")).c_str());
    INFO(contents_of(path() / ".err"));
    REQUIRE(status == 0);
  };

  Graph graph;
  const TensorRef y = sum(graph.input("x", {kBatch, 8192}), {1}) * graph.parameter("w", {}, Init::constant(2));
  graph.add_output("y", y);
  graph.set_loss(y);
  must(save_graph(path() / "sum.json", graph));

  // Sample i has the sum i. The values take 32 MiB in the input's type, and twice that in the npz file.
  const Array x = must(Array::zeros(DType::kF32, {1024, 8192}));
  std::vector<double> wide(x.shape().elements());
  std::vector<double> expected;
  for (int i = 0; i < 1024; ++i) {
    x.set(i * 8193LL, wide[i * 8193LL] = i);
    expected.push_back(2.0 * i);
  }
  must(save_arrays(path() / "large.safetensors", {{"x", x}}));
  write("x.npy", npy("'<f4'", "(1024, 8192)", {reinterpret_cast<const char*>(x.bytes().data()), x.bytes().size()}));
  write_npz(*this, {{"x", npy("'<f8'", "(1024, 8192)", bytes_of(wide))}}, ZIP_CM_STORE);

  for (const std::string data : {"--data large.safetensors", "--data data.npz", "--input x=x.npy"}) {
    check_runs("run sum.json --out y.safetensors " + data);
    check_values(tensor("y.safetensors", "y", {1024}), expected);
  }

  // The gradient of a batch is its mean sum, so an epoch of 64 batches subtracts 64 * 511.5 times the rate. The second
  // epoch is resumed only if both files have the same fingerprint.
  const std::string train = "train sum.json --optimizer sgd --momentum 0 --lr 0.125 --out t.safetensors --resume ";
  check_runs(train + "--data large.safetensors --epochs 1");
  check_runs(train + "--data data.npz --valid large.safetensors --epochs 2");
  check_values(tensor("t.safetensors", "w", {}), {2 - 2 * 64 * 511.5 * 0.125});
}

}  // namespace
}  // namespace lazuli::testing
