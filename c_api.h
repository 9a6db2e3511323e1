/* Lazuli for C, and for any language that can call C. Link the shared library lazuli_c. docs/c-api.md is the guide.
 *
 * - A function that can fail returns LAZULI_OK or the kind of error, and lazuli_last_error() then has the message. A
 *   handle that it was to give is null. No exception leaves the library.
 * - Handles may be freed in any order, since each keeps alive what it needs.
 * - One thread uses a program at a time. The other handles may be shared by any number of threads.
 * - Names and paths are UTF-8, and end with a zero. */
#ifndef LAZULI_C_API_H
#define LAZULI_C_API_H

/* NOLINTBEGIN: this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers are those of Abseil and gRPC, whose other codes may occur too. */
typedef int32_t lazuli_status;
enum {
  LAZULI_OK = 0,
  LAZULI_INVALID_ARGUMENT = 3,
  LAZULI_NOT_FOUND = 5,          /* A file, or a name. */
  LAZULI_RESOURCE_EXHAUSTED = 8, /* Memory, or the disk. */
  LAZULI_FAILED_PRECONDITION = 9,
  LAZULI_ABORTED = 10,      /* A loss or a gradient is not finite. */
  LAZULI_OUT_OF_RANGE = 11, /* An index, or a cast. */
  LAZULI_UNIMPLEMENTED = 12,
  LAZULI_INTERNAL = 13,
  LAZULI_DATA_LOSS = 15 /* A file is damaged. */
};

/* Floats of 16 bits are their bits in a uint16_t, and a bool is a byte of 0 or 1. */
typedef int32_t lazuli_dtype;
enum { LAZULI_F32, LAZULI_I32, LAZULI_F64, LAZULI_I64, LAZULI_F16, LAZULI_BF16, LAZULI_I8, LAZULI_U8, LAZULI_BOOL };

enum { LAZULI_MAX_RANK = 8, LAZULI_FREE = -1 };

typedef struct lazuli_tensor_info {
  const char* name; /* It lasts as long as the handle that gave it. */
  lazuli_dtype dtype;
  int32_t rank;
  int64_t shape[LAZULI_MAX_RANK]; /* LAZULI_FREE for the batch, and for any other size that a run decides. */
} lazuli_tensor_info;

typedef struct lazuli_graph lazuli_graph;
typedef struct lazuli_device lazuli_device;
typedef struct lazuli_parameters lazuli_parameters;
/* A compiled graph, for inference or for training. */
typedef struct lazuli_program lazuli_program;

/* Such as "1.1.0". */
const char* lazuli_version(void);
/* The message of this thread's last error, or an empty one. It lasts until the thread's next error. */
const char* lazuli_last_error(void);

/* ---- Graphs and devices ---- */

/* A size for a dimension that would otherwise stay free. */
typedef struct lazuli_dim {
  const char* name;
  int64_t size;
} lazuli_dim;

/* Reads a graph document, a graph with weights, a checkpoint or an ONNX model. `dims` may be null if there are none. */
lazuli_status lazuli_load_graph(const char* path, const lazuli_dim* dims, size_t dim_count, lazuli_graph** graph);
/* The same from memory, which is not needed afterwards. */
lazuli_status lazuli_parse_graph(const void* bytes, size_t size, const lazuli_dim* dims, size_t dim_count,
                                 lazuli_graph** graph);
/* Writes the graph with the current values of `parameters`, whole or not at all. */
lazuli_status lazuli_save_graph(const char* path, const lazuli_graph* graph, const lazuli_parameters* parameters);

/* "cpu", "cuda", "opencl:1" and so on. `threads` counts the caller's, and 0 takes all that the process may use. */
lazuli_status lazuli_open_device(const char* name, int32_t threads, lazuli_device** device);

/* ---- Parameters ---- */

/* The graph's weights on a device. Those that its file has no values for start from `seed`. */
lazuli_status lazuli_create_parameters(const lazuli_graph* graph, const lazuli_device* device, uint64_t seed,
                                       lazuli_parameters** parameters);
size_t lazuli_parameter_count(const lazuli_parameters* parameters);
lazuli_status lazuli_parameter_info(const lazuli_parameters* parameters, size_t index, lazuli_tensor_info* info);
/* These copy all `count` elements of one parameter, and convert them as lazuli_bind does. */
lazuli_status lazuli_get_parameter(const lazuli_parameters* parameters, const char* name, lazuli_dtype dtype,
                                   void* values, size_t count);
lazuli_status lazuli_set_parameter(const lazuli_parameters* parameters, const char* name, lazuli_dtype dtype,
                                   const void* values, size_t count);

/* ---- Running ---- */

/* Compiles the graph's outputs for inference. Programs on the same parameters share them. */
lazuli_status lazuli_compile(const lazuli_graph* graph, const lazuli_parameters* parameters, lazuli_program** program);

/* The inputs that have to be bound, and the outputs. */
size_t lazuli_input_count(const lazuli_program* program);
size_t lazuli_output_count(const lazuli_program* program);
lazuli_status lazuli_input_info(const lazuli_program* program, size_t index, lazuli_tensor_info* info);
lazuli_status lazuli_output_info(const lazuli_program* program, size_t index, lazuli_tensor_info* info);

/* Binds `count` elements of the caller's memory, which every run reads until the input is bound anew. Their number
 * decides the size of the input's one free axis. Integers of another type, f32 for a float of 16 bits, and a narrow
 * type for one that holds it, are converted in each run. Any other type is an error. */
lazuli_status lazuli_bind(lazuli_program* program, const char* input, lazuli_dtype dtype, const void* values,
                          size_t count);
/* The same for an input with several free axes. */
lazuli_status lazuli_bind_shaped(lazuli_program* program, const char* input, lazuli_dtype dtype, const void* values,
                                 size_t count, const int64_t* shape, int32_t rank);

/* Computes the outputs. After an error no state has changed, and the program can run again. */
lazuli_status lazuli_run(lazuli_program* program);
/* Sets the graph's state, such as a cache of keys, to what it was before the first run. */
lazuli_status lazuli_reset(lazuli_program* program);

/* An output with the sizes that it has had in the last run. */
lazuli_status lazuli_result_info(const lazuli_program* program, const char* output, lazuli_tensor_info* info);
/* Copies that output, which must have exactly `count` elements. */
lazuli_status lazuli_read(lazuli_program* program, const char* output, lazuli_dtype dtype, void* values, size_t count);

/* ---- Training ---- */

/* One of the numbers "rate", "weight_decay", "beta1", "beta2", "epsilon", "momentum", "clamp" and "clip_norm". */
typedef struct lazuli_setting {
  const char* name;
  double value;
} lazuli_setting;

/* Compiles a training step for the graph's loss. It has no outputs. `optimizer` is a name that `lazuli train` takes,
 * such as "adamw", and what `settings` leaves out is its default. `seed` decides what dropout drops. */
lazuli_status lazuli_compile_training(const lazuli_graph* graph, const lazuli_parameters* parameters,
                                      const char* optimizer, const lazuli_setting* settings, size_t setting_count,
                                      uint64_t seed, lazuli_program** program);
/* Updates the parameters from the bound batch. `loss`, unless it is null, takes the objective before the update. After
 * an error nothing has changed, and training can go on. */
lazuli_status lazuli_step(lazuli_program* program, double* loss);
lazuli_status lazuli_set_rate(lazuli_program* program, double rate);
/* How many steps have succeeded, with those of a restored checkpoint. */
int64_t lazuli_steps(const lazuli_program* program);
/* A checkpoint is a graph file that also has the optimiser's state. */
lazuli_status lazuli_save_checkpoint(const lazuli_program* program, const char* path);
lazuli_status lazuli_restore_checkpoint(lazuli_program* program, const char* path);

/* ---- Freeing. Null is ignored. ---- */

void lazuli_free_graph(lazuli_graph* graph);
void lazuli_free_device(lazuli_device* device);
void lazuli_free_parameters(lazuli_parameters* parameters);
void lazuli_free_program(lazuli_program* program);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */
#endif
