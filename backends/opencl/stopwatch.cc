#include "lazuli/backends/opencl/stopwatch.h"

#include "lazuli/base/status.h"

namespace lazuli::opencl {
namespace {

absl::StatusOr<cl_ulong> nanoseconds_at(cl_event event, cl_profiling_info moment) {
  cl_ulong time = 0;
  LZ_RETURN_IF_ERROR(
      checked("clGetEventProfilingInfo", clGetEventProfilingInfo(event, moment, sizeof time, &time, nullptr)));
  return time;
}

}  // namespace

Stopwatch::~Stopwatch() {
  for (cl_event event : events_) {
    if (event != nullptr) clReleaseEvent(event);
  }
}

absl::StatusOr<double> Stopwatch::seconds() const {
  if (events_.empty()) return 0;
  LZ_ASSIGN_OR_RETURN(const cl_ulong start, nanoseconds_at(events_.front(), CL_PROFILING_COMMAND_START));
  LZ_ASSIGN_OR_RETURN(const cl_ulong end, nanoseconds_at(events_.back(), CL_PROFILING_COMMAND_END));
  return end > start ? static_cast<double>(end - start) * 1e-9 : 0;
}

}  // namespace lazuli::opencl
