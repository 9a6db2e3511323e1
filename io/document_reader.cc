// Reads a graph document. It builds the graph through the same calls as a program does, so both get the same checks.
#include <absl/strings/numbers.h>

#include <algorithm>
#include <set>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/io/document.h"
#include "lazuli/io/export_section.h"
#include "lazuli/io/files/json.h"
#include "lazuli/ops/node_reader.h"
#include "lazuli/ops/registry.h"

namespace lazuli {
namespace {

/// Says what a string in a list of sizes stands for.
using SizeReader = absl::FunctionRef<absl::StatusOr<Dim>(const std::string& text)>;

absl::StatusOr<Dim> no_free_size(const std::string& text) { return invalid("%s is not an integer", quote(text)); }

absl::StatusOr<Sizes> read_sizes(const Json& list, const std::string& key, SizeReader read_free_size) {
  const auto is_size = [](const Json& size) { return size.is_string() || integer_in(size) > Dim::kFirstCode; };
  if (!list.is_array() || !std::ranges::all_of(list, is_size))
    return invalid("%s must be a list of integers, or in a shape of those and names such as \"batch\"", quote(key));

  Sizes sizes;
  for (const Json& entry : list) {
    LZ_ASSIGN_OR_RETURN(const Dim size, entry.is_string() ? within(quote(key), read_free_size(entry.get<std::string>()))
                                                          : Dim(*integer_in(entry)));
    sizes.push_back(size.size());
  }
  return sizes;
}

absl::StatusOr<Attribute> read_attribute(const Json& value, const std::string& key,
                                         SizeReader read_free_size = no_free_size) {
  if (value.is_boolean()) return Attribute(value.get<bool>());
  if (value.is_string()) return Attribute(value.get<std::string>());
  if (value.is_array()) return read_sizes(value, key, read_free_size);
  if (!value.is_number()) return invalid("%s cannot be %s", quote(key), value.is_null() ? "null" : "an object");
  const std::optional<int64_t> integer = integer_in(value);
  const bool is_minus_zero = integer == 0 && std::signbit(value.get<double>());
  return integer && !is_minus_zero ? Attribute(*integer) : Attribute(value.get<double>());
}

absl::StatusOr<DType> read_dtype(const Json& dtype) {
  if (dtype.is_null()) return DType::kF32;
  const std::optional<DType> named = dtype.is_string() ? dtype_named(dtype.get<std::string>()) : std::nullopt;
  if (!named) return invalid(R"("dtype" must be one of %s, not %.200s)", dtype_names(), dtype.dump());
  return *named;
}

absl::StatusOr<Init> read_init(const Json& init) {
  if (init.is_null()) return Init();
  if (!init.is_object() || init.size() != 1)
    return invalid(R"("init" must be an object with one key, such as {"normal": 0.05})");
  LZ_RETURN_IF_ERROR(within("init", check_keys(init, {kInitNames.begin(), kInitNames.end()})));
  const std::string& name = init.begin().key();
  LZ_ASSIGN_OR_RETURN(const Attribute attribute, read_attribute(init.front(), name));
  const std::optional<Exact> value = number_in(attribute);
  if (!value) return invalid("init: %s must be a number", quote(name));
  return Init{static_cast<Init::Kind>(std::ranges::find(kInitNames, name) - kInitNames.begin()), *value};
}

absl::StatusOr<Attributes> read_features(const Json& features) {
  if (features.is_null()) return Attributes();
  const Json& kind = member(features, "kind");
  if (!kind.is_string() || kind.get<std::string>().empty())
    return invalid(R"(it must be an object with a "kind", such as "chess")");
  Attributes attributes = {{"kind", kind.get<std::string>()}};
  for (const auto& [key, value] : features.items()) {
    if (key == "kind") continue;
    LZ_ASSIGN_OR_RETURN(Attribute attribute, read_attribute(value, key));
    attributes.emplace_back(key, std::move(attribute));
  }
  return attributes;
}

/// The keys that an importer adds to a parameter of `dtype`.
absl::StatusOr<Imported> read_imported(const Json& entry, DType dtype) {
  Imported imported;
  if (const Json& alias = member(entry, "alias"); !alias.is_null()) {
    if (!alias.is_string() || alias.get<std::string>().starts_with(kReservedPrefix))
      return invalid(R"("alias" must be a name that is not reserved)");
    imported.alias = alias.get<std::string>();
  }
  if (const Json& reason = member(entry, "frozen_as"); !reason.is_null()) {
    if ((reason != "doubtful" && reason != "constant") || member(entry, "trainable") != false)
      return invalid(R"("frozen_as" must be "doubtful" or "constant", and needs "trainable": false)");
    imported.frozen_as = reason == "doubtful" ? FrozenAs::kDoubtful : FrozenAs::kConstant;
  }
  if (const Json& input = member(entry, "input"); !input.is_null()) {
    imported.input = input.is_string() ? dtype_named(input.get<std::string>()) : std::nullopt;
    if (!imported.input) return invalid(R"("input" must be a type, such as "%s")", name_of(dtype));
  }

  const Json& folded = member(entry, "folded");
  if (!folded.is_null() && (!folded.is_boolean() || !imported.input))
    return invalid(R"("folded" must be true or false, and needs "input")");
  imported.is_folded = folded == true;
  return imported;
}

class DocumentReader {
 public:
  explicit DocumentReader(const FixedDims& fixed) : fixed_(fixed) {}

  absl::StatusOr<Graph> read(const Json& document) {
    const std::optional<int64_t> version = integer_in(member(document, "lazuli"));
    if (version && *version != kFormatVersion) {
      return invalid("the format version is %d, but this release of Lazuli reads version %d", *version, kFormatVersion);
    }
    if (!document.is_object()) return invalid("a graph document is a JSON object");
    LZ_RETURN_IF_ERROR(check_keys(
        document, {"lazuli", "features", "inputs", "parameters", "nodes", "outputs", "state", "loss", "export"}));
    if (!version) return invalid("a graph document needs its format version, as in \"lazuli\": %d", kFormatVersion);

    LZ_ASSIGN_OR_RETURN(GraphData::of(graph_).features,
                        within("features", read_features(member(document, "features"))));
    LZ_RETURN_IF_ERROR(read_entries(document, "inputs", "input", &DocumentReader::read_input));
    LZ_RETURN_IF_ERROR(check_fixed_dims());
    LZ_RETURN_IF_ERROR(read_entries(document, "parameters", "parameter", &DocumentReader::read_parameter));
    LZ_RETURN_IF_ERROR(check_optional_inputs());
    LZ_RETURN_IF_ERROR(read_entries(document, "nodes", "node", &DocumentReader::read_node));

    LZ_RETURN_IF_ERROR(check_list(document, "outputs"));
    for (const Json& name : member(document, "outputs")) {
      LZ_ASSIGN_OR_RETURN(const TensorRef output, within("outputs", find(name)));
      graph_.add_output(output.name(), output);
    }
    LZ_RETURN_IF_ERROR(read_entries(document, "state", "state", &DocumentReader::read_state));
    if (const Json& name = member(document, "loss"); !name.is_null()) {
      LZ_ASSIGN_OR_RETURN(const TensorRef loss, within("loss", find(name)));
      graph_.set_loss(loss);
    }
    LZ_RETURN_IF_ERROR(builder_status());

    LZ_ASSIGN_OR_RETURN(const ExportLayout layout, within("export", read_export_section(member(document, "export"))));
    LZ_RETURN_IF_ERROR(within("export", set_export_layout(graph_, layout)));
    return graph_;
  }

 private:
  using EntryReader = absl::Status (DocumentReader::*)(const std::string& name, const Json& entry);

  /// The graph's first error. Unlike Graph::status, it does not point to a line of this source file.
  const absl::Status& builder_status() const { return GraphData::of(graph_).failure; }

  /// An optional input goes by its parameter's alias, which the graph has not checked as it does a name.
  absl::Status check_optional_inputs() const {
    std::set<std::string> names;
    for (const TensorRef& input : graph_.inputs()) names.insert(input.name());
    for (const NamedType& input : graph_.optional_inputs()) {
      if (!names.insert(input.name).second) return invalid("two inputs are called %s", quote(input.name));
    }
    return absl::OkStatus();
  }

  absl::Status check_fixed_dims() const {
    for (const auto& [name, size] : fixed_) {
      if (!dim_names_.contains(name))
        return invalid("its inputs have no dimension %s; the free ones are [%s]", quote(name), quoted_list(dim_names_));
    }
    return absl::OkStatus();
  }

  static absl::Status check_list(const Json& object, const char* key) {
    const Json& list = member(object, key);
    return list.is_null() || list.is_array() ? absl::OkStatus() : invalid("\"%s\" must be a list", key);
  }

  absl::Status read_entries(const Json& document, const char* key, const char* kind, EntryReader read_entry) {
    LZ_RETURN_IF_ERROR(check_list(document, key));
    int index = 0;
    for (const Json& entry : member(document, key)) {
      const Json& name = member(entry, "name");
      if (!name.is_string())
        return invalid("%s[%d] needs a \"name\" that is a string: %.200s", key, index, entry.dump());
      absl::Status status = (this->*read_entry)(name.get<std::string>(), entry);
      status.Update(builder_status());
      if (!status.ok()) return within(formatted("%s %s", kind, quote(name.get<std::string>())), status);
      ++index;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<TensorRef> find(const Json& name) const {
    if (!name.is_string()) return invalid("%.200s is not the name of a tensor", name.dump());
    TensorRef tensor = graph_.find(name.get<std::string>());
    if (!tensor.valid()) return invalid("no tensor %s stands before this", quote(name.get<std::string>()));
    return tensor;
  }

  absl::Status read_input(const std::string& name, const Json& entry) {
    LZ_RETURN_IF_ERROR(check_keys(entry, {"name", "dtype", "shape"}));
    LZ_ASSIGN_OR_RETURN(const DType dtype, read_dtype(member(entry, "dtype")));
    const auto read_name = [&](const std::string& text) -> absl::StatusOr<Dim> {
      // A size in quotes is more likely a slip than a name.
      if (int64_t number = 0; text.empty() || absl::SimpleAtoi(text, &number))
        return invalid("%s cannot name a dimension", quote(text));
      dim_names_.insert(text);
      return fixed_.contains(text) ? Dim(fixed_.at(text)) : Dim(text);
    };
    LZ_ASSIGN_OR_RETURN(const Sizes sizes, read_sizes(member(entry, "shape"), "shape", read_name));
    graph_.input(name, Shape(sizes), dtype);
    return absl::OkStatus();
  }

  absl::Status read_state(const std::string& /*name*/, const Json& entry) {
    LZ_RETURN_IF_ERROR(check_keys(entry, {"name", "next"}));
    LZ_ASSIGN_OR_RETURN(const TensorRef input, find(member(entry, "name")));
    LZ_ASSIGN_OR_RETURN(const TensorRef next, within("next", find(member(entry, "next"))));
    graph_.set_state(input, next);
    return absl::OkStatus();
  }

  absl::Status read_parameter(const std::string& name, const Json& entry) {
    LZ_RETURN_IF_ERROR(
        check_keys(entry, {"name", "dtype", "shape", "init", "trainable", "frozen_as", "alias", "input", "folded"}));
    LZ_ASSIGN_OR_RETURN(const DType dtype, read_dtype(member(entry, "dtype")));
    LZ_ASSIGN_OR_RETURN(const Sizes sizes,
                        read_sizes(member(entry, "shape"), "shape", [](const std::string& text) { return Dim(text); }));
    LZ_ASSIGN_OR_RETURN(const Init init, read_init(member(entry, "init")));

    const Json& trainable = member(entry, "trainable");
    if (!trainable.is_null() && !trainable.is_boolean()) return invalid("\"trainable\" must be true or false");
    LZ_ASSIGN_OR_RETURN(const Imported imported, read_imported(entry, dtype));

    const TensorRef parameter = graph_.parameter(name, Shape(sizes), init, dtype);
    if (parameter.valid()) GraphData::of(graph_).nodes[GraphData::node_of(parameter)].imported = imported;
    if (trainable == false) graph_.freeze(parameter);
    return absl::OkStatus();
  }

  /// A number beside a tensor stays a plain number, which takes that tensor's type. Numbers on their own become
  /// constants.
  absl::StatusOr<std::vector<Arg>> read_arguments(const Json& list) {
    const bool has_tensor = !std::ranges::all_of(list, &Json::is_number);
    std::vector<Arg> arguments;
    for (const Json& input : list) {
      if (input.is_number() && has_tensor) {
        // A double would round an integer of more than 53 bits.
        const std::optional<int64_t> integer = integer_in(input);
        arguments.emplace_back(integer && *integer != 0 ? static_cast<Exact>(*integer) : input.get<double>());
        continue;
      }
      LZ_ASSIGN_OR_RETURN(const TensorRef tensor,
                          input.is_number() ? graph_.constant(input.get<double>()) : find(input));
      arguments.emplace_back(tensor);
    }
    return arguments;
  }

  absl::Status read_node(const std::string& name, const Json& entry) {
    const Json& operation = member(entry, "op");
    if (!operation.is_string()) return invalid("it needs an \"op\" that is a string: %.200s", entry.dump());
    LZ_RETURN_IF_ERROR(check_list(entry, "inputs"));
    LZ_ASSIGN_OR_RETURN(const std::vector<Arg> inputs, read_arguments(member(entry, "inputs")));

    Attributes attributes;
    for (const auto& [key, value] : entry.items()) {
      if (key == "name" || key == "op" || key == "inputs") continue;
      const auto read_size = [&](const std::string& text) { return parse_size(text, graph_, fixed_); };
      LZ_ASSIGN_OR_RETURN(Attribute attribute, read_attribute(value, key, read_size));
      attributes.emplace_back(key, std::move(attribute));
    }
    LZ_ASSIGN_OR_RETURN(const TensorRef node,
                        add_operation(graph_, operation.get<std::string>(), inputs, attributes, fixed_));
    graph_.name(name, node);
    return absl::OkStatus();
  }

  const FixedDims& fixed_;
  /// The names in the shapes of the inputs.
  std::set<std::string> dim_names_;
  Graph graph_;
};

}  // namespace

absl::StatusOr<Graph> read_document(std::string_view text, const std::map<std::string, int64_t>& dims) {
  for (const auto& [name, size] : dims) {
    if (size < 0) return invalid("the dimension %s cannot be %d", quote(name), size);
  }
  LZ_ASSIGN_OR_RETURN(const Json document, within("not a valid graph document", parse_json(text)));
  return DocumentReader(dims).read(document);
}

}  // namespace lazuli
