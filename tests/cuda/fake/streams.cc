// Streams, events and graphs.
#include <algorithm>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "lazuli/tests/cuda/fake/machine.h"

// NOLINTBEGIN(readability-identifier-naming): the runtime's header names these.
struct CUstream_st : lazuli::fake::Counted {
  int device = lazuli::fake::current_device();
  std::deque<lazuli::fake::Work> pending;
  std::optional<std::vector<lazuli::fake::Work>> capture;
  bool has_had_kernels = false;

  void run_next() {
    const lazuli::fake::Work work = std::move(pending.front());
    pending.pop_front();
    work();
  }
};

struct CUevent_st : lazuli::fake::Counted {
  /// One recording. A wait is for the latest one at the time of its call.
  struct Mark {
    cudaStream_t stream = nullptr;
    std::optional<std::chrono::steady_clock::time_point> reached;

    void await() const {
      while (!reached) stream->run_next();
    }
  };

  bool has_timing = false;
  std::shared_ptr<Mark> mark;
};

struct CUgraph_st : lazuli::fake::Counted {
  std::vector<lazuli::fake::Work> works;
};

struct CUgraphExec_st : CUgraph_st {};
// NOLINTEND(readability-identifier-naming)

namespace lazuli::fake {
namespace {

std::set<cudaStream_t> streams;

}  // namespace

void enqueue(cudaStream_t stream, Work work) {
  require(streams.contains(stream), "work goes to a stream of the back end's own");
  require(stream->device == current_device(), "a stream is used with its device current");
  if (stream->capture) return stream->capture->push_back(std::move(work));
  stream->pending.push_back(std::move(work));
}

void enqueue_kernel(cudaStream_t stream, Work work) {
  enqueue(stream, [work = std::move(work)] {
    ++controls().kernels_run;
    work();
  });
  stream->has_had_kernels = true;
  if (!stream->capture) ++controls().launches;
}

bool has_had_kernels(cudaStream_t stream) { return stream->has_had_kernels; }

bool is_any_capturing() {
  return std::ranges::any_of(streams, [](cudaStream_t stream) { return stream->capture.has_value(); });
}

bool is_in_spoilt_capture(cudaStream_t stream) { return stream->capture && controls().spoils_captures; }

void finish_all() {
  for (cudaStream_t stream : streams) cudaStreamSynchronize(stream);
}

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  streams.insert(*stream = new CUstream_st);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  require(!stream->capture, "nobody waits for a stream that is capturing");
  while (!stream->pending.empty()) stream->run_next();
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (stream->pending.empty()) return cudaSuccess;
  stream->run_next();
  return cudaErrorNotReady;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  cudaStreamSynchronize(stream);
  streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st;
  (*event)->has_timing = (flags & cudaEventDisableTiming) == 0;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  require(!stream->capture, "an event that the host waits for is not captured");
  event->mark = std::make_shared<CUevent_st::Mark>(CUevent_st::Mark{stream});
  enqueue(stream, [mark = event->mark] { mark->reached = std::chrono::steady_clock::now(); });
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->mark != nullptr) event->mark->await();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (event->mark != nullptr) enqueue(stream, [mark = event->mark] { mark->await(); });
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (!start->has_timing || !end->has_timing || !start->mark || !end->mark) return cudaErrorInvalidResourceHandle;
  const auto from = start->mark->reached;
  const auto to = end->mark->reached;
  if (!from || !to) return cudaErrorNotReady;
  *milliseconds = std::chrono::duration<float, std::milli>(*to - *from).count();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  require(!stream->capture, "captures do not nest");
  stream->capture.emplace();
  ++controls().captures_begun;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  std::optional<std::vector<Work>> works = std::exchange(stream->capture, std::nullopt);
  *graph = nullptr;
  if (!works || controls().spoils_captures) return cudaErrorStreamCaptureInvalidated;
  *graph = new CUgraph_st;
  (*graph)->works = *std::move(works);
  ++controls().captures;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st;
  (*executable)->works = graph->works;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const Work& work : executable->works) enqueue(stream, work);
  ++controls().replays;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
}

}  // namespace lazuli::fake
