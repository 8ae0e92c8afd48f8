// Stands between a plug-in and the CUDA runtime. Compile it into every shared library that calls CUDA,
// and link that with --wrap for each name in wrapped.txt: a call to NAME then comes to __wrap_NAME here,
// and __real_NAME is the runtime's own. What is recorded, and how the rest is ordered, is up to beamfence.

// This file serves code that was compiled for either default stream, so it names both kinds of function.
#undef CUDA_API_PER_THREAD_DEFAULT_STREAM

#include <cuda_runtime_api.h>
#include <cxxabi.h>

#include <functional>
#include <string>
#include <type_traits>

#include "beamfence.hpp"
#include "beamfence_cuda.h"

#if CUDART_VERSION < 12020
#error "beamfence needs the CUDA toolkit 12.2 or later"
#endif

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define BF_HIDDEN __attribute__((visibility("hidden")))

extern "C" cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);

namespace {

// Null in a program that has not been loaded by beamfence. All calls then go straight to the runtime.
const bf_cuda* host() { return beamfence::detail::host ? beamfence::detail::host->cuda : nullptr; }

bool is_ours(cudaStream_t stream) {
  const void* address = stream;
  return host() && std::less_equal<>()(host()->first_stream, address) && std::less<>()(address, host()->end_of_streams);
}

cudaError_t status_of(int outcome) { return outcome == BF_CUDA_FAILED ? cudaErrorNotPermitted : cudaSuccess; }

cudaError_t fail(const char* name, const char* problem) {
  host()->fail(name, problem);
  return cudaErrorNotPermitted;
}

// The call that is being made. Each rule below takes one, and the function's arguments.
template <class Function> struct Call {
  const char* name;
  Function* real;
  // What a null stream means to it.
  cudaStream_t default_stream;

  cudaStream_t named(cudaStream_t stream) const { return stream ? stream : default_stream; }
};

// The first stream among the arguments, or `none`.
inline cudaStream_t& stream_among(cudaStream_t& none) { return none; }
template <class First, class... Rest> cudaStream_t& stream_among(cudaStream_t& none, First& first, Rest&... rest) {
  if constexpr (std::is_same_v<First, cudaStream_t>) return first;
  else return stream_among(none, rest...);
}

// Not recorded: it runs on a real stream, after all that was recorded before it.
struct in_order {
  template <class F, class... A> static cudaError_t run(Call<F> call, A... arguments) {
    cudaStream_t none = nullptr, &stream = stream_among(none, arguments...);
    void* real = call.named(stream);
    if (int outcome = host()->issue(call.name, &real); outcome != BF_CUDA_GO_ON) return status_of(outcome);
    stream = static_cast<cudaStream_t>(real);
    return call.real(arguments...);
  }
};

// It takes away something that recorded commands may need.
struct after_all {
  template <class F, class... A> static cudaError_t run(Call<F> call, A... arguments) {
    return host()->wait(call.name, nullptr) == BF_CUDA_FAILED ? cudaErrorNotPermitted : call.real(arguments...);
  }
};

// It only asks about a stream, and any real one of the device gives the same answer.
struct query {
  template <class F, class... A> static cudaError_t run(Call<F> call, cudaStream_t stream, A... arguments) {
    return call.real(is_ours(stream) ? cudaStreamPerThread : stream, arguments...);
  }
};

struct as_it_is {
  template <class F, class... A> static cudaError_t run(Call<F> call, A... arguments) { return call.real(arguments...); }
};

template <class Rule> struct own_streams_only {
  template <class F, class... A> static cudaError_t run(Call<F> call, cudaStream_t stream, A... arguments) {
    if (is_ours(stream)) return fail(call.name, "cannot be used on the stream that beamfence gives");
    return Rule::run(call, stream, arguments...);
  }
};

struct capture {
  // A global capture would make the other threads' allocations and waits fail.
  template <class T> static T kept_to_thread(T argument) {
    if constexpr (std::is_same_v<T, cudaStreamCaptureMode>)
      if (argument == cudaStreamCaptureModeGlobal) return cudaStreamCaptureModeThreadLocal;
    return argument;
  }
  template <class F, class... A> static cudaError_t run(Call<F> call, cudaStream_t stream, A... arguments) {
    return own_streams_only<after_all>::run(call, stream, kept_to_thread(arguments)...);
  }
};

struct synchronize {
  template <class F> static cudaError_t run(Call<F> call, cudaStream_t stream) {
    int outcome = host()->wait(call.name, is_ours(stream) ? stream : nullptr);
    return outcome == BF_CUDA_GO_ON && !is_ours(stream) ? call.real(stream) : status_of(outcome);
  }
  template <class F> static cudaError_t run(Call<F> call) {
    int outcome = host()->wait(call.name, nullptr);
    return outcome == BF_CUDA_GO_ON ? call.real() : status_of(outcome);
  }
};

struct same_device {
  template <class F> static cudaError_t run(Call<F> call, int device) {
    int current = device;
    if (cudaGetDevice(&current) != cudaSuccess || current == device) return call.real(device);
    int outcome = host()->fail(call.name, "names another GPU than that of this stream; choose GPUs with `device.devices`");
    return outcome == BF_CUDA_GO_ON ? call.real(device) : status_of(outcome);
  }
};

// A launch that is only recorded may still need the dynamic shared memory that it was allowed.
struct never_less_memory {
  template <class F> static cudaError_t run(Call<F> call, const void* kernel, cudaFuncAttribute attribute, int value) {
    cudaFuncAttributes now;
    const bool is_less = attribute == cudaFuncAttributeMaxDynamicSharedMemorySize &&
                         cudaFuncGetAttributes(&now, kernel) == cudaSuccess && value <= now.maxDynamicSharedSizeBytes;
    return is_less ? cudaSuccess : call.real(kernel, attribute, value);
  }
};

struct never {
  template <class F> static cudaError_t run(Call<F> call) {
    return fail(call.name, "would take the GPU from the whole job");
  }
};

// Rules for what can be recorded. If it is not, it runs in order.
template <class F, class... A> cudaError_t unless_recorded(int outcome, Call<F> call, A... arguments) {
  return outcome == BF_CUDA_GO_ON ? in_order::run(call, arguments...) : status_of(outcome);
}

struct copy {
  template <class F>
  static cudaError_t run(Call<F> call, void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    return unless_recorded(host()->copy(to, from, bytes, kind, stream), call, to, from, bytes, kind, stream);
  }
};

struct fill {
  template <class F> static cudaError_t run(Call<F> call, void* to, int value, size_t bytes, cudaStream_t stream) {
    return unless_recorded(host()->fill(to, value, bytes, stream), call, to, value, bytes, stream);
  }
};

struct allocate {
  template <class F> static cudaError_t run(Call<F> call, void** address, size_t bytes, cudaStream_t stream) {
    int outcome = host()->allocate(address, bytes, BF_CUDA_UNTIL_RELEASED, stream);
    return unless_recorded(outcome, call, address, bytes, stream);
  }
};

struct release {
  template <class F> static cudaError_t run(Call<F> call, void* address, cudaStream_t stream) {
    return unless_recorded(host()->release(call.name, address, call.named(stream)), call, address, stream);
  }
  template <class F> static cudaError_t run(Call<F> call, void* address) {
    int outcome = address ? host()->release(call.name, address, nullptr) : BF_CUDA_GO_ON;
    return outcome == BF_CUDA_GO_ON ? call.real(address) : status_of(outcome);
  }
};

char* demangle(const char* symbol) { return abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr); }

void* kernel_itself(const void* kernel) { return const_cast<void*>(kernel); }

void* kernel_of_function(const void* function) {
  cudaKernel_t kernel = nullptr;
  // A failure is no error of the module's, which may ask for the last one.
  if (cudaGetKernel(&kernel, function) != cudaSuccess) cudaGetLastError();
  return kernel;
}

int record(const void* kernel, void* (*find)(const void*), dim3 blocks, dim3 threads, void** arguments, size_t shared_bytes,
           cudaStream_t stream) {
  bf_cuda_launch launch{sizeof launch, kernel, find, demangle, {blocks.x, blocks.y, blocks.z}, {threads.x, threads.y, threads.z}, shared_bytes, arguments};
  return host()->launch(&launch, stream);
}

// `<<<>>>` drops the status, and a kernel that has not run must not go unnoticed.
cudaError_t checked_launch(const char* name, cudaError_t status) {
  if (status != cudaSuccess) fail(name, (std::string("failed: ") + cudaGetErrorString(status)).c_str());
  return status;
}

// Whether a launch without the attribute computes the same.
bool is_only_a_hint(const cudaLaunchAttribute& attribute) {
  switch (attribute.id) {
    case cudaLaunchAttributeIgnore:
    case cudaLaunchAttributeAccessPolicyWindow:
    case cudaLaunchAttributePriority:
    case cudaLaunchAttributeProgrammaticStreamSerialization: return true;
    case cudaLaunchAttributeCooperative: return !attribute.val.cooperative;
    default: return false;
  }
}

struct launch {
  template <class F, class Kernel>
  static cudaError_t run(Call<F> call, Kernel kernel, dim3 blocks, dim3 threads, void** arguments, size_t shared_bytes, cudaStream_t stream) {
    constexpr bool is_handle = std::is_same_v<Kernel, cudaKernel_t>;
    int outcome = record(kernel, is_handle ? kernel_itself : kernel_of_function, blocks, threads, arguments, shared_bytes, stream);
    if (outcome != BF_CUDA_GO_ON) return status_of(outcome);
    call.name = "a kernel launch";
    return checked_launch(call.name, in_order::run(call, kernel, blocks, threads, arguments, shared_bytes, stream));
  }

  template <class F> static cudaError_t run(Call<F> call, const cudaLaunchConfig_t* given, const void* function, void** arguments) {
    cudaLaunchConfig_t config = *given;
    bool is_plain = true;
    for (unsigned index = 0; index < config.numAttrs; ++index) is_plain &= is_only_a_hint(config.attrs[index]);
    int outcome = !is_plain ? BF_CUDA_GO_ON
                            : record(function, kernel_of_function, config.gridDim, config.blockDim, arguments, config.dynamicSmemBytes, config.stream);
    void* real = call.named(config.stream);
    if (outcome == BF_CUDA_GO_ON) outcome = host()->issue(call.name, &real);
    if (outcome != BF_CUDA_GO_ON) return status_of(outcome);
    config.stream = static_cast<cudaStream_t>(real);
    return checked_launch(call.name, call.real(&config, function, arguments));
  }
};

// A function of the runtime's own type that follows `Rule`. `About::call()` describes the real one.
template <class Rule, class About, class Function> struct Wrapper;
template <class Rule, class About, class... A> struct Wrapper<Rule, About, cudaError_t(A...)> {
  static cudaError_t function(A... arguments) {
    return host() ? Rule::run(About::call(), arguments...) : About::call().real(arguments...);
  }
};

}  // namespace

// A C function cannot take its parameters from a template, so the loader is told which function to use.
#define BF_WRAP_AS(rule, name, symbol, default_stream)                                                      \
  extern "C" decltype(name) __real_##symbol;                                                                \
  namespace {                                                                                               \
  struct about_##symbol {                                                                                   \
    static Call<decltype(name)> call() { return {#name, __real_##symbol, default_stream}; }                 \
  };                                                                                                        \
  }                                                                                                         \
  extern "C" BF_HIDDEN decltype(name)* bf_choose_##symbol() {                                               \
    return Wrapper<rule, about_##symbol, decltype(name)>::function;                                         \
  }                                                                                                         \
  extern "C" BF_HIDDEN decltype(name) __wrap_##symbol __attribute__((ifunc("bf_choose_" #symbol)));

#define BF_WRAP(rule, name) BF_WRAP_AS(rule, name, name, cudaStreamLegacy)
// These have a second symbol, which `--default-stream per-thread` calls.
#define BF_WRAP_PTSZ(rule, name) BF_WRAP(rule, name) BF_WRAP_AS(rule, name, name##_ptsz, cudaStreamPerThread)
#define BF_WRAP_PTDS(rule, name) BF_WRAP(rule, name) BF_WRAP_AS(rule, name, name##_ptds, cudaStreamPerThread)

BF_WRAP_PTSZ(launch, __cudaLaunchKernel)
BF_WRAP_PTSZ(launch, cudaLaunchKernel)
BF_WRAP_PTSZ(launch, cudaLaunchKernelExC)
BF_WRAP_PTSZ(copy, cudaMemcpyAsync)
BF_WRAP_PTSZ(fill, cudaMemsetAsync)
BF_WRAP_PTSZ(allocate, cudaMallocAsync)
BF_WRAP_PTSZ(release, cudaFreeAsync)
BF_WRAP(release, cudaFree)
BF_WRAP(release, cudaFreeHost)

BF_WRAP_PTSZ(synchronize, cudaStreamSynchronize)
BF_WRAP_PTSZ(synchronize, cudaStreamQuery)
BF_WRAP(synchronize, cudaDeviceSynchronize)
BF_WRAP(same_device, cudaSetDevice)
BF_WRAP(never, cudaDeviceReset)
BF_WRAP(never_less_memory, cudaFuncSetAttribute)

BF_WRAP(after_all, cudaHostUnregister)
BF_WRAP(after_all, cudaFreeArray)
BF_WRAP(after_all, cudaFreeMipmappedArray)
BF_WRAP(after_all, cudaDestroyTextureObject)
BF_WRAP(after_all, cudaDestroySurfaceObject)
BF_WRAP(after_all, cudaIpcCloseMemHandle)

BF_WRAP_PTSZ(query, cudaStreamGetPriority)
BF_WRAP_PTSZ(query, cudaStreamGetFlags)
BF_WRAP_PTSZ(query, cudaStreamGetId)
BF_WRAP_PTSZ(query, cudaStreamGetAttribute)
BF_WRAP_PTSZ(query, cudaStreamIsCapturing)

BF_WRAP(own_streams_only<after_all>, cudaStreamDestroy)
BF_WRAP_PTSZ(own_streams_only<as_it_is>, cudaStreamSetAttribute)
BF_WRAP_PTSZ(own_streams_only<as_it_is>, cudaStreamCopyAttributes)
BF_WRAP_PTSZ(own_streams_only<as_it_is>, cudaStreamEndCapture)
BF_WRAP_PTSZ(capture, cudaStreamBeginCapture)

BF_WRAP_PTSZ(in_order, cudaEventRecord)
BF_WRAP_PTSZ(in_order, cudaEventRecordWithFlags)
BF_WRAP_PTSZ(in_order, cudaStreamWaitEvent)
BF_WRAP_PTSZ(in_order, cudaStreamAddCallback)
BF_WRAP_PTSZ(in_order, cudaStreamAttachMemAsync)
BF_WRAP_PTSZ(in_order, cudaLaunchHostFunc)
BF_WRAP_PTSZ(in_order, cudaLaunchCooperativeKernel)
BF_WRAP_PTSZ(in_order, cudaGraphLaunch)
BF_WRAP_PTSZ(in_order, cudaGraphUpload)
BF_WRAP_PTSZ(in_order, cudaMallocFromPoolAsync)
BF_WRAP_PTSZ(in_order, cudaMemPrefetchAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpy2DAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpy2DFromArrayAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpy2DToArrayAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpy3DAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpy3DPeerAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpyFromArrayAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpyFromSymbolAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpyToArrayAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpyToSymbolAsync)
BF_WRAP_PTSZ(in_order, cudaMemset2DAsync)
BF_WRAP_PTSZ(in_order, cudaMemset3DAsync)
BF_WRAP(in_order, cudaMemcpyPeerAsync)
BF_WRAP(in_order, cudaGraphicsMapResources)
BF_WRAP(in_order, cudaGraphicsUnmapResources)

// These take no stream, and use the default one.
BF_WRAP_PTDS(in_order, cudaMemcpy)
BF_WRAP_PTDS(in_order, cudaMemcpy2D)
BF_WRAP_PTDS(in_order, cudaMemcpy2DArrayToArray)
BF_WRAP_PTDS(in_order, cudaMemcpy2DFromArray)
BF_WRAP_PTDS(in_order, cudaMemcpy2DToArray)
BF_WRAP_PTDS(in_order, cudaMemcpy3D)
BF_WRAP_PTDS(in_order, cudaMemcpy3DPeer)
BF_WRAP_PTDS(in_order, cudaMemcpyArrayToArray)
BF_WRAP_PTDS(in_order, cudaMemcpyFromArray)
BF_WRAP_PTDS(in_order, cudaMemcpyFromSymbol)
BF_WRAP_PTDS(in_order, cudaMemcpyToArray)
BF_WRAP_PTDS(in_order, cudaMemcpyToSymbol)
BF_WRAP_PTDS(in_order, cudaMemset)
BF_WRAP_PTDS(in_order, cudaMemset2D)
BF_WRAP_PTDS(in_order, cudaMemset3D)
BF_WRAP(in_order, cudaMemcpyPeer)

#if CUDART_VERSION >= 12030
BF_WRAP_PTSZ(capture, cudaStreamBeginCaptureToGraph)
#endif

#if CUDART_VERSION >= 12080
BF_WRAP_PTSZ(query, cudaStreamGetDevice)
BF_WRAP_PTSZ(in_order, cudaMemcpyBatchAsync)
BF_WRAP_PTSZ(in_order, cudaMemcpy3DBatchAsync)
#endif

// CUDA 12 has these under other symbols, or not at all.
#if CUDART_VERSION >= 13000
BF_WRAP_PTSZ(query, cudaStreamGetCaptureInfo)
BF_WRAP_PTSZ(own_streams_only<as_it_is>, cudaStreamUpdateCaptureDependencies)
BF_WRAP_PTSZ(in_order, cudaMemDiscardAndPrefetchBatchAsync)
BF_WRAP_PTSZ(in_order, cudaMemDiscardBatchAsync)
BF_WRAP_PTSZ(in_order, cudaMemPrefetchBatchAsync)
BF_WRAP_PTSZ(in_order, cudaSignalExternalSemaphoresAsync)
BF_WRAP_PTSZ(in_order, cudaWaitExternalSemaphoresAsync)
#endif

// A library makes its calls where no linker can see them. It is stopped where it is given the module's
// stream, and put in order where it is given another.
// Only the size of its handle matters here, and each of them takes 1 for a failure.
#define BF_WRAP_SET_STREAM(name, Handle)                                                                     \
  extern "C" int __real_##name(Handle, cudaStream_t);                                                        \
  extern "C" BF_HIDDEN int __wrap_##name(Handle handle, cudaStream_t stream) {                               \
    if (is_ours(stream)) return fail(#name, "needs a real stream: call the library inside `event.with_real_stream`"), 1; \
    void* real = stream ? stream : cudaStreamLegacy;                                                         \
    return host() && host()->issue(#name, &real) == BF_CUDA_FAILED ? 1 : __real_##name(handle, stream);      \
  }
BF_WRAP_SET_STREAM(cublasSetStream_v2, void*)
BF_WRAP_SET_STREAM(cudnnSetStream, void*)
BF_WRAP_SET_STREAM(cufftSetStream, int)
BF_WRAP_SET_STREAM(curandSetStream, void*)
BF_WRAP_SET_STREAM(cusolverDnSetStream, void*)
BF_WRAP_SET_STREAM(cusparseSetStream, void*)

// Without --wrap there is no such function, and the library is refused.
extern "C" void beamfence_cuda_cpp_must_be_linked() { [[maybe_unused]] auto* volatile real = __real_cudaMemcpyAsync; }

extern "C" void beamfence_cuda_cpp_is_linked() {}
