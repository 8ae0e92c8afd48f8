// Runs a launch on one host thread, block after block.
//
// A block's threads run as a plain loop in the kernel's entry. One that has to wait keeps its frames,
// and a new loop begins at the next thread. So a kernel that never waits pays nothing for it.
#pragma once
#include "checker.h"
#include "hop.h"
#include "stack.h"
#include "waits.h"

namespace bf_cpu {
// It is made of zeros, with `calloc`.
class Runner : public Context {
 public:
  Stack stack;
  // Whether the host thread is on `stack`.
  volatile bool is_in_kernel;

  void run(const Launch& given, Fault& to) {
    launch = given, fault = &to, index = 0;
    size = launch.threads[0] * launch.threads[1] * launch.threads[2];
    wait = on_wait, fail = on_fail, fail_at = on_fail_at, print = on_print, Context::nanoseconds = bf_cpu::nanoseconds;
    begin_thread = on_begin_thread, access = on_access, fence = on_fence;
    stack.end() = {launch.local_start, launch.local_bytes, 0};
    if (launch.is_checked) checker.begin_launch(launch, to);
    run_blocks();
    if (launch.is_checked) checker.end_launch();
  }

  // Ends the launch from inside a kernel's thread.
  [[noreturn]] void abandon(const void* place, const char* what) {
    report(*fault, place, nullptr, "%s %s%s", name().text, what, place ? " at " HERE : "");
    leave_kernel();
  }

 private:
  static Runner& of(Context* context) { return *static_cast<Runner*>(context); }

  // A plain loop does not tell which thread it has got to.
  Words name() const { return who(launch, index, launch.is_checked ? current : kNoThread); }

  void run_blocks() {
    for (block[2] = 0; block[2] < launch.blocks[2]; ++block[2]) {
      for (block[1] = 0; block[1] < launch.blocks[1]; ++block[1]) {
        for (block[0] = 0; block[0] < launch.blocks[0]; ++block[0], ++index) {
          run_block();
          if (is_set(*fault)) return;
        }
      }
    }
  }

  void run_block() {
    if (launch.is_checked) checker.order.begin_block(u32(index));
    unstarted = 0;
    enter(beginning(stack.top(), run_loop));
    if (!is_waiting) return;
    waits.begin_block(launch, index, size, launch.is_checked ? &checker.order : nullptr, *fault);
    after_loop();
    while (waits.live && !is_set(*fault)) {
      if (waits.has_ready()) {
        Group group = waits.take_ready(meeting);
        for (u32 lanes = group.lanes; lanes && !is_set(*fault); lanes &= lanes - 1) {
          current = group.warp * kWarp + lowest(lanes);
          enter(stack.bring_back(current));
          if (is_waiting) park();
          else waits.leave(current);
        }
      } else if (unstarted < size) {
        enter(beginning(stack.top(), run_loop));
        after_loop();
      } else {
        waits.end_stall();
      }
    }
  }

  // The threads that the loop ran before the one that waits have ended.
  void after_loop() {
    while (unstarted < (is_waiting ? current : size)) waits.leave(unstarted++);
    if (is_waiting) ++unstarted, park();
  }

  void park() {
    if (!stack.put_away(current, kernel_side)) report(*fault, nullptr, nullptr, "there is not enough memory for its threads");
    waits.arrive(current, request);
  }

  __attribute__((always_inline)) void enter(void* where) {
    is_waiting = false, is_in_kernel = true;
    hop(&host_side, where, this);
    is_in_kernel = false;
    if (launch.is_checked) checker.settle();
  }

  [[noreturn]] __attribute__((always_inline)) void leave_kernel() {
    hop(&kernel_side, host_side, nullptr);
    __builtin_unreachable();
  }

  static void run_loop(void* runner) {
    Runner& self = *static_cast<Runner*>(runner);
    self.has_arguments = false;
    self.launch.entry(&self, self.unstarted);
    self.leave_kernel();
  }

  static const Meeting* on_wait(Context* context, u32 thread, Wait wait, u32 key, u64 value) {
    Runner& self = of(context);
    self.current = thread, self.is_waiting = true;
    self.request = {wait, key, value, self.caller ? self.caller : static_cast<char*>(__builtin_return_address(0)) - 1};
    self.caller = nullptr;
    hop(&self.kernel_side, self.host_side, nullptr);
    return &self.meeting;
  }

  static void on_fail(Context* context, const char* format, ...) {
    char what[sizeof Fault::text];
    va_list values;
    va_start(values, format);
    vsnprintf(what, sizeof what, format, values);
    va_end(values);
    of(context).abandon(nullptr, what);
  }

  static void on_fail_at(Context* context, const void* place, const char* what) { of(context).abandon(place, what); }

  static int on_print(const char* format, va_list values) {
    int written = vprintf(format, values);
    fflush(stdout);
    return written;
  }

  static void on_begin_thread(Context* context, u32 thread) {
    Runner& self = of(context);
    self.checker.settle();
    self.current = thread, self.has_arguments = true;
  }

  static void on_access(Context* context, const volatile void* pointer, u64 bytes, Use use, const void* place) {
    Runner& self = of(context);
    u64 address = reinterpret_cast<u64>(pointer);
    bool is_own = self.stack.holds(address) || address - reinterpret_cast<u64>(&self) < sizeof self;
    if (is_own || !self.has_arguments || bytes == 0) return;
    self.checker.access(self.current, address, bytes, use, place);
    if (is_set(*self.fault)) self.leave_kernel();
  }

  static void on_fence(Context* context, bool is_for_block) {
    Runner& self = of(context);
    self.checker.settle();
    if (!self.checker.order.fence(is_for_block)) self.abandon(nullptr, "finds no memory to check a fence");
  }

  Fault* fault;
  u64 index;
  u32 size, current, unstarted;
  bool is_waiting;
  // Until then the accesses are the entry's, which unpacks them.
  bool has_arguments;
  void *host_side, *kernel_side;
  Request request;
  Meeting meeting;
  Waits waits;
  Checker checker;
};
}
