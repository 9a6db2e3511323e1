#include "lazuli/ops/node_reader.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <limits>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {

std::optional<Exact> number_in(const Attribute& attribute) {
  if (const auto* number = std::get_if<double>(&attribute)) return *number;
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return static_cast<Exact>(*integer);
  if (const auto* text = std::get_if<std::string>(&attribute)) {
    if (*text == "inf") return std::numeric_limits<double>::infinity();
    if (*text == "-inf") return -std::numeric_limits<double>::infinity();
    if (*text == "nan") return std::numeric_limits<double>::quiet_NaN();
  }
  return std::nullopt;
}

absl::StatusOr<Dim> parse_size(std::string_view text, const Graph& graph, const FixedDims& fixed) {
  const std::vector<Dim>& dims = GraphData::of(graph).dims;
  return parse_dim(text, [&](std::string_view name) -> std::optional<Dim> {
    if (const auto found = fixed.find(std::string(name)); found != fixed.end()) return found->second;
    const auto found = std::ranges::find(dims, name, &Dim::name);
    return found != dims.end() ? std::optional(*found) : std::nullopt;
  });
}

Arg NodeReader::operator[](size_t input) {
  inputs_wanted_ = std::max(inputs_wanted_, input + 1);
  return input < inputs_.size() ? inputs_[input] : Arg(TensorRef());
}

std::vector<TensorRef> NodeReader::all_inputs() {
  inputs_wanted_ = std::max<size_t>(inputs_.size(), 1);
  std::vector<TensorRef> tensors;
  tensors.reserve(inputs_.size());
  for (const Arg& input : inputs_)
    tensors.push_back(input.number() ? graph().constant(*input.number()) : input.tensor());
  return tensors;
}

void NodeReader::note(const char* name, AttributeForm::Type type, std::span<const char* const> choices) {
  noted_.push_back({name, type, choices});
}

std::optional<AttributeForm> NodeReader::form_of(const std::string& name) const {
  const auto found = std::ranges::find_if(noted_, [&](const Noted& noted) { return name == noted.name; });
  if (found == noted_.end()) return std::nullopt;
  return AttributeForm{found->type, {found->choices.begin(), found->choices.end()}};
}

const Attribute* NodeReader::find(const char* name, bool required) {
  if (std::ranges::count(attributes_wanted_, name) == 0) attributes_wanted_.emplace_back(name);
  const auto found = std::ranges::find(attributes_, name, &Attributes::value_type::first);
  if (found != attributes_.end()) return &found->second;
  if (required) status_.Update(invalid("the attribute \"%s\" is missing", name));
  return nullptr;
}

void NodeReader::reject(const char* name, const std::string& expected) {
  status_.Update(invalid("the attribute \"%s\" must be %s", name, expected));
}

int64_t NodeReader::integer(const char* name, std::optional<int64_t> otherwise) {
  note(name, AttributeForm::Type::kInteger);
  const Attribute* attribute = find(name, !otherwise);
  if (const auto* value = std::get_if<int64_t>(attribute)) return *value;
  if (attribute != nullptr) reject(name, "an integer");
  return otherwise.value_or(0);
}

double NodeReader::number(const char* name, std::optional<double> otherwise) {
  return static_cast<double>(exact_number(name, otherwise));
}

Exact NodeReader::exact_number(const char* name, std::optional<double> otherwise) {
  note(name, AttributeForm::Type::kNumber);
  const Attribute* attribute = find(name, !otherwise);
  if (attribute == nullptr) return otherwise.value_or(0);
  const std::optional<Exact> value = number_in(*attribute);
  if (!value) reject(name, R"(a number, "inf", "-inf" or "nan")");
  return value.value_or(0);
}

Dim NodeReader::size(const char* name) {
  note(name, AttributeForm::Type::kSize);
  const Attribute* const attribute = find(name, /*required=*/true);
  if (const auto* const size = std::get_if<Dim>(attribute)) return *size;
  if (const auto* const text = std::get_if<std::string>(attribute)) {
    const absl::StatusOr<Dim> size = parse_size(*text, graph_, fixed_);
    status_.Update(within(formatted("the attribute \"%s\"", name), size.status()));
    return size.value_or(0);
  }
  const Dim number = integer(name);
  if (!number.is_fixed()) reject(name, "above -2^44");
  return number.is_fixed() ? number : 0;
}

bool NodeReader::is_size(const char* name) {
  note(name, AttributeForm::Type::kNumberOrSize);
  const Attribute* const attribute = find(name, /*required=*/false);
  if (attribute == nullptr || number_in(*attribute)) return false;
  return std::holds_alternative<Dim>(*attribute) || std::holds_alternative<std::string>(*attribute);
}

Sizes NodeReader::sizes(const char* name, size_t count) {
  note(name, AttributeForm::Type::kSizePerAxis);
  const auto* const list = std::get_if<Sizes>(find(name, /*required=*/true));
  return list != nullptr && list->size() == count ? *list : integers(name, count);
}

bool NodeReader::flag(const char* name, bool otherwise) {
  note(name, AttributeForm::Type::kFlag);
  const Attribute* attribute = find(name, /*required=*/false);
  if (const auto* value = std::get_if<bool>(attribute)) return *value;
  if (attribute != nullptr) reject(name, "true or false");
  return otherwise;
}

std::string NodeReader::text(const char* name) {
  note(name, AttributeForm::Type::kText);
  const Attribute* const attribute = find(name, /*required=*/true);
  if (attribute == nullptr) return "";
  if (const auto* const value = std::get_if<std::string>(attribute)) return *value;
  reject(name, "a string");
  return "";
}

std::vector<int64_t> NodeReader::integers(const char* name) {
  note(name, AttributeForm::Type::kIntegers);
  const Sizes sizes = shape(name).sizes();
  if (!Shape(sizes).is_fixed()) reject(name, "a list of integers");
  return {sizes.begin(), sizes.end()};
}

Sizes NodeReader::integers(const char* name, size_t count, const std::optional<Sizes>& otherwise) {
  note(name, AttributeForm::Type::kSizePerAxis);
  const Attribute* attribute = find(name, !otherwise);
  if (const auto* value = std::get_if<int64_t>(attribute)) return Sizes(count, *value);
  const auto* list = std::get_if<Sizes>(attribute);
  if (list != nullptr && list->size() == count && Shape(*list).is_fixed()) return *list;
  if (attribute != nullptr) reject(name, formatted("an integer, or a list of %d", count));
  return otherwise.value_or(Sizes(count, 1));
}

size_t NodeReader::choice(const char* name, std::span<const char* const> choices, std::optional<size_t> otherwise) {
  note(name, AttributeForm::Type::kText, choices);
  const Attribute* attribute = find(name, !otherwise);
  if (const auto* text = std::get_if<std::string>(attribute)) {
    if (const auto found = std::ranges::find(choices, *text); found != choices.end()) return found - choices.begin();
  }
  if (attribute != nullptr) reject(name, "one of \"" + absl::StrJoin(choices, "\", \"") + '"');
  return otherwise.value_or(0);
}

DType NodeReader::dtype(const char* name, std::optional<DType> otherwise) {
  note(name, AttributeForm::Type::kDType);
  if (otherwise && !has(name)) return *otherwise;
  std::array<const char*, kDTypes.size()> names{};
  std::ranges::transform(kDTypes, names.begin(), &DTypeTraits::name);
  return kDTypes[choice(name, names)].dtype;
}

bool NodeReader::has(const char* name) { return find(name, /*required=*/false) != nullptr; }

Shape NodeReader::shape(const char* name) {
  note(name, AttributeForm::Type::kShape);
  const Attribute* attribute = find(name, /*required=*/true);
  if (const auto* sizes = std::get_if<Sizes>(attribute)) return Shape(*sizes);
  if (attribute != nullptr) reject(name, "a list");
  return {};
}

absl::Status NodeReader::finish() const {
  for (const auto& [name, value] : attributes_) {
    if (std::ranges::count(attributes_wanted_, name) > 0) continue;
    std::vector<std::string> known = attributes_wanted_;
    std::ranges::sort(known);
    return invalid("unknown key %s; its attributes are: %s", quote(name),
                   known.empty() ? "none" : absl::StrJoin(known, ", "));
  }
  if (inputs_wanted_ != inputs_.size()) {
    return invalid("takes %d input%s, not %d", inputs_wanted_, inputs_wanted_ == 1 ? "" : "s", inputs_.size());
  }
  return status_;
}

}  // namespace lazuli
