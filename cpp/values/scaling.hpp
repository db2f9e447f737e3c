// Digits times a power of ten, as the nearest double.
#pragma once

#include "bits.hpp"
#include "values/numbers.hpp"

namespace rowfeed {

// 10^k is about `top * 2^(exponent - 63)`, with `top` short by less than one.
struct Powers {
  static constexpr int kReach = 80;
  uint64_t top[2 * kReach + 1] = {};
  int exponent[2 * kReach + 1] = {};
  double pair[2 * kReach + 1][2] = {};  // whose sum is right to 95 bits

  constexpr Powers() {
    for (const int step : {1, -1}) {
      uint64_t limbs[5] = {0, 0, 0, uint64_t(1) << 31, 0};  // 32 bits each, the lowest first
      for (int k = 0, twos = 0; k <= kReach; ++k) {
        top[kReach + step * k] = limbs[3] << 32 | limbs[2];
        exponent[kReach + step * k] = twos;
        double unit = 0x1p-95;
        for (int n = 0; n != twos; n += step) unit *= step > 0 ? 2 : 0.5;
        pair[kReach + step * k][0] = double(limbs[3] << 21 | limbs[2] >> 11) * 0x1p43 * unit;
        pair[kReach + step * k][1] = double((limbs[2] & 0x7ff) << 32 | limbs[1]) * unit;
        if (step > 0) {
          multiply(limbs, 10);
        } else {
          multiply(limbs, 16);
          divide(limbs, 10);
          twos -= 4;
        }
        for (; limbs[4]; ++twos) divide(limbs, 2);
      }
    }
  }
  static constexpr void multiply(uint64_t (&limbs)[5], uint64_t factor) {
    uint64_t carry = 0;
    for (uint64_t& limb : limbs) {
      carry += limb * factor;
      limb = carry & 0xffffffff;
      carry >>= 32;
    }
  }
  static constexpr void divide(uint64_t (&limbs)[5], uint64_t divisor) {
    uint64_t rest = 0;
    for (int k = 4; k >= 0; --k) {
      rest = rest << 32 | limbs[k];
      limbs[k] = rest / divisor;
      rest %= divisor;
    }
  }
};
inline constexpr Powers kPowers;

// digits * 10^tens, or NaN in the few cases where 64 bits of the product do not settle the rounding.
inline double scale(uint64_t digits, int64_t tens) {
  if (digits == 0) return 0;
  if (digits <= uint64_t(1) << 53 && tens >= -22 && tens <= 22)
    return tens < 0 ? double(digits) / kExactPowers[-tens] : double(digits) * kExactPowers[tens];
  if (tens < -Powers::kReach || tens > Powers::kReach) return kNotANumber;
  const int width = bit_width(digits);
  uint64_t product = multiply_high(digits << (64 - width), kPowers.top[Powers::kReach + tens]);
  const int full = int(product >> 63);
  product <<= 1 - full;
  const uint64_t dropped = product & 0x7ff;  // the true product is larger by less than 5
  if (dropped - 0x3fb <= 5) return kNotANumber;
  const auto exponent = uint64_t(1022 + kPowers.exponent[Powers::kReach + tens] + width + full);
  const uint64_t bits = ((exponent - 1) << 52) + (product >> 11) + (dropped > 0x400);
  return load<double>(&bits);
}

// Without a branch, since the sign of the next number is a coin toss.
inline double with_sign(double value, bool negative) {
  const uint64_t bits = load<uint64_t>(&value) | uint64_t(negative) << 63;
  return load<double>(&bits);
}

}  // namespace rowfeed
