// Runs the steps of a network's image. The code in cpu/ does the same, in the same order of operations.

#include "frame.cuh"
#include "math.cuh"

// As in program/mod.rs.
struct Step {
  unsigned action, variant, first_slot, width, operands, depth;
  unsigned groups, positions, outputs, weights, bias, padded_depth;
};
enum Action { kMap, kReduce, kPick, kPool, kFirst, kDense };
constexpr unsigned kPanel = 8, kRun = 8;

// As in function.rs.
enum Function {
  kCopy, kRelu, kAbs, kFloor, kTruncate, kSqrt, kExp, kLog, kSigmoid, kTanh, kErf, kSine, kCosine,
  kAdd, kSubtract, kMultiply, kDivide, kMax, kMin, kLess, kLessOrEqual, kEqual, kWhere,
};
enum Fold { kSum, kProduct, kGreatest, kLeast };

__device__ inline float relu(float x) { return x < 0.0f ? 0.0f : x; }
template <class T> __device__ inline T greater(T a, T b) { return b > a || b != b ? b : a; }
template <class T> __device__ inline T lesser(T a, T b) { return b < a || b != b ? b : a; }

__device__ inline float apply(unsigned function, float a, float b, float c) {
  switch (function) {
    case kCopy: return a;
    case kRelu: return relu(a);
    case kAbs: return fabsf(a);
    case kFloor: return floorf(a);
    case kTruncate: return truncf(a);
    case kSqrt: return sqrtf(a);
    case kExp: return exact::exp(a);
    case kLog: return exact::log(a);
    case kSigmoid: return exact::sigmoid(a);
    case kTanh: return exact::tanh(a);
    case kErf: return exact::erf(a);
    case kSine:
    case kCosine: return exact::turned_sine(a, function == kCosine);
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kMax: return greater(a, b);
    case kMin: return lesser(a, b);
    case kLess: return a < b;
    case kLessOrEqual: return a <= b;
    case kEqual: return a == b;
    default: return a != 0.0f ? b : c;
  }
}

struct Folding {
  unsigned fold;
  double so_far;

  __device__ explicit Folding(unsigned fold)
      : fold(fold), so_far(fold == kSum ? 0.0f : fold == kProduct ? 1.0f : fold == kLeast ? exact::infinity() : -exact::infinity()) {}

  __device__ void take(double next) {
    if (fold == kSum) so_far += next;
    else if (fold == kProduct) so_far *= next;
    else so_far = fold == kLeast ? lesser(so_far, next) : greater(so_far, next);
  }
};

__device__ inline float finished(float sum, float bias, const Step& step) {
  return step.variant ? relu(sum + bias) : sum + bias;
}

// Four words of the image. Every list and matrix there begins at a multiple of four.
template <class Four> __device__ inline Four four_at(const unsigned* words) { return __ldg((const Four*)words); }

// A block's view of a tile with `Lanes` lanes. An event is like a tile with one.
// The threads of one lane share out a step's results among them.
template <unsigned Lanes> struct Slots {
  static constexpr unsigned kWorkers = kThreads / Lanes;
  const unsigned* image;
  const float* event;
  // This thread's lane of the first slot.
  float* own;
  unsigned worker;

  __device__ float read(unsigned place) const {
    unsigned space = space_of(place), index = index_of(place);
    return *(space == kRow ? own + index * Lanes : space == kEvent ? event + index : (const float*)image + index);
  }

  __device__ void write(const Step& step, unsigned result, float value) const {
    own[(step.first_slot + result) * Lanes] = value;
  }

  __device__ void map(const Step& step) const {
    for (unsigned result = worker; result < step.width; result += kWorkers) {
      const unsigned* places = image + step.operands + result;
      float a = read(places[0]);
      float b = step.depth > 1 ? read(places[step.width]) : 0.0f;
      float c = step.depth > 2 ? read(places[2 * step.width]) : 0.0f;
      write(step, result, apply(step.variant, a, b, c));
    }
  }

  __device__ void reduce(const Step& step) const {
    for (unsigned result = worker; result < step.width; result += kWorkers) {
      const unsigned* places = image + step.operands + result * step.depth;
      Folding folding(step.variant);
#pragma unroll 4
      for (unsigned term = 0; term < step.depth; ++term) folding.take(read(places[term]));
      write(step, result, (float)folding.so_far);
    }
  }

  __device__ void pick(const Step& step) const {
    for (unsigned result = worker; result < step.width; result += kWorkers) {
      const unsigned* places = image + step.operands + result * step.depth;
      double index = read(places[0]), choices = step.depth - 1, position = index < 0 ? index + choices : index;
      bool exists = position >= 0 && position < choices;
      write(step, result, exists ? read(places[1 + (unsigned)position]) : exact::not_a_number());
    }
  }

  // A thread makes one panel of one list of operands.
  __device__ void dense(const Step& step) const {
    unsigned panels = (step.outputs + kPanel - 1) / kPanel;
    for (unsigned item = worker; item < step.groups * step.positions * panels; item += kWorkers) {
      unsigned list = item / panels, panel = item % panels, matrix_panel = list / step.positions * panels + panel;
      const unsigned* slots = image + step.operands + list * step.padded_depth;
      const unsigned* weights = image + step.weights + matrix_panel * step.padded_depth * kPanel;
      float sums[kPanel] = {};
      for (unsigned done = 0; done < step.padded_depth; done += kRun, slots += kRun, weights += kRun * kPanel) {
        uint4 low = four_at<uint4>(slots), high = four_at<uint4>(slots + 4);
        float x[kRun] = {own[low.x * Lanes],  own[low.y * Lanes],  own[low.z * Lanes],  own[low.w * Lanes],
                         own[high.x * Lanes], own[high.y * Lanes], own[high.z * Lanes], own[high.w * Lanes]};
#pragma unroll
        for (unsigned term = 0; term < kRun; ++term) {
          float4 a = four_at<float4>(weights + term * kPanel), b = four_at<float4>(weights + term * kPanel + 4);
          float factors[kPanel] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
          for (unsigned at = 0; at < kPanel; ++at) sums[at] = fmaf(x[term], factors[at], sums[at]);
        }
      }
      const float* bias = (const float*)image + step.bias + matrix_panel * kPanel;
#pragma unroll
      for (unsigned at = 0; at < kPanel; ++at) {
        unsigned output = panel * kPanel + at;
        if (output < step.outputs) write(step, list * step.outputs + output, finished(sums[at], __ldg(bias + at), step));
      }
    }
  }

  // A thread makes one result. With panels, a last layer of a few outputs would keep one warp waiting for
  // each run's loads in turn, while the others hold their registers idle.
  __device__ void narrow_dense(const Step& step) const {
    if (worker >= step.width) return;
    unsigned list = worker / step.outputs, output = worker % step.outputs, panels = (step.outputs + kPanel - 1) / kPanel;
    unsigned matrix_panel = list / step.positions * panels + output / kPanel;
    const unsigned* slots = image + step.operands + list * step.padded_depth;
    const float* weights = (const float*)image + step.weights + matrix_panel * step.padded_depth * kPanel + output % kPanel;
    float sum = 0.0f;
#pragma unroll 8
    for (unsigned done = 0; done < step.padded_depth; done += 4, weights += 4 * kPanel) {
      uint4 four = four_at<uint4>(slots + done);
      sum = fmaf(own[four.x * Lanes], __ldg(weights), sum);
      sum = fmaf(own[four.y * Lanes], __ldg(weights + kPanel), sum);
      sum = fmaf(own[four.z * Lanes], __ldg(weights + 2 * kPanel), sum);
      sum = fmaf(own[four.w * Lanes], __ldg(weights + 3 * kPanel), sum);
    }
    float bias = __ldg((const float*)image + step.bias + matrix_panel * kPanel + output % kPanel);
    write(step, worker, finished(sum, bias, step));
  }

  __device__ void run(const Step& step) const {
    if (step.action == kMap) map(step);
    else if (step.action == kDense && step.width <= kWorkers) narrow_dense(step);
    else if (step.action == kDense) dense(step);
    else if (step.action == kReduce) reduce(step);
    else pick(step);
  }
};

__device__ inline Step step_at(const unsigned* image, unsigned index) {
  const unsigned* words = image + index * (sizeof(Step) / sizeof(unsigned));
  uint4 a = four_at<uint4>(words), b = four_at<uint4>(words + 4), c = four_at<uint4>(words + 8);
  return {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y, c.z, c.w};
}

// A block takes one tile through all the steps. It mostly waits for loads, so four blocks at once with fewer
// registers each are quicker than three.
__global__ void __launch_bounds__(kThreads, 4)
    network_rows(const unsigned* image, float* workspace, const unsigned* count, Frame frame) {
  unsigned first_row = blockIdx.x * kLanes;
  if (first_row >= frame.rows(count)) return;
  Slots<kLanes> slots{image, workspace, workspace + frame.start_of(first_row + threadIdx.x % kLanes), threadIdx.x / kLanes};
  for (unsigned index = frame.first; index < frame.end; ++index) {
    slots.run(step_at(image, index));
    __syncthreads();
  }
}

// One thread folds all rows of a slot, so that the order is that of the rows.
__device__ inline float pooled(const unsigned* image, const float* workspace, const Frame& frame, unsigned rows,
                               unsigned fold, unsigned place) {
  Folding folding(fold);
  unsigned row = 0;
  for (; space_of(place) == kRow && row + kLanes <= rows; row += kLanes) {
    const float4* lanes = (const float4*)(workspace + frame.start_of(row) + index_of(place) * kLanes);
    float4 fours[kLanes / 4];
#pragma unroll
    for (unsigned at = 0; at < kLanes / 4; ++at) fours[at] = lanes[at];
#pragma unroll
    for (const float4& four : fours) folding.take(four.x), folding.take(four.y), folding.take(four.z), folding.take(four.w);
  }
  for (; row < rows; ++row) folding.take(frame.read(image, workspace, place, row));
  return (float)folding.so_far;
}

// One block takes the event through all the steps.
__global__ void __launch_bounds__(kThreads)
    network_event(const unsigned* image, float* workspace, const unsigned* count, Frame frame) {
  unsigned rows = frame.rows(count);
  Slots<1> slots{image, workspace, workspace, threadIdx.x};
  for (unsigned index = frame.first; index < frame.end; ++index) {
    Step step = step_at(image, index);
    if (step.action == kPool || step.action == kFirst) {
      for (unsigned result = threadIdx.x; result < step.width; result += kThreads) {
        unsigned place = image[step.operands + result];
        float value = exact::not_a_number();
        if (step.action == kPool) value = pooled(image, workspace, frame, rows, step.variant, place);
        else if (rows > 0) value = frame.read(image, workspace, place, 0);
        slots.write(step, result, value);
      }
    } else {
      slots.run(step);
    }
    __syncthreads();
  }
}

// A block of a large layer makes this many outputs of this many rows, and each thread 8 of 8.
constexpr unsigned kBlock = 128, kHalf = kBlock / 2;

// It goes through the terms a run at a time. While it multiplies one run, from shared memory, the next is on its way.
__global__ void __launch_bounds__(kThreads, 2)
    network_large_layer(const unsigned* image, float* workspace, const unsigned* count, Frame frame) {
  // The spare columns spread the stores of the weights over the banks.
  __shared__ float4 inputs[2][kRun][kBlock / 4], factors[2][kRun][kBlock / 4 + 2];

  Step step = step_at(image, frame.first);
  unsigned rows = frame.rows(count), lists = step.groups * step.positions;
  unsigned columns = (step.outputs + kBlock - 1) / kBlock, panels = (step.outputs + kPanel - 1) / kPanel;
  unsigned first_output = blockIdx.x % columns * kBlock, list = blockIdx.x / columns % lists;
  unsigned first_row = blockIdx.x / columns / lists * kBlock, first_panel = list / step.positions * panels;
  if (first_row >= rows) return;

  // Each thread brings four inputs and four weights of a run. Past the last tile or panel it repeats
  // what is there, and those sums are not stored.
  unsigned input_term = threadIdx.x / 32, input_four = threadIdx.x % 32;
  unsigned last_tile = (rows - 1) / kLanes * kLanes;
  const float* own = workspace + frame.start_of(min(first_row + input_four / 8 * kLanes, last_tile) + input_four % 8 * 4);
  const unsigned* slots = image + step.operands + list * step.padded_depth + input_term;
  unsigned factor_term = threadIdx.x % 16 / 2, factor_four = threadIdx.x / 16 * 2 + threadIdx.x % 2;
  unsigned panel = first_panel + min(first_output / kPanel + threadIdx.x / 16, panels - 1);
  const unsigned* weights = image + step.weights + panel * step.padded_depth * kPanel + threadIdx.x % 16 * 4;

  // A warp has 8 fours of rows and 4 of outputs, and the same again in the block's other halves.
  unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  unsigned row_four = warp % 2 * 8 + lane / 2 % 8, output_four = warp / 2 * 4 + lane / 16 * 2 + lane % 2;
  float sums[8][8] = {};

  unsigned last_run = step.padded_depth - kRun, next_slot = __ldg(slots + min(kRun, last_run));
  inputs[0][input_term][input_four] = *(const float4*)(own + __ldg(slots) * kLanes);
  factors[0][factor_term][factor_four] = four_at<float4>(weights);
  __syncthreads();
  for (unsigned done = 0, side = 0; done <= last_run; done += kRun, side ^= 1) {
    // The last turn fetches its own run again, which spares the others a branch.
    float4 next_input = *(const float4*)(own + next_slot * kLanes);
    float4 next_factor = four_at<float4>(weights + min(done + kRun, last_run) * kPanel);
    next_slot = __ldg(slots + min(done + 2 * kRun, last_run));
#pragma unroll
    for (unsigned term = 0; term < kRun; ++term) {
      float4 a = inputs[side][term][row_four], b = inputs[side][term][row_four + kHalf / 4];
      float4 c = factors[side][term][output_four], d = factors[side][term][output_four + kHalf / 4];
      float x[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}, w[8] = {c.x, c.y, c.z, c.w, d.x, d.y, d.z, d.w};
#pragma unroll
      for (unsigned output = 0; output < 8; ++output) {
#pragma unroll
        for (unsigned row = 0; row < 8; ++row) sums[output][row] = fmaf(x[row], w[output], sums[output][row]);
      }
    }
    inputs[side ^ 1][input_term][input_four] = next_input;
    factors[side ^ 1][factor_term][factor_four] = next_factor;
    __syncthreads();
  }

  const float* biases = (const float*)image + step.bias + first_panel * kPanel;
#pragma unroll
  for (unsigned at = 0; at < 8; ++at) {
    unsigned output = first_output + at / 4 * kHalf + output_four * 4 + at % 4;
    if (output >= step.outputs) continue;
    float bias = __ldg(biases + output);
    unsigned slot = step.first_slot + list * step.outputs + output;
#pragma unroll
    for (unsigned half = 0; half < 2; ++half) {
      unsigned row = first_row + half * kHalf + row_four * 4;
      const float* four = sums[at] + 4 * half;
      if (row >= last_tile + kLanes) continue;
      *(float4*)(workspace + frame.start_of(row) + slot * kLanes) =
          make_float4(finished(four[0], bias, step), finished(four[1], bias, step), finished(four[2], bias, step),
                      finished(four[3], bias, step));
    }
  }
}
