#include "values/kernels.hpp"

#include "values/avx2.hpp"
#include "values/numbers.hpp"

namespace rowfeed {
namespace {

uint64_t equal_bytes(uint64_t word, char byte) {
  constexpr uint64_t kLow = 0x7f7f7f7f7f7f7f7f;
  word ^= uint64_t(0x0101010101010101) * uint8_t(byte);
  return ~(((word & kLow) + kLow) | word | kLow);
}

void mark_portable(const char* text, size_t words, Wanted wanted, uint64_t* out) {
  for (; words; --words, ++out) {
    *out = 0;
    for (int shift = 0; shift < 64; shift += 8, text += 8) {
      const auto word = load<uint64_t>(text);
      const uint64_t found = equal_bytes(word, wanted.first) | equal_bytes(word, wanted.second) |
                             equal_bytes(word, wanted.third) | equal_bytes(word, '\n') |
                             equal_bytes(word, '\r');
      *out |= ((found >> 7) * 0x0102040810204080 >> 56) << shift;  // gathers each byte's top bit
    }
  }
}

void parse_portable(const Cell* cells, size_t stride, size_t count, char decimal, double* out) {
  for (size_t i = 0; i < count; ++i) out[i] = parse_number(cells[i * stride], decimal);
}

RegularRow split_nothing(const char*, size_t, char, char, uint32_t*, Cell*, size_t) { return {}; }

bool has_avx2() {
#if !defined(ROWFEED_X86)
  return false;
#elif defined(_MSC_VER)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  constexpr int kFmaSavesVectors = 1 << 12 | 1 << 27, kBmiAvx2Bmi2 = 1 << 3 | 1 << 5 | 1 << 8;
  return (basic[2] & kFmaSavesVectors) == kFmaSavesVectors && (_xgetbv(0) & 6) == 6 &&
         (extended[1] & kBmiAvx2Bmi2) == kBmiAvx2Bmi2;
#else
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
         __builtin_cpu_supports("fma");
#endif
}

}  // namespace

bool uses_avx2(bool portable) {
  static const bool supported = has_avx2();
  return supported && !portable;
}

const Kernels& choose_kernels([[maybe_unused]] bool portable) {
#ifdef ROWFEED_X86
  static constexpr Kernels kAvx2{mark_avx2, parse_avx2, split_avx2};
  if (uses_avx2(portable)) return kAvx2;
#endif
  static constexpr Kernels kPortable{mark_portable, parse_portable, split_nothing};
  return kPortable;
}

size_t Marks::fill(const Kernels& kernels, Wanted wanted, const char* text, size_t size, size_t readable,
                   uint64_t* words) {
  const size_t count = (size + 63) / 64, tail = size % 64;
  if (64 * count <= readable) {
    kernels.mark(text, count, wanted, words);
  } else {
    char last[64] = {};
    std::memcpy(last, text + size - tail, tail);
    kernels.mark(text, count - 1, wanted, words);
    kernels.mark(last, 1, wanted, words + count - 1);
  }
  if (tail) words[count - 1] &= (uint64_t(1) << tail) - 1;
  return count;
}

}  // namespace rowfeed
