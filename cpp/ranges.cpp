#include "ranges.hpp"

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <stdexcept>
#include <system_error>

#include "bits.hpp"

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <io.h>
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>
#endif

namespace rowfeed {
namespace {

constexpr int64_t kLargestRead = 1 << 30;

int64_t read_at(int descriptor, uint8_t* out, int64_t length, int64_t offset) {
#ifdef _WIN32
  OVERLAPPED place{};
  place.Offset = DWORD(offset);
  place.OffsetHigh = DWORD(offset >> 32);
  DWORD got = 0;
  if (!ReadFile(HANDLE(_get_osfhandle(descriptor)), out, DWORD(length), &got, &place) &&
      GetLastError() != ERROR_HANDLE_EOF)
    throw std::system_error(int(GetLastError()), std::system_category());
  return got;
#else
  for (;;) {
    const ssize_t got = pread(descriptor, out, size_t(length), off_t(offset));
    if (got >= 0) return got;
    if (errno != EINTR) throw std::system_error(errno, std::generic_category());
  }
#endif
}

// Reads the first ranges for as long as they are in memory, and returns how many those were. The disk is then
// asked for all the others at once, so that it has a full queue and not one request at a time.
size_t read_warm([[maybe_unused]] int descriptor, [[maybe_unused]] const int64_t* offsets,
                 [[maybe_unused]] const int64_t* lengths, [[maybe_unused]] size_t count,
                 [[maybe_unused]] uint8_t* out) {
  size_t warm = 0;
#if defined(__linux__) && defined(RWF_NOWAIT)
  for (; count > 1 && warm < count; out += lengths[warm++]) {
    const iovec into{out, size_t(lengths[warm])};
    const ssize_t got = preadv2(descriptor, &into, 1, offsets[warm], RWF_NOWAIT);
    if (got == lengths[warm]) continue;
    if (got >= 0 || errno == EAGAIN)
      for (size_t i = warm; i < count; ++i)
        if (lengths[i]) posix_fadvise(descriptor, offsets[i], lengths[i], POSIX_FADV_WILLNEED);
    break;
  }
#endif
  return warm;
}

}  // namespace

Ranges coalesce(const int64_t* starts, const int64_t* ends, size_t count, int64_t gap, int64_t* positions) {
  Ranges joined;
  int64_t laid = 0;
  for (size_t i = 0; i < count;) {
    const int64_t start = starts[i];
    int64_t end = start;
    for (; i < count && starts[i] - end <= std::max<int64_t>(gap, 0); ++i) {
      if (starts[i] < start || ends[i] < starts[i]) throw std::invalid_argument("ranges must ascend");
      positions[i] = laid + starts[i] - start;
      end = std::max(end, ends[i]);
    }
    joined.offsets.push_back(start);
    joined.lengths.push_back(end - start);
    laid += end - start;
  }
  return joined;
}

void row_extents(const RowIndex& index, const int64_t* positions, const int64_t* rows, size_t count,
                 int64_t base, int64_t size, int64_t* starts, int64_t* limits) {
  constexpr int kBits = 24;
  constexpr int64_t kMask = (1 << kBits) - 1;
  for (size_t i = 0; i < count; ++i) {
    if (positions[i] < 0 || size_t(positions[i]) + sizeof(int64_t) > index.size)
      throw std::out_of_range("row out of range");
    if (i && rows[i] < rows[i - 1]) throw std::invalid_argument("rows must ascend");
    limits[i] =
        load<int64_t>(index.bytes + positions[i]);  // a loop of its own, so that its cache misses overlap
  }
  const auto passed = [&](const int64_t* wrap, int64_t row) {
    return wrap == index.wraps_end || *wrap > row ? wrap : std::upper_bound(wrap, index.wraps_end, row);
  };
  const int64_t* wrap = index.wraps;
  for (size_t i = 0; i < count; ++i) {
    wrap = passed(wrap, rows[i]);
    const int64_t pair = limits[i], high = wrap - index.wraps,
                  next_high = passed(wrap, rows[i] + 1) - index.wraps;
    starts[i] = (high << kBits | (pair & kMask)) - base;
    limits[i] = std::min((next_high << kBits | (pair >> kBits & kMask)) - base, size);
  }
}

int64_t read_ranges(int descriptor, const int64_t* offsets, const int64_t* lengths, size_t count,
                    uint8_t* out) {
  const size_t warm = read_warm(descriptor, offsets, lengths, count, out);
  int64_t total = std::accumulate(lengths, lengths + warm, int64_t(0));
  for (size_t i = warm; i < count; ++i) {
    for (int64_t done = 0; done < lengths[i];) {
      const int64_t got =
          read_at(descriptor, out + total, std::min(lengths[i] - done, kLargestRead), offsets[i] + done);
      if (got == 0) return total;
      done += got;
      total += got;
    }
  }
  return total;
}

}  // namespace rowfeed
