// A file is little-endian, and has no alignment:
//
//   u32 version, u32 hash of the transformer xor that of a stack, u32 length, and a description of that length
//   u32 hash of the transformer, and then its tensors
//   for each layer stack: u32 hash, and then for each layer its bias, and its weights with each row padded to 32
//
// fields_of() lists all after the description, and both directions follow that list.
#include "lazuli/chess/nets/nnue_file.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <cmath>

#include "lazuli/base/text.h"
#include "lazuli/chess/features/features.h"
#include "lazuli/chess/formats/readers.h"

namespace lazuli::chess {
namespace {

struct Signature {
  const char* name;
  uint32_t version;
  uint32_t transformer_hash;
  uint32_t stack_hash;
};

/// By StockfishVersion.
constexpr std::array<Signature, 2> kSignatures = {{{"Stockfish 15.1", 0x7AF32F20, 0x7F2344B8, 0x63336A4A},
                                                   {"the newest Stockfish", 0x6A448AFA, 0xCB685313, 0x63337116}}};

constexpr std::string_view kLeb128Mark = "COMPRESSED_LEB128";
constexpr int kHashField = -1;

/// A hash, or some consecutive integers of an exported tensor.
struct Field {
  int tensor = kHashField;
  uint32_t hash = 0;
  int64_t first = 0;
  int64_t count = 0;
  bool is_compressed = false;
  /// The number of unused bytes after it.
  int64_t padding = 0;
};

int64_t bytes_per_integer(const ExportedTensor& tensor) { return int64_t{1} << static_cast<int>(tensor.type); }

std::vector<Field> fields_of(StockfishVersion version, const Graph& graph, const StockfishSizes& sizes) {
  const Signature& signature = kSignatures[static_cast<size_t>(version)];
  const bool is_newest = version == StockfishVersion::kNewest;
  const ExportLayout layout = export_layout(graph);
  const auto shape_of = [&](int tensor) { return graph.find(layout.tensors[tensor].name).shape(); };
  const auto whole = [&](int tensor) {
    return Field{.tensor = tensor, .count = shape_of(tensor).elements(), .is_compressed = is_newest};
  };

  std::vector<Field> fields = {{.hash = signature.transformer_hash}, whole(kTransformerBias)};
  for (int64_t part = 0, row = 0; is_newest && part < 2; row += sizes.threat_rows[part++]) {
    for (const int tensor : {kThreatWeights, kThreatPsqt}) {
      const int64_t width = shape_of(tensor)[1];
      fields.push_back({.tensor = tensor,
                        .first = row * width,
                        .count = sizes.threat_rows[part] * width,
                        .is_compressed = tensor == kThreatPsqt});
    }
  }
  fields.insert(fields.end(), {whole(kPieceWeights), whole(kPiecePsqt)});

  for (int stack = 0; stack < kLayerStacks; ++stack) {
    fields.push_back({.hash = signature.stack_hash});
    for (int weights = kFirstLayerWeights; weights < kThreatWeights; weights += 2) {
      const int64_t inputs = shape_of(weights)[0];
      const int64_t outputs = shape_of(weights)[1] / kLayerStacks;
      fields.push_back({.tensor = weights + 1, .first = stack * outputs, .count = outputs});
      for (int64_t row = stack * outputs; row < (stack + 1) * outputs; ++row)
        fields.push_back(
            {.tensor = weights, .first = row * inputs, .count = inputs, .padding = (32 - inputs % 32) % 32});
    }
  }
  return fields;
}

/// Reads a file from front to back.
class NnueReader {
 public:
  explicit NnueReader(std::string_view bytes) : bytes_(bytes) {}

  absl::StatusOr<std::string_view> take(int64_t size, std::string_view what) {
    const int64_t left = std::ssize(bytes_) - offset_;
    if (size > left) return at_offset(offset_, invalid("it is cut off in %s, after %d of %d bytes", what, left, size));
    return bytes_.substr(std::exchange(offset_, offset_ + size), size);
  }

  absl::StatusOr<uint32_t> take_word(std::string_view what) {
    LZ_ASSIGN_OR_RETURN(const std::string_view word, take(sizeof(uint32_t), what));
    return little_endian<uint32_t>(word, 0);
  }

  absl::Status expect_hash(uint32_t wanted, const Signature& signature) {
    LZ_ASSIGN_OR_RETURN(const uint32_t found, take_word("a hash"));
    if (found == wanted) return absl::OkStatus();
    return at_offset(
        offset_ - 4,
        invalid("a hash is %#010x, where the network of %s has %#010x. It is damaged, or of another architecture",
                found, signature.name, wanted));
  }

  /// Reads a field into its place in `values`, which is the tensor as the graph has it.
  absl::Status read_field(const Field& field, const ExportedTensor& tensor, const Array& values) {
    const std::string what = quote(tensor.name);
    const int64_t width = bytes_per_integer(tensor);
    int64_t size = field.count * width;
    if (field.is_compressed) {
      LZ_ASSIGN_OR_RETURN(const std::string_view mark, take(std::ssize(kLeb128Mark), what));
      if (mark != kLeb128Mark)
        return at_offset(offset_ - std::ssize(mark), invalid("%s must start with %s", what, kLeb128Mark));
      LZ_ASSIGN_OR_RETURN(size, take_word(what));
    }
    LZ_ASSIGN_OR_RETURN(std::string_view rest, take(size, what));

    const std::span<float> weights = values.values();
    const int64_t rows = values.shape()[0];
    const int64_t columns = std::ssize(weights) / rows;
    const int64_t bound = int64_t{1} << (8 * width - 1);
    for (int64_t i = field.first; i < field.first + field.count; ++i) {
      const int64_t start = offset_ - std::ssize(rest);
      const std::optional<int64_t> integer = field.is_compressed ? take_leb128(rest) : take_plain(rest, width);
      if (!integer || *integer < -bound || *integer >= bound)
        return at_offset(start, invalid("%s has no valid %s here", what, tensor.type_name()));

      const auto weight = static_cast<float>(static_cast<double>(*integer) / tensor.multiplier);
      if (width == 4 && std::llround(weight * tensor.multiplier) != *integer)
        return at_offset(start,
                         invalid("%s has %d, which is too large to keep all its digits in an f32", what, *integer));
      weights[tensor.transpose ? i % rows * columns + i / rows : i] = weight;
    }
    if (!rest.empty())
      return at_offset(offset_ - std::ssize(rest), invalid("%s has more than its %d values", what, field.count));
    return take(field.padding, what).status();
  }

  absl::Status expect_end() const {
    if (offset_ == std::ssize(bytes_)) return absl::OkStatus();
    return at_offset(offset_, invalid("%d bytes follow the last layer", std::ssize(bytes_) - offset_));
  }

 private:
  static std::optional<int64_t> take_plain(std::string_view& rest, int64_t width) {
    return signed_little_endian(std::exchange(rest, rest.substr(width)).substr(0, width));
  }

  /// Signed LEB128 has 7 bits in each byte, the lowest first, and sets the top bit of all bytes but the last.
  static std::optional<int64_t> take_leb128(std::string_view& rest) {
    int64_t value = 0;
    for (int shift = 0; shift < 35 && !rest.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest[0]);
      rest.remove_prefix(1);
      value |= int64_t{byte & 127} << shift;
      if (byte < 128) return (byte & 64) != 0 ? value - (int64_t{1} << (shift + 7)) : value;
    }
    return std::nullopt;
  }

  std::string_view bytes_;
  int64_t offset_ = 0;
};

/// The parameter that holds an exported tensor while its factoriser is zero.
std::string parameter_of(const ExportedTensor& tensor) {
  return tensor.name.ends_with("_merged") ? tensor.name.substr(0, tensor.name.find('_')) + 'w' : tensor.name;
}

void append_word(size_t word, std::string& bytes) {
  const auto parts = std::bit_cast<std::array<char, 4>>(static_cast<uint32_t>(word));
  bytes.append(parts.begin(), parts.end());
}

void append_compressed(std::string_view plain, int64_t width, std::string& bytes) {
  std::string compressed;
  for (; !plain.empty(); plain.remove_prefix(width)) {
    int32_t value = signed_little_endian(plain.substr(0, width));
    for (; value < -64 || value >= 64; value >>= 7) compressed += static_cast<char>((value & 127) | 128);
    compressed += static_cast<char>(value & 127);
  }
  bytes += kLeb128Mark;
  append_word(compressed.size(), bytes);
  bytes += compressed;
}

/// What Stockfish needs to be as it expects, in words.
std::string form_of(const Graph& graph, const ExportedTensor& tensor) {
  return formatted("%s%s times %.9g%s", tensor.type_name(), graph.find(tensor.name).shape().to_string(),
                   tensor.multiplier, tensor.transpose ? ", transposed" : "");
}

}  // namespace

absl::StatusOr<ImportedNet> parse_nnue(std::string_view bytes, const StockfishSizes& sizes) {
  NnueReader reader(bytes);
  LZ_ASSIGN_OR_RETURN(const uint32_t number, reader.take_word("its version"));
  const auto* const signature = std::ranges::find(kSignatures, number, &Signature::version);
  if (signature == kSignatures.end()) {
    return at_offset(0,
                     invalid("it starts with %#010x, where the network of %s has %#010x and that of %s %#010x", number,
                             kSignatures[0].name, kSignatures[0].version, kSignatures[1].name, kSignatures[1].version));
  }
  const auto version = static_cast<StockfishVersion>(signature - kSignatures.begin());
  LZ_RETURN_IF_ERROR(reader.expect_hash(signature->transformer_hash ^ signature->stack_hash, *signature));

  constexpr uint32_t kLongestDescription = 1 << 20;
  LZ_ASSIGN_OR_RETURN(const uint32_t length, reader.take_word("its description"));
  if (length > kLongestDescription)
    return at_offset(8, invalid("its description has %d bytes; the most is %d", length, kLongestDescription));
  LZ_ASSIGN_OR_RETURN(const std::string_view description, reader.take(length, "its description"));

  ImportedNet net;
  LZ_ASSIGN_OR_RETURN(net.graph, stockfish_graph(version, sizes));
  ExportLayout layout = export_layout(net.graph);
  layout.description = absl::CEscape({description.data(), description.size()});  // It may be any bytes.
  LZ_RETURN_IF_ERROR(set_export_layout(net.graph, layout));

  for (const Field& field : fields_of(version, net.graph, sizes)) {
    if (field.tensor == kHashField) {
      LZ_RETURN_IF_ERROR(reader.expect_hash(field.hash, *signature));
      continue;
    }
    const ExportedTensor& tensor = layout.tensors[field.tensor];
    const auto [entry, is_new] = net.weights.try_emplace(parameter_of(tensor));
    if (is_new) {
      LZ_ASSIGN_OR_RETURN(entry->second, Array::zeros(DType::kF32, net.graph.find(tensor.name).shape()));
    }
    LZ_RETURN_IF_ERROR(reader.read_field(field, tensor, entry->second));
  }
  LZ_RETURN_IF_ERROR(reader.expect_end());
  return net;
}

absl::StatusOr<StockfishVersion> stockfish_version_of(const Graph& graph) {
  LZ_ASSIGN_OR_RETURN(const FeatureSet features, feature_set_of(graph));
  const bool has_same_features = features.set == "stockfish" && features.threat_set == FeatureSet().threat_set &&
                                 features.output_buckets == kLayerStacks && features.bucket_rule != BucketRule::kBullet;
  if (!has_same_features) return invalid("its features are not Stockfish's");

  const std::vector<ExportedTensor> tensors = export_layout(graph).tensors;
  const auto version = tensors.size() > kThreatWeights ? StockfishVersion::kNewest : StockfishVersion::k15;
  const char* const name = kSignatures[static_cast<size_t>(version)].name;
  LZ_ASSIGN_OR_RETURN(const Graph model, stockfish_graph(version));
  const std::vector<ExportedTensor> wanted = export_layout(model).tensors;
  if (tensors.size() != wanted.size())
    return invalid("it exports %d tensors, but %s has %d", tensors.size(), name, wanted.size());

  for (size_t i = 0; i < wanted.size(); ++i) {
    if (form_of(graph, tensors[i]) == form_of(model, wanted[i])) continue;
    return invalid("it exports %s as %s, but %s has %s", quote(tensors[i].name), form_of(graph, tensors[i]), name,
                   form_of(model, wanted[i]));
  }
  return version;
}

std::string nnue_bytes(StockfishVersion version, const Graph& graph, const Export& exported,
                       const StockfishSizes& sizes) {
  const Signature& signature = kSignatures[static_cast<size_t>(version)];
  const ExportLayout layout = export_layout(graph);
  std::string description;
  if (!absl::CUnescape(layout.description, &description)) description = layout.description;

  std::string bytes;
  append_word(signature.version, bytes);
  append_word(signature.transformer_hash ^ signature.stack_hash, bytes);
  append_word(description.size(), bytes);
  bytes += description;

  for (const Field& field : fields_of(version, graph, sizes)) {
    if (field.tensor == kHashField) {
      append_word(field.hash, bytes);
      continue;
    }
    const int64_t width = bytes_per_integer(layout.tensors[field.tensor]);
    const std::string_view plain = exported.bytes_of(field.tensor).substr(field.first * width, field.count * width);
    if (field.is_compressed) {
      append_compressed(plain, width, bytes);
    } else {
      bytes.append(plain).append(field.padding, '\0');
    }
  }
  return bytes;
}

}  // namespace lazuli::chess
