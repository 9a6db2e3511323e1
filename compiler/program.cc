#include "lazuli/compiler/program.h"

#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/compiler/memory_count.h"

namespace lazuli {

Program::Program(std::unique_ptr<CompiledProgram> compiled) : compiled_(std::move(compiled)) {}
Program::Program(Program&& other) noexcept = default;
Program& Program::operator=(Program&& other) noexcept = default;
Program::~Program() = default;

absl::StatusOr<Program> Program::compile(const Graph& graph, const Device& device, const CompileOptions& options) {
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, device));
  return compile(graph, parameters, options);
}

absl::StatusOr<Program> Program::compile(const Graph& graph, const Parameters& parameters,
                                         const CompileOptions& options) {
  return CompiledProgram::compile(graph, parameters, options);
}

const std::vector<NamedType>& Program::inputs() const { return compiled_->inputs_; }
const std::vector<NamedType>& Program::outputs() const { return compiled_->outputs_; }
const Parameters& Program::parameters() const { return compiled_->shared_.parameters; }
const Parameters& Program::state() const { return compiled_->shared_.state; }

absl::Status Program::bind(std::string_view input, std::span<const float> values) {
  return bind_span(input, values, nullptr);
}
absl::Status Program::bind(std::string_view input, std::span<const double> values) {
  return bind_span(input, values, nullptr);
}
absl::Status Program::bind(std::string_view input, std::span<const int32_t> values) {
  return bind_span(input, values, nullptr);
}

absl::Status Program::bind_bytes(std::string_view input, DType dtype, std::span<const std::byte> bytes,
                                 const Shape* shape) {
  return compiled_->bindings_.bind(input, dtype, bytes, shape);
}

absl::Status Program::bind(std::string_view input, const Array& values) {
  return compiled_->bindings_.bind(input, values);
}
absl::Status Program::bind(std::string_view input, const Buffer& values) {
  return compiled_->bindings_.bind(input, values);
}

absl::Status Program::bind(const Arrays& data) {
  compiled_->use_defaults();
  for (const NamedType& input : compiled_->optional_inputs_) {
    if (const auto found = data.find(input.name); found != data.end())
      LZ_RETURN_IF_ERROR(bind(input.name, found->second));
  }

  for (const NamedType& input : inputs()) {
    const auto found = data.find(input.name);
    if (found == data.end()) return error(absl::StatusCode::kNotFound, "the data has no input %s", quote(input.name));
    LZ_RETURN_IF_ERROR(bind(input.name, found->second));
  }
  return absl::OkStatus();
}

absl::Status Program::upload(std::string_view input) { return compiled_->bindings_.upload(input, *compiled_->queue_); }

void Program::set_random_key(const RandomKey& key) {
  compiled_->random_runs_.reset();
  compiled_->write_random_key(key);
}

void Program::reset() {
  compiled_->has_next_state_ = false;
  if (ValueStore* const state = compiled_->segments_->state()) state->reset_state();
}

absl::Status Program::run() {
  LZ_RETURN_IF_ERROR(launch());
  return wait();
}

// If the inputs do not agree on a batch size, launching reports that.
absl::Status Program::launch() { return compiled_->launch(0, compiled_->bound_samples().value_or(0)); }

absl::Status Program::wait() { return compiled_->wait(); }

absl::StatusOr<Array> Program::read(std::string_view output) {
  LZ_ASSIGN_OR_RETURN(const auto result, compiled_->find_result(output));
  LZ_ASSIGN_OR_RETURN(Array values, Array::zeros(result.second.dtype, result.second.shape));
  LZ_RETURN_IF_ERROR(compiled_->read_bytes(output, values.dtype(), values.bytes()));
  return values;
}

absl::Status Program::read(std::string_view output, std::span<float> values) {
  return compiled_->read_bytes(output, DType::kF32, std::as_writable_bytes(values));
}

absl::Status Program::read(std::string_view output, std::span<double> values) {
  return compiled_->read_bytes(output, DType::kF64, std::as_writable_bytes(values));
}

absl::Status Program::read(std::string_view output, std::span<int32_t> values) {
  return compiled_->read_bytes(output, DType::kI32, std::as_writable_bytes(values));
}

absl::Status Program::read_bytes(std::string_view output, DType dtype, std::span<std::byte> bytes) {
  return compiled_->read_bytes(output, dtype, bytes);
}

std::string Program::list_operations() const {
  return compiled_->segments_->list([](const Runner& runner) { return runner.list_operations(); });
}

std::string Program::list_kernels() const {
  return compiled_->segments_->list([](const Runner& runner) { return runner.list_kernels(); });
}

MemoryUse Program::memory_use(int64_t batch) const {
  MemoryCount count(parameters().device());
  count.add_parameters(parameters(), state());
  compiled_->segments_->count_memory(count, batch, inputs());
  return count.use();
}

}  // namespace lazuli
