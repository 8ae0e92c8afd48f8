// Copies and fills as kernels, so that a graph stays the same while their sizes and addresses change.

typedef unsigned long long u64;

// As `Move` in command.rs.
struct alignas(16) Move {
  u64 to, from, bytes, count, element_bytes, kind;
};
constexpr u64 kFill = 1, kHeader = 16;

template <class Word>
__device__ u64 copy_words(u64 to, u64 from, u64 bytes, u64 first, u64 stride) {
  u64 words = bytes / sizeof(Word);
  // One load in flight for each thread: reads that queue on the bus slow every other kernel down.
#pragma unroll 1
  for (u64 i = first; i < words; i += stride) ((Word*)to)[i] = ((const Word*)from)[i];
  return words * sizeof(Word);
}

__device__ void run(const Move move) {
  u64 first = (u64)blockIdx.x * blockDim.x + threadIdx.x, stride = (u64)gridDim.x * blockDim.x;
  u64 bytes = move.bytes;
  if (move.count) {
    unsigned count = *(const unsigned*)move.count;
    if (first == 0) *(unsigned*)(move.to - kHeader) = count;
    bytes = min(bytes, count * move.element_bytes);
  }
  unsigned char* out = (unsigned char*)move.to;
  if (move.kind == kFill) {
    u64 head = min(bytes, (0 - move.to) % 16), words = (bytes - head) / 16;
    ulonglong2 pair = make_ulonglong2(move.from, move.from);
    for (u64 i = first; i < words; i += stride) ((ulonglong2*)(out + head))[i] = pair;
    for (u64 i = first; i < bytes - words * 16; i += stride) {
      u64 at = i < head ? i : i + words * 16;
      out[at] = (unsigned char)(move.from >> (move.to + at) % 8 * 8);
    }
    return;
  }
  u64 alignment = move.to | move.from, done = 0;
  if (alignment % 16 == 0) done = copy_words<uint4>(move.to, move.from, bytes, first, stride);
  else if (alignment % 4 == 0) done = copy_words<unsigned>(move.to, move.from, bytes, first, stride);
  for (u64 i = done + first; i < bytes; i += stride) out[i] = ((const unsigned char*)move.from)[i];
}

extern "C" __global__ void __launch_bounds__(256) beamfence_move(Move move) { run(move); }

extern "C" __global__ void __launch_bounds__(256) beamfence_moves(const Move* rows, unsigned) {
  // The rows may be in pinned memory, so a block reads its row once.
  __shared__ Move row;
  if (threadIdx.x < 3) ((uint4*)&row)[threadIdx.x] = ((const uint4*)(rows + blockIdx.y))[threadIdx.x];
  __syncthreads();
  run(row);
}
