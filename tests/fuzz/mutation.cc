#include <google/protobuf/stubs/logging.h>
#include <onnx/onnx_pb.h>

#include <array>

#include "lazuli/tests/fuzz/targets.h"

namespace lazuli::fuzzing {
namespace {

int64_t edge_number(Random& random) {
  constexpr std::array<int64_t, 8> kLarge = {
      4097, 1 << 20, INT32_MAX, int64_t{1} << 32, int64_t{1} << 40, int64_t{1} << 62, INT64_MAX, INT64_MIN};
  return random.below(3) > 0 ? random.below(12) - 3 : kLarge[random.below(kLarge.size())];
}

/// Changes one size, attribute or constant, or the opset.
void mutate_model(onnx::ModelProto& model, Random& random) {
  const auto any_of = [&](auto* list) { return list->empty() ? nullptr : &list->at(random.below(list->size())); };
  onnx::GraphProto& graph = *model.mutable_graph();
  const int64_t number = edge_number(random);
  const int64_t choice = random.below(7);
  onnx::NodeProto* const node = any_of(graph.mutable_node());
  if (auto* const input = any_of(graph.mutable_input()); input != nullptr && choice < 2) {
    auto* const sizes = input->mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    if (auto* const size = any_of(sizes)) size->set_dim_value(number);
    if (choice == 0 && !sizes->empty() && number < 2) sizes->RemoveLast();
  } else if (auto* const tensor = any_of(graph.mutable_initializer()); tensor != nullptr && choice < 4) {
    std::string& raw = *tensor->mutable_raw_data();
    if (raw.size() >= 8) raw.replace(random.below(raw.size() / 8) * 8, 8, reinterpret_cast<const char*>(&number), 8);
  } else if (auto* const attribute = node != nullptr ? any_of(node->mutable_attribute()) : nullptr;
             attribute != nullptr && choice < 6) {
    if (attribute->has_i()) attribute->set_i(number);
    if (attribute->has_f()) attribute->set_f(static_cast<float>(number));
    if (auto* const element = any_of(attribute->mutable_ints())) *element = number;
  } else if (auto* const opset = any_of(model.mutable_opset_import())) {
    opset->set_version(random.below(25));
  }
}

}  // namespace

std::string mutated(std::string bytes, Random& random) {
  if (bytes.empty()) return "0";
  const google::protobuf::LogSilencer quiet;
  const size_t at = random.below(bytes.size());
  const int64_t choice = random.below(8);
  if (onnx::ModelProto model; choice < 6 && model.ParseFromString(bytes) && model.has_graph()) {
    mutate_model(model, random);
    return model.SerializeAsString();
  }
  constexpr const char* kDigits = "-0123456789";
  if (const size_t digit = bytes.find_first_of(kDigits, at); choice < 5 && digit != std::string::npos)
    return bytes.replace(digit, bytes.find_first_not_of(kDigits, digit) - digit, std::to_string(edge_number(random)));
  if (choice == 7) return bytes.erase(at, random.below(2) == 0 ? 1 + random.below(8) : std::string::npos);
  bytes[at] = static_cast<char>(random.bits());
  return bytes;
}

}  // namespace lazuli::fuzzing
