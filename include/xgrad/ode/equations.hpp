// A user's equations f(t, y, p), as functions on plain doubles, so that the solvers are no
// templates.
//
// A number with derivatives is `width` doubles in a row: its value, then 8 tangents, and for second
// derivatives those 9 again as they move along one more direction.
#pragma once

#include <xgrad/graph/apply.hpp>
#include <xgrad/scalar/dual.hpp>
#include <xgrad/scalar/real.hpp>

#include <functional>
#include <ranges>

namespace xg::detail::equations { inline namespace XGRAD_ISA {

using Vector = PoolVector<double>;

inline constexpr Index lanes = 8;
inline constexpr Index first_order = 1 + lanes;
inline constexpr Index second_order = 2 * first_order;

using Field = std::function<void(double t, const double* y, double* f)>;

/// Writes λᵀ·∂f/∂y and then λᵀ·∂f/∂p.
using Pullback = std::function<void(double t, const double* y, const double* lambda, double* sums)>;

class Equations {
public:
    virtual ~Equations() = default;

    /// For n unknowns and these parameters, all of which are numbers of this width.
    virtual Field field(Index width, Index n, std::span<const double> p) const = 0;

    /// It belongs to the calling thread.
    virtual Pullback pullback(Index n, std::span<const double> p) const = 0;
};

/// The unknowns and then the parameters, as numbers whose derivatives start as zeros.
class Inputs {
public:
    Inputs(const Vector& values, Index n, Index width)
        : n_(n), width_(width), numbers_(values.size() * width) {
        for (Index i = 0; i < std::ssize(values); ++i) {
            (*this)(i, 0) = values[i];
        }
    }

    double& operator()(Index input, Index part) { return numbers_[input * width_ + part]; }

    Index n() const { return n_; }
    Index width() const { return width_; }

    /// How many parts of a number may come to be other than 0.
    Index parts_used() const {
        Index used = width_ == first_order ? 1 : width_;
        for (Index at = 0; at < std::ssize(numbers_); ++at) {
            used = numbers_[at] != 0 ? std::max(used, at % width_ + 1) : used;
        }
        return used;
    }

    const double* unknowns() const { return numbers_.data(); }
    std::span<const double> parameters() const { return std::span(numbers_).subspan(n_ * width_); }

    Field field_of(const Equations& f) const { return f.field(width_, n_, parameters()); }

private:
    Index n_;
    Index width_;
    Vector numbers_;
};

/// ∂f/∂y at a point, in column-major order.
class Jacobian {
public:
    Jacobian(const Equations& f, const Vector& values, Index n)
        : inputs_(values, n, first_order), field_(inputs_.field_of(f)), results_(n * first_order) {}

    void operator()(double t, const double* y, double* columns) {
        const Index n = inputs_.n();
        for (Index first = 0; first < n; first += lanes) {
            for (Index i = 0; i < n; ++i) {
                for (Index part = 0; part < first_order; ++part) {
                    inputs_(i, part) = part == 0 ? y[i] : i == first + part - 1 ? 1 : 0;
                }
            }
            field_(t, inputs_.unknowns(), results_.data());
            for (Index j = first; j < std::min(n, first + lanes); ++j) {
                for (Index i = 0; i < n; ++i) {
                    columns[j * n + i] = results_[i * first_order + 1 + j - first];
                }
            }
        }
    }

private:
    Inputs inputs_;
    Field field_;
    Vector results_;
};

/// Both of these return where they have got to.
template <class N>
const double* read(const double* from, N& x) {
    if constexpr (IsDual<N>) {
        from = read(from, x.value);
#pragma GCC unroll 8
        for (auto& tangent : x.tangent) {
            from = read(from, tangent);
        }
        return from;
    } else {
        x = *from;
        return from + 1;
    }
}

template <class N>
double* write(const N& x, double* to) {
    if constexpr (IsDual<N>) {
        to = write(x.value, to);
#pragma GCC unroll 8
        for (const auto& tangent : x.tangent) {
            to = write(tangent, to);
        }
        return to;
    } else {
        *to = x;
        return to + 1;
    }
}

/// The code runs on doubles even for arrays of floats, whose rounding would be all that the error
/// control saw. Without `derivatives`, only those by the unknowns are compiled.
template <class Body, bool derivatives>
class EquationsOf final : public Equations {
public:
    explicit EquationsOf(Body code) : code_(std::move(code)) {}

    Field field(Index width, Index n, std::span<const double> p) const override {
        if constexpr (derivatives) {
            if (width == second_order) {
                return field_on<Dual<Dual<double, lanes>>>(n, p, width);
            }
        }
        return width == 1 ? field_on<Dual<double, 0>>(n, p, width)
                          : field_on<Dual<double, lanes>>(n, p, width);
    }

    Pullback pullback([[maybe_unused]] Index n,
                      [[maybe_unused]] std::span<const double> p) const override {
        if constexpr (derivatives) {
            return [taped = make_pooled<Taped>(code_, n, p)](auto... x) { (*taped)(x...); };
        } else {
            return {};
        }
    }

private:
    template <class N>
    Field field_on(Index n, std::span<const double> p, Index width) const {
        PoolVector<N> parameters(p.size() / width);
        const double* next = p.data();
        for (N& x : parameters) {
            next = read(next, x);
        }
        return [this, parameters = std::move(parameters), in = PoolVector<N>(n),
                out = PoolVector<N>(n)](double t, const double* y, double* f) mutable {
            for (std::size_t i = 0; i < in.size(); ++i) {
                y = read(y, in[i]);
                out[i] = N();
            }
            code_(t, std::span<const N>(in), std::span<const N>(parameters), std::span<N>(out));
            for (const N& x : out) {
                f = write(x, f);
            }
        };
    }

    /// The parameters stay on its tape, and all after them is recorded anew for each call.
    class Taped {
        using R = Real<double>;
        using Rule = ScalarRule<R>;

    public:
        Taped(Body& code, Index n, std::span<const double> p) : code_(code), in_(n), out_(n) {
            for (const double x : p) {
                parameters_.push_back(Rule::input(tape_, x));
            }
        }

        void operator()(double t, const double* y, const double* lambda, double* sums) {
            const std::size_t m = parameters_.size();
            tape_.state().rewind(1 + m);
            for (std::size_t i = 0; i < in_.size(); ++i) {
                in_[i] = Rule::input(tape_, y[i]);
                out_[i] = 0;
            }
            code_(t, std::span<const R>(in_), std::span<const R>(parameters_), std::span<R>(out_));
            const std::size_t first = 1 + m + in_.size();
            std::size_t count = first;
            for (const R& x : out_) {
                count = std::max(count, Rule::entry_on(tape_, "the equations", x) + 1);
            }
            const Buffer<double> memory(static_cast<Index>(count));
            tape_.backward(memory.data(), first, count, [&](double* adjoints) {
                for (std::size_t i = 0; i < out_.size(); ++i) {
                    Rule::seed(adjoints, out_[i], lambda[i]);
                }
            });
            std::copy_n(memory.data() + 1, m, std::copy_n(memory.data() + 1 + m, in_.size(), sums));
        }

    private:
        Body& code_;
        Entries<double> tape_;
        PoolVector<R> parameters_;
        PoolVector<R> in_;
        PoolVector<R> out_;
    };

    mutable Body code_;
};

/// The base of the ops whose inputs are the unknowns' start and the parameters.
template <class T>
class SolvingOp : public BuiltInOp<T, Cpu> {
public:
    explicit SolvingOp(std::shared_ptr<const Equations> f) : f_(std::move(f)) {}

    bool holds_code() const final { return true; }
    bool keeps_input(std::size_t /*i*/) const final { return true; }
    bool keeps_output(std::size_t /*k*/) const final { return true; }

protected:
    const Equations& f() const { return *f_; }

    static Vector joined(ArrayView<const T> unknowns, ArrayView<const T> parameters) {
        Vector values(unknowns.size() + parameters.size());
        std::copy_n(parameters.data(), parameters.size(),
                    std::copy_n(unknowns.data(), unknowns.size(), values.begin()));
        return values;
    }

    void require_start(const Vector& values, Index n, const char* start) const {
        for (Index i = 0; i < std::ssize(values); ++i) {
            if (!std::isfinite(values[i])) {
                fail<NumericError>({this->name(), ": element ", i < n ? i : i - n, " of ",
                                    i < n ? start : "params", " is ", values[i]});
            }
        }
    }

    /// The code runs again in backward, and must then find what it captures as it was.
    [[noreturn]] void refuse_changed() const {
        fail<GraphError>({this->name(),
                          ": the equations give other values in backward than they did "
                          "in forward; what they capture must not change in between"});
    }

private:
    std::shared_ptr<const Equations> f_;
};

template <class A>
concept Given = ArrayLike<A> || Floating<std::ranges::range_value_t<A>>;

/// An array as it is, and a container as a Tensor.
template <Given A>
decltype(auto) as_array(const A& x) {
    if constexpr (ArrayLike<A>) {
        return x;
    } else {
        return tensor(std::vector(std::begin(x), std::end(x)));
    }
}

template <class A>
using ElementOf = typename Common<decltype(as_array(std::declval<A>()))>::T;

/// Applies the op `Kind` to an array of unknowns and one of parameters.
template <template <class> class Kind, class Body, class Y, class P, class... Settings>
auto solve_with(Body code, const Y& unknowns, const P& parameters, Settings... settings) {
    using C = Common<Y, P>;
    using T = typename C::T;
    static_assert(Floating<T> && IsCpu<typename C::Device>,
                  "odeint and root take arrays of float or double on the CPU");
    return xg::apply(
        make_pooled<Kind<T>>(make_pooled<EquationsOf<Body, C::holds_var>>(std::move(code)),
                             std::move(settings)...),
        unknowns, parameters);
}

}}  // namespace xg::detail::equations::XGRAD_ISA
