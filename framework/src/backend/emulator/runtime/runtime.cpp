// The library that runs kernels. A process loads it once, and never unloads it.
//
// A bad address or a full stack in a kernel raises a signal, which ends only that launch. Any other
// signal goes to the handler that was there before.
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "runner.h"

namespace bf_cpu {
namespace {
struct HostThread {
  Runner runner;
  char signal_stack[1 << 16];
};

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
struct sigaction earlier_actions[NSIG];
// Unlike a thread-local variable, a key can be read in a signal handler on any thread.
pthread_key_t key;

void pass_on(int signal, siginfo_t* info, void* context) {
  const struct sigaction& earlier = earlier_actions[signal];
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    sigaction(signal, &earlier, nullptr);
    raise(signal);
  } else if (earlier.sa_flags & SA_SIGINFO) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

void on_signal(int signal, siginfo_t* info, void* context) {
  auto* thread = static_cast<HostThread*>(pthread_getspecific(key));
  bool was_sent = info->si_code <= 0;
  if (!thread || !thread->runner.is_in_kernel || was_sent) return pass_on(signal, info, context);
  const mcontext_t& registers = static_cast<ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
  auto* place = reinterpret_cast<const void*>(registers.gregs[REG_RIP]);
#else
  auto* place = reinterpret_cast<const void*>(registers.pc);
#endif
  Runner& runner = thread->runner;
  if (signal == SIGFPE) runner.abandon(place, "makes an integer division that overflows");
  if (signal == SIGILL || signal == SIGTRAP) runner.abandon(place, "traps");
  if (runner.stack.is_guard(reinterpret_cast<u64>(info->si_addr))) runner.abandon(place, "overflows its stack of 1 MiB");
  runner.abandon(place, "uses an illegal or misaligned address");
}

void close_thread(void* pointer) {
  auto* thread = static_cast<HostThread*>(pointer);
  stack_t current, none = {nullptr, SS_DISABLE, 0};
  if (sigaltstack(nullptr, &current) == 0 && current.ss_sp == thread->signal_stack) sigaltstack(&none, nullptr);
  thread->~HostThread();
  free(thread);
}

HostThread* open_thread() {
  auto* thread = static_cast<HostThread*>(calloc(1, sizeof(HostThread)));
  if (!thread) return nullptr;
  if (!thread->runner.stack.open() || pthread_setspecific(key, thread) != 0) return close_thread(thread), nullptr;
  // The handler of a full stack needs another, with room to word a fault.
  stack_t current, own = {thread->signal_stack, 0, sizeof thread->signal_stack};
  if (sigaltstack(nullptr, &current) == 0 && (current.ss_flags & SS_DISABLE || current.ss_size < own.ss_size)) {
    sigaltstack(&own, nullptr);
  }
  return thread;
}
}
}

#pragma GCC visibility push(default)
extern "C" bool bf_start() {
  using namespace bf_cpu;
  if (pthread_key_create(&key, close_thread) != 0) return false;
  struct sigaction action = {};
  // The handler does not return, so it must leave the signal unblocked.
  action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (int signal : kSignals) sigaction(signal, &action, &earlier_actions[signal]);
  return true;
}

// Returns whether it went well. If not, `fault` is filled in.
extern "C" bool bf_launch(const bf_cpu::Launch* launch, bf_cpu::Fault* fault) {
  using namespace bf_cpu;
  fault->text[0] = 0;
  auto* thread = static_cast<HostThread*>(pthread_getspecific(key));
  if (thread || (thread = open_thread())) thread->runner.run(*launch, *fault);
  else report(*fault, nullptr, nullptr, "there is not enough memory for its threads");
  return !is_set(*fault);
}
#pragma GCC visibility pop
