#include "lazuli/io/onnx/model/model.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "lazuli/base/text.h"
#include "lazuli/io/arrays/in_place.h"
#include "lazuli/io/arrays/stored_tensor.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/input_file.h"
#include "lazuli/io/onnx/model/equal_parameters.h"
#include "lazuli/io/onnx/model/functions.h"
#include "lazuli/io/onnx/model/parse_in_place.h"

namespace lazuli::onnx_import {
namespace {

namespace fs = std::filesystem;
using Kind = StoredType::Kind;

struct DataType {
  const char* name;
  Kind kind = Kind::kUnsupported;
  int bytes = 0;
  Type type = Type::kInt64;
};

/// Indexed by TensorProto::DataType. The list is our own because the ONNX library may be older than some of these
/// types. An entry with only a name is not supported.
constexpr auto kDataTypes = std::to_array<DataType>({
    {"undefined"},
    {"float", Kind::kFloat, 4, Type::kFloat},
    {"uint8", Kind::kUnsigned, 1, Type::kUint8},
    {"int8", Kind::kSigned, 1, Type::kInt8},
    {"uint16", Kind::kUnsigned, 2, Type::kUint16},
    {"int16", Kind::kSigned, 2, Type::kInt16},
    {"int32", Kind::kSigned, 4, Type::kInt32},
    {"int64", Kind::kSigned, 8, Type::kInt64},
    {"string"},
    {"bool", Kind::kBool, 1, Type::kBool},
    {"float16", Kind::kFloat, 2, Type::kFloat16},
    {"double", Kind::kFloat, 8, Type::kDouble},
    {"uint32", Kind::kUnsigned, 4, Type::kUint32},
    {"uint64", Kind::kUnsigned, 8, Type::kUint64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", Kind::kBrainFloat, 2, Type::kBfloat16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
});

const DataType& data_type_of(int64_t number) {
  if (number < 0 || number >= std::ssize(kDataTypes)) refuse("the type numbered %d is not supported", number);
  if (kDataTypes[number].bytes == 0) refuse("the type %s is not supported", kDataTypes[number].name);
  return kDataTypes[number];
}

/// The raw data of a tensor that stores its values in one of the typed lists instead. ONNX keeps narrow types in the
/// low bytes of wider numbers, so this takes `width` bytes of each.
std::string listed_bytes(const onnx::TensorProto& tensor, size_t width) {
  std::string bytes;
  const auto append = [&](const auto& list) {
    for (const auto& value : list) bytes.append(reinterpret_cast<const char*>(&value), std::min(width, sizeof(value)));
  };
  append(tensor.float_data());
  append(tensor.double_data());
  append(tensor.int32_data());
  append(tensor.int64_data());
  append(tensor.uint64_data());
  return bytes;
}

bool lies_within(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// Resolves the location of an external tensor. A model must not be able to read arbitrary files, so the location has
/// to lie within the model's folder. If it is a symbolic link, its target must lie either there, or in the folder that
/// the model itself links to, as in a model hub's cache.
fs::path external_path(const fs::path& model, const std::string& location) {
  if (model.empty()) refuse("its values are in the file %s, which a model in memory cannot reach", quote(location));

  std::error_code ignored;
  const auto real = [&](const fs::path& path) { return fs::weakly_canonical(fs::absolute(path, ignored), ignored); };
  const fs::path folder = real(model.parent_path() / ".");
  const fs::path file = (folder / location).lexically_normal();

  const bool is_relative_path = !fs::path(location).is_absolute() && location.find('\0') == std::string::npos;
  const bool target_is_allowed = lies_within(real(file), folder) || lies_within(real(file), real(model).parent_path());
  if (!is_relative_path || !lies_within(file, folder) || !target_is_allowed)
    refuse("its values are in %s, which is outside the model's folder", quote(location));
  return file;
}

void collect_stored(onnx::GraphProto& graph, std::vector<Model::Stored>& stored) {
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) stored.push_back({tensor.name(), &tensor, false});
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    const bool is_constant = node.op_type() == "Constant" && is_standard(node.domain()) && node.output_size() == 1;
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (is_constant && attribute.has_t()) stored.push_back({node.output(0), attribute.mutable_t(), true});
      if (attribute.has_g()) collect_stored(*attribute.mutable_g(), stored);
    }
  }
}

}  // namespace

Type type_of(int64_t data_type) { return data_type_of(data_type).type; }

Shape shape_of(const onnx::TensorProto& tensor) {
  // A negative size must not be taken for the code of a free one.
  Sizes sizes;
  for (const int64_t size : tensor.dims()) sizes.push_back(std::max(size, Dim::kFirstCode + 1));
  return Shape(sizes);
}

bool names_type(const onnx::AttributeProto& attribute) {
  return attribute.name() == "to" || attribute.name() == "dtype" || attribute.name() == "output_datatype" ||
         attribute.name() == "output_dtype";
}

Type type_named_by(const onnx::AttributeProto& attribute) {
  if (!attribute.has_s()) return type_of(attribute.i());
  const auto is_named = [&](const DataType& type) { return absl::EqualsIgnoreCase(type.name, attribute.s()); };
  const auto* const found = std::ranges::find_if(kDataTypes, is_named);
  if (found == kDataTypes.end()) refuse("the type %s is not supported", quote(attribute.s()));
  return type_of(found - kDataTypes.begin());
}

bool is_unset(const onnx::AttributeProto& attribute) {
  if (attribute.has_s() || attribute.type() == onnx::AttributeProto::STRING) return attribute.s().empty();

  if (attribute.name() == "output_dtype") return attribute.i() == 0;
  // For these attributes, an empty list is a meaningful value.
  if (attribute.name().starts_with("value") || attribute.name() == "shape" || attribute.name() == "axes") return false;
  return attribute.type() == onnx::AttributeProto::INTS && attribute.ints().empty();
}

bool is_uniform(const Array& values) {
  for (int64_t i = 1; i < values.shape().elements(); ++i) {
    if (values.at(i) != values.at(0)) return false;
  }
  return true;
}

std::string operator_name(const onnx::NodeProto& node) {
  return is_standard(node.domain()) ? node.op_type() : node.domain() + '.' + node.op_type();
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

Model::Model(const OnnxSource& source) : source_(source) {
  if (source.bytes.size() > INT32_MAX) refuse("an ONNX file has at most 2 GiB; larger weights go in external files");

  // Protobuf accepts a file that is cut off between two fields. The opsets follow the graph, so they are lost first.
  const auto left_in_place = parse_in_place(source.bytes, proto_);
  const bool lacks_opsets = proto_.opset_import().empty() && proto_.ir_version() >= 3;
  if (!left_in_place || !proto_.has_graph() || lacks_opsets) {
    throw Refusal(absl::DataLossError(looks_like_onnx(source.bytes) ? "the ONNX file is cut off or damaged"
                                                                    : "it is not an ONNX file"));
  }

  left_in_place_ = *left_in_place;
  inline_functions(proto_);
  opset_ = 1;
  const auto is_of_standard = [](const onnx::OperatorSetIdProto& set) { return is_standard(set.domain()); };
  if (const auto set = std::ranges::find_if(proto_.opset_import(), is_of_standard); set != proto_.opset_import().end())
    opset_ = set->version();

  // Up to IR version 3, every initializer must also be an input, so none can be added.
  if (is_from_pytorch() && proto_.ir_version() > 3) split_from_ = split_equal_parameters(*this);
  for (const onnx::TensorProto& tensor : graph().initializer()) initializers_[tensor.name()] = &tensor;

  collect_stored(*proto_.mutable_graph(), stored_);
  std::map<std::string, int> counts;
  for (const Stored& each : stored_) ++counts[each.name];
  const auto is_ambiguous = [&](const Stored& each) {
    return counts[each.name] > 1 && initializer(each.name) != each.tensor;
  };
  std::erase_if(stored_, is_ambiguous);
}

Model::~Model() {
  for (const auto& [path, file] : external_files_) file->release_pages();
}

std::string Model::split_from(const std::string& name) const {
  const auto found = split_from_.find(name);
  return found == split_from_.end() ? "" : found->second;
}

const onnx::TensorProto* Model::initializer(const std::string& name) const {
  const auto found = initializers_.find(name);
  return found == initializers_.end() ? nullptr : found->second;
}

const Array& Model::elements(const onnx::TensorProto& tensor) const {
  if (const auto found = elements_.find(&tensor); found != elements_.end()) return found->second;

  const auto [name, kind, width, type] = data_type_of(tensor.data_type());
  std::string listed;
  StoredTensor stored = {.bytes = tensor.raw_data()};
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
    stored = external_bytes(tensor);
  } else if (!tensor.has_raw_data()) {
    stored.bytes = listed = listed_bytes(tensor, width);
  }
  stored.type = {name, kind, width};
  stored.shape = shape_of(tensor);
  return elements_[&tensor] = require(weights_in_place(stored, stored_dtype_of(type)));
}

std::set<fs::path> Model::external_files() const {
  std::set<fs::path> files;
  for (const Stored& each : stored_) {
    for (const onnx::StringStringEntryProto& entry : each.tensor->external_data()) {
      if (entry.key() == "location") files.insert(external_path(source_.path, entry.value()));
    }
  }
  return files;
}

StoredTensor Model::external_bytes(const onnx::TensorProto& tensor) const {
  std::map<std::string, std::string> entries;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  if (size_t index = 0; absl::SimpleAtoi(entries[kLeftInPlaceKey], &index) && index < left_in_place_.size())
    return {.bytes = left_in_place_[index], .owner = source_.owner};

  const fs::path path = external_path(source_.path, entries["location"]);
  const LargeFile file = require(within(path.string(), LargeFile::open(path)));

  const auto number = [&](const char* key, int64_t otherwise) {
    int64_t value = otherwise;
    if (entries.contains(key) && (!absl::SimpleAtoi(entries[key], &value) || value < 0))
      refuse("its %s in %s is %s", key, path.string(), quote(entries[key]));
    return value;
  };
  const int64_t offset = number("offset", 0);
  const int64_t length = number("length", file.size() - offset);

  if (length < 0 || length > file.size() - offset) {
    // The file may be short because it is only a placeholder for the real one, such as a Git LFS pointer.
    const std::string start = require(within(path.string(), file.read(0, std::min<int64_t>(file.size(), 64))));
    require(within(path.string(), check_is_not_placeholder(start)));
    refuse("%s is cut off: it has only %d bytes", path.string(), file.size());
  }
  if (!external_files_.contains(path)) external_files_.emplace(path, require(open_file_bytes(path)));
  const std::shared_ptr<const FileBytes>& contents = external_files_.at(path);
  if (std::ssize(contents->bytes()) != file.size()) refuse("%s has changed while it was read", path.string());
  return {.bytes = contents->bytes().substr(offset, length), .owner = contents};
}

}  // namespace lazuli::onnx_import
