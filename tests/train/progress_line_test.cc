#include <pty.h>
#include <unistd.h>

#include <array>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

void show_three_steps(std::FILE* out) {
  REQUIRE(out != nullptr);
  {
    ProgressLine line(out);
    line.update({.step = 1, .total_steps = 3, .loss = 3});
    line.update({2,
                 3,
                 1,
                 1,
                 0.1,
                 /*validation_loss=*/0.5,
                 {{"accuracy", 0.75}},
                 /*samples_per_second=*/1200,
                 /*seconds_left=*/3725});
    line.update({3, 3, 1, 0.25, 0.1, std::nullopt, {}, 1300, 0});
  }
  std::fclose(out);
}

TEST_CASE("off a terminal, progress is plain lines") {
  const Folder folder;
  show_three_steps(std::fopen((folder / "progress").c_str(), "w"));
  CHECK(contents_of(folder / "progress") ==
        "step 2/3  loss 2  validation 0.5  accuracy 0.75  1200 samples/s  1:02:05 left\n"
        "step 3/3  loss 0.25  1300 samples/s  0:00 left\n");
}

// A chroot may have no pseudo-terminals.
TEST_CASE("on a terminal, each line replaces the one that is open" *
          doctest::skip(access("/dev/pts/ptmx", F_OK) != 0)) {
  int screen = 0;
  int terminal = 0;
  REQUIRE(openpty(&screen, &terminal, nullptr, nullptr, nullptr) == 0);
  show_three_steps(fdopen(terminal, "w"));
  std::string shown;
  std::array<char, 256> part{};
  for (ssize_t size = 0; (size = read(screen, part.data(), part.size())) > 0;) shown.append(part.data(), size);
  close(screen);
  check_text(shown, {"\r\033[Kstep 2/3", "\r\033[Kstep 3/3"});
  CHECK(count_of("\n", shown) == 2);
}

}  // namespace
}  // namespace lazuli::testing
