#include "lazuli/base/platform/signals.h"

#include <atomic>
#include <csignal>

namespace lazuli::platform {
namespace {

std::atomic<bool> has_had_stop_signal = false;

void note_stop_signal(int /*number*/) { has_had_stop_signal = true; }

}  // namespace

void catch_stop_signals() {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, note_stop_signal);

  // A closed terminal, a job scheduler or a limit on time sends these. One that is ignored, as SIGHUP is under nohup,
  // or that a library handles, would not have ended the run, and so stays as it is.
  for (const int number : {SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGPWR}) {
    struct sigaction current{};
    if (sigaction(number, nullptr, &current) == 0 && current.sa_handler == SIG_DFL)
      std::signal(number, note_stop_signal);
  }
}

bool is_told_to_stop() { return has_had_stop_signal; }

void ignore_write_signals() {
  for (const int number : {SIGXFSZ, SIGPIPE}) std::signal(number, SIG_IGN);
}

}  // namespace lazuli::platform
