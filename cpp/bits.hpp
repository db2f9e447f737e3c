// Word-level operations that compilers spell differently. Bytes are taken to be little-endian.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef _MSC_VER
#include <intrin.h>
#endif

namespace rowfeed {

inline constexpr size_t kCacheLine = 64;

template <class Word>
inline Word load(const void* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Up to eight bytes, with zeros in place of those from `size` on. All eight must be readable.
inline uint64_t first_bytes(const char* bytes, size_t size) {
  const size_t half = 4 * (size < 8 ? size : 8);  // a shift by 64 is undefined, so there are two
  return load<uint64_t>(bytes) & ~(~uint64_t(0) << half << half);
}

#ifdef _MSC_VER
inline int trailing_zeros(uint64_t word) {
  unsigned long place;
  _BitScanForward64(&place, word);
  return int(place);
}
inline int bit_width(uint64_t word) {
  unsigned long place;
  return _BitScanReverse64(&place, word) ? int(place) + 1 : 0;
}
inline uint64_t multiply_high(uint64_t a, uint64_t b) { return __umulh(a, b); }
inline void prefetch(const void*) {}
#define ROWFEED_INLINE __forceinline
#define ROWFEED_RARELY(condition) (condition)
#else
inline int trailing_zeros(uint64_t word) { return __builtin_ctzll(word); }
inline int bit_width(uint64_t word) { return word ? 64 - __builtin_clzll(word) : 0; }
inline uint64_t multiply_high(uint64_t a, uint64_t b) { return uint64_t((__uint128_t(a) * b) >> 64); }
inline void prefetch(const void* address) { __builtin_prefetch(address); }
#define ROWFEED_INLINE inline __attribute__((always_inline))
#define ROWFEED_RARELY(condition) __builtin_expect(condition, false)
#endif

// The SplitMix64 finalizer. Stored orders and hash buckets depend on it, so it must never change.
inline uint64_t scramble(uint64_t word) {
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

}  // namespace rowfeed
