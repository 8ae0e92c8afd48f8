/* Stands in for NVML: one GPU, which withholds its power limit. Most functions are missing. */
#include <stdio.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, CLOCK_SM = 1 };
static int gpu;

int nvmlInit_v2(void) { return SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetEnforcedPowerLimit(void *device, unsigned *limit) { return NOT_SUPPORTED; }

int nvmlSystemGetDriverVersion(char *text, unsigned length) {
  snprintf(text, length, "999.01");
  return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
  *count = 1;
  return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
  *device = &gpu;
  return index == 0 ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetName(void *device, char *text, unsigned length) {
  snprintf(text, length, "Mock <b>");
  return device == &gpu ? SUCCESS : INVALID_ARGUMENT;
}

struct memory {
  unsigned version;
  unsigned long long total, reserved, free, used;
};

int nvmlDeviceGetMemoryInfo_v2(void *device, struct memory *memory) {
  if (memory->version != (sizeof *memory | 2 << 24)) return INVALID_ARGUMENT;
  memory->total = memory->free = 8ull << 30;
  memory->reserved = memory->used = 0;
  return SUCCESS;
}

int nvmlDeviceGetMaxClockInfo(void *device, int kind, unsigned *megahertz) {
  *megahertz = kind == CLOCK_SM ? 1980 : 1;
  return SUCCESS;
}
