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

int nvmlDeviceGetMemoryInfo(void *device, unsigned long long total_free_used[3]) {
  total_free_used[0] = total_free_used[1] = 8ull << 30;
  total_free_used[2] = 0;
  return SUCCESS;
}

int nvmlDeviceGetMaxClockInfo(void *device, int kind, unsigned *megahertz) {
  *megahertz = kind == CLOCK_SM ? 1980 : 1;
  return SUCCESS;
}
