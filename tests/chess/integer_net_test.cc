#include "lazuli/chess/nets/integer_net.h"

#include "lazuli/chess/nets/stockfish_net.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// The score of `head` on an accumulator that holds the integers 300 and -7, at a scale of 100.
absl::StatusOr<int64_t> integer_score(const std::function<TensorRef(const TensorRef&)>& head, double eval_scale,
                                      int copies = 1) {
  Graph graph;
  const TensorRef table = graph.parameter("table", floats({1, 2}, {3, -0.07}));
  graph.add_output("y", head(sparse_matmul(graph.input("stm", {kBatch, copies}, DType::kI32), table)));
  const std::vector<ExportedTensor> layout = {{.name = "table", .multiplier = 100}};
  LZ_ASSIGN_OR_RETURN(const chess::Export exported,
                      chess::export_network(graph, must(Parameters::create(graph, on_cpu().device)), layout));
  LZ_ASSIGN_OR_RETURN(const chess::IntegerNet net, chess::IntegerNet::create(graph, layout, exported, "y"));
  return net.score({{"stm", ints({1, copies}, std::vector<int32_t>(copies))}}, 0, eval_scale);
}

TensorRef second_of(const TensorRef& x) { return slice(x, 1, -1, 2); }

TEST_CASE("integers are shifted, divided and multiplied as an engine's are") {
  const auto rounded = [](Rounding rounding) {
    return must(integer_score([=](const TensorRef& x) { return fake_quantize(second_of(x), 25, rounding); }, 25));
  };
  CHECK(rounded(Rounding::kFloor) == -7 >> 2);
  CHECK(rounded(Rounding::kTruncate) == -7 / 4);
  CHECK(rounded(Rounding::kNearest) == -2);
  CHECK(must(integer_score(pairwise_mul, 400)) == 300 * -7 * 400 / (100 * 100));
  CHECK(must(integer_score([](const TensorRef& x) { return pairwise_mul(x) + second_of(x); }, 100)) ==
        300 * -7 / 100 - 7);
  CHECK(must(integer_score([](const TensorRef& x) { return 1 - second_of(x) / 2; }, 200)) == 207);
}

TEST_CASE("what an engine could not compute is refused by name") {
  check_error(integer_score([](const TensorRef& x) { return x.graph().name("soft", tanh(second_of(x))); }, 1),
              {"tanh \"soft\"", "integers"});
  check_error(integer_score([](const TensorRef& x) { return second_of(crelu(x)); }, 1, 110),
              {"33000", "overflows i16"});
  check_error(integer_score([](const TensorRef& x) { return second_of(square(square(square(x)))); }, 1),
              {"overflow 64 bits"});
}

TEST_CASE("the example stockfish.json is the graph that importing the newest network gives") {
  CHECK(must(graph_document(must(load_graph(LAZULI_SOURCE_FOLDER "/examples/chess/stockfish.json")))) ==
        must(graph_document(
            must(parse_graph(must(graph_document(must(chess::stockfish_graph(chess::StockfishVersion::kNewest)))))))));
}

}  // namespace
}  // namespace lazuli::testing
