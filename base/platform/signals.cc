#include "lazuli/base/platform/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <tuple>

namespace lazuli::platform {
namespace {

std::atomic<bool> has_had_stop_signal = false;

void note_stop_signal(int /*number*/) { has_had_stop_signal = true; }

std::atomic<const char*> lost_page_message = "";

void exit_for_lost_page(int /*number*/) {
  const char* const message = lost_page_message;
  std::ignore = write(STDERR_FILENO, message, std::strlen(message));
  _exit(1);
}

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

void report_lost_pages(const char* message) {
  lost_page_message = message;
  std::signal(SIGBUS, exit_for_lost_page);
}

}  // namespace lazuli::platform
