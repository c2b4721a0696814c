#include "plain.hpp"

#include <algorithm>
#include <numeric>

namespace test {

std::int64_t count_of(const Dims& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>{});
}

std::size_t Plain::position(const Dims& index) const {
    std::int64_t at = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        at = at * shape[axis] + (shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis]);
    }
    return static_cast<std::size_t>(at);
}

void for_each_index(const Dims& shape, const std::function<void(const Dims&)>& f) {
    Dims index(shape.size());
    for (std::int64_t left = count_of(shape); left > 0; --left) {
        f(index);
        for (std::size_t axis = shape.size(); axis-- > 0;) {
            if (++index[axis] < shape[axis]) {
                break;
            }
            index[axis] = 0;
        }
    }
}

Plain tabulate(const Dims& shape, const std::function<double(const Dims&)>& f) {
    Plain result{shape, {}};
    for_each_index(shape, [&](const Dims& index) { result.values.push_back(f(index)); });
    return result;
}

Dims broadcast(const Dims& a, const Dims& b) {
    Dims shape = a.size() > b.size() ? a : b;
    const Dims& other = a.size() > b.size() ? b : a;
    std::transform(other.rbegin(), other.rend(), shape.rbegin(), shape.rbegin(),
                   [](std::int64_t x, std::int64_t y) { return x == 1 ? y : x; });
    return shape;
}

Plain map(const Inputs& inputs, const std::function<double(const Values&)>& f) {
    Dims shape;
    for (const Plain& input : inputs) {
        shape = broadcast(shape, input.shape);
    }
    Values arguments(inputs.size());
    return tabulate(shape, [&](const Dims& index) {
        std::transform(inputs.begin(), inputs.end(), arguments.begin(),
                       [&](const Plain& input) { return input(index); });
        return f(arguments);
    });
}

Plain reduce(const Plain& x, const Dims& axes, bool keep,
             const std::function<double(const Values&)>& f) {
    const auto rank = std::ssize(x.shape);
    Plain result{x.shape, {}};
    Dims dropped;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
        if (std::count(axes.begin(), axes.end(), axis) +
                std::count(axes.begin(), axes.end(), axis - rank) >
            0) {
            result.shape[axis] = 1;
        } else {
            dropped.push_back(x.shape[axis]);
        }
    }
    std::vector<Values> groups(count_of(result.shape));
    for_each_index(x.shape, [&](const Dims& i) { groups[result.position(i)].push_back(x(i)); });
    std::transform(groups.begin(), groups.end(), std::back_inserter(result.values), f);
    return {keep ? result.shape : dropped, result.values};
}

Dims with(Dims dims, std::size_t axis, std::int64_t value) {
    dims.at(axis) = value;
    return dims;
}

double total(const Values& values) {
    return static_cast<double>(std::accumulate(values.begin(), values.end(), 0.0L));
}

}  // namespace test
