// Seeded orders and choices. Stored loader states depend on these exact results.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rowfeed {

void shuffled(int64_t* out, size_t count, uint64_t seed);
void permute(const int64_t* indices, size_t size, uint64_t count, uint64_t seed, int64_t* out);
void hash_indices(const int64_t* indices, size_t size, uint64_t seed, uint64_t* out);
void choose_rows(const int64_t* indices, size_t size, uint64_t total, uint64_t chosen, uint64_t seed,
                 bool rest, int64_t* out);
// The places of the `indices`-th set bits. `before` counts those before each of the `count` words, and all.
void marked_rows(const int64_t* indices, size_t size, const uint64_t* words, const int64_t* before,
                 size_t count, int64_t* out);

}  // namespace rowfeed
