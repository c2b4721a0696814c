#include "expect_op.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

namespace test {
namespace {

/// Every element is a float, so that both types see the same inputs.
Plain random_plain(const Dims& shape, Domain domain, std::mt19937& random) {
    return tabulate(shape, [&](const Dims& /*index*/) {
        const double unit = static_cast<double>(random()) * 0x1p-32;
        return static_cast<double>(static_cast<float>(domain.lo + (domain.hi - domain.lo) * unit));
    });
}

/// A direction in which one operand moves, and the derivative of seed·output along it.
struct Probe {
    Values direction;
    double slope;
};

/// Every element of a small operand. Of a large one, its ends and random directions over all.
std::vector<Probe> make_probes(const Reference& reference, const Inputs& inputs,
                               std::size_t operand, double step, const Plain& seed,
                               std::mt19937& random) {
    const std::size_t size = inputs[operand].values.size();
    std::vector<Probe> probes;
    for (std::size_t i = 0; i < size; ++i) {
        if (size <= 70 || i < 2 || i + 3 >= size) {
            probes.push_back({Values(size), 0});
            probes.back().direction[i] = 1;
        }
    }
    for (int i = 0; size > 70 && i < 3; ++i) {
        probes.push_back({random_plain(inputs[operand].shape, {-1, 1}, random).values, 0});
    }
    for (Probe& probe : probes) {
        const auto moved = [&](double by) {
            Inputs point = inputs;
            for (std::size_t i = 0; i < size; ++i) {
                point[operand].values[i] += by * probe.direction[i];
            }
            return reference(point).values;
        };
        const Values above = moved(step);
        const Values below = moved(-step);
        for (std::size_t j = 0; j < above.size(); ++j) {
            probe.slope += seed.values[j] * (above[j] - below[j]) / (2 * step);
        }
    }
    return probes;
}

enum class Arrangement : std::uint8_t { dense, offset, stepped, transposed };

/// An operand as a view of a larger or rearranged base.
struct Embedded {
    Plain base;
    std::vector<std::size_t> places;  // of the operand's elements in the base

    Embedded(const Plain& x, Arrangement how) {
        const bool lifted =
            how == Arrangement::offset || (how == Arrangement::stepped && x.shape.empty());
        const auto move = [&](Dims dims, bool is_shape) {
            if (lifted) {
                dims.insert(dims.begin(), is_shape ? 2 : 1);
            } else if (how == Arrangement::stepped) {
                dims.back() = is_shape ? 2 * dims.back() : 2 * (x.shape.back() - dims.back()) - 1;
            } else if (how == Arrangement::transposed) {
                std::reverse(dims.begin(), dims.end());
            }
            return dims;
        };
        base.shape = move(x.shape, true);
        base.values.assign(count_of(base.shape), qnan);
        for_each_index(x.shape, [&](const Dims& index) {
            places.push_back(base.position(move(index, false)));
            base.values[places.back()] = x(index);
        });
    }
};

template <class T>
xg::Var<T> view_of(const xg::Var<T>& base, const Plain& x, Arrangement how) {
    if (base.rank() > x.shape.size()) {
        return base[1];
    }
    if (how == Arrangement::stepped) {
        return xg::slice(base, -1, xg::none, xg::none, -2);
    }
    return how == Arrangement::transposed ? xg::transpose(base) : base;
}

template <class T>
xg::Tensor<T> tensor_of(const Plain& x) {
    return {x.shape, std::vector<T>(x.values.begin(), x.values.end())};
}

/// The op, traced at these shapes, written to a file and loaded again.
template <class T>
typename Mixes<T>::value_type reloaded(const typename Mixes<T>::value_type& op,
                                       const Inputs& inputs) {
    std::vector<xg::Argument> arguments;
    for (const Plain& input : inputs) {
        arguments.push_back({std::to_string(arguments.size()), input.shape, false, {5, 12}});
    }
    const xg::Parameters<T> none;
    // trace_function itself takes a number of inputs that is fixed at compile time.
    const auto graph = xg::detail::trace_graph<T, xg::Cpu>(
        [&](std::span<xg::detail::Handle> handles) {
            std::vector<xg::Var<T>> operands(handles.size());
            std::transform(handles.begin(), handles.end(), operands.begin(),
                           xg::detail::wrap<xg::Var<T>>);
            return xg::detail::handle_of(op(operands));
        },
        none, arguments);
    const auto traced = xg::detail::Access::make<xg::Function<T>>(graph, none);
    return [loaded = xg::Function<T>::load(traced.to_bytes(), own_ops<T>())](
               const std::vector<xg::Var<T>>& operands) {
        std::vector<typename xg::Function<T>::Named> named;
        named.reserve(operands.size());
        for (const xg::Var<T>& operand : operands) {
            named.emplace_back(std::to_string(named.size()), operand);
        }
        return loaded(named);
    };
}

/// The op as a function of one vector, which moves some of its operands away from `inputs`.
template <class T>
std::function<xg::Var<T>(const xg::Var<T>&)> moved_by_vector(const Mixes<T>& mixes,
                                                             const Inputs& inputs,
                                                             std::size_t moving) {
    return [&mixes, &inputs, moving](const xg::Var<T>& shift) {
        std::vector<xg::Var<T>> operands;
        std::size_t used = 0;
        for (const Plain& input : inputs) {
            const xg::Var<T> part =
                xg::reshape(xg::slice(shift, 0, used, used + input.values.size()), input.shape);
            used += input.values.size();
            operands.push_back((moving >> operands.size() & 1) != 0
                                   ? xg::Var<T>(part + tensor_of<T>(input))
                                   : xg::constant(tensor_of<T>(input)));
        }
        return mixes[moving](operands);
    };
}

std::string difference_at_scale(const Values& got, const Values& want, double tolerance) {
    double scale = 1;
    for (const double value : want) {
        scale = std::max(scale, std::abs(value));
    }
    return std::isfinite(scale) && std::isfinite(total(want))
               ? difference(got, want, tolerance, scale)
               : "not finite";
}

/// One set of inputs, with all that the reference says about it.
class Trial {
public:
    Trial(const Reference& reference, const Case& shapes, std::vector<Domain> domains) {
        std::mt19937 random(shapes.size() + count_of(shapes[0]));
        domains.resize(shapes.size());
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            inputs_.push_back(random_plain(shapes[i], domains[i], random));
        }
        output_ = reference(inputs_);
        seed_ = random_plain(output_.shape, {0.5, 1.5}, random);
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            probes_.push_back(make_probes(reference, inputs_, i, domains[i].step, seed_, random));
        }
    }

    template <class T>
    std::string find_fault(const Mixes<T>& mixes, bool can_be_saved) const {
        for (int how = 0; how < 4; ++how) {
            for (std::size_t leaves = 0; leaves < mixes.size(); ++leaves) {
                // The operands that are not leaves are Tensors, and then constant Vars.
                for (const std::size_t mix : {leaves, mixes.size() - 1}) {
                    const std::string fault = run<T>(mixes[mix], leaves, how);
                    if (!fault.empty()) {
                        return fault + " (" + std::to_string(8 * sizeof(T)) + " bits, leaves " +
                               std::to_string(leaves) + ", Vars " + std::to_string(mix) +
                               ", arrangement " + std::to_string(how) + ")";
                    }
                }
            }
        }
        if (!can_be_saved) {
            return "";
        }
        const auto loaded = reloaded<T>(mixes.back(), inputs_);
        for (std::size_t leaves = 0; leaves < mixes.size(); ++leaves) {
            if (const std::string fault = run<T>(loaded, leaves, static_cast<int>(leaves % 4));
                !fault.empty()) {
                return fault + " (saved and loaded, " + std::to_string(8 * sizeof(T)) + " bits)";
            }
        }
        return "";
    }

    /// Checks `jvp` against differences of the reference, and each higher order against differences
    /// of the one before.
    std::string find_higher_fault(const Subject& subject, const Reference& reference,
                                  std::size_t moving, double step) const {
        std::mt19937 random(moving);
        Inputs above = inputs_;
        Inputs below = inputs_;
        Values v;
        for (std::size_t i = 0; i < inputs_.size(); ++i) {
            const Values part = random_plain(inputs_[i].shape, {-1, 1}, random).values;
            v.insert(v.end(), part.begin(), part.end());
            for (std::size_t j = 0; j < part.size() && (moving >> i & 1) != 0; ++j) {
                above[i].values[j] += step * part[j];
                below[i].values[j] -= step * part[j];
            }
        }
        const auto slope = [&](const Values& high, const Values& low) {
            return values_of((vec(high) - vec(low)) / (2 * step));
        };
        const auto loss_of = [&]<class T>(const Mixes<T>& mixes) {
            return [this, f = moved_by_vector<T>(mixes, inputs_, moving)](const xg::Var<T>& shift) {
                const xg::Var<T> y = f(shift);
                return xg::sum(y * (tensor_of<T>(seed_) + y / 8));
            };
        };
        const auto gradient = [&](double by) {
            return values_of(
                std::get<1>(xg::value_and_grad(loss_of(subject.in_double), vec(v) * by)));
        };
        const Values tangent = slope(reference(above).values, reference(below).values);
        const Values curvature = slope(gradient(step), gradient(-step));
        const auto product = [&](double by) {
            return values_of(xg::hvp(loss_of(subject.in_double), vec(v) * by, vec(v)));
        };
        const Values third = subject.order > 2 ? slope(product(step), product(-step)) : Values();
        const Values w = random_plain({std::ssize(v)}, {-1, 1}, random).values;
        const auto check = [&]<class T>(const Mixes<T>& mixes, double tolerance) {
            std::string faults;
            const auto expect = [&](const char* what, const auto& got, const Values& want) {
                // Each order cancels more of its terms.
                const double allowed = &want == &third ? 5 * tolerance : tolerance;
                const std::string fault = difference_at_scale(values_of(got), want, allowed);
                faults += fault.empty() ? "" : what + fault;
            };
            const auto origin = xg::zeros<T>({v.size()});
            const auto f = moved_by_vector<T>(mixes, inputs_, moving);
            const auto [y, jv] = xg::jvp(f, origin, vec<T>(v));
            expect("jvp: ", jv, tangent);
            faults += jv.shape() == y.shape() ? "" : "jvp: wrong shape";
            const xg::Var<T> x(origin);
            const xg::Var<T> loss = loss_of(mixes)(x);
            const auto [first] = xg::grad(xg::create_graph, loss, x);
            expect("create_graph: ", first, gradient(0));
            if (subject.order > 1) {
                const xg::Tensor<T> hv = xg::hvp(loss_of(mixes), origin, vec<T>(v));
                const xg::Tensor<T> hw = xg::hvp(loss_of(mixes), origin, vec<T>(w));
                expect("hvp: ", hv, curvature);
                const xg::Tensor<T> terms = hv * vec<T>(w);
                const double size = 1 + xg::sum(xg::abs(terms)).item();
                faults += std::abs(xg::sum(terms - hw * vec<T>(v)).item()) <= tolerance * size
                              ? ""
                              : "not symmetric";
            }
            if (subject.order > 2) {
                expect("recorded jvp: ", xg::jvp(xg::create_graph, f(x), x, vec<T>(v)), tangent);
                const xg::Var<T> forward = xg::jvp(xg::create_graph, first, x, vec<T>(v));
                const auto [reverse] = xg::vjp(xg::create_graph, first, vec<T>(v), x);
                expect("second, forward: ", forward, curvature);
                expect("second, reverse: ", reverse, curvature);
                expect("third, by a plain sweep: ", std::get<0>(xg::vjp(forward, vec<T>(v), x)),
                       third);
                expect("third, forward: ", xg::jvp(xg::create_graph, reverse, x, vec<T>(v)), third);
            }
            return faults;
        };
        const std::string fault = check(subject.in_double, 1e-7) + check(subject.in_float, 2e-5);
        return fault.empty() ? fault : fault + " (moving " + std::to_string(moving) + ")";
    }

private:
    template <class T>
    std::string run(const typename Mixes<T>::value_type& op, std::size_t leaves,
                    int first_how) const {
        const auto how = [&](std::size_t i) {
            return static_cast<Arrangement>(first_how == 0 ? 0 : 1 + (first_how + i) % 3);
        };
        std::vector<Embedded> embedded;
        std::vector<xg::Var<T>> bases;
        for (std::size_t i = 0; i < inputs_.size(); ++i) {
            const xg::Tensor<T> base = tensor_of<T>(embedded.emplace_back(inputs_[i], how(i)).base);
            bases.push_back((leaves >> i & 1) != 0 ? xg::Var<T>(base) : xg::constant(base));
        }
        // The second round must add to the gradients of the first.
        for (int round = 1; round <= 2; ++round) {
            std::vector<xg::Var<T>> operands;
            operands.reserve(inputs_.size());
            for (std::size_t i = 0; i < inputs_.size(); ++i) {
                operands.push_back(view_of(bases[i], inputs_[i], how(i)));
            }
            const xg::Var<T> y = op(operands);
            if (y.shape() != xg::Shape(output_.shape) || y.requires_grad() != (leaves != 0)) {
                return "wrong shape, " + to_string(y.shape()) + ", or wrong requires_grad";
            }
            const double tolerance = sizeof(T) == 4 ? 1e-5 : 1e-12;
            if (const auto fault = difference(values_of(y), output_.values, tolerance, 1);
                !fault.empty()) {
                return "value: " + fault;
            }
            if (leaves == 0) {
                break;
            }
            xg::backward(y, tensor_of<T>(seed_));
            for (std::size_t i = 0; i < inputs_.size(); ++i) {
                if (bases[i].is_leaf()) {
                    const auto fault =
                        gradient_fault(values_of(bases[i].grad()), embedded[i].places, probes_[i],
                                       round, sizeof(T) == 4 ? 2e-5 : 1e-7);
                    if (!fault.empty()) {
                        return "gradient of operand " + std::to_string(i) + ": " + fault;
                    }
                }
            }
        }
        return "";
    }

    static std::string gradient_fault(Values gradient, const std::vector<std::size_t>& places,
                                      const std::vector<Probe>& probes, int rounds,
                                      double tolerance) {
        for (const Probe& probe : probes) {
            double slope = 0;
            double scale = 1;
            for (std::size_t i = 0; i < places.size(); ++i) {
                slope += gradient[places[i]] * probe.direction[i] / rounds;
                scale += std::abs(gradient[places[i]] * probe.direction[i] / rounds);
            }
            if (auto fault = difference({slope}, {probe.slope}, tolerance, scale); !fault.empty()) {
                return fault;
            }
            if (!std::isfinite(scale)) {
                return "not finite";
            }
        }
        for (const std::size_t place : places) {
            gradient[place] = 0;
        }
        return difference(gradient, Values(gradient.size()), 0);  // nothing outside the view
    }

    Inputs inputs_;
    Plain output_;
    Plain seed_;
    std::vector<std::vector<Probe>> probes_;
};

}  // namespace

std::string find_fault(const Subject& subject, const Reference& reference, const Case& shapes,
                       const std::vector<Domain>& domains) {
    const Trial trial(reference, shapes, domains);
    std::string fault = trial.find_fault<double>(subject.in_double, subject.can_be_saved) +
                        trial.find_fault<float>(subject.in_float, subject.can_be_saved);
    for (std::size_t moving = 1; moving < subject.in_double.size() && fault.empty(); ++moving) {
        if (std::has_single_bit(moving) || moving + 1 == subject.in_double.size()) {
            const auto first = static_cast<std::size_t>(std::countr_zero(moving));
            fault =
                trial.find_higher_fault(subject, reference, moving,
                                        (first < domains.size() ? domains[first] : Domain{}).step);
        }
    }
    return fault;
}

void expect_subject(const Subject& subject, const Reference& reference, const Cases& cases,
                    const std::vector<Domain>& domains) {
    REQUIRE_FALSE(cases.empty());
    for (const Case& shapes : cases) {
        CAPTURE(shapes);
        CHECK(find_fault(subject, reference, shapes, domains) == "");
    }
}

Dims edge_lengths() {
    return {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 511, 512, 513, 1023, 1024, 1025, 1536, 1541};
}

Cases elementwise_cases(std::size_t operands) {
    Cases cases{Case(operands, Dims{}), Case(operands, {0, 3}), Case(operands, {3, 5, 7})};
    for (const std::int64_t length : edge_lengths()) {
        cases.emplace_back(operands, Dims{length});
    }
    for (std::size_t small = 0; operands > 1 && small < operands; ++small) {
        for (const Dims& shape : {Dims{}, Dims{3}, Dims{701, 1}}) {
            cases.emplace_back(operands, Dims{701, 3})[small] = shape;
        }
        cases.emplace_back(operands, Dims{2, 1, 19})[small] = {5, 1};
    }
    return cases;
}

}  // namespace test
