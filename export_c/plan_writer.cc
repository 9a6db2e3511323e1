#include "lazuli/export_c/plan_writer.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/passes/pipeline.h"
#include "lazuli/export_c/host_kernels.h"
#include "lazuli/export_c/loop_kernels.h"
#include "lazuli/export_c/tiled_matmul.h"
#include "lazuli/export_c/winograd.h"

namespace lazuli::export_c {
namespace {

std::string message_of(const Check& check) {
  const std::string place = check.place.empty() ? "" : "node " + quote(check.place) + ": ";
  if (check.cast_to) return place + check.subject + ": a value does not fit in " + with_article(*check.cast_to);
  if (check.index_limit == 0) return place + check.message.value_or(check.subject + " is not finite");
  return formatted("%s%s: an index is out of range; it must be 0 to %d, or -1 for absent", place, check.subject,
                   check.index_limit - 1);
}

absl::Status write_contraction(KernelFunction& function) {
  LZ_ASSIGN_OR_RETURN(bool is_written, function.kernel().convolution ? try_winograd(function) : false);
  if (is_written) return absl::OkStatus();
  LZ_ASSIGN_OR_RETURN(is_written, try_tiled_matmul(function));
  if (!is_written) write_reduction(function);
  return absl::OkStatus();
}

absl::Status write_body(KernelFunction& function) {
  // clang-format off
  switch (function.kernel().kind) {
    case KernelKind::kMap: write_map(function); break;
    case KernelKind::kRow: write_row(function); break;
    case KernelKind::kGather: write_gather(function); break;
    case KernelKind::kScatter: write_scatter(function); break;
    case KernelKind::kCheckIndices:
    case KernelKind::kCheckFinite: write_check(function); break;
    case KernelKind::kReduce:
    case KernelKind::kSpmm:
    case KernelKind::kSddmm: write_reduction(function); break;
    case KernelKind::kMatmul:
    case KernelKind::kConvolution: return write_contraction(function);
    case KernelKind::kSpmmTransposed:
    case KernelKind::kConvolutionBackwardData:
    case KernelKind::kConvolutionBackwardFilter:
    case KernelKind::kAttention:
    case KernelKind::kAttentionBackward:
    case KernelKind::kGroupedMatmul:
    case KernelKind::kBlockScaledMatmul:
    case KernelKind::kMaxPoolBackward:
    case KernelKind::kHost: break;  // These are not declared.
  }
  // clang-format on
  return absl::OkStatus();
}

}  // namespace

Limits limits_of_c() {
  return {.kernels = (kBasicKernels & ~LZ_BIT(LZ_SPARSE_TRANSPOSED)) | LZ_BIT(LZ_CONVOLUTION),
          .skips_guarded_kernels = true,
          .widens_weights = true,
          .device = "exported C",
          .supports = suits_winograd};
}

std::string PlanWriter::reserve(int64_t bytes) {
  return absl::StrCat("scratch + ", std::exchange(reserved_bytes_, reserved_bytes_ + round_up(bytes, kAlignment)));
}

void PlanWriter::copy(const Location& from, const std::string& to) {
  if (from.type.bytes() > 0) code.line("memmove(", to, ", ", from.address_in(weights), ", ", from.type.bytes(), ");");
}

absl::StatusOr<std::vector<Location>> PlanWriter::write(const OperationList& operations,
                                                        std::vector<Location> tensors) {
  LZ_ASSIGN_OR_RETURN(const Plan plan, make_plan(operations, limits_of_c(), optimize_));
  const int64_t arena = reserved_bytes_;
  reserve(plan.fixed_bytes + plan.bytes_per_sample * batch_);
  tensors.resize(plan.tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto [region, offset] = plan.placements[i];
    tensors[i].type = sized(plan.tensors[i].type);
    if (region != Region::kNone)
      tensors[i].address =
          absl::StrCat("scratch + ", arena + (region == Region::kFixed ? offset : plan.fixed_bytes + offset * batch_));
  }

  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels) LZ_RETURN_IF_ERROR(write_kernel(kernel, plan, operations, tensors));
  }
  return tensors;
}

absl::Status PlanWriter::write_kernel(const Kernel& kernel, const Plan& plan, const OperationList& operations,
                                      std::span<const Location> tensors) {
  std::string comment = sources_of(kernel, operations);
  for (const View& output : kernel.outputs) {
    if (const std::string& name = plan.tensors[output.tensor].name; !name.empty()) comment += ", to \"" + name + '"';
  }
  code.line("/* ", comment_text(comment), " */");

  KernelFunction function(kernel, batch_, tensors, weights);
  if (kernel.kind == KernelKind::kHost) {
    const OperationList::Step& step = operations.steps[kernel.steps[0]];
    if (const auto* const loop = dynamic_cast<const Loop*>(step.operation.get()))
      return write_loop(*loop, kernel, tensors);
    std::vector<Shape> shapes;
    for (const int input : step.inputs) shapes.push_back(operations.tensors[input].type.shape.at_batch(batch_));
    shapes.push_back(operations.tensors[step.outputs[0]].type.shape.at_batch(batch_));
    LZ_RETURN_IF_ERROR(write_host_kernel(function, *step.operation, shapes));
  } else {
    LZ_RETURN_IF_ERROR(write_body(function));
  }

  const std::string call = define(function);
  if (kernel.is_check()) {
    fail_if(call, message_of(plan.checks[kernel.check]));
  } else if (kernel.guard && tensors[*kernel.guard].type.shape.elements() == 1) {
    code.line("if (*(const int32_t*)IN(", tensors[*kernel.guard].address_in(weights), ") != 0) ", call, ";");
  } else {
    code.line(call, ";");
  }
  return absl::OkStatus();
}

std::string PlanWriter::define(KernelFunction& function) {
  const Kernel& kernel = function.kernel();
  function.code.close_to(1);
  work_bytes_ = std::max(work_bytes_, function.work_bytes());

  const std::string text = absl::StrCat(function.helper, "KERNEL ", kernel.is_check() ? "int" : "void", " @(",
                                        function.parameters(), ") {\n", function.code.text(), "}\n\n");
  const auto [entry, is_new] =
      names_.try_emplace(text, absl::StrCat(identifier_part(name_of(kernel.kind)), "_", names_.size() + 1));
  if (is_new) functions_ += absl::StrReplaceAll(text, {{"@", entry->second}});
  return entry->second + "(" + function.arguments() + ")";
}

void PlanWriter::fail_if(const std::string& condition, std::string message) {
  code.line("if (", condition, ") return ", first_error_ + errors_.size(), ";");
  errors_.push_back(std::move(message));
}

absl::Status PlanWriter::write_loop(const Loop& loop, const Kernel& kernel, std::span<const Location> tensors) {
  const LoopBody& body = loop.body();
  const auto input = [&](size_t i) -> const Location& { return tensors[kernel.inputs[i].tensor]; };
  const auto output = [&](size_t i) -> const Location& { return tensors[kernel.outputs[i].tensor]; };
  const size_t first_stack = body.states.size();
  const size_t first_sum = first_stack + body.stacked.size();
  const size_t first_next_state = kernel.outputs.size() - body.states.size();

  std::string count = absl::StrCat(loop.range().length);
  if (loop.range().has_count) {
    const Location& given = input(body.invariants.size() + body.sliced.size() + body.states.size());
    count = "*(const int32_t*)IN(" + given.address_in(weights) + ")";
    fail_if(absl::StrCat(count, " < 0 || ", count, " > ", loop.range().length),
            formatted("a loop can take only 0 to %d steps", loop.range().length));
  }
  const std::string turn = absl::StrCat("turn", ++loops_);
  const std::string step = loop.range().reverse ? absl::StrCat("(", count, " - 1 - ", turn, ")") : turn;

  std::vector<Location> inner(body.operations.tensors.size());
  const auto bind = [&](int tensor, const Location& location) {
    if (tensor >= 0) inner[tensor] = location;
  };
  const auto bind_step = [&](const LoopBody::Sequence& sequence, const Location& whole) {
    if (sequence.tensor < 0) return;
    inner[sequence.tensor].address = absl::StrCat(whole.address_in(weights), " + ", step, " * ", sequence.step_bytes);
  };
  for (size_t i = 0; i < body.invariants.size(); ++i) bind(body.invariants[i], input(i));
  for (size_t i = 0; i < body.sliced.size(); ++i) bind_step(body.sliced[i], input(body.invariants.size() + i));
  for (size_t i = 0; i < body.stacked.size(); ++i) bind_step(body.stacked[i], output(first_stack + i));
  for (size_t i = 0; i < body.sums.size(); ++i) bind(body.sums[i], output(first_sum + i));
  for (size_t i = 0; i < body.states.size(); ++i) {
    bind(body.states[i].current, output(i));
    bind(body.states[i].next, output(first_next_state + i));
  }

  code.open_loop(turn, count);
  LZ_ASSIGN_OR_RETURN(inner, write(body.operations, std::move(inner)));
  for (size_t i = 0; i < body.states.size(); ++i) copy(output(first_next_state + i), output(i).address);
  if (body.proceeds) code.line("if (*(const int32_t*)IN(", inner[*body.proceeds].address, ") == 0) break;");
  code.close();
  return absl::OkStatus();
}

}  // namespace lazuli::export_c
