// The callbacks by which libsndfile reads bytes in memory. Python's would take the GIL for each 8 KB.
#include <nanobind/stl/array.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "bindings/numpy.hpp"

namespace rowfeed {
namespace {

struct Cursor {
  int64_t address, size, position;
};

int64_t size_of(void* cursor) { return static_cast<Cursor*>(cursor)->size; }

int64_t tell(void* cursor) { return static_cast<Cursor*>(cursor)->position; }

int64_t seek(int64_t offset, int whence, void* given) {
  Cursor& cursor = *static_cast<Cursor*>(given);
  const int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? cursor.position : cursor.size;
  if (offset < -base || offset > INT64_MAX - base) return -1;
  return cursor.position = base + offset;
}

int64_t read(void* out, int64_t wanted, void* given) {
  Cursor& cursor = *static_cast<Cursor*>(given);
  const int64_t count = std::min(wanted, cursor.size - cursor.position);
  if (count <= 0) return 0;
  std::memcpy(out, reinterpret_cast<const char*>(cursor.address) + cursor.position, size_t(count));
  cursor.position += count;
  return count;
}

}  // namespace

void bind_memory_file(nb::module_& module) {
  module.def("memory_file_callbacks", [] {
    return std::array{uintptr_t(&size_of), uintptr_t(&seek), uintptr_t(&read), uintptr_t(&tell)};
  });
}

}  // namespace rowfeed
