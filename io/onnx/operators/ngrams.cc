// TfIdfVectorizer, which counts how often each n-gram of a pool occurs in a row of tokens.
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// Each length and each skip takes nodes of its own.
constexpr int64_t kMaxGramLength = 16;
constexpr int64_t kMaxSkip = 16;

Value known_list(In in, std::span<const int64_t> values) {
  return list_of(in.graph, Type::kInt64, std::vector<Exact>(values.begin(), values.end()));
}

/// How often each row of `grams` occurs in `tokens` [..., length], with its parts `stride` apart.
TensorRef count_matches(const Value& tokens, const Value& grams, int64_t stride) {
  const int axis = tokens.rank() - 1;
  const int64_t parts = grams.fixed_size(1);
  const Dim places = max(tokens.size(axis) - (parts - 1) * stride, 0);

  TensorRef matches;
  for (int64_t part = 0; part < parts; ++part) {
    const Value seen = sliced(tokens, axis, min(part * stride, tokens.size(axis)), places);
    const TensorRef is_equal = equal(reshaped(seen, with_axis(seen.shape(), axis + 1, 1)).tensor(),
                                     reshaped(sliced(grams, 1, part, 1), {grams.size(0)}).tensor());
    matches = part == 0 ? is_equal : matches * is_equal;
  }
  return sum(matches, {axis});
}

/// The pool has the n-grams of each length in turn, from the positions in "ngram_counts" on. "ngram_indexes" says where
/// each one's count goes.
Outputs translate_tf_idf_vectorizer(In in) {
  const auto pool = in.get<Sizes>("pool_int64s");
  const auto starts = in.get<Sizes>("ngram_counts");
  const auto destinations = in.get<Sizes>("ngram_indexes");
  const int64_t skips = in.integer("max_skip_count");
  if (std::ssize(starts) > kMaxGramLength || skips < 0 || skips > kMaxSkip)
    refuse("an n-gram has at most %d tokens, and skips 0 to %d between them", kMaxGramLength, kMaxSkip);
  if (in[0].rank() < 1 || in[0].is_float()) refuse("it takes rows of integers");
  if (destinations.empty() || std::ranges::min(destinations) < 0 || std::ranges::max(destinations) >= kMaxKnownElements)
    refuse("its ngram_indexes must lie from 0 up to %d", kMaxKnownElements);

  const Value tokens = cast_to(in[0], Type::kInt64);
  const int axis = tokens.rank() - 1;
  const int64_t width = std::ranges::max(destinations) + 1;
  TensorRef counts = zeros(in.graph, with_size(tokens.shape(), axis, width), DType::kI32);
  int64_t first_gram = 0;
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t begin = starts[length - 1];
    const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
    if (begin < 0 || begin > end || end > std::ssize(pool) || (end - begin) % length != 0 ||
        first_gram + (end - begin) / length > std::ssize(destinations))
      refuse("its ngram_counts do not fit the pool");

    const int64_t count = (end - begin) / length;
    const Value grams = reshaped(known_list(in, std::span(pool).subspan(begin, end - begin)), {count, length});
    const Value targets = known_list(in, std::span(destinations).subspan(first_gram, count));
    first_gram += count;
    if (count == 0 || length < in.integer("min_gram_length") || length > in.integer("max_gram_length")) continue;
    for (int64_t skip = 0; skip <= (length == 1 ? 0 : skips); ++skip)
      counts =
          index_scatter(counts, targets.tensor(), count_matches(tokens, grams, skip + 1), axis, ScatterReduction::kAdd);
  }

  const std::string mode = in.text("mode", "TF");
  const TensorRef frequencies = cast(mode == "IDF" ? minimum(counts, 1) : counts, DType::kF32);
  const auto* const weights = in.find<std::vector<double>>("weights");
  if (mode == "TF" || weights == nullptr) return frequencies;
  if (std::ssize(*weights) != width) refuse("it has %d weights for %d results", weights->size(), width);
  return frequencies * list_of(in.graph, Type::kFloat, std::vector<Exact>(weights->begin(), weights->end())).tensor();
}

constexpr auto kNgramOperators = std::to_array<Operator>({
    {"TfIdfVectorizer", translate_tf_idf_vectorizer,
     "max_gram_length max_skip_count min_gram_length mode=TF|IDF|TFIDF ngram_counts ngram_indexes pool_int64s weights"},
});

}  // namespace

std::span<const Operator> ngram_operators() { return kNgramOperators; }

}  // namespace lazuli::onnx_import
