// Reference arrays: doubles and plain loops, sharing no code with xgrad.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace test {

using Dims = std::vector<std::int64_t>;
using Values = std::vector<double>;

std::int64_t count_of(const Dims& shape);

struct Plain {
    Dims shape;
    Values values;  // row-major

    std::size_t position(const Dims& index) const;

    /// Broadcasts: `index` may have more axes, and is ignored along extents of 1.
    double operator()(const Dims& index) const { return values.at(position(index)); }
};

using Inputs = std::vector<Plain>;

void for_each_index(const Dims& shape, const std::function<void(const Dims&)>& f);

Plain tabulate(const Dims& shape, const std::function<double(const Dims&)>& f);

Dims broadcast(const Dims& a, const Dims& b);

/// `f` of the inputs' elements, broadcast together.
Plain map(const Inputs& inputs, const std::function<double(const Values&)>& f);

/// `f` of the elements along `axes`, which stay with extent 1 if `keep`.
Plain reduce(const Plain& x, const Dims& axes, bool keep,
             const std::function<double(const Values&)>& f);

/// A copy with one entry replaced.
Dims with(Dims dims, std::size_t axis, std::int64_t value);

double total(const Values& values);

}  // namespace test
