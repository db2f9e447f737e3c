#include "packing.hpp"

#include "bindings/numpy.hpp"

namespace rowfeed {
namespace {

using namespace nb::literals;
using Released = nb::call_guard<nb::gil_scoped_release>;

bool lies_within(int64_t start, int64_t count, size_t size) {
  return start >= 0 && count >= 0 && size_t(start) + size_t(count) <= size;
}

template <class Value>
void bind_place(nb::module_& module) {
  module.def(
      "place_spans",
      [](const Vector<const Value>& values, const Indices& starts, const Indices& counts,
         const Indices& places, const Array<int32_t>& out) {
        require(counts.size() == starts.size() && places.size() == starts.size(), "wrong shape");
        for (size_t i = 0; i < starts.size(); ++i)
          require(lies_within(starts(i), counts(i), values.size()) &&
                      lies_within(places(i), counts(i), out.size()),
                  "a span is out of range");
        place_spans(values.data(), starts.data(), counts.data(), places.data(), starts.size(), out.data());
      },
      "values"_a, "starts"_a, "counts"_a, "places"_a, "out"_a.noconvert(), Released());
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
  bind_place<int32_t>(module);  // first, so that any other type is converted to it
  bind_place<uint16_t>(module);
  module.def(
      "model_inputs",
      [](const Array<const int32_t>& tokens, const Array<const uint8_t>& begins, bool shifts,
         const Array<int64_t>& ids, const Array<int64_t>& positions, const Array<int64_t>& labels,
         bool portable) {
        require(tokens.ndim() == 2 && tokens.shape(1) > 1 && begins.size() == tokens.size(), "wrong shape");
        const size_t blocks = tokens.shape(0), length = tokens.shape(1) - 1;
        for (const auto* out : {&ids, &positions, &labels})
          require(out->size() == blocks * length, "wrong shape");
        model_inputs({tokens.data(), begins.data(), blocks, length, shifts},
                     {ids.data(), positions.data(), labels.data()}, portable);
      },
      "tokens"_a, "begins"_a, "shifts"_a, "ids"_a.noconvert(), "positions"_a.noconvert(),
      "labels"_a.noconvert(), "portable"_a = false, Released());
}

}  // namespace rowfeed
