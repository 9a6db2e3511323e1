// Signals. Only the executor calls these functions, since the library leaves a program's handlers alone.
#pragma once

namespace lazuli::platform {

/// From now on, a signal that asks the process to end only makes is_told_to_stop() true.
void catch_stop_signals();
bool is_told_to_stop();

/// From now on, writing to a closed pipe or past the limit on a file's size is an error, and does not end the process.
void ignore_write_signals();

/// From now on, touching a page that a mapped file no longer has prints `message` to standard error, and ends the
/// process with status 1. The message has to last as long as the process.
void report_lost_pages(const char* message);

}  // namespace lazuli::platform
