#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include "bindings/numpy.hpp"
#include "resample.hpp"

namespace rowfeed {
namespace {

template <class T>
using Picture = nb::ndarray<T, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

bool lies_within(const Span& span) {
  const auto within = [&](double edge) { return edge >= 0 && edge <= double(span.size); };
  return span.size > 0 && span.count > 0 && within(span.from) && within(span.to) && span.from != span.to;
}

void resample_picture(Picture<const uint8_t> pixels, std::array<double, 4> box,
                      std::optional<Colours> colours, bool transposed, Picture<uint8_t> out) {
  const Span across{pixels.shape(1), out.shape(transposed ? 0 : 1), box[0], box[2]};
  const Span down{pixels.shape(0), out.shape(transposed ? 1 : 0), box[1], box[3]};
  require(lies_within(across) && lies_within(down), "the box must lie within the picture");
  const nb::gil_scoped_release released;
  resample(pixels.data(), across, down, colours ? &*colours : nullptr, transposed, out.data());
}

}  // namespace

void bind_pictures(nb::module_& module) {
  module.def("resample", resample_picture, nb::arg("pixels"), nb::arg("box"), nb::arg("colours").none(),
             nb::arg("transposed"), nb::arg("out").noconvert());
}

}  // namespace rowfeed
