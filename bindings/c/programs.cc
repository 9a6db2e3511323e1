// The functions of c_api.h that run and train.
#include <algorithm>
#include <map>

#include "lazuli/bindings/c/handles.h"
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/train/optim/named_optimizers.h"

namespace lazuli::c_api {
namespace {

const Program& program_in(const lazuli_program& handle) {
  const auto* const trainer = std::get_if<Trainer>(&handle.compiled);
  return trainer != nullptr ? trainer->program() : *std::get_if<Program>(&handle.compiled);
}

/// Calls `work` with the Program or the Trainer that the handle has to hold.
template <typename Compiled, typename Handle, typename Work>
lazuli_status with(Handle* handle, const Work& work) {
  return guarded([&]() -> absl::Status {
    LZ_RETURN_IF_ERROR(require(handle));
    if (auto* const compiled = std::get_if<Compiled>(&handle->compiled)) return work(*compiled);
    return error(absl::StatusCode::kFailedPrecondition, "the program was not compiled for %s",
                 std::same_as<Compiled, Trainer> ? "training" : "inference");
  });
}

absl::Status bind_elements(lazuli_program* program, const char* input, lazuli_dtype dtype, const void* values,
                           size_t count, const auto&... shape) {
  LZ_RETURN_IF_ERROR(require(program));
  LZ_RETURN_IF_ERROR(require(input, "input"));
  LZ_ASSIGN_OR_RETURN(const DType type, check_elements(dtype, values, count));
  return visit_dtype(type, [&]<typename T>(T) {
    const std::span elements(static_cast<const T*>(values), count);
    return std::visit([&](auto& compiled) { return compiled.bind(input, elements, shape...); }, program->compiled);
  });
}

absl::StatusOr<Trainer> create_trainer(const Graph& graph, const Parameters& parameters, const char* optimizer,
                                       std::span<const lazuli_setting> settings, uint64_t seed) {
  if (std::ranges::count(optimizer_names(), optimizer) == 0)
    return invalid("there is no optimiser %s; they are %s", quote(optimizer), quoted_list(optimizer_names()));
  OptimizerChoice choice = {optimizer};
  TrainerOptions options = {.seed = seed};
  std::map<std::string_view, std::optional<double>*> numbers = {{"rate", &choice.rate},
                                                                {"weight_decay", &choice.weight_decay},
                                                                {"clamp", &choice.clamp},
                                                                {"clip_norm", &options.clip_norm}};
  if (choice.name == Optimizer(Sgd()).name) {
    numbers.emplace("momentum", &choice.momentum);
  } else {
    numbers.insert({{"beta1", &choice.beta1}, {"beta2", &choice.beta2}, {"epsilon", &choice.epsilon}});
  }

  for (const lazuli_setting& setting : settings) {
    LZ_RETURN_IF_ERROR(require(setting.name, "settings[].name"));
    if (!numbers.contains(setting.name)) return invalid("%s has no setting %s", optimizer, quote(setting.name));
    *numbers.at(setting.name) = setting.value;
  }
  return Trainer::create(graph, parameters, optimizer_from(choice), options);
}

}  // namespace

extern "C" {

lazuli_status lazuli_compile(const lazuli_graph* graph, const lazuli_parameters* parameters, lazuli_program** program) {
  return create(program, [&]() -> absl::StatusOr<lazuli_program> {
    LZ_RETURN_IF_ERROR(require(graph));
    LZ_RETURN_IF_ERROR(require(parameters));
    LZ_ASSIGN_OR_RETURN(Program compiled, Program::compile(graph->graph, parameters->parameters));
    return lazuli_program{.compiled = std::move(compiled)};
  });
}

size_t lazuli_input_count(const lazuli_program* program) {
  return is_handle(program) ? program_in(*program).inputs().size() : 0;
}

size_t lazuli_output_count(const lazuli_program* program) {
  const Program* const inference = is_handle(program) ? std::get_if<Program>(&program->compiled) : nullptr;
  return inference != nullptr ? inference->outputs().size() : 0;
}

lazuli_status lazuli_input_info(const lazuli_program* program, size_t index, lazuli_tensor_info* info) {
  return guarded([&]() -> absl::Status {
    LZ_RETURN_IF_ERROR(require(program));
    return describe(program_in(*program).inputs(), index, info);
  });
}

lazuli_status lazuli_output_info(const lazuli_program* program, size_t index, lazuli_tensor_info* info) {
  return with<Program>(program, [&](const Program& compiled) { return describe(compiled.outputs(), index, info); });
}

lazuli_status lazuli_bind(lazuli_program* program, const char* input, lazuli_dtype dtype, const void* values,
                          size_t count) {
  return guarded([&] { return bind_elements(program, input, dtype, values, count); });
}

lazuli_status lazuli_bind_shaped(lazuli_program* program, const char* input, lazuli_dtype dtype, const void* values,
                                 size_t count, const int64_t* shape, int32_t rank) {
  return guarded([&]() -> absl::Status {
    if (rank < 0 || rank > kMaxRank) return invalid("no tensor has a rank of %d", rank);
    if (rank > 0) LZ_RETURN_IF_ERROR(require(shape, "shape"));
    const Sizes sizes(shape, shape + rank);
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
      return invalid("the shape has a negative size");
    return bind_elements(program, input, dtype, values, count, Shape(sizes));
  });
}

lazuli_status lazuli_run(lazuli_program* program) {
  return with<Program>(program, [](Program& compiled) { return compiled.run(); });
}

lazuli_status lazuli_reset(lazuli_program* program) {
  return with<Program>(program, [](Program& compiled) {
    compiled.reset();
    return absl::OkStatus();
  });
}

lazuli_status lazuli_result_info(const lazuli_program* program, const char* output, lazuli_tensor_info* info) {
  return with<Program>(program, [&](const Program& compiled) -> absl::Status {
    LZ_RETURN_IF_ERROR(require(output, "output"));
    LZ_ASSIGN_OR_RETURN(const auto result, CompiledProgram::of(compiled).find_result(output));
    return describe(std::ranges::find(compiled.outputs(), output, &NamedType::name)->name, result.second, info);
  });
}

lazuli_status lazuli_read(lazuli_program* program, const char* output, lazuli_dtype dtype, void* values, size_t count) {
  return with<Program>(program, [&](Program& compiled) -> absl::Status {
    LZ_RETURN_IF_ERROR(require(output, "output"));
    LZ_ASSIGN_OR_RETURN(const DType type, check_elements(dtype, values, count));
    return visit_dtype(type,
                       [&]<typename T>(T) { return compiled.read(output, std::span(static_cast<T*>(values), count)); });
  });
}

lazuli_status lazuli_compile_training(const lazuli_graph* graph, const lazuli_parameters* parameters,
                                      const char* optimizer, const lazuli_setting* settings, size_t setting_count,
                                      uint64_t seed, lazuli_program** program) {
  return create(program, [&]() -> absl::StatusOr<lazuli_program> {
    LZ_RETURN_IF_ERROR(require(graph));
    LZ_RETURN_IF_ERROR(require(parameters));
    LZ_RETURN_IF_ERROR(require(optimizer, "optimizer"));
    if (setting_count > 0) LZ_RETURN_IF_ERROR(require(settings, "settings"));
    LZ_ASSIGN_OR_RETURN(Trainer trainer, create_trainer(graph->graph, parameters->parameters, optimizer,
                                                        {settings, setting_count}, seed));
    return lazuli_program{.compiled = std::move(trainer)};
  });
}

lazuli_status lazuli_step(lazuli_program* program, double* loss) {
  return with<Trainer>(program, [&](Trainer& trainer) {
    absl::Status status = trainer.step();
    if (status.ok() && loss != nullptr) *loss = trainer.loss();
    return status;
  });
}

lazuli_status lazuli_set_rate(lazuli_program* program, double rate) {
  return with<Trainer>(program, [&](Trainer& trainer) { return trainer.set_rate(rate); });
}

int64_t lazuli_steps(const lazuli_program* program) {
  const Trainer* const trainer = is_handle(program) ? std::get_if<Trainer>(&program->compiled) : nullptr;
  return trainer != nullptr ? trainer->steps() : 0;
}

lazuli_status lazuli_save_checkpoint(const lazuli_program* program, const char* path) {
  return with<Trainer>(
      program, [&](const Trainer& trainer) { return path != nullptr ? trainer.save(path) : require(path, "path"); });
}

lazuli_status lazuli_restore_checkpoint(lazuli_program* program, const char* path) {
  return with<Trainer>(
      program, [&](Trainer& trainer) { return path != nullptr ? trainer.restore(path) : require(path, "path"); });
}

void lazuli_free_program(lazuli_program* program) { destroy(program); }

}  // extern "C"
}  // namespace lazuli::c_api
