/* Stands in for Nsight: an NVTX tool that prints a line for each call. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
  uint16_t version, size;
  uint32_t category, color_type, color, payload_type, reserved;
  uint64_t payload;
  int32_t message_type;
  const char *message;
} Attributes;

typedef struct {
  size_t size;
  int (*table)(unsigned module, void ****table, unsigned *length);
} Callbacks;

static _Thread_local int depth;

static void *create(const char *name) {
  fprintf(stderr, "nvtx domain %s\n", name);
  return &depth;
}

static uint64_t start(void *domain, const Attributes *range) {
  fprintf(stderr, "nvtx start %lu %s\n", range->payload, range->message);
  return range->payload;
}

static void end(void *domain, uint64_t range) { fprintf(stderr, "nvtx end %lu\n", range); }

static int push(void *domain, const Attributes *range) {
  fprintf(stderr, "nvtx push %lu %s\n", range->payload, range->message);
  return depth++;
}

static int pop(void *domain) {
  fprintf(stderr, "nvtx pop to %d\n", --depth);
  return depth;
}

int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id)) {
  const Callbacks *callbacks = export_table(1);
  void ***core2;
  unsigned length;
  if (!callbacks->table(5, &core2, &length) || length != 16) return 0;
  *core2[2] = start;
  *core2[3] = end;
  *core2[4] = push;
  *core2[5] = pop;
  *core2[12] = create;
  return 1;
}
