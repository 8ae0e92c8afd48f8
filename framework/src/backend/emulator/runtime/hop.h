// Switching between two stacks.
//
// It jumps and does not return, so the processor's record of return addresses stays right. The
// compiler is told that every register is lost, and so saves just those in use.
#pragma once

namespace bf_cpu {
// Saves where this code stands in `*from`, and goes on where `to` was saved. Code that begins there
// gets `argument` as its first. It needs -mno-red-zone on x86-64.
__attribute__((always_inline)) inline void hop(void** from, void* to, void* argument) {
#if defined(__x86_64__)
  asm volatile(
      "push %%rbp\n lea 1f(%%rip), %%rax\n push %%rax\n mov %%rsp, (%0)\n"
      "mov %1, %%rsp\n pop %%rax\n pop %%rbp\n jmp *%%rax\n1:"
      : "+S"(from), "+d"(to), "+D"(argument)
      :
      : "rax", "rbx", "rcx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1",
        "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12",
        "xmm13", "xmm14", "xmm15", "memory", "cc");
#elif defined(__aarch64__)
  register void* x0 asm("x0") = argument;
  register void** x1 asm("x1") = from;
  register void* x2 asm("x2") = to;
  asm volatile(
      "adr x3, 1f\n stp x3, x29, [sp, #-16]!\n mov x3, sp\n str x3, [x1]\n"
      "mov sp, x2\n ldp x3, x29, [sp], #16\n br x3\n1:"
      : "+r"(x0), "+r"(x1), "+r"(x2)
      :
      : "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16",
        "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x30",
        "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13",
        "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26",
        "v27", "v28", "v29", "v30", "v31", "memory", "cc");
#else
#error kernels run from their source only on x86-64 and aarch64
#endif
}

// Where to hop for `function` to run on the empty stack that ends at `top`.
inline void* beginning(char* top, void (*function)(void*)) {
#if defined(__x86_64__)
  // A function expects a return address on the stack.
  void** frame = reinterpret_cast<void**>(top) - 3;
  frame[2] = nullptr;
#else
  void** frame = reinterpret_cast<void**>(top) - 2;
#endif
  frame[0] = reinterpret_cast<void*>(function), frame[1] = nullptr;
  return frame;
}
}
