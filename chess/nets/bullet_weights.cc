// Reads the weights.bin of a bullet checkpoint. Each of its records is a name, a newline, a 64-bit count, and that many
// floats.
#include <algorithm>

#include "lazuli/base/text.h"
#include "lazuli/chess/formats/readers.h"
#include "lazuli/chess/nets/bullet_names.h"
#include "lazuli/chess/nets/engine_files.h"

namespace lazuli::chess {
namespace {

/// Takes the first record off `rest`.
absl::Status take_weights(std::string_view& rest, const Graph& graph, Arrays& weights) {
  constexpr size_t kLongestName = 255;
  const std::string name(rest.substr(0, std::min(rest.find('\n'), kLongestName + 1)));
  if (name.size() > kLongestName || std::ranges::any_of(name, [](char letter) { return letter < ' ' || letter > '~'; }))
    return invalid(
        "a record must start with a name and a newline. Lazuli reads weights.bin, not raw.bin or quantised.bin");

  if (rest.size() < name.size() + 1 + sizeof(uint64_t)) return invalid("it is cut off in the record %s", quote(name));
  const auto count = little_endian<uint64_t>(rest, name.size() + 1);
  rest.remove_prefix(name.size() + 1 + sizeof count);
  if (count > rest.size() / sizeof(float))
    return invalid("it is cut off: %s has %d of its %d values", quote(name), rest.size() / sizeof(float), count);

  const TensorRef parameter = graph.find(name_in(graph, name));
  if (!parameter.valid() || std::ranges::count(graph.parameters(), parameter.name(), &TensorRef::name) == 0)
    return invalid("the graph has no parameter %s", quote(name));
  if (weights.contains(parameter.name())) return invalid("%s stands twice", quote(name));
  if (std::cmp_not_equal(count, parameter.shape().elements()))
    return invalid("%s has %d values, but the parameter is %s", quote(name), count, parameter.type().to_string());

  LZ_ASSIGN_OR_RETURN(const Array values, Array::zeros(parameter.dtype(), parameter.shape()));
  for (size_t i = 0; i < count; ++i) values.set(i, little_endian<float>(rest, i * sizeof(float)));
  rest.remove_prefix(count * sizeof(float));
  weights[parameter.name()] = values;
  return absl::OkStatus();
}

absl::StatusOr<Arrays> parse_bullet_weights(std::string_view bytes, const Graph& graph) {
  Arrays weights;
  for (std::string_view rest = bytes; !rest.empty();) {
    const int64_t offset = rest.data() - bytes.data();
    LZ_RETURN_IF_ERROR(at_offset(offset, take_weights(rest, graph, weights)));
  }
  for (const TensorRef& parameter : graph.parameters()) {
    if (parameter.trainable() && !weights.contains(parameter.name()))
      return invalid("it has no values for the parameter %s", quote(parameter.name()));
  }
  return weights;
}

}  // namespace

absl::StatusOr<Arrays> load_bullet_weights(const std::filesystem::path& path, const Graph& graph) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  return within(path.string(), parse_bullet_weights(bytes, graph));
}

}  // namespace lazuli::chess
