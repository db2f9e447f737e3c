// Parsing numbers with AVX2.
#include "values/avx2.hpp"
#include "values/scaling.hpp"

#ifdef ROWFEED_X86
namespace rowfeed {
namespace {

// For a text of `size` bytes with its point at `point` (`size` if it has none): the shuffle that drops the
// point and moves the digits to the end of a vector, and what to divide them by, which is NaN without digits.
struct Alignments {
  alignas(16) int8_t shuffle[17 * 17][16] = {};
  double divisor[17 * 17][2] = {};  // by sign

  constexpr Alignments() {
    for (int size = 0; size <= 16; ++size)
      for (int point = 0; point <= size; ++point) {
        const int entry = 17 * size + point;
        for (int to = 15, from = size - 1; to >= 0; --to, --from) {
          if (from == point) --from;
          shuffle[entry][to] = int8_t(from < 0 ? -1 : from);
        }
        const bool has_digits = size > (point < size);
        const double power = kExactPowers[point < size ? size - point - 1 : 0];
        divisor[entry][0] = has_digits ? power : kNotANumber;
        divisor[entry][1] = has_digits ? -power : kNotANumber;
      }
  }
};
constexpr Alignments kAlignments;

// The digits of a text of up to 16 bytes, as values at the end of a vector. Any other byte is then over 9.
ROWFEED_AVX2 inline __m128i aligned(const char* text, size_t entry) {
  const auto* shuffle = reinterpret_cast<const __m128i*>(kAlignments.shuffle[entry]);
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text));
  return _mm_shuffle_epi8(_mm_sub_epi8(bytes, _mm_set1_epi8('0')), *shuffle);
}

ROWFEED_AVX2 inline __m128i aligned_digits(Cell cell, __m128i points, double& divisor) {
  const size_t negative = *cell.data() == '-', size = cell.size() - negative;
  if (size > 16) return _mm_set1_epi8(-1);
  const __m128i text = _mm_loadu_si128(reinterpret_cast<const __m128i*>(cell.data() + negative));
  const size_t point =
      _tzcnt_u32(uint32_t(_mm_movemask_epi8(_mm_cmpeq_epi8(text, points))) | uint32_t(1) << size);
  divisor = kAlignments.divisor[17 * size + point][negative];
  return aligned(cell.data() + negative, 17 * size + point);
}

ROWFEED_AVX2 inline uint64_t non_digits(__m256i digits) {
  return uint32_t(_mm256_movemask_epi8(_mm256_adds_epu8(digits, _mm256_set1_epi8(0x76))));
}

// Two cells' digits as four groups of four each.
ROWFEED_AVX2 inline __m256i groups_of_four(__m256i digits) {
  return _mm256_madd_epi16(_mm256_maddubs_epi16(digits, _mm256_set1_epi16(0x010a)),
                           _mm256_set1_epi32(0x00010064));
}

ROWFEED_AVX2 inline __m256i each_word(int64_t value) { return _mm256_set1_epi64x(value); }

ROWFEED_AVX2 inline __m256i both_texts(Cell low, Cell high) {
  return _mm256_set_m128i(_mm_loadu_si128(reinterpret_cast<const __m128i*>(high.data())),
                          _mm_loadu_si128(reinterpret_cast<const __m128i*>(low.data())));
}

// Four cells of up to eight bytes after the sign, one in each word of a vector, with no step for a single
// cell. False if any is longer, or holds anything else.
ROWFEED_AVX2 inline bool parse_four_short(Cell a, Cell b, Cell c, Cell d, char decimal, double* out) {
  const __m256i ac = both_texts(a, c), bd = both_texts(b, d), zero = _mm256_setzero_si256();
  const __m256i firsts = _mm256_unpacklo_epi64(ac, bd), seconds = _mm256_unpackhi_epi64(ac, bd);
  const __m256i negative = _mm256_cmpeq_epi64(_mm256_and_si256(firsts, each_word(0xff)), each_word('-'));
  const __m256i sizes = _mm256_add_epi64(
      _mm256_setr_epi64x(int64_t(a.size()), int64_t(b.size()), int64_t(c.size()), int64_t(d.size())),
      negative);
  if (_mm256_movemask_epi8(_mm256_cmpgt_epi64(sizes, each_word(8)))) return false;

  const __m256i unsigned_text = _mm256_blendv_epi8(
      firsts, _mm256_or_si256(_mm256_srli_epi64(firsts, 8), _mm256_slli_epi64(seconds, 56)), negative);
  const __m256i text = _mm256_sllv_epi64(_mm256_sub_epi8(unsigned_text, _mm256_set1_epi8('0')),
                                         _mm256_sub_epi64(each_word(64), _mm256_slli_epi64(sizes, 3)));
  const __m256i point =
      _mm256_and_si256(_mm256_cmpeq_epi8(text, _mm256_set1_epi8(char(decimal - '0'))), _mm256_set1_epi8(1));
  const __m256i whole = _mm256_cmpeq_epi64(point, zero), top_bit = _mm256_slli_epi64(point, 7);
  const __m256i up_to_point =
      _mm256_andnot_si256(whole, _mm256_xor_si256(top_bit, _mm256_sub_epi64(top_bit, each_word(1))));
  const __m256i digits = _mm256_blendv_epi8(text, _mm256_slli_epi64(text, 8), up_to_point);
  if (non_digits(digits)) return false;

  // Read as digits, a 1 in the point's place is the power of ten to divide by.
  const __m256i fours = _mm256_packus_epi32(groups_of_four(digits), groups_of_four(point));
  const __m256i eights =
      _mm256_permute4x64_epi64(_mm256_madd_epi16(fours, _mm256_set1_epi32(0x00012710)), 0xd8);
  const __m128i powers = _mm_max_epi32(_mm256_extracti128_si256(eights, 1), _mm_set1_epi32(1));
  const __m256d values =
      _mm256_div_pd(_mm256_cvtepi32_pd(_mm256_castsi256_si128(eights)), _mm256_cvtepi32_pd(powers));
  const __m256i no_digits =
      _mm256_cmpgt_epi64(_mm256_add_epi64(each_word(2), whole), sizes);  // all ones: NaN
  const __m256i sign_or_gap = _mm256_or_si256(_mm256_slli_epi64(negative, 63), no_digits);
  _mm256_storeu_pd(out, _mm256_or_pd(values, _mm256_castsi256_pd(sign_or_gap)));
  return true;
}

// The first eight and the last eight of the 16 digits of four cells.
ROWFEED_AVX2 inline void halves(__m256i ab, __m256i cd, __m256d& highs, __m256d& lows) {
  const __m256i fours = _mm256_packus_epi32(groups_of_four(ab), groups_of_four(cd));
  const __m256i highs_first = _mm256_setr_epi32(0, 4, 2, 6, 1, 5, 3, 7);
  const __m256i eights =
      _mm256_permutevar8x32_epi32(_mm256_madd_epi16(fours, _mm256_set1_epi32(0x00012710)), highs_first);
  highs = _mm256_cvtepi32_pd(_mm256_castsi256_si128(eights));
  lows = _mm256_cvtepi32_pd(_mm256_extracti128_si256(eights, 1));
}

// Four cells of up to 16 bytes. Those that are longer, or hold anything else, are then done one by one.
ROWFEED_AVX2 inline void parse_four(const Cell* cells, size_t stride, char decimal, double* out) {
  const __m128i points = _mm_set1_epi8(decimal);
  double by[4] = {};
  const __m128i a = aligned_digits(cells[0], points, by[0]), b = aligned_digits(cells[stride], points, by[1]);
  const __m128i c = aligned_digits(cells[2 * stride], points, by[2]),
                d = aligned_digits(cells[3 * stride], points, by[3]);
  const __m256i ab = _mm256_set_m128i(b, a), cd = _mm256_set_m128i(d, c);
  __m256d highs, lows;
  halves(ab, cd, highs, lows);
  const __m256d wholes = _mm256_fmadd_pd(highs, _mm256_set1_pd(1e8), lows);
  _mm256_storeu_pd(out, _mm256_div_pd(wholes, _mm256_setr_pd(by[0], by[1], by[2], by[3])));
  uint64_t strays = non_digits(ab) | non_digits(cd) << 32;
  for (size_t k = 0; strays; ++k, strays >>= 16)
    if (uint16_t(strays)) out[k] = parse_number(cells[k * stride], decimal);
}

// For a text of up to 23 bytes and the place of its point: the alignments of its last 16 bytes and of those
// before them, what the latter are worth beside the next eight digits, and the digits after the point.
struct LongAlignments {
  static constexpr int kSizes = 24;
  struct Entry {
    uint16_t head = 0, tail = 0;  // in `kAlignments`
    int16_t tail_start = 0, decimals = 0;
    double head_place = 0;  // NaN without digits
  } entries[kSizes][32] = {};

  constexpr LongAlignments() {
    for (int size = 0; size < kSizes; ++size)
      for (int point = 0; point <= size; ++point) {
        const int tail = std::min(size, 16), head = size - tail,
                  tail_point = point < head ? tail : point - head;
        entries[size][point] = {uint16_t(17 * head + std::min(point, head)), uint16_t(17 * tail + tail_point),
                                int16_t(head), int16_t(std::max(0, size - point - 1)),
                                size == (point < size) ? kNotANumber
                                : tail_point < tail    ? 1e7
                                                       : 1e8};
      }
  }
};
constexpr LongAlignments kLongAlignments;

// Numbers of up to 23 bytes, less a sign and an exponent such as e-05. One loop lays out their digits and
// the next converts them, since a single one would be too long a chain for the processor to overlap.
class LongNumbers {
 public:
  static constexpr size_t kMost = 64;

  // `count` is a multiple of four.
  ROWFEED_AVX2 void parse(const Cell* cells, size_t stride, size_t count, char decimal, double* out) {
    for (size_t i = 0; i < count; ++i) lay_out(i, cells[i * stride], decimal);
    uint64_t unsettled = 0;
    for (size_t i = 0; i < count; i += 4) unsettled |= convert_four(i, out + i) << i;
    for (; unsettled; unsettled = _blsr_u64(unsettled))
      out[_tzcnt_u64(unsettled)] = parse_number(cells[_tzcnt_u64(unsettled) * stride], decimal);
  }

 private:
  ROWFEED_AVX2 void lay_out(size_t i, Cell cell, char decimal) {
    const size_t negative = *cell.data() == '-';
    const char* text = cell.data() + negative;
    size_t size = cell.size() - negative;
    int64_t tens = 0;
    if (const char* last = cell.data() + std::max<size_t>(cell.size(), 4) - 4; ascii_lower(*last) == 'e') {
      const int sign = ',' - last[1];  // which lies between the plus and the minus
      tens = sign * ((last[2] - '0') * 10 + (last[3] - '0'));
      if (size <= 4 || sign * sign != 1 || !is_digit(last[2]) || !is_digit(last[3]) || std::abs(tens) > 55)
        return give_up(i);
      size -= 4;
    }
    if (size >= LongAlignments::kSizes) return give_up(i);
    const size_t point = _tzcnt_u64(where(vector_at(cell.data()), decimal) >> negative | uint64_t(1) << size);
    const LongAlignments::Entry& entry = kLongAlignments.entries[size][point];
    tails_[i] = aligned(text + entry.tail_start, entry.tail);
    _mm_storeh_pi(reinterpret_cast<__m64*>(&heads_[i]), _mm_castsi128_ps(aligned(text, entry.head)));
    head_places_[i] = entry.head_place;
    negatives_[i] = negative;
    powers_[i] = kPowers.pair[Powers::kReach + tens - entry.decimals];
  }

  ROWFEED_AVX2 void give_up(size_t i) {
    tails_[i] = _mm_set1_epi8(-1);
    heads_[i] = negatives_[i] = 0;
    head_places_[i] = 0;
    powers_[i] = kPowers.pair[0];
  }

  // The digits and the power are each a sum of two doubles, whose product is right to 90 bits. Returns a bit
  // for each cell that holds something else, or lies too near halfway between two doubles.
  ROWFEED_AVX2 uint64_t convert_four(size_t i, double* out) const {
    const __m256i ab = vector_at(tails_ + i), cd = vector_at(tails_ + i + 2), heads = vector_at(heads_ + i);
    __m256d middles, lows;
    halves(ab, cd, middles, lows);
    const __m256i fours = groups_of_four(heads);
    const __m256i eights =
        _mm256_madd_epi16(_mm256_packus_epi32(fours, fours), _mm256_set1_epi32(0x00012710));
    const __m256d firsts = _mm256_cvtepi32_pd(_mm256_castsi256_si128(_mm256_permute4x64_epi64(eights, 0x08)));
    const __m256d tops = _mm256_fmadd_pd(firsts, _mm256_loadu_pd(head_places_ + i), middles);
    const __m256d shift = _mm256_set1_pd(1e8), digits = _mm256_fmadd_pd(tops, shift, lows);
    const __m256d digits_rest = _mm256_add_pd(_mm256_fmsub_pd(tops, shift, digits), lows);

    const __m256d ac = _mm256_loadu2_m128d(powers_[i + 2], powers_[i]),
                  bd = _mm256_loadu2_m128d(powers_[i + 3], powers_[i + 1]);
    const __m256d power = _mm256_unpacklo_pd(ac, bd), power_rest = _mm256_unpackhi_pd(ac, bd);
    const __m256d product = _mm256_mul_pd(digits, power), doubt = _mm256_set1_pd(0x1p-90);
    const __m256d rest = _mm256_fmadd_pd(
        digits, power_rest, _mm256_fmadd_pd(digits_rest, power, _mm256_fmsub_pd(digits, power, product)));
    const __m256d most = _mm256_add_pd(product, _mm256_fmadd_pd(product, doubt, rest)),
                  least = _mm256_add_pd(product, _mm256_fnmadd_pd(product, doubt, rest));
    _mm256_storeu_pd(
        out, _mm256_or_pd(most, _mm256_castsi256_pd(_mm256_slli_epi64(vector_at(negatives_ + i), 63))));

    const uint64_t unsettled = uint64_t(_mm256_movemask_pd(_mm256_cmp_pd(most, least, _CMP_NEQ_OQ)));
    return non_digits(_mm256_max_epu8(_mm256_max_epu8(ab, cd), heads)) ? 0b1111 : unsettled;
  }

  ROWFEED_AVX2 static __m256i vector_at(const void* bytes) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(bytes));
  }

  __m128i tails_[kMost];   // the digits of the last 16 bytes
  uint64_t heads_[kMost];  // and of those before
  double head_places_[kMost];
  uint64_t negatives_[kMost];
  const double* powers_[kMost];
};

}  // namespace

// Digits and divisor are exact doubles (or the divisor is 1), so one division rounds correctly. A column's
// cells are mostly alike, so each loop keeps to one way for as long as it serves.
ROWFEED_AVX2 void parse_avx2(const Cell* cells, size_t stride, size_t count, char decimal, double* out) {
  const auto step = [&](size_t done) {
    out += done;
    if (count -= done) cells += done * stride;
  };
  const auto is_long = [&](size_t k) { return cells[k * stride].size() > 16; };
  while (count >= 4) {
    if (is_long(0) || is_long(1) || is_long(2) || is_long(3)) {
      const size_t some = std::min(count - count % 4, LongNumbers::kMost);
      LongNumbers numbers;
      numbers.parse(cells, stride, some, decimal, out);
      step(some);
      continue;
    }
    while (count >= 4 &&
           parse_four_short(cells[0], cells[stride], cells[2 * stride], cells[3 * stride], decimal, out))
      step(4);
    for (size_t left = std::min<size_t>(count / 4, 4); left; --left, step(4))
      parse_four(cells, stride, decimal, out);
  }
  for (; count; step(1)) *out = parse_number(*cells, decimal);
}

}  // namespace rowfeed
#endif
