/* Fits a line to three points through the C API, saves the network, and runs it.
   Usage: train OUT.safetensors */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lazuli/c_api.h"

static const char document[] =
    "{\"lazuli\": 1,"
    " \"inputs\": [{\"name\": \"x\", \"shape\": [\"batch\", 1]}, {\"name\": \"y\", \"shape\": [\"batch\", 1]}],"
    " \"parameters\": [{\"name\": \"slope\", \"shape\": [1]}, {\"name\": \"offset\", \"shape\": [1]}],"
    " \"nodes\": [{\"name\": \"scaled\", \"op\": \"mul\", \"inputs\": [\"x\", \"slope\"]},"
    "           {\"name\": \"guess\", \"op\": \"add\", \"inputs\": [\"scaled\", \"offset\"]},"
    "           {\"name\": \"error\", \"op\": \"abs_power_error\", \"inputs\": [\"guess\", \"y\"], \"power\": 2}],"
    " \"outputs\": [\"guess\"], \"loss\": \"error\"}";

static void check(lazuli_status status) {
  if (status == LAZULI_OK) return;
  fprintf(stderr, "%s\n", lazuli_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  const float x[] = {0, 1, 2};
  const float y[] = {1, 4, 7};
  const lazuli_setting rate = {"rate", 0.05};
  lazuli_graph* graph;
  lazuli_device* cpu;
  lazuli_parameters* parameters;
  lazuli_program* trainer;
  lazuli_program* network;
  float guesses[3];
  if (argc != 2) {
    fprintf(stderr, "Usage: %s OUT.safetensors\n", argv[0]);
    return 2;
  }

  check(lazuli_parse_graph(document, strlen(document), NULL, 0, &graph));
  check(lazuli_open_device("cpu", 1, &cpu));
  check(lazuli_create_parameters(graph, cpu, 0, &parameters));

  check(lazuli_compile_training(graph, parameters, "sgd", &rate, 1, 0, &trainer));
  check(lazuli_bind(trainer, "x", LAZULI_F32, x, 3));
  check(lazuli_bind(trainer, "y", LAZULI_F32, y, 3));
  while (lazuli_steps(trainer) < 300) check(lazuli_step(trainer, NULL));
  check(lazuli_save_graph(argv[1], graph, parameters));

  check(lazuli_compile(graph, parameters, &network));
  check(lazuli_bind(network, "x", LAZULI_F32, x, 3));
  check(lazuli_run(network));
  check(lazuli_read(network, "guess", LAZULI_F32, guesses, 3));
  printf("%.2f %.2f %.2f\n", guesses[0], guesses[1], guesses[2]);

  lazuli_free_program(network);
  lazuli_free_program(trainer);
  lazuli_free_parameters(parameters);
  lazuli_free_device(cpu);
  lazuli_free_graph(graph);
  return 0;
}
