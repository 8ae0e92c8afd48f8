// Cooperative groups within a block. The stand-in for <cooperative_groups.h> gives them their usual name.
#pragma once
#include "intrinsics.h"
#include "threads.h"

namespace bf_cpu::groups {
// A block, or some lanes of a warp.
class thread_group {
 public:
  BF_INLINE void sync(u32 line = __builtin_LINE()) const { lanes ? __syncwarp(lanes) : bf_barrier(line * 256); }
  BF_INLINE u32 thread_rank() const { return lanes ? __popc(lanes & register_lanemask_lt()) : bf_cpu::rank(); }
  BF_INLINE u32 num_threads() const { return lanes ? __popc(lanes) : blockDim.x * blockDim.y * blockDim.z; }
  BF_INLINE u32 size() const { return num_threads(); }

  // Zero for the whole block.
  u32 lanes;
};

struct thread_block : thread_group {
  BF_INLINE static dim3 group_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
  BF_INLINE static dim3 thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
  BF_INLINE static dim3 dim_threads() { return {blockDim.x, blockDim.y, blockDim.z}; }
  BF_INLINE static dim3 group_dim() { return dim_threads(); }
};

BF_INLINE thread_block this_thread_block() { return {{0}}; }

struct coalesced_group : thread_group {
  BF_INLINE u32 meta_group_rank() const { return index; }
  BF_INLINE u32 meta_group_size() const { return count; }

  template <class T> BF_INLINE T shfl(T value, u32 rank) const { return from_rank(value, rank % size()); }
  template <class T> BF_INLINE T shfl_up(T value, u32 delta) const {
    return from_rank(value, delta <= thread_rank() ? thread_rank() - delta : thread_rank());
  }
  template <class T> BF_INLINE T shfl_down(T value, u32 delta) const { return from_rank(value, thread_rank() + delta); }
  BF_INLINE int any(int vote) const { return __any_sync(lanes, vote); }
  BF_INLINE int all(int vote) const { return __all_sync(lanes, vote); }
  BF_INLINE u32 ballot(int vote) const { return by_rank(__ballot_sync(lanes, vote)); }
  template <class T> BF_INLINE u32 match_any(T value) const { return by_rank(__match_any_sync(lanes, value)); }
  template <class T> BF_INLINE u32 match_all(T value, int& are_equal) const { return by_rank(__match_all_sync(lanes, value, &are_equal)); }

  // A rank beyond the group gives the thread's own value.
  template <class T> BF_INLINE T from_rank(T value, u32 rank) const {
    u32 from = rank < size() ? __fns(lanes, 0, rank + 1) : lane();
    u64 words[(sizeof(T) + 7) / 8] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (u64& word : words) word = shuffle(lanes, word, from);
    __builtin_memcpy(&value, words, sizeof value);
    return value;
  }

  BF_INLINE u32 by_rank(u32 of_lanes) const {
    u32 ranks = 0, rank = 0;
    for (u32 left = lanes; left; left &= left - 1) ranks |= u32((of_lanes & left & -left) != 0) << rank++;
    return ranks;
  }

  u32 index, count;
};

template <u32 Size, class Parent = void> struct thread_block_tile : coalesced_group {
  static_assert(Size <= kWarp, "tiles of more than 32 threads cannot run on the CPU");
  static_assert(Size > 0 && (Size & (Size - 1)) == 0, "a tile's size must be a power of two");

  BF_INLINE explicit thread_block_tile(const coalesced_group& group) : coalesced_group(group) {}
  template <class Other> BF_INLINE thread_block_tile(const thread_block_tile<Size, Other>& tile) : coalesced_group(tile) {}
  BF_INLINE static constexpr u32 num_threads() { return Size; }
  BF_INLINE static constexpr u32 size() { return Size; }
  template <class T> BF_INLINE T shfl_xor(T value, u32 flip) const { return from_rank(value, thread_rank() ^ flip); }
};

BF_INLINE coalesced_group tiled_partition(const thread_group& parent, u32 size) {
  if (size == 0 || size > kWarp || (size & (size - 1))) fail_at(here(), "asks for a tile whose size is not 1, 2, 4, 8, 16 or 32");
  u32 index = parent.thread_rank() / size, left = parent.lanes ? parent.lanes : ~0u, lanes = 0;
  for (u32 skip = index * size % kWarp; skip; --skip) left &= left - 1;
  for (u32 taken = 0; taken < size; ++taken) lanes |= left & -left, left &= left - 1;
  return {{lanes}, index, (parent.size() + size - 1) / size};
}

template <u32 Size, class Parent> BF_INLINE thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<Size, Parent>(tiled_partition(parent, Size));
}

BF_INLINE thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }
BF_INLINE coalesced_group coalesced_threads(u32 line = __builtin_LINE()) { return {{bf_active_mask(line * 256)}, 0, 1}; }

template <class Label> BF_INLINE coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
  u32 lanes = __match_any_sync(parent.lanes, (u64)label), first = __ffs(lanes) - 1;
  u32 leaders = __ballot_sync(parent.lanes, lane() == first);
  return {{lanes}, u32(__popc(leaders & ((1u << first) - 1))), u32(__popc(leaders))};
}

BF_INLINE coalesced_group binary_partition(const coalesced_group& parent, bool side) {
  u32 ayes = __ballot_sync(parent.lanes, side);
  return {{side ? ayes : parent.lanes & ~ayes}, side, 2};
}

struct grid_group {
  BF_INLINE static void sync() { bf_lacks_a_barrier_for_the_whole_grid(); }
  BF_INLINE static dim3 dim_blocks() { return {gridDim.x, gridDim.y, gridDim.z}; }
  BF_INLINE static dim3 group_dim() { return dim_blocks(); }
  BF_INLINE static dim3 block_index() { return thread_block::group_index(); }
  BF_INLINE static u64 num_blocks() { return u64(gridDim.x) * gridDim.y * gridDim.z; }
  BF_INLINE static u64 block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + u64(gridDim.y) * blockIdx.z); }
  BF_INLINE static u64 num_threads() { return num_blocks() * this_thread_block().size(); }
  BF_INLINE static u64 size() { return num_threads(); }
  BF_INLINE static u64 thread_rank() { return block_rank() * this_thread_block().size() + bf_cpu::rank(); }
};

BF_INLINE grid_group this_grid() { return {}; }

struct cluster_group : grid_group {
  template <class T> static T* map_shared_rank(T*, int);
};

BF_INLINE cluster_group this_cluster() { bf_lacks_clusters(); }

BF_INLINE void sync(const thread_group& group, u32 line = __builtin_LINE()) { group.sync(line); }
BF_INLINE void sync(const grid_group& grid) { grid.sync(); }
template <class Group> BF_INLINE auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> BF_INLINE auto group_size(const Group& group) { return group.size(); }

#define BF_OPERATOR(name, result) template <class T> struct name { BF_INLINE T operator()(T a, T b) const { return result; } };
BF_OPERATOR(plus, a + b) BF_OPERATOR(less, b < a ? b : a) BF_OPERATOR(greater, a < b ? b : a)
BF_OPERATOR(bit_and, a & b) BF_OPERATOR(bit_or, a | b) BF_OPERATOR(bit_xor, a ^ b)

// These combine in the toolkit's order, on which a sum of floats depends.
template <class T, class Combine = plus<T>> BF_INLINE T inclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  for (u32 delta = 1; delta < group.size(); delta *= 2) {
    T below = group.shfl_up(value, delta);
    if (delta <= group.thread_rank()) value = combine(value, below);
  }
  return value;
}

template <class T, class Combine = plus<T>> BF_INLINE T exclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  T below = group.shfl_up(inclusive_scan(group, value, combine), 1);
  return group.thread_rank() == 0 ? T{} : below;
}

template <u32 Size, class Parent, class T, class Combine>
BF_INLINE T reduce(const thread_block_tile<Size, Parent>& tile, T value, Combine combine) {
  for (u32 flip = Size / 2; flip > 0; flip /= 2) value = combine(value, tile.shfl_xor(value, flip));
  return value;
}

template <class T, class Combine> BF_INLINE T reduce(const coalesced_group& group, T value, Combine combine) {
  if (group.size() == kWarp) return reduce(thread_block_tile<kWarp>(group), value, combine);
  return group.shfl(inclusive_scan(group, value, combine), group.size() - 1);
}
}
