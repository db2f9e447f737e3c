#include "packing.hpp"

#include <nanobind/stl/tuple.h>

#include "bindings/numpy.hpp"

namespace rowfeed {
namespace {

using namespace nb::literals;

template <class Value>
using Parts = std::tuple<Vector<const Value>, Indices, Indices>;

template <class Value>
Ragged<Value> checked(const Parts<Value>& parts, size_t count) {
  const auto& [values, starts, lengths] = parts;
  require(starts.size() == count, "wrong shape");
  check_spans(starts, lengths, values.size());
  return {values.data(), starts.data(), lengths.data()};
}

template <class Value>
void bind_for(nb::module_& module) {
  module.def(
      "place_spans",
      [](const Vector<const Value>& values, const Indices& starts, const Indices& counts,
         const Indices& places, const Array<int32_t>& out) {
        check_spans(starts, counts, values.size());
        check_spans(places, counts, out.size());
        place_spans(values.data(), starts.data(), counts.data(), places.data(), starts.size(), out.data());
      },
      "values"_a, "starts"_a, "counts"_a, "places"_a, "out"_a.noconvert(), Released());
  module.def(
      "model_inputs",
      [](const Parts<Value>& tokens, const Parts<int32_t>& begins, int64_t pad_id, bool shifts,
         const Array<int64_t>& out, bool portable) {
        require(out.ndim() == 3 && out.shape(0) == 3, "wrong shape");
        const size_t count = out.shape(1), length = out.shape(2);
        const Blocks<Value> blocks{
            checked(tokens, count), checked(begins, count), count, length, pad_id, shifts};
        for (size_t block = 0; block < count; ++block) {
          const int32_t* own = blocks.begins.values + blocks.begins.starts[block];
          for (int64_t i = 0; i < blocks.begins.lengths[block]; ++i)
            require((i ? own[i - 1] < own[i] : own[i] == 0) && own[i] < blocks.tokens.lengths[block],
                    "documents must begin in order, within their block");
        }
        int64_t* ids = out.data();
        model_inputs(blocks, {ids, ids + count * length, ids + 2 * count * length}, portable);
      },
      "tokens"_a, "begins"_a, "pad_id"_a, "shifts"_a, "out"_a.noconvert(), "portable"_a, Released());
}

}  // namespace

void bind_packing(nb::module_& module) {
  module.def(
      "best_fit",
      [](const Indices& sizes, int64_t capacity) {
        for (size_t i = 0; i < sizes.size(); ++i)
          require(0 <= sizes(i) && sizes(i) <= capacity, "a document does not fit a block");
        return computed<int64_t>(sizes.size(),
                                 [&](int64_t* out) { best_fit(sizes.data(), sizes.size(), capacity, out); });
      },
      "sizes"_a, "capacity"_a);
  bind_for<int32_t>(module);  // first, so that any other type is converted to it
  bind_for<uint16_t>(module);
}

}  // namespace rowfeed
