// Where an event's numbers are in its workspace: the event's slots, and then the tiles of its rows,
// each laid out as [slot][lane].
#pragma once

constexpr unsigned kThreads = 256, kLanes = 32;

// As `Place` in program/mod.rs.
constexpr unsigned kPlaceShift = 30, kRow = 0, kEvent = 1;
__device__ inline unsigned space_of(unsigned place) { return place >> kPlaceShift; }
__device__ inline unsigned index_of(unsigned place) { return place & ((1u << kPlaceShift) - 1); }

// As in cuda/mod.rs.
struct Frame {
  unsigned capacity;
  // The steps of this launch, or its columns.
  unsigned first, end;
  unsigned tiles_start, row_slots;
  // Unless this is zero, the inputs are the event's slots [column][row], filled up with `padding`.
  unsigned padded_rows;
  float padding;
  // The offset in the image of the output columns' places.
  unsigned outputs;

  __device__ unsigned rows(const unsigned* count) const { return count ? min(*count, capacity) : capacity; }

  // The offset of a row's first slot. Its others follow at steps of kLanes.
  __device__ unsigned long long start_of(unsigned row) const {
    return tiles_start + (unsigned long long)(row / kLanes * kLanes) * row_slots + row % kLanes;
  }

  // The number at `place` for this row.
  __device__ float read(const unsigned* image, const float* workspace, unsigned place, unsigned row) const {
    unsigned space = space_of(place), index = index_of(place);
    if (space == kRow) return workspace[start_of(row) + index * kLanes];
    return space == kEvent ? workspace[index] : __uint_as_float(image[index]);
  }

  // Must be called for each row up to a whole tile, or up to `padded_rows`.
  __device__ void load(float* workspace, unsigned column, unsigned row, bool exists, float value) const {
    if (padded_rows == 0) workspace[start_of(row) + column * kLanes] = exists ? value : 0.0f;
    else if (row < padded_rows) workspace[column * padded_rows + row] = exists ? value : padding;
  }

  __device__ float result(const unsigned* image, const float* workspace, unsigned column, unsigned row) const {
    return read(image, workspace, image[outputs + column], row);
  }
};
