// NumPy arrays as the bindings take and return them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <stdexcept>
#include <vector>

namespace rowfeed {

namespace nb = nanobind;

template <class T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
template <class T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Indices = Vector<const int64_t>;
template <class T>
using Result = nb::ndarray<nb::numpy, T, nb::ndim<1>>;
using Released = nb::call_guard<nb::gil_scoped_release>;

inline void require(bool holds, const char* problem) {
  if (!holds) throw std::invalid_argument(problem);
}

// Each span of `lengths[i]` from `starts[i]` must lie within `size`.
inline void check_spans(const Indices& starts, const Indices& lengths, size_t size) {
  require(starts.size() == lengths.size(), "starts and lengths differ in size");
  for (size_t i = 0; i < starts.size(); ++i)
    require(starts(i) >= 0 && lengths(i) >= 0 && size_t(starts(i)) + size_t(lengths(i)) <= size,
            "a span is out of range");
}

template <class T>
Result<T> to_numpy(std::vector<T>&& values) {
  auto* owned = new std::vector<T>(std::move(values));
  owned->reserve(1);  // an empty array still needs an address
  const nb::capsule owner(owned, [](void* held) noexcept { delete static_cast<std::vector<T>*>(held); });
  return Result<T>(owned->data(), {owned->size()}, owner);
}

// A new array that `fill` writes without the GIL.
template <class T, class Fill>
Result<T> computed(size_t size, Fill fill) {
  std::unique_ptr<T[]> values(new T[size]);
  {
    const nb::gil_scoped_release released;
    fill(values.get());
  }
  T* data = values.release();
  return Result<T>(data, {size},
                   nb::capsule(data, [](void* held) noexcept { delete[] static_cast<T*>(held); }));
}

void bind_arrays(nb::module_& module);
void bind_gzip(nb::module_& module);
void bind_packing(nb::module_& module);
void bind_pictures(nb::module_& module);
void bind_memory_file(nb::module_& module);

}  // namespace rowfeed
