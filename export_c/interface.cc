#include "lazuli/export_c/interface.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <xxhash.h>

#include <set>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/export_c/runtime.h"

namespace lazuli::export_c {
namespace {

/// Linkers take no more than 2 GiB of data, and a compiler needs several times the size of the weights in memory.
constexpr int64_t kMaxEmbeddedBytes = int64_t{1} << 30;

constexpr const char* kHeader =
    R"(/* A neural network, exported by Lazuli. It needs only libm, allocates nothing and takes no locks. */
#ifndef $NAME_EXPORTED_H
#define $NAME_EXPORTED_H

#include <stddef.h>
#include <stdint.h>

/* The elements of each input and output, which are row-major. */
$SIZES
#define $NAME_SCRATCH_BYTES $SCRATCH_BYTES

#ifdef __cplusplus
extern "C" {
#endif
$WEIGHTS
/* Computes the outputs, and returns 0. After an error it has written none of them, and returns a number
   for $name_error. It works in static memory, so only one thread may call it at a time. */
int $name_run($NAMED);

/* The same in $NAME_SCRATCH_BYTES of the caller's memory, so that any number of threads can run at once. That memory has
   to be aligned to 8 bytes, and is fastest if aligned to 64. */
int $name_run_with_scratch(void* scratch, $NAMED);
$STATE
const char* $name_error(int number);

#ifdef __cplusplus
}
#endif
#endif
)";

constexpr const char* kDeclareWeights = R"(
/* Call this before any run, with the contents of the file of weights. They have to stay in memory, aligned to 8 bytes.
   It returns 0, or an error if they were exported for other code. The weights of a retrained network fit. */
#define $NAME_WEIGHTS_BYTES $WEIGHTS_BYTES
int $name_set_weights(const void* bytes, size_t size);
)";

constexpr const char* kDefineWeights = R"(
int $name_set_weights(const void* bytes, size_t size) {
  if (bytes == NULL || (uintptr_t)bytes % 8 != 0) return BAD_MEMORY;
  if (size != $NAME_WEIGHTS_BYTES || memcmp(bytes, "$FINGERPRINT", sizeof "$FINGERPRINT") != 0) return OTHER_WEIGHTS;
  weights = bytes;
  return 0;
}
)";

constexpr const char* kDeclareState = R"(
/* The network keeps state from run to run, in its scratch memory. This sets it to zeros, and has to be called before the
   first run in memory of your own. Null stands for the static memory. */
void $name_reset(void* scratch);
)";

constexpr const char* kDefineState = R"(
void $name_reset(void* scratch) { memset(scratch != NULL ? scratch : &static_scratch, 0, $STATE_BYTES); }
)";

constexpr const char* kRun = R"(/* These are the first of the messages below. */
enum { BAD_MEMORY = 1, NO_WEIGHTS, OTHER_WEIGHTS };

int $name_run_with_scratch(void* memory, $NUMBERED) {
  unsigned char* const scratch = memory;
  $UNUSED
  if (scratch == NULL || (uintptr_t)scratch % 8 != 0) return BAD_MEMORY;
$REQUIRE_WEIGHTS
$STATEMENTS  return 0;
}

static union {
  unsigned char bytes[$NAME_SCRATCH_BYTES];
  double aligned;
} static_scratch ALIGNED;

int $name_run($NUMBERED) { return $name_run_with_scratch(&static_scratch, $ARGUMENTS); }

const char* $name_error(int number) {
  static const char* const messages[] = {
      "no error",
      "the memory is null, or not aligned to 8 bytes",
      "$name_set_weights has not been called",
      "the weights were not exported for this code",
$MESSAGES  };
  return number >= 0 && number < (int)(sizeof messages / sizeof *messages) ? messages[number] : "no such error";
}
)";

/// The pointers to the inputs and outputs, in the forms that the templates above need.
struct Pointers {
  std::vector<std::string> named;
  std::vector<std::string> numbered;
  std::vector<std::string> arguments;
  std::string sizes;

  explicit Pointers(const Interface& interface) {
    std::set<std::string> taken;
    for (const bool is_input : {true, false}) {
      const std::vector<NamedType>& tensors = is_input ? interface.inputs : interface.outputs;
      for (size_t i = 0; i < tensors.size(); ++i) {
        const auto& [name, type] = tensors[i];
        const std::string part = identifier_part(name);
        std::string identifier = absl::StrCat(is_input ? "in_" : "out_", part.empty() ? absl::StrCat(i) : part);
        while (!taken.insert(absl::AsciiStrToUpper(identifier)).second) absl::StrAppend(&identifier, "_", i);

        const std::string pointer = absl::StrCat(is_input ? "const " : "", c_type(type.dtype), "* ");
        arguments.push_back(is_input ? input_parameter(i) : output_parameter(i));
        named.push_back(pointer + identifier);
        numbered.push_back(pointer + arguments.back());
        absl::StrAppend(&sizes, "#define ", absl::AsciiStrToUpper(interface.name + "_" + identifier), "_ELEMENTS ",
                        type.shape.elements(), " /* \"", comment_text(name), "\": ", type.to_string(), " */\n");
      }
    }
  }
};

std::string list_messages(const std::vector<std::string>& messages) {
  constexpr size_t kMaxLength = 900;
  std::string list;
  for (const std::string_view message : messages) {
    list += "      ";
    append_string_literal(message.substr(0, kMaxLength), list);
    list += ",\n";
  }
  return list;
}

}  // namespace

absl::StatusOr<ExportedFiles> write_files(const Interface& interface, const PlanWriter& plan, bool embeds_weights) {
  if (embeds_weights && plan.weights.size() > kMaxEmbeddedBytes) {
    return error(absl::StatusCode::kResourceExhausted,
                 "%s of weights are too many for C source; give them a file of their own",
                 bytes_text(static_cast<double>(plan.weights.size())));
  }

  // The layout of the weights follows from the code, and the code does not depend on their values.
  const std::string code = plan.functions() + plan.code.text();
  const std::string fingerprint = formatted("Lazuli weights for %016x", XXH3_64bits(code.data(), code.size()));
  const Pointers pointers(interface);
  const bool has_state = interface.state_bytes > 0;

  std::vector<std::pair<std::string, std::string>> words = {
      {"$name", interface.name},
      {"$NAME_", absl::AsciiStrToUpper(interface.name) + "_"},
      {"$NAMED", absl::StrJoin(pointers.named, ", ")},
      {"$NUMBERED", absl::StrJoin(pointers.numbered, ", ")},
      {"$ARGUMENTS", absl::StrJoin(pointers.arguments, ", ")},
      {"$UNUSED", "(void)weights, (void)" + absl::StrJoin(pointers.arguments, ", (void)") + ";"},
      {"$SIZES", pointers.sizes},
      {"$SCRATCH_BYTES", absl::StrCat(std::max(plan.reserved_bytes() + plan.work_bytes(), kAlignment))},
      {"$STATE_BYTES", absl::StrCat(interface.state_bytes)},
      {"$WEIGHTS_BYTES", absl::StrCat(plan.weights.size())},
      {"$FINGERPRINT", fingerprint},
      {"$REQUIRE_WEIGHTS", embeds_weights ? "" : "  if (weights == NULL) return NO_WEIGHTS;\n"},
      {"$STATEMENTS", plan.code.text()},
      {"$MESSAGES", list_messages(plan.errors())}};
  const auto filled = [&](const char* text) { return absl::StrReplaceAll(text, words); };
  words.emplace_back("$WEIGHTS", embeds_weights ? "" : filled(kDeclareWeights));
  words.emplace_back("$STATE", has_state ? filled(kDeclareState) : "");

  // The source repeats the header, so that it compiles wherever that lies.
  ExportedFiles files = {.header = filled(kHeader)};
  const std::string weights = plan.weights.bytes(fingerprint);
  const std::string start = absl::StrCat(files.header, "\n", runtime_for(plan.functions()), plan.functions(),
                                         "/* Where the memory starts that each kernel has to itself. */\n#define WORK ",
                                         plan.reserved_bytes(), "\n\n");
  files.source = embeds_weights ? define_weights(weights) : "static const unsigned char* weights;\n";
  files.source.insert(0, start);
  absl::StrAppend(&files.source, "\n", filled(kRun), embeds_weights ? "" : filled(kDefineWeights),
                  has_state ? filled(kDefineState) : "");
  if (!embeds_weights) files.weights = weights;
  return files;
}

}  // namespace lazuli::export_c
