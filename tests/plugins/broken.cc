// Libraries that cannot be used, by the macro that is defined. They do without the C++ header, which is slow to compile.
#include <cstring>

#include "beamfence.h"

#ifndef VERSION
#define VERSION BF_INTERFACE
#endif
#ifndef MORE_FUNCTIONS
#define MORE_FUNCTIONS 0
#endif
#ifndef ENTRY
#define ENTRY beamfence_plugin
#endif
#ifndef NAMES
#define NAMES "Mine"
#endif
#ifndef KEY
#define KEY "key"
#endif

int calibrate(float);

static bf_text text(const char* characters) { return {characters, std::strlen(characters)}; }

static void load(const bf_host* host, bf_call* call) {
#ifdef UNRESOLVED
  calibrate(1);
#endif
  bf_parameter key{}, keys{};
  key.name = text(KEY);
  key.kind = BF_FLAG;
  keys.kind = BF_KEYS;
  keys.inner = &key;
  bf_type type{};
  type.size = sizeof type;
  type.role = BF_FILTER;
  type.parameters = &keys;
  type.create = [](bf_call*, const bf_value*, bf_object*) {};
  type.process = [](void*, bf_call*, const void*) { return 0u; };
  const char* const names[] = {NAMES};
  for (const char* name : names) {
    type.name = text(name);
    if (const bf_failure failure = host->add_type(call, &type)) return host->fail(call, {}, text(failure));
  }
}

extern "C" const bf_plugin* ENTRY() {
  static const bf_plugin plugin{VERSION, sizeof(bf_host) + MORE_FUNCTIONS * sizeof(void*), load};
  return &plugin;
}
