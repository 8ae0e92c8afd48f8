/* The functions through which a plug-in's CUDA calls reach beamfence. Modules use beamfence.hpp instead.
 *
 * beamfence_cuda.cpp calls these in the place of the CUDA runtime. They belong to the call that
 * beamfence is making on this thread. `name` is that of the runtime's function, for messages. */
#ifndef BEAMFENCE_CUDA_H
#define BEAMFENCE_CUDA_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What each of the functions returns. */
enum {
  BF_CUDA_DONE = 0,
  /* The caller goes on to the runtime's own function. */
  BF_CUDA_GO_ON = 1,
  /* The module's call will fail, whatever it does with the status. */
  BF_CUDA_FAILED = 2
};

enum {
  BF_CUDA_EVENT_DEVICE = 0,
  BF_CUDA_EVENT_PINNED = 1,
  /* Device memory that stays until `release`. */
  BF_CUDA_UNTIL_RELEASED = 2
};

typedef struct bf_cuda_launch {
  /* Of this struct. */
  size_t size;
  /* Equal in every launch of one kernel, and in no other's. */
  const void* kernel;
  /* Returns the `CUkernel` of `kernel`, or null. */
  void* (*find)(const void* kernel);
  /* Returns the C++ name of a symbol in memory from `malloc`, or null. */
  char* (*demangle)(const char* symbol);
  unsigned blocks[3], threads[3];
  size_t shared_bytes;
  void* const* arguments;
} bf_cuda_launch;

struct bf_cuda {
  /* Of this table. Later releases may append to it. */
  size_t size;
  /* The handles that modules are given are addresses from `first_stream`, and before `end_of_streams`.
   * Each of them stands for the stream of the call in progress. */
  void *first_stream, *end_of_streams;

  /* Says that a plug-in which is being loaded has CUDA code. */
  void (*begin_use)(void);

  /* These record a command if `stream` is such a handle and the call is an event's. */
  int (*launch)(const bf_cuda_launch* launch, void* stream);
  /* `kind` is a `cudaMemcpyKind`. */
  int (*copy)(void* to, const void* from, size_t bytes, int kind, void* stream);
  int (*fill)(void* to, int value, size_t bytes, void* stream);
  int (*allocate)(void** address, size_t bytes, int kind, void* stream);
  /* Has `run` called with a real stream when the commands before it have been issued. `destroy` is
   * called once in any case, when the event's device work has ended. */
  int (*defer)(void (*run)(void* data, void* stream), void (*destroy)(void* data), void* data);

  /* Comes before freeing. It is done if the memory is from `allocate`. A free that is not
   * ordered by a stream passes null. */
  int (*release)(const char* name, void* address, void* stream);
  /* Comes before a call that puts work on `*stream`, and may change that to a real stream. The default
   * stream is given as `cudaStreamLegacy` or `cudaStreamPerThread`. */
  int (*issue)(const char* name, void** stream);
  /* Returns when all that the call has recorded or issued has run. It is done if there is no GPU.
   * `stream` is a handle if the plug-in waits for that, and else null. */
  int (*wait)(const char* name, void* stream);
  /* Fails the call in progress. With none, the caller may go on. */
  int (*fail)(const char* name, const char* problem);
};

#ifdef __cplusplus
}
#endif

#endif
