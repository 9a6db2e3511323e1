#include "lazuli/executor/flags.h"
#include "lazuli/compiler/pass_listing.h"
#include "lazuli/io/tables/csv.h"
#include "lazuli/train/optim/named_optimizers.h"

namespace lazuli::executor {
namespace {

constexpr const char* kCommonGroup = "Common options";
constexpr const char* kImportGroup = "ONNX models";
constexpr const char* kHeadGroup = "A new head";
constexpr const char* kTableGroup = "Tables";

void add_mode(CLI::App& command, std::string& mode, const std::vector<std::string>& modes, const char* help) {
  command.add_option("--mode", mode, help)->check(CLI::IsMember(modes))->type_name("MODE");
}

void add_dim_flag(CLI::App& command, std::map<std::string, int64_t>& dims) {
  const auto add = [&dims](const std::vector<std::string>& entries) {
    for (const std::string& entry : entries) {
      const size_t sign = entry.rfind('=');
      int64_t size = 0;
      if (sign == std::string::npos || !absl::SimpleAtoi(entry.substr(sign + 1), &size) || size < 0)
        throw CLI::ValidationError("--dim", "expected NAME=N, not " + entry);
      if (!dims.emplace(entry.substr(0, sign), size).second)
        throw CLI::ValidationError("--dim", entry.substr(0, sign) + " is given twice");
    }
  };
  command.add_option_function<std::vector<std::string>>("--dim", add, "Fix the size of a free dimension; may repeat")
      ->type_name("NAME=N")
      ->allow_extra_args(false)
      ->group(kCommonGroup);
}

void add_outputs_flag(CLI::App& command, std::vector<std::string>& outputs) {
  command.add_option("--output", outputs, "A tensor to compute; may repeat [the graph's outputs]")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

void add_loss_flags(CLI::App& command, LossFlags& flags) {
  CLI::Option* const loss = add_choice<LossKind>(command, "--loss", flags.kind, kLossNames, "Give the graph a loss");
  loss->group(kImportGroup);
  for (CLI::Option* option : {
           command.add_option("--prediction", flags.prediction, "The tensor that it judges [the only output]"),
           command.add_option("--target", flags.target, "The data's name for what is right [label or target]"),
       }) {
    option->type_name("NAME")->needs(loss)->group(kImportGroup);
  }
  command
      .add_option("--class-axis", flags.class_axis,
                  "The prediction's axis of classes [1 or the last, as the labels fit]")
      ->type_name("N")
      ->needs(loss)
      ->group(kImportGroup);
}

void add_head_flags(CLI::App& command, HeadFlags& flags) {
  CLI::Option* const head =
      add_count(command, "--head", flags.outputs, 1, "Replace the outputs by a new affine layer with N logits");
  head->group(kHeadGroup);
  for (CLI::Option* option : {
           command.add_option("--head-on", flags.features, "The tensor that it reads [the only output]")
               ->type_name("NAME"),
           add_choice<Pooling>(command, "--pool", flags.pooling, kPoolingNames, "Over the tokens or pixels [mean]"),
           command.add_option("--mask", flags.mask, "The input that is 0 at the padding, or none [attention_mask]")
               ->type_name("NAME"),
           command
               .add_option("--feature-axis", flags.feature_axis, "The axis that is not pooled [the last; 1 in images]")
               ->type_name("N"),
       }) {
    option->needs(head)->group(kHeadGroup);
  }
}

}  // namespace

void add_table_flags(CLI::App& command, TableOptions& table) {
  const auto add = [&table](const std::vector<std::string>& entries) {
    for (const std::string& entry : entries) {
      const size_t sign = entry.find('=');
      const std::vector<std::string> names = split_names(entry.substr(sign + 1)).value_or(std::vector<std::string>());
      if (sign == std::string::npos || names.empty() || std::ranges::count(names, "") > 0)
        throw CLI::ValidationError("--column", "expected INPUT=A,B,C, not " + entry);
      if (!table.columns.emplace(entry.substr(0, sign), names).second)
        throw CLI::ValidationError("--column", entry.substr(0, sign) + " is given twice");
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--column", add, "An input's columns, or patterns for them; may repeat [the column of its name]")
      ->type_name("INPUT=A,B,C")
      ->allow_extra_args(false)
      ->group(kTableGroup);
  add_choice<DecimalMark>(command, "--decimal", table.decimal_mark, std::array{"point", "comma"},
                          "The decimal mark [as the numbers show]")
      ->group(kTableGroup);
}

void add_plugin_flags(CLI::App& command, DeviceFlags& flags) {
  command.add_option("--plugin", flags.plugins, "Load a back end from a shared library; may repeat")
      ->type_name("LIBRARY")
      ->allow_extra_args(false)
      ->group(kCommonGroup);
  add_count<int, int>(command, "--threads", flags.options.threads, 1, "CPU threads [all that the process may use]")
      ->group(kCommonGroup);
}

void add_device_flags(CLI::App& command, DeviceFlags& flags) {
  add_plugin_flags(command, flags);
  for (CLI::Option* option : {
           command.add_option("--device", flags.name, "One of `lazuli devices` [cpu]")->type_name("NAME"),
           command.add_flag("--tf32", flags.options.allow_tf32, "Let CUDA's matrix products round inputs to 10 bits"),
           command.add_flag("--profile", flags.options.profile, "Print each kernel's time, bytes and FLOP/s"),
           add_file(command, "--trace", flags.trace, "Write the kernels' runs as JSON that Perfetto opens"),
       }) {
    option->group(kCommonGroup);
  }
}

CLI::Option* add_overwrite_flag(CLI::App& command, bool& overwrite) {
  return command.add_flag("--overwrite", overwrite, "Discard a file that is in the way [keep it as NAME-replaced]");
}

CLI::Option* add_graph_argument(CLI::App& command, std::string& graph) {
  return add_file(command, "GRAPH", graph, "A graph file (.json, .safetensors or .onnx), or a checkpoint")->required();
}

void add_graph_flags(CLI::App& command, CommonFlags& flags) {
  add_graph_argument(command, flags.graph);
  add_dim_flag(command, flags.dims);
  add_head_flags(command, flags.head);
  add_loss_flags(command, flags.loss);
  add_count<uint64_t, uint64_t>(command, "--seed", flags.seed, 0, "For initial parameters and shuffling [0]")
      ->group(kCommonGroup);
  command
      .add_option("-O", flags.optimization,
                  "-O0 runs the DeviceOperations one by one, with no rewriting, fusion or reuse")
      ->check(CLI::Range(0, 1).description(""))
      ->type_name("0|1")
      ->group(kCommonGroup);
}

void add_run_flags(CLI::App& command, RunFlags& flags) {
  CLI::Option* const data =
      add_file(command, "--data", flags.data, "The inputs: a .safetensors, .npz, .csv or .tsv file, or positions");
  add_table_flags(command, flags.table);
  add_position_flags(command, flags.positions);
  add_filter_flags(command, flags.positions.options.rules);
  for (CLI::Option* option : command.get_options()) {
    const std::string& group = option->get_group();
    if (group == kTableGroup || group == kPositionsGroup || group == kFilterGroup) option->needs(data);
  }
  const auto check_assignment = [](const std::string& text) {
    return text.find('=') == std::string::npos ? "expected NAME=FILE.npy" : "";
  };
  command.add_option("--input", flags.inputs, "One input, in place of the data's; may repeat")
      ->check(check_assignment)
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  add_file(command, "--out", flags.out, "Write the results as safetensors, .csv or .tsv [print a summary]");
  add_overwrite_flag(command, flags.overwrite);
  add_outputs_flag(command, flags.outputs);
  command.add_flag("--grads", flags.grads, "Add the objective's gradient, as NAME.grad, for each trainable parameter");
  add_count(command, "--batch", flags.batch, 1, "Take this many samples at a time, to save memory [all]");
}

void add_bench_flags(CLI::App& command, BenchFlags& flags) {
  as_file(command.add_option("--data", flags.data, "Data files, taken in turn. The first samples of each make a batch"))
      ->required();
  add_table_flags(command, flags.table);
  add_position_flags(command, flags.positions);
  add_filter_flags(command, flags.positions.options.rules);
  add_mode(command, flags.mode, {"train", "infer", "data"},
           "The loss, backward and the update; the outputs; or decoding positions [train]");
  command.add_option("--optimizer", flags.optimizer, "[adamw]")->check(CLI::IsMember(optimizer_names()));
  add_precision_flag(command, flags.precision);
  add_count(command, "--batch", flags.batch, 1, "Samples a step; the data repeats if it has fewer [all]");
  command.add_flag("--json", flags.json, "Print a line of JSON, with seconds_per_step and first_pass_seconds");
}

void add_inspect_flags(CLI::App& command, InspectFlags& flags) {
  add_mode(command, flags.mode, {"train", "infer"}, "Which program to show [infer]");
  add_count(command, "--batch", flags.batch, 0, "The batch size to give the memory for [128]");
  CLI::Option* const graphviz =
      command.add_flag("--graphviz", flags.graphviz, "Print only the graph, in the DOT language");
  CLI::Option* const json =
      command.add_flag("--json", flags.json, "Print only a line of JSON, with peak_bytes, launches and bytes_moved")
          ->excludes(graphviz);
  const std::vector<std::string_view> passes = pass_names();
  CLI::Option* const after =
      command.add_option("--after", flags.after, "Print only the program as this pass of the compiler leaves it")
          ->type_name("PASS")
          ->check(CLI::IsMember(std::vector<std::string>(passes.begin(), passes.end())))
          ->excludes(graphviz, json);
  CLI::Option* const source =
      command.add_flag("--source", flags.source, "Print only the code that a GPU would compile")
          ->excludes(graphviz, json, after);
  command.add_flag("--operations", flags.operations, "Also list the DeviceOperations")
      ->excludes(graphviz, json, after, source);
  command.add_flag("--kernels", flags.kernels, "Also list the fused kernels")->excludes(graphviz, json, after, source);
}

void add_convert_flags(CLI::App& command, ConvertFlags& flags) {
  add_file(command, "OUT,--out", flags.out, "The .safetensors file, or with --original the .onnx file")->required();
  add_file(command, "--data", flags.data, "A data file, for the sizes that an ONNX model cannot leave free");
  CLI::Option* const original = add_file(command, "--original", flags.original,
                                         "The ONNX file that the graph came from, to copy with its weights");
  add_dtype(command, "--weights", flags.weights, {"f16", "bf16", "i8"},
            "Store the matrices in 16 bits, or in blocks of 8")
      ->excludes(original);
  command.add_option("--state", flags.state, "Keep an output as the next run's input. A * pairs many")
      ->type_name("INPUT=OUTPUT")
      ->allow_extra_args(false)
      ->excludes(original);
  add_overwrite_flag(command, flags.overwrite);
}

void add_export_c_flags(CLI::App& command, ExportCFlags& flags) {
  add_file(command, "--out", flags.out, "The .c file. Its header is written beside it")->required();
  command.add_option("--name", flags.name, "What the names of its functions start with [net]")->type_name("NAME");
  add_file(command, "--weights-file", flags.weights_file, "A file for the weights [they are in the source]");
  add_outputs_flag(command, flags.outputs);
  add_overwrite_flag(command, flags.overwrite);
}

void add_plot_flags(CLI::App& command, PlotFlags& flags) {
  as_file(command.add_option("LOG", flags.logs, "What `lazuli train --log` wrote, or is writing"))->required();
  add_file(command, "--out", flags.out, "The SVG file [standard output]");
  add_overwrite_flag(command, flags.overwrite);
}

}  // namespace lazuli::executor
