#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <numeric>

#include "bindings/numpy.hpp"
#include "inputs/levels.hpp"
#include "inputs/snappy.hpp"
#include "order.hpp"
#include "ranges.hpp"
#include "rows.hpp"

namespace rowfeed {
namespace {

using namespace nb::literals;

size_t total_length(const Indices& starts, const Indices& lengths) {
  require(starts.size() == lengths.size(), "starts and lengths differ in size");
  size_t total = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    require(lengths(i) >= 0, "a length is negative");
    total += size_t(lengths(i));
    require(total <= size_t(INT64_MAX), "the lengths are too great");
  }
  return total;
}

// The bytes of any C-contiguous array, also of the types that DLPack has no name for.
class Buffer {
 public:
  Buffer(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &view_, flags | PyBUF_C_CONTIGUOUS)) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }
  uint8_t* data() const { return static_cast<uint8_t*>(view_.buf); }
  size_t rows() const { return view_.ndim ? size_t(view_.shape[0]) : 0; }
  size_t row_bytes() const {
    size_t bytes = size_t(view_.itemsize);
    for (int axis = 1; axis < view_.ndim; ++axis) bytes *= size_t(view_.shape[axis]);
    return bytes;
  }

 private:
  Py_buffer view_;
};

void bind_ranges(nb::module_& module) {
  module.def(
      "read_ranges",
      [](int descriptor, const Indices& offsets, const Indices& lengths, const Array<uint8_t>& out) {
        require(total_length(offsets, lengths) <= out.size(), "the buffer is too small");
        return read_ranges(descriptor, offsets.data(), lengths.data(), offsets.size(), out.data());
      },
      "descriptor"_a, "offsets"_a, "lengths"_a, "out"_a.noconvert(), Released());
  module.def(
      "coalesce",
      [](const Indices& starts, const Indices& ends, int64_t gap) {
        require(starts.size() == ends.size(), "starts and ends differ in size");
        Ranges joined;
        auto positions = computed<int64_t>(starts.size(), [&](int64_t* out) {
          joined = coalesce(starts.data(), ends.data(), starts.size(), gap, out);
        });
        return nb::make_tuple(to_numpy(std::move(joined.offsets)), to_numpy(std::move(joined.lengths)),
                              positions);
      },
      "starts"_a, "ends"_a, "gap"_a);
  module.def(
      "copy_overlaps",
      [](const Vector<const uint8_t>& source, int64_t origin, const Array<const int64_t>& ranges,
         const Vector<uint8_t>& out) {
        for (size_t i = 0; i + 2 < ranges.size(); i += 3) {
          const int64_t start = ranges.data()[i], end = ranges.data()[i + 1], place = ranges.data()[i + 2];
          require(place >= 0 && place + (end - start) <= int64_t(out.size()), "the buffer is too small");
          const int64_t first = std::max(start, origin),
                        last = std::min(end, origin + int64_t(source.size()));
          if (first < last) std::copy_n(&source(first - origin), last - first, &out(place + first - start));
        }
      },
      "source"_a, "origin"_a, "ranges"_a, "out"_a.noconvert());
  module.def(
      "row_extents",
      [](const Vector<const uint8_t>& stored, const Indices& positions, const Indices& rows,
         const Indices& wraps, int64_t base, int64_t size) {
        require(positions.size() == rows.size(), "positions and rows differ in size");
        const RowIndex index{stored.data(), stored.size(), wraps.data(), wraps.data() + wraps.size()};
        std::vector<int64_t> limits(rows.size());
        auto starts = computed<int64_t>(rows.size(), [&](int64_t* out) {
          row_extents(index, positions.data(), rows.data(), rows.size(), base, size, out, limits.data());
        });
        return nb::make_tuple(starts, to_numpy(std::move(limits)));
      },
      "stored"_a, "positions"_a, "rows"_a, "wraps"_a, "base"_a, "size"_a);
  module.def(
      "expand_ranges",
      [](const Indices& starts, const Indices& lengths) {
        return computed<int64_t>(total_length(starts, lengths), [&](int64_t* out) {
          for (size_t i = 0; i < starts.size(); out += lengths(i++))
            std::iota(out, out + lengths(i), starts(i));
        });
      },
      "starts"_a, "lengths"_a);
}

template <class Value, class Padded, class Flag>
void bind_pad(nb::module_& module) {
  module.def(
      "pad",
      [](const Vector<const Value>& values, const Indices& starts, const Indices& lengths, int64_t filler,
         const Array<Padded>& out, const Array<Flag>& mask) {
        check_spans(starts, lengths, values.size());
        require(out.ndim() == 2 && out.shape(0) == starts.size() && mask.size() == out.size(), "wrong shape");
        pad(values.data(), starts.data(), lengths.data(), starts.size(), out.shape(1), Padded(filler),
            out.data(), mask.data());
      },
      "values"_a, "starts"_a, "lengths"_a, "filler"_a, "out"_a.noconvert(), "mask"_a.noconvert(), Released());
}

void bind_rows(nb::module_& module) {
  module.def(
      "gather",
      [](nb::handle source, const Indices& rows, nb::handle out) {
        const Buffer from(source, 0), to(out, PyBUF_WRITABLE);
        require(to.rows() == rows.size() && to.row_bytes() == from.row_bytes(), "`out` has the wrong shape");
        const nb::gil_scoped_release released;
        gather(from.data(), from.rows(), from.row_bytes(), rows.data(), rows.size(), to.data());
      },
      "source"_a, "rows"_a, "out"_a);
  module.def("gather_runs", [](nb::handle source, const Indices& starts, size_t length, nb::handle out) {
    const Buffer from(source, 0), to(out, PyBUF_WRITABLE);
    require(to.rows() == starts.size() && to.row_bytes() == length * from.row_bytes(),
            "`out` has the wrong shape");
    const nb::gil_scoped_release released;
    gather_runs(from.data(), from.rows(), from.row_bytes(), starts.data(), starts.size(), length, to.data());
  });
  module.def(
      "scatter",
      [](nb::handle source, const Indices& places, nb::handle out) {
        const Buffer from(source, 0), to(out, PyBUF_WRITABLE);
        require(from.rows() == places.size() && to.row_bytes() == from.row_bytes(),
                "`out` has the wrong shape");
        const nb::gil_scoped_release released;
        scatter(from.data(), to.rows(), from.row_bytes(), places.data(), places.size(), to.data());
      },
      "source"_a, "places"_a, "out"_a);
  module.def(
      "row_starts",
      [](const Vector<const uint8_t>& levels, unsigned width, size_t count) {
        require(1 <= width && width <= 8, "no such width");
        return row_starts(levels.data(), levels.size(), width, count);
      },
      "levels"_a, "width"_a, "count"_a, Released());
  module.def(
      "snappy_blocks",
      [](const Vector<const uint8_t>& stored, uint64_t block, uint64_t left) {
        std::vector<int64_t> ends;
        {
          const nb::gil_scoped_release released;
          ends = snappy_blocks(stored.data(), stored.size(), block, left);
        }
        return to_numpy(std::move(ends));
      },
      "stored"_a, "block"_a, "left"_a);
  bind_pad<int32_t, int64_t, int64_t>(module);
  bind_pad<int32_t, int64_t, bool>(module);
  bind_pad<float, float, bool>(module);
  module.def(
      "normalize_pixels",
      [](const Array<const uint8_t>& pixels, std::array<float, 3> scale, std::array<float, 3> shift,
         const Array<float>& out) {
        require(pixels.ndim() == 4 && pixels.shape(3) == 3 && out.size() == pixels.size(), "wrong shape");
        normalize_pixels(pixels.data(), pixels.shape(0), pixels.shape(1) * pixels.shape(2), scale.data(),
                         shift.data(), out.data());
      },
      "pixels"_a, "scale"_a, "shift"_a, "out"_a.noconvert(), Released());
}

void bind_order(nb::module_& module) {
  module.def(
      "shuffled",
      [](size_t count, uint64_t seed) {
        return computed<int64_t>(count, [&](int64_t* out) { shuffled(out, count, seed); });
      },
      "count"_a, "seed"_a);
  module.def(
      "permute",
      [](const Indices& indices, uint64_t count, uint64_t seed) {
        return computed<int64_t>(
            indices.size(), [&](int64_t* out) { permute(indices.data(), indices.size(), count, seed, out); });
      },
      "indices"_a, "count"_a, "seed"_a);
  module.def(
      "hash_indices",
      [](const Indices& indices, uint64_t seed) {
        return computed<uint64_t>(
            indices.size(), [&](uint64_t* out) { hash_indices(indices.data(), indices.size(), seed, out); });
      },
      "indices"_a, "seed"_a);
  module.def(
      "choose_rows",
      [](const Indices& indices, uint64_t total, uint64_t chosen, uint64_t seed, bool rest) {
        return computed<int64_t>(indices.size(), [&](int64_t* out) {
          choose_rows(indices.data(), indices.size(), total, chosen, seed, rest, out);
        });
      },
      "indices"_a, "total"_a, "chosen"_a, "seed"_a, "rest"_a);
  module.def("marked_rows",
             [](const Indices& indices, const Vector<const uint64_t>& words, const Indices& before) {
               require(before.size() == words.size() + 1 && before(0) == 0, "wrong shape");
               return computed<int64_t>(indices.size(), [&](int64_t* out) {
                 marked_rows(indices.data(), indices.size(), words.data(), before.data(), words.size(), out);
               });
             });
}

}  // namespace

void bind_arrays(nb::module_& module) {
  bind_ranges(module);
  bind_rows(module);
  bind_order(module);
}

}  // namespace rowfeed
