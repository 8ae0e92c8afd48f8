// The last accesses to each word that a launch has touched.
#pragma once
#include <stdlib.h>

#include "order.h"

namespace bf_cpu {
// Of two accesses of a kind, the first is the oldest that nothing has ordered yet, and the second the latest.
struct Cell {
  Access write, reads[2], atomics[2];
};

struct Word {
  Cell whole;
  // One for each byte, once a part of the word has been used by itself.
  Cell* bytes;
};

class History {
 public:
  static constexpr u64 kWordBytes = 4;

  // Null if there is no memory for it.
  Word* word(u64 address) {
    u64 number = address / kPageBytes;
    Page*& bucket = buckets[number % kBuckets];
    Page* page = bucket;
    while (page && page->number != number) page = page->next_in_bucket;
    if (!page) {
      page = static_cast<Page*>(calloc(1, sizeof(Page)));
      if (!page) return nullptr;
      page->number = number, page->next_in_bucket = bucket, page->next = pages;
      bucket = pages = page;
    }
    return &page->words[address % kPageBytes / kWordBytes];
  }

  static bool split(Word& word) {
    if (word.bytes) return true;
    word.bytes = static_cast<Cell*>(malloc(kWordBytes * sizeof(Cell)));
    for (u64 at = 0; word.bytes && at < kWordBytes; ++at) word.bytes[at] = word.whole;
    return word.bytes;
  }

  void clear() {
    while (Page* page = pages) {
      pages = page->next, buckets[page->number % kBuckets] = nullptr;
      for (Word& word : page->words) {
        if (word.bytes) free(word.bytes);
      }
      free(page);
    }
  }

 private:
  static constexpr u64 kPageBytes = 256, kBuckets = 1 << 17;

  struct Page {
    u64 number;
    Page *next, *next_in_bucket;
    Word words[kPageBytes / kWordBytes];
  };

  Page* pages;
  Page* buckets[kBuckets];
};
}
