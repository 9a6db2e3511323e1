// Training on batches of different lengths.
#include <set>
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// The label of a sequence [length, 3] says which column has the largest mean.
Graph sequence_classifier(Dim length = Dim("length")) {
  Graph graph;
  const TensorRef x = affine("in", graph.input("x", {kBatch, length, 3}), 8);
  graph.add_output("logits", affine("out", mean(x + self_attention("attention", x, 2), {1}), 3));
  graph.set_loss(softmax_cross_entropy(graph.find("logits"), graph.input("label", {kBatch}, DType::kI32)));
  return graph;
}

Arrays sequences(int64_t samples, int64_t length) {
  const Array x = random_floats({samples, length, 3}, length);
  const Array labels = must(Array::zeros(DType::kI32, {samples}));
  for (int64_t i = 0; i < x.shape().elements(); ++i) {
    const int64_t sample = i / (3 * length);
    labels.set(sample, static_cast<double>(sample % 3));
    if (i % 3 == sample % 3) x.set(i, x.at(i) + 1);
  }
  return {{"x", x}, {"label", labels}};
}

ArrayGroups three_lengths() { return {sequences(10, 2), sequences(7, 9), sequences(12, 5)}; }

Trainer new_trainer(const Graph& graph) { return must(Trainer::create(graph, on_cpu().device, AdamW{.rate = 0.02})); }

TEST_CASE("a step at any length is that of a graph which is fixed to it") {
  const Graph graph = sequence_classifier();
  Trainer trainer = must(Trainer::create(graph, on_any().device, Sgd{.rate = 0.1, .momentum = 0}));
  const Parameters expected = must(Parameters::create(graph, on_reference().device));
  for (const int64_t length : {4, 1, 19, 4}) {
    Trainer fixed = must(Trainer::create(sequence_classifier(length), expected, Sgd{.rate = 0.1, .momentum = 0}));
    for (Trainer* each : {&trainer, &fixed}) {
      must(each->bind(sequences(6, length)));
      must(each->step());
    }
    check_arrays(must(trainer.parameters().get_all()), must(expected.get_all()), 1e-5);
  }
}

TEST_CASE("an epoch takes each sample of each group once, and a batch has one length") {
  const Graph graph = sequence_classifier();
  const auto batches =
      must(Batches::open(three_lengths(), new_trainer(graph).program().inputs(), {.batch = 4, .epochs = 1}));
  std::vector<int64_t> rows;
  std::vector<int64_t> lengths;
  for (Batch batch; !batch.ends_epoch();) {
    batch = must(batches->next());
    rows.insert(rows.end(), batch.rows.begin(), batch.rows.end());
    lengths.push_back(batch.inputs.at("x").shape()[1]);
    for (const int64_t row : batch.rows) CHECK(lengths.back() == (row < 10 ? 2 : (row < 17 ? 9 : 5)));
  }
  CHECK(lengths.size() == 8);
  CHECK(lengths != std::vector<int64_t>{2, 2, 2, 9, 9, 5, 5, 5});
  CHECK(std::set(rows.begin(), rows.end()).size() == 29);
  CHECK(rows.size() == 29);
}

TEST_CASE("a run over several lengths resumes to the same bits, and its checkpoint runs at a new length") {
  const Folder folder;
  const Graph graph = sequence_classifier();
  FitOptions options = {.batch = 4, .epochs = 6, .validation = ArrayGroups{sequences(3, 3), sequences(3, 4)}};
  Trainer unbroken = new_trainer(graph);
  must(fit(unbroken, three_lengths(), options));
  CHECK(unbroken.steps() == 48);

  options.checkpoint = folder / "run.safetensors";
  options.resume = true;
  for (const int64_t stop : {3, 21, -1}) {
    Trainer trainer = new_trainer(graph);
    options.should_stop = [&] { return trainer.steps() == stop; };
    CHECK(fit(trainer, three_lengths(), options).ok() == (stop < 0));
    if (stop < 0) CHECK(same_bits(must(trainer.parameters().get_all()), must(unbroken.parameters().get_all())));
  }

  const Array logits = must(on_cpu().evaluate(must(load_graph(options.checkpoint)), sequences(3, 30))).at("logits");
  for (int64_t sample = 0; sample < 3; ++sample)
    CHECK(logits.at(4 * sample) > logits.at(3 * sample + (sample + 1) % 3));
}

/// Record n is a sequence of n ones.
class Runs final : public RecordSource<int32_t> {
 public:
  std::vector<NamedType> inputs() const override { return {{"x", {DType::kF32, {kBatch, Dim("length")}}}}; }
  int64_t blocks() const override { return 1; }
  std::string identity() const override { return "runs"; }
  absl::StatusOr<std::vector<int32_t>> read(int64_t /*block*/) const override { return std::vector{1, 3, 2, 1}; }
  int64_t size_along(const int32_t& record, Dim /*dimension*/) const override { return record; }

  absl::Status encode(std::span<const int32_t> records, double /*progress*/, const Arrays& inputs) const override {
    const Array& x = inputs.at("x");
    const int64_t length = x.shape()[1];
    for (int64_t i = 0; i < x.shape().elements(); ++i) x.set(i, i % length < records[i / length] ? 1 : 0);
    return absl::OkStatus();
  }
};

TEST_CASE("a batch of a stream is as long as its longest record") {
  const auto source = std::make_shared<const Runs>();
  const auto batches =
      must(Batches::open(source, source->inputs(), {.batch = 2, .shuffle = false, .decode_threads = 0}));
  check_values(must(batches->next()).inputs.at("x"), {1, 0, 0, 1, 1, 1});
  check_values(must(batches->next()).inputs.at("x"), {1, 1, 1, 0});
}

}  // namespace
}  // namespace lazuli::testing
