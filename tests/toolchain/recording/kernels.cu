// A recorded kernel, then one of the things that CUDA code does, then another recorded kernel.
#include <cooperative_groups.h>
#include <cuda.h>
#include <thrust/execution_policy.h>
#include <thrust/transform.h>

#include <beamfence.hpp>

using namespace beamfence;

namespace {

constexpr unsigned n = 1000, blocks = 4, threads = 256, bytes = n * sizeof(unsigned);

// No two of these commute, so a result shows in which order they ran.
__host__ __device__ unsigned after(unsigned word, unsigned term) { return word * 31 + term; }
constexpr unsigned before_term = 1, middle_term = 2, after_term = 3;

__constant__ unsigned constant_term;
__device__ unsigned variable_term;

__device__ void advance(unsigned* words, unsigned term) {
  const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < n) words[at] = after(words[at], term);
}

struct View {
  unsigned *words, term;
};

__global__ void step(unsigned* words, unsigned term) { advance(words, term); }
__global__ void step_by_view(const View* view) { advance(view->words, view->term); }
__global__ void step_by_constant(unsigned* words) { advance(words, constant_term); }
__global__ void step_by_variable(unsigned* words) { advance(words, variable_term); }
__global__ void set_variable() { variable_term = middle_term; }

__global__ void step_through_shared(unsigned* words) {
  extern __shared__ unsigned shared[];
  if (threadIdx.x == 0) shared[20000] = middle_term;
  __syncthreads();
  advance(words, shared[20000]);
}

__global__ void step_together(unsigned* words) {
  cooperative_groups::this_grid().sync();
  advance(words, middle_term);
}

__device__ __noinline__ unsigned same(unsigned term) { return term; }
__device__ __noinline__ unsigned twice(unsigned term) { return 2 * term; }
__device__ unsigned (*functions[])(unsigned) = {same, twice};
__global__ void step_by_pointer(unsigned* words, int which) { advance(words, functions[which](1)); }

struct Middle {
  __device__ unsigned operator()(unsigned word) const { return after(word, middle_term); }
};

void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(cudaGetErrorString(status));
}

void step_on_host(void* words) {
  for (unsigned& word : Span(static_cast<unsigned*>(words), n)) word = after(word, middle_term);
}

class Between : public ExternalWork {
 public:
  struct Params {
    std::string how;
    void describe(Parameters& keys) { keys.required("how", how, "How it takes the middle step."); }
  };
  Between(const Params& params, Setup&) : how_(params.how) {}

  void begin_job(Hook& hook) override {
    check(cudaStreamCreateWithFlags(&own_, cudaStreamNonBlocking));
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
    check(cudaMalloc(&work_area_, bytes));
    check(cudaMallocHost(&result_, bytes));
    check(cudaFuncSetAttribute(step_through_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000));
    set_variable<<<1, 1, 0, hook.stream()>>>();
  }

  ~Between() override {
    if (own_) cudaStreamDestroy(own_), cudaEventDestroy(event_), cudaFree(work_area_), cudaFreeHost(result_);
  }

  void acquire(Acquire& event) override {
    cudaStream_t stream = event.stream();
    unsigned* words = how_ == "work_area" ? work_area_ : event.device_memory<unsigned>(n);
    const std::vector<unsigned> start(n, event.id().event);
    check(cudaMemcpyAsync(words, start.data(), bytes, cudaMemcpyHostToDevice, stream));
    step<<<blocks, threads, 0, stream>>>(words, before_term);
    take_middle_step(event, words);
    step<<<blocks, threads, 0, stream>>>(words, after_term);
    check(cudaMemcpyAsync(result_, words, bytes, cudaMemcpyDeviceToHost, stream));
  }

  void produce(Event& event) override {
    const unsigned expected = after(after(after(event.id().event, before_term), middle_term), after_term);
    if (std::count(result_, result_ + n, expected) != n) throw Error("the first word is " + std::to_string(result_[0]) + ", and all must be " + std::to_string(expected));
  }

 private:
  void take_middle_step(Acquire& event, unsigned* words) {
    cudaStream_t stream = event.stream();
    unsigned term = middle_term;
    void* arguments[] = {&words, &term};
    if (how_ == "work_area") {
      step<<<0, threads, 0, stream>>>(words, term);
      step<<<dim3(blocks), threads, 0, stream>>>(words, term);
    } else if (how_ == "view") {
      const View view{words, term};
      View* on_device = event.device_memory<View>(1);
      check(cudaMemcpyAsync(on_device, &view, sizeof view, cudaMemcpyHostToDevice, stream));
      step_by_view<<<blocks, threads, 0, stream>>>(on_device);
    } else if (how_ == "variable") {
      step_by_variable<<<blocks, threads, 0, stream>>>(words);
    } else if (how_ == "shared") {
      step_through_shared<<<blocks, threads, 90000, stream>>>(words);
    } else if (how_ == "by_address") {
      check(cudaLaunchKernel(step, blocks, threads, arguments, 0, stream));
    } else if (how_ == "hint") {
      cudaLaunchAttribute hint{cudaLaunchAttributeProgrammaticStreamSerialization};
      hint.val.programmaticStreamSerializationAllowed = 1;
      const cudaLaunchConfig_t config{blocks, threads, 0, stream, &hint, 1};
      check(cudaLaunchKernelEx(&config, step, words, term));
    } else if (how_ == "thrust") {
      thrust::transform(thrust::cuda::par_nosync.on(stream), words, words + n, words, Middle());
    } else if (how_ == "pointer") {
      step_by_pointer<<<blocks, threads, 0, stream>>>(words, 1);
    } else if (how_ == "real") {
      event.with_real_stream([=](cudaStream_t real) { step<<<blocks, threads, 0, real>>>(words, term); });
    } else if (how_ == "default") {
      step<<<blocks, threads>>>(words, term);
    } else if (how_ == "own") {
      check(cudaEventRecord(event_, stream));
      check(cudaStreamWaitEvent(own_, event_));
      step<<<blocks, threads, 0, own_>>>(words, term);
      check(cudaEventRecord(event_, own_));
      check(cudaStreamWaitEvent(stream, event_));
    } else if (how_ == "on_host") {
      std::vector<unsigned> pageable(n);
      check(cudaMemcpy(pageable.data(), words, bytes, cudaMemcpyDeviceToHost));
      step_on_host(pageable.data());
      check(cudaMemcpy(words, pageable.data(), bytes, cudaMemcpyHostToDevice));
    } else if (how_ == "host_function") {
      check(cudaMemcpyAsync(result_, words, bytes, cudaMemcpyDefault, stream));
      check(cudaLaunchHostFunc(stream, step_on_host, result_));
      check(cudaMemcpyAsync(words, result_, bytes, cudaMemcpyDefault, stream));
    } else if (how_ == "symbol") {
      check(cudaMemcpyToSymbolAsync(constant_term, &term, sizeof term, 0, cudaMemcpyHostToDevice, stream));
      step_by_constant<<<blocks, threads, 0, stream>>>(words);
    } else if (how_ == "cooperative") {
      check(cudaLaunchCooperativeKernel(step_together, blocks, threads, arguments, 0, stream));
    } else if (how_ == "freed") {
      unsigned* copy;
      check(cudaMalloc(&copy, bytes));
      check(cudaMemcpy2DAsync(copy, 400, words, 400, 400, 10, cudaMemcpyDeviceToDevice, stream));
      step<<<blocks, threads, 0, stream>>>(copy, term);
      check(cudaMemcpyAsync(words, copy, bytes, cudaMemcpyDeviceToDevice, stream));
      check(cudaFree(copy));
    } else if (how_ == "graph") {
      cudaGraph_t graph;
      cudaGraphExec_t executable;
      check(cudaStreamBeginCapture(own_, cudaStreamCaptureModeGlobal));
      step<<<blocks, threads, 0, own_>>>(words, term);
      check(cudaStreamEndCapture(own_, &graph));
      check(cudaGraphInstantiate(&executable, graph));
      check(cudaGraphLaunch(executable, stream));
      check(cudaGraphExecDestroy(executable));
      check(cudaGraphDestroy(graph));
    } else if (how_ == "wide_block") {
      step<<<1, 2000, 0, stream>>>(words, term);
    } else if (how_ == "wide_block_by_default") {
      step<<<1, 2000>>>(words, term);
    } else if (how_ == "real_throws") {
      event.with_real_stream([](cudaStream_t) { throw std::runtime_error("no handle"); });
    } else if (how_ == "driver") {
      void* fill;
      check(cudaGetDriverEntryPointByVersion("cuMemsetD32Async", &fill, 12000, cudaEnableDefault));
      reinterpret_cast<decltype(&cuMemsetD32Async)>(fill)(reinterpret_cast<CUdeviceptr>(words), 0, n, stream);
    }
  }

  std::string how_;
  cudaStream_t own_ = nullptr;
  cudaEvent_t event_ = nullptr;
  unsigned *work_area_ = nullptr, *result_ = nullptr;
};

}  // namespace

BEAMFENCE_PLUGIN(registry) { registry.add<Between>("Between"); }
