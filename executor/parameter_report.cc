#include "lazuli/executor/parameter_report.h"

#include <absl/strings/str_format.h>

namespace lazuli::executor {

void report_parameters(const Trainer& trainer) {
  for (const ParameterSettings& settings : trainer.options().settings) {
    if (settings.frozen) absl::FPrintF(stderr, "%s %s\n", *settings.frozen ? "--freeze" : "--unfreeze", settings.pattern);
  }
}

}  // namespace lazuli::executor
