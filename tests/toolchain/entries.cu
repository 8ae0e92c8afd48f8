// Launches each kernel plainly and through its replay entry, and compares what they write.
// It is compiled twice, once with -DSECOND_FILE, and the two objects are linked.

constexpr unsigned kThreads = 64;

// A thread's own word, which is never zero once it has been written.
__device__ __forceinline__ void put(unsigned* out, unsigned value) {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  unsigned place = blockIdx.x + 31 * blockIdx.y + 997 * blockIdx.z + 10007 * gridDim.z;
  out[block * kThreads + thread] += (value * 7919 + place) * 2 + 1;
}

template <class T>
__global__ void in_both_files(unsigned* out, T value) {
  __shared__ T tile[kThreads];
  tile[threadIdx.x] = value + threadIdx.x;
  __syncthreads();
  put(out, unsigned(tile[kThreads - 1 - threadIdx.x]));
}

using Kernel = void (*)(unsigned*, int);

#ifdef SECOND_FILE

static __global__ void same_name(unsigned* out, int n) { put(out, n * 5 + 1); }
Kernel second_same_name() { return same_name; }
Kernel second_template() { return in_both_files<int>; }
extern "C" __global__ void named_elsewhere(unsigned* out, int n) { put(out, n + 77); }
__device__ unsigned from_second_file(int n) { return n + blockIdx.y; }

#else

#include <cooperative_groups.h>
#include <cuda.h>
#include <dlfcn.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cub/block/block_scan.cuh>
#include <string>
#include <tuple>
#include <vector>

namespace cg = cooperative_groups;

Kernel second_same_name();
Kernel second_template();
extern "C" __global__ void named_elsewhere(unsigned* out, int n);

static __global__ void same_name(unsigned* out, int n) { put(out, n); }
namespace {
__global__ void anonymous(unsigned* out, int n) { put(out, n + 1); }
}  // namespace
extern "C" __global__ void unmangled(unsigned* out, int n) { put(out, n + 2); }
extern "C" {
static __global__ void static_unmangled(unsigned* out, int n) { put(out, n + 3); }
}

struct Empty {};
__global__ void scalars(unsigned* out, bool a, double b, signed char c, Empty, short d, long long e, float f) {
  put(out, a + unsigned(b * 4) + c * 3 + d * 5 + unsigned(e >> 33) + unsigned(f * 8));
}

struct Mixed {
  char tag[3];
  double scale;
  short small[3];
  float table[9];
};
__global__ void structs(unsigned* out, char first, Mixed m, float4 v, char last) {
  put(out, first + m.tag[2] + unsigned(m.scale + m.table[8] + v.x + v.w) + m.small[1] + last);
}
__global__ void indexed(unsigned* out, Mixed m) {
  put(out, unsigned(m.table[(threadIdx.x + blockIdx.y) % 9]) + m.small[threadIdx.x % 3]);
}
__global__ void changes_its_parameter(unsigned* out, Mixed m) {
  m.table[threadIdx.x % 9] += blockIdx.x;
  put(out, unsigned(m.table[blockIdx.x % 9]));
}
__device__ __noinline__ float look_up(const Mixed& m, unsigned at) { return m.table[at % 9]; }
__global__ void grid_constant(unsigned* out, const __grid_constant__ Mixed m) {
  put(out, unsigned(look_up(m, threadIdx.x) + m.table[blockIdx.x % 9]));
}
struct Large {
  unsigned words[700];
};
__global__ void large(unsigned* out, const __grid_constant__ Large l) { put(out, l.words[699 - threadIdx.x * 9]); }

__global__ void inline_ptx(unsigned* out, int n) {
  unsigned y, depth;
  unsigned long long x;
  asm("/* } ; %%gridid */ mov.u32 %0,%%ctaid.y; // \"\n" : "=r"(y));
  asm("cvt.u64.u32 %0, %%ctaid.x;" : "=l"(x));
  asm("{ .reg.pred p; mov.b32 %0, %%nctaid.z; setp.eq.u32 p, %0, 1; @p bra DONE; add.u32 %0, %0, 9; DONE: }"
      : "=r"(depth));
  put(out, n + y * 100 + depth + unsigned(x) * 1000);
}

__device__ __noinline__ unsigned without_arguments() { return blockIdx.z * 10 + gridDim.y; }
__device__ __noinline__ void without_result(unsigned* out, int n) { put(out, n + without_arguments()); }
__device__ __noinline__ Mixed with_structs(Mixed m, char c) {
  m.table[c % 9] += blockIdx.y + gridDim.x;
  return m;
}
__device__ __noinline__ unsigned recursive(unsigned n) {
  return n < 2 ? blockIdx.x + blockIdx.y : recursive(n - 1) * 3 + recursive(n - 2);
}
__global__ void calls(unsigned* out, Mixed m) {
  if (threadIdx.x % 3 == 0) return;
  without_result(out, int(with_structs(m, threadIdx.x).table[4]) + recursive(threadIdx.x % 5));
}

// Its name is that of an instruction.
__shared__ unsigned bar[kThreads];
__shared__ unsigned with_callee[kThreads];
__device__ __noinline__ unsigned neighbour() { return with_callee[(threadIdx.x + 1) % kThreads]; }
__device__ __noinline__ unsigned reversed(unsigned value) {
  __shared__ unsigned own[kThreads];
  own[threadIdx.x] = value + blockIdx.z;
  __syncthreads();
  return own[kThreads - 1 - threadIdx.x];
}
__global__ void shared(unsigned* out, int n) {
  extern __shared__ double dynamic[];
  __shared__ char bytes[kThreads + 1];
  bar[threadIdx.x] = n + threadIdx.x;
  with_callee[threadIdx.x] = threadIdx.x * blockIdx.y;
  dynamic[threadIdx.x] = threadIdx.x * 3;
  bytes[threadIdx.x] = threadIdx.x;
  __syncthreads();
  unsigned other = threadIdx.x ^ 33;
  put(out, reversed(bar[other] + neighbour() + unsigned(dynamic[other]) + bytes[other]));
}
__global__ void shares_a_variable(unsigned* out, int n) {
  if (blockIdx.x % 2 == 1) return;
  bar[threadIdx.x] = n * threadIdx.x;
  __syncthreads();
  put(out, bar[threadIdx.x ^ 32]);
}

__global__ void __launch_bounds__(kThreads, 2) bounded(unsigned* out, int n) {
  using Scan = cub::BlockScan<unsigned, kThreads>;
  __shared__ Scan::TempStorage storage;
  unsigned sum;
  Scan(storage).InclusiveSum(n + threadIdx.x + blockIdx.y, sum);
  put(out, sum);
}
__global__ void groups(unsigned* out, int n) {
  auto block = cg::this_thread_block();
  auto tile = cg::tiled_partition<16>(block);
  put(out, tile.shfl_down(n + block.thread_rank(), 1) + block.group_index().y);
}

__device__ unsigned offset;
__constant__ unsigned factor;
__global__ void variables(unsigned* out, int n) { put(out, n * factor + offset); }

__global__ void library_calls(unsigned* out, double x) {
  assert(x > 0);
  if (x < 0) printf("never %u\n", blockIdx.x);
  switch (threadIdx.x % 5) {
    case 0: x = sin(x * 1e9); break;
    case 1: x = x / (blockIdx.x + 3); break;
    case 2: x = pow(x, 1.5); break;
    case 3: x = sqrt(x); break;
  }
  put(out, unsigned(__double_as_longlong(x) >> 20));
}

// Its entry would hold all the weights in registers.
struct Weights {
  float of[40];
};
__global__ void many_registers(unsigned* out, Weights w, int rounds) {
  float x = threadIdx.x;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (float weight : w.of) x = x * 0.5f + weight;
  }
  put(out, __float_as_uint(x));
}

struct alignas(32) Wide {
  unsigned word;
};
__global__ void over_aligned(unsigned* out, Wide wide) { put(out, wide.word); }
static __global__ void launch_number(unsigned long long* out) { asm("mov.u64 %0, %%gridid;" : "=l"(*out)); }
extern "C" __global__ void through_pointer(unsigned* out, unsigned (*function)()) { put(out, function()); }
template <int>
__global__ void whole_grid() {
  cg::this_grid().sync();
}
#ifdef __CUDACC_RDC__
__device__ unsigned from_second_file(int n);
__global__ void calls_second_file(unsigned* out) { put(out, from_second_file(1)); }
#endif

namespace {

#define DRIVER(name) reinterpret_cast<decltype(&name)>(driver(TEXT(name)))
#define TEXT(name) #name
void* driver(const char* name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

// The empty grid gives a row of zeros.
const dim3 kGrids[] = {{5, 1, 1}, {2, 3, 4}, {0, 0, 0}, {1, 1, 1}, {1, 7, 1}, {1, 1, 3}, {3, 2, 2}};
constexpr int kRows = sizeof kGrids / sizeof *kGrids;
constexpr unsigned kBlocks = 29, kWords = kBlocks * kThreads, kStride = 4096;
int checks, failures;

void report(const char* name, const std::string& fault) {
  ++checks;
  if (fault.empty()) return;
  ++failures;
  printf("FAILED %s: %s\n", name, fault.c_str());
}

// A fault poisons the context, so nothing after it could be trusted.
void require(const char* name, cudaError_t status) {
  if (status == cudaSuccess) return;
  printf("FAILED %s: %s\n", name, cudaGetErrorString(status));
  exit(1);
}

struct Found {
  CUfunction plain = nullptr, entry = nullptr;
  std::string refusal;
};

Found find(const char* name, const void* kernel) {
  Found found;
  require(name, cudaGetFuncBySymbol(&found.plain, kernel));
  CUmodule module;
  const char* symbol = "";
  if (DRIVER(cuFuncGetModule)(&module, found.plain) || DRIVER(cuFuncGetName)(&symbol, found.plain)) return found;
  DRIVER(cuModuleGetFunction)(&found.entry, module, (symbol + std::string("_bf_replay")).c_str());
  CUdeviceptr text;
  size_t size;
  if (!DRIVER(cuModuleGetGlobal)(&text, &size, module, (symbol + std::string("_bf_note")).c_str())) {
    std::vector<char> note(size);
    DRIVER(cuMemcpyDtoH)(note.data(), text, size);
    found.refusal = &note[4];
    size_t params = 0, offset;
    while (!DRIVER(cuFuncGetParamInfo)(found.plain, params, &offset, &size)) ++params;
    if (params != size_t(note[0])) report(name, "its note has another number of parameters");
  }
  return found;
}

template <class... Params>
void refused(const char* name, void (*kernel)(Params...), const char* why) {
  Found found = find(name, (const void*)kernel);
  bool says_why = found.refusal.find(why) != std::string::npos;
  report(name, found.entry ? "it has an entry" : says_why ? "" : "its refusal is `" + found.refusal + "`");
}

// `arguments` gives the tuple of a row's arguments after the first.
template <class Arguments, class... Params>
void same(const char* name, void (*kernel)(unsigned*, Params...), Arguments arguments, dim3 block = kThreads) {
  Found found = find(name, (const void*)kernel);
  if (!found.entry || !found.refusal.empty()) return report(name, "it has no entry: " + found.refusal);
  constexpr size_t half = kRows * kWords, dynamic = kThreads * sizeof(double);
  unsigned* out;
  char* rows;
  require(name, cudaMalloc(&out, 2 * half * sizeof *out));
  require(name, cudaMalloc(&rows, kRows * kStride));
  require(name, cudaMemset(out, 0, 2 * half * sizeof *out));

  std::vector<char> table(kRows * kStride);
  for (int row = 0; row < kRows; ++row) {
    dim3 grid = kGrids[row];
    if (grid.x == 0) continue;
    size_t end = 0;
    auto place = [&](const auto& value) {
      end += -end % alignof(decltype(value));
      memcpy(&table[row * kStride + end], &value, sizeof value);
      end += sizeof value;
    };
    place(uint4{grid.x, grid.y, grid.z, row % 2 ? 0 : ~0u});
    place(out + half + row * kWords);
    std::tuple<Params...> values = arguments(row);
    std::apply([&](auto&... value) { (place(value), ...); }, values);
    unsigned* own = out + row * kWords;
    auto launch = [&](auto&... value) {
      void* pointers[] = {&own, &value...};
      return cudaLaunchKernel((const void*)kernel, grid, block, pointers, dynamic);
    };
    require(name, std::apply(launch, values));
  }
  require(name, cudaMemcpy(rows, table.data(), table.size(), cudaMemcpyHostToDevice));
  unsigned stride = kStride;
  void* pointers[] = {&rows, &stride};
  int status = DRIVER(cuLaunchKernel)(found.entry, kBlocks, kRows, 1, block.x, block.y, block.z, dynamic, 0, pointers, 0);
  if (status) return report(name, "its entry does not launch: error " + std::to_string(status));

  std::vector<unsigned> words(2 * half);
  require(name, cudaMemcpy(words.data(), out, 2 * half * sizeof *out, cudaMemcpyDeviceToHost));
  std::string fault = words[1] == 0 ? "it wrote nothing" : "";
  for (size_t at = 0; at < half && fault.empty(); ++at) {
    if (words[at] == words[half + at]) continue;
    fault = "row " + std::to_string(at / kWords) + ", word " + std::to_string(at % kWords) + " is " +
            std::to_string(words[half + at]) + " and not " + std::to_string(words[at]);
  }
  report(name, fault);
  cudaFree(out);
  cudaFree(rows);
}

Mixed mixed(int row) {
  Mixed m = {{1, 2, char(row)}, 2.5 * row, {3, short(-row), 5}, {}};
  for (int at = 0; at < 9; ++at) m.table[at] = 10 * row + at * at;
  return m;
}

Weights weights(int row) {
  Weights w;
  for (int at = 0; at < 40; ++at) w.of[at] = row + at * 0.3f;
  return w;
}

}  // namespace

#define SAME(kernel, ...) same(#kernel, kernel, [](int row) { return std::make_tuple(__VA_ARGS__); })
#define REFUSED(kernel, why) refused(#kernel, kernel, why)

int main() {
  setbuf(stdout, nullptr);
  const unsigned eleven = 11;
  require("start", cudaMemcpyToSymbol(offset, &eleven, sizeof eleven));
  require("start", cudaMemcpyToSymbol(factor, &eleven, sizeof eleven));
  require("start", cudaDeviceSetLimit(cudaLimitStackSize, 4096));

  REFUSED(over_aligned, "aligned to more than 16 bytes");
  REFUSED(launch_number, "`%gridid`");
  REFUSED(through_pointer, "function pointers");
  REFUSED(whole_grid<1>, "grid-wide barrier");
#ifdef __CUDACC_RDC__
  REFUSED(calls_second_file, "compiled in another file");
#endif

  SAME(same_name, row);
  SAME(second_same_name(), row);
  SAME(anonymous, row);
  SAME(unmangled, row);
  SAME(static_unmangled, row);
  SAME(named_elsewhere, row);
  SAME(in_both_files<int>, row);
  SAME(in_both_files<double>, row * 1.5);
  SAME(second_template(), row);
  same("a block of three dimensions", anonymous, [](int row) { return std::make_tuple(row); }, dim3(4, 8, 2));
  SAME(scalars, row % 2, row * 0.25, -row, Empty{}, -300 * row, (3ll + row) << 34, row * 0.125f);
  SAME(structs, 'a' + row, mixed(row), float4{1.f * row, 2, 3, 4}, 'z' - row);
  SAME(indexed, mixed(row));
  SAME(changes_its_parameter, mixed(row));
  SAME(inline_ptx, row);
  SAME(shares_a_variable, row);
  SAME(bounded, row);
  SAME(groups, row);
  SAME(variables, row);
  SAME(library_calls, row + 0.7);
  SAME(many_registers, weights(row), row + 1);
  same("large", large, [](int row) {
    Large l;
    for (unsigned at = 0; at < 700; ++at) l.words[at] = at * (row + 1);
    return std::make_tuple(l);
  });
  SAME(grid_constant, mixed(row));
  SAME(shared, row);
  SAME(calls, mixed(row));

  printf("%d checks, %d failed\n", checks, failures);
  return failures != 0;
}

#endif
