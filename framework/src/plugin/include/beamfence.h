/* The C interface between beamfence and its plug-ins. Write plug-ins with beamfence.hpp, which wraps it.
 *
 * A struct that begins with its `size` may get more members at its end in a later release. Nothing
 * else changes unless BF_INTERFACE does. No exception or panic passes through any of these functions,
 * and what one is given is valid until it returns, unless its comment says otherwise.
 */
#ifndef BEAMFENCE_H
#define BEAMFENCE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BF_INTERFACE 1

/* One call from the host into a plug-in. Only the thread that got it may use it. */
typedef struct bf_call bf_call;
/* The duty to let a waiting module go on. Any thread may settle it, once. */
typedef struct bf_promise bf_promise;

/* Bytes that need not end in a zero. */
typedef struct bf_text {
  const char* data;
  size_t size;
} bf_text;

/* Something of the plug-in's that the host owns, and destroys on any thread. */
typedef struct bf_object {
  void* pointer;
  void (*destroy)(void* pointer, bf_call* call);
} bf_object;

/* Parameters */

enum { BF_ABSENT, BF_FLAG, BF_INTEGER, BF_FLOAT, BF_DOUBLE, BF_STRING, BF_LIST, BF_KEYS };

typedef struct bf_value {
  uint32_t kind;
  int64_t integer; /* BF_FLAG, BF_INTEGER */
  double number;   /* BF_FLOAT, BF_DOUBLE */
  bf_text text;    /* BF_STRING */
  /* BF_LIST. For BF_KEYS, one for each described key in its order, which is BF_ABSENT unless it is given. */
  const struct bf_value* items;
  size_t count;
} bf_value;

typedef struct bf_parameter {
  size_t size;
  bf_text name, help;
  uint32_t kind, is_required;
  /* Each may be BF_ABSENT. The default is only shown: the plug-in applies it. */
  bf_value least, most, default_value;
  /* The element of a BF_LIST, or the first of the BF_KEYS. */
  const struct bf_parameter* inner;
  const struct bf_parameter* next;
} bf_parameter;

/* Products */

enum { BF_OBJECT, BF_HOST_TABLE, BF_DEVICE_TABLE };
enum { BF_BOOL, BF_U8, BF_U16, BF_U32, BF_U64, BF_I8, BF_I16, BF_I32, BF_I64, BF_F32, BF_F64 };

typedef struct bf_column_type {
  bf_text name;
  uint32_t element, is_jagged;
} bf_column_type;

/* Two types are the same if all three members are. */
typedef struct bf_object_type {
  bf_text name;
  size_t bytes;
  /* Null, unless the name means something else in each source file. */
  const void* identity;
} bf_object_type;

typedef struct bf_product {
  size_t size;
  uint32_t form;
  bf_object_type object;
  const bf_column_type* columns;
  size_t column_count;
} bf_product;

typedef struct bf_column {
  void* values;
  /* Of a jagged column: row i is values[offsets[i]] up to values[offsets[i + 1]]. */
  const uint32_t* offsets;
} bf_column;

typedef struct bf_rows {
  size_t capacity;
  /* The number of rows, in device memory. Null if there are `capacity`. */
  uint32_t* count;
} bf_rows;

/* Types of modules */

typedef struct bf_lumi_id {
  uint32_t run, lumi;
} bf_lumi_id;

/* Where a call is. What does not apply is zero, and `stream` is then -1. */
typedef struct bf_position {
  bf_lumi_id lumi;
  uint64_t event;
  int64_t stream;
} bf_position;

/* One event as a source has read it. The host sets `size` and clears the rest. */
typedef struct bf_record {
  size_t size;
  /* Left null at the end of the input. */
  bf_object item;
  uint32_t has_number, has_lumi;
  uint64_t number;
  bf_lumi_id lumi;
} bf_record;

enum { BF_PRODUCER, BF_FILTER, BF_ANALYZER, BF_EXTERNAL_WORK, BF_EXTERNAL_FILTER, BF_SOURCE, BF_CONDITIONS };
enum { BF_BEGIN_JOB, BF_BEGIN_RUN, BF_BEGIN_LUMI, BF_END_LUMI, BF_END_RUN, BF_END_JOB };
enum { BF_SERIAL = 1, BF_ENDLESS = 2 };

/* A function that its role does not have may be null. Each reports a failure with the host's `fail`. */
typedef struct bf_type {
  size_t size;
  bf_text name;
  uint32_t role, flags;
  /* Bit n is set if it has the hook n. */
  uint32_t hooks;
  /* BF_KEYS, whose help is the type's. */
  const bf_parameter* parameters;
  void (*create)(bf_call* call, const bf_value* parameters, bf_object* module);
  void (*hook)(void* module, bf_call* call, uint32_t which);
  void (*acquire)(void* module, bf_call* call);
  /* produce, filter or analyze. `item` is a source's. Returns whether the event passes. */
  uint32_t (*process)(void* module, bf_call* call, const void* item);
  void (*read)(void* module, bf_call* call, bf_record* record);
  void (*interval)(void* module, bf_call* call, bf_lumi_id* first, bf_lumi_id* last);
} bf_type;

/* The host */

enum { BF_DEBUG, BF_INFO, BF_WARNING, BF_ERROR };

/* Null, or what went wrong. It is valid until the next failure in the same call. */
typedef const char* bf_failure;

/* It lasts as long as the process. */
typedef struct bf_host {
  size_t size;
  const struct bf_cuda* cuda;

  /* At any time, on any thread. `problem` is null for a promise that is kept. */
  void (*log)(uint32_t level, bf_text message);
  void (*settle)(bf_promise* promise, const bf_text* problem);

  /* In any call. `parameter` is empty unless the problem is that parameter's. */
  void (*fail)(bf_call* call, bf_text parameter, bf_text problem);
  bf_failure (*position)(bf_call* call, bf_position* position);

  /* In `load`. */
  bf_failure (*add_type)(bf_call* call, const bf_type* type);

  /* In `create`. A text that is handed out is valid until the next one is. */
  bf_failure (*label)(bf_call* call, bf_text* label);
  bf_failure (*backend)(bf_call* call, bf_text* name);
  bf_failure (*seed)(bf_call* call, uint64_t* seed);
  bf_failure (*path)(bf_call* call, bf_text written, bf_text* resolved);
  bf_failure (*consumes)(bf_call* call, bf_text tag, const bf_product* product, uint64_t* token);
  bf_failure (*produces)(bf_call* call, bf_text instance, const bf_product* product, uint64_t* token);
  /* The number is added to atomically, and outlives the module. */
  bf_failure (*counter)(bf_call* call, bf_text name, uint64_t** number);
  /* The module's next shared object, which outlives it. If that is null, `share` must follow. */
  bf_failure (*find_shared)(bf_call* call, const bf_object_type* type, void** pointer);
  bf_failure (*share)(bf_call* call, const bf_object_type* type, bf_object object);

  /* In an event. `columns` has room for those that were declared. */
  bf_failure (*rng_key)(bf_call* call, uint64_t* key);
  bf_failure (*has)(bf_call* call, uint64_t token, uint32_t* is_there);
  bf_failure (*get_object)(bf_call* call, uint64_t token, const void** pointer);
  bf_failure (*get_table)(bf_call* call, uint64_t token, bf_rows* rows, bf_column* columns);

  /* In an event, or for a condition. The host owns `object` even after a failure. */
  bf_failure (*put_object)(bf_call* call, uint64_t token, bf_object object);
  /* `rows->count` is null or another table's. If `is_counted`, it is set to a new count of zero. */
  bf_failure (*make_table)(bf_call* call, uint64_t token, uint32_t is_counted, bf_rows* rows, bf_column* columns);

  /* In `acquire`. */
  bf_failure (*promise)(bf_call* call, bf_promise** promise);

  /* In any call of an instance: its `cudaStream_t`. */
  bf_failure (*stream)(bf_call* call, void** stream);
} bf_host;

/* What a plug-in's one exported function, `const bf_plugin* beamfence_plugin(void)`, returns. */
typedef struct bf_plugin {
  /* BF_INTERFACE. This member is the first in every version. */
  uint32_t interface_version;
  /* sizeof(bf_host). A host whose table is shorter refuses the plug-in. */
  size_t host_size;
  /* Adds its types. It is called for each job. */
  void (*load)(const bf_host* host, bf_call* call);
} bf_plugin;

#ifdef __cplusplus
}
#endif

#endif
