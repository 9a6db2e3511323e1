#include "lazuli/executor/common/with_device.h"

#include "lazuli/io/file_kind.h"
#include "lazuli/io/files/output_path.h"

namespace lazuli::executor {
namespace {

/// Graphs are JSON too, so a slip on the command line could cost one.
absl::Status check_trace_path(const std::string& path) {
  if (path.empty()) return absl::OkStatus();
  const FileKind found = kind_of_file(path);
  if (found == FileKind::kNothing || found == FileKind::kTrace) return check_output_path(path, OutputFormat::kJson);
  return invalid("--trace would overwrite %s, which is not a trace", path);
}

}  // namespace

absl::Status load_plugins(const DeviceFlags& flags) {
  for (const std::string& library : flags.plugins) LZ_RETURN_IF_ERROR(load_plugin(library).status());
  return absl::OkStatus();
}

absl::Status with_device(const DeviceFlags& flags, absl::FunctionRef<absl::Status(const Device&)> command) {
  const bool reports = flags.options.group.rank() == 0;
  if (reports) LZ_RETURN_IF_ERROR(check_trace_path(flags.trace));
  LZ_RETURN_IF_ERROR(load_plugins(flags));
  DeviceOptions options = flags.options;
  options.profile |= !flags.trace.empty();
  LZ_ASSIGN_OR_RETURN(const Device device, open_device(flags.name, options));

  absl::Status status = command(device);
  if (!reports || !options.profile || device.profile()->events().empty()) return status;
  if (flags.options.profile) absl::FPrintF(stderr, "%s", device.profile()->table());
  if (flags.trace.empty()) return status;
  const absl::Status is_free = check_trace_path(flags.trace);  // The command may have written it.
  status.Update(is_free.ok() ? save_trace(flags.trace, *device.profile()) : is_free);
  return status;
}

}  // namespace lazuli::executor
