// vmap: scalar code for each row of a table, on SIMD lanes and threads.
//
// Forward runs it on plain packs, and notes each row's path. Backward runs it again on Reals of
// packs, and sweeps each pack's tape before it records the next.
#pragma once

#include <xgrad/lifted/apply_scalar.hpp>
#include <xgrad/lifted/row_packs.hpp>
#include <xgrad/scalar/real.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Its inputs are the items and the shared numbers. Without `derivatives`, those are not compiled.
template <class T, class Body, bool derivatives>
class RowCode final : public BuiltInOp<T, Cpu> {
    using P = Pack<T>;
    using Moving = Dual<P>;

public:
    /// `row` is the shape of one row's result.
    RowCode(Body code, const Shape& row) : code_(std::move(code)), row_(row) {}

    std::string name() const override { return "vmap"; }
    bool keeps_input(std::size_t /*i*/) const override { return true; }
    bool keeps_output(std::size_t /*k*/) const override { return true; }

    Shape output_shape(std::span<const Shape> inputs, std::size_t /*output*/) const override {
        if (inputs[0].empty() || inputs[0].rank() > 2 || inputs[1].rank() > 1) {
            fail<ShapeError>({"vmap: items must be [n, k] or [n], and shared [m], got ", inputs[0],
                              " and ", inputs[1]});
        }
        return splice(row_, 0, 0, {inputs[0][0]});
    }

    void forward(const Forward<T>& c) const override {
        const Tables in(c, row_);
        T* const y = c.output().data();
        T* const paths = c.needs(0) || c.needs(1) ? c.save({in.rows}).data() : nullptr;
        RowShares<T>{in.rows}.run([&](Index /*share*/, Index first, Index last) {
            Numbers<Lanes<T>> numbers(in);
            for_each_pack<T>(first, last, nullptr, [&](const RowPack<T>& pack) {
                evaluate(in, pack, numbers);
                for (Index k = 0; k < in.outputs; ++k) {
                    pack.for_each_finished(numbers.out[k].value, [&](Index row, T value) {
                        y[row * in.outputs + k] = value;
                    });
                }
                if (paths != nullptr) {
                    pack.for_each_finished(pack.path(),
                                           [&](Index row, T path) { paths[row] = path; });
                }
            });
        });
    }

    void backward(const Backward<T>& c) const override {
        if constexpr (derivatives) {
            add_gradients<P>(c, Tables(c, row_));
        }
    }

    void curvature(const Curvature<T>& c) const override {
        if constexpr (derivatives) {
            add_gradients<Moving>(c, Tables(c, row_).moving(c));
        }
    }

    void jvp(const Jvp<T>& c) const override {
        if constexpr (derivatives) {
            const Tables in = Tables(c, row_).moving(c);
            require_repeatable(in, c.output().data());
            T* const y = c.output_tangent().data();
            RowShares<T>{in.rows}.run(
                [&, paths = c.saved(0).data()](Index /*share*/, Index first, Index last) {
                    Numbers<Real<Moving>> numbers(
                        in);  // constants, so the code is compiled no further time
                    for_each_pack(first, last, paths, [&](const RowPack<T>& pack) {
                        run(numbers, [&](Index j) { return in.template item<Moving>(pack, j); });
                        for (Index k = 0; k < in.outputs; ++k) {
                            pack.for_each_finished(
                                ScalarRule<Real<Moving>>::value(numbers.out[k]).tangent[0],
                                [&](Index row, T value) { y[row * in.outputs + k] = value; });
                        }
                    });
                });
        }
    }

private:
    /// The inputs, as packs or as packs with tangents.
    struct Tables {
        const T* items;
        const T* shared;
        Index rows;
        Index columns;
        Index shared_count;
        Index outputs;
        const T* item_tangents = nullptr;
        const T* shared_tangents = nullptr;

        Tables(const OpContext<T>& c, const Shape& row)
            : items(c.input(0).data()),
              shared(c.input(1).data()),
              rows(c.input_shape(0)[0]),
              columns(c.input_shape(0).rank() > 1 ? c.input_shape(0)[1] : 1),
              shared_count(std::ssize(c.input(1))),
              outputs(row.elements()) {}

        Tables moving(const auto& c) {
            item_tangents = c.input_tangent(0).data();
            shared_tangents = c.input_tangent(1).data();
            return *this;
        }

        template <class V>
        V item(const RowPack<T>& pack, Index j) const {
            if constexpr (IsDual<V>) {
                return {item<P>(pack, j), {pack.gather(item_tangents, columns, j)}};
            } else {
                return pack.gather(items, columns, j);
            }
        }

        template <class V>
        V common(Index j) const {
            if constexpr (IsDual<V>) {
                return {shared[j], {shared_tangents[j]}};
            } else {
                return shared[j];
            }
        }
    };

    /// What one thread gives the code. The shared numbers start as constants.
    template <class N>
    struct Numbers {
        PoolVector<N> item;
        PoolVector<N> shared;
        PoolVector<N> out;

        explicit Numbers(const Tables& in)
            : item(in.columns), shared(in.shared_count), out(in.outputs) {
            for (Index j = 0; j < in.shared_count; ++j) {
                shared[j] = in.template common<typename ScalarRule<N>::Value>(j);
            }
        }
    };

    template <class N, class Item>
    void run(Numbers<N>& numbers, Item item) const {
        for (Index j = 0; j < std::ssize(numbers.item); ++j) {
            numbers.item[j] = item(j);
        }
        std::fill(numbers.out.begin(), numbers.out.end(), N());
        code_(std::span<const N>(numbers.item), std::span<const N>(numbers.shared),
              std::span<N>(numbers.out));
    }

    /// Compiled once, so that it gives the same bits each time.
    [[gnu::noinline]] void evaluate(const Tables& in, const RowPack<T>& pack,
                                    Numbers<Lanes<T>>& numbers) const {
        run(numbers, [&](Index j) { return in.template item<P>(pack, j); });
    }

    /// The graph does not hold what the code captures, so only its results can show a change.
    void require_repeatable(const Tables& in, const T* y) const {
        Numbers<Lanes<T>> numbers(in);
        for_each_pack<T>(0, std::min(in.rows, P::width), nullptr, [&](const RowPack<T>& pack) {
            evaluate(in, pack, numbers);
            for (Index k = 0; k < in.outputs; ++k) {
                pack.for_each_finished(numbers.out[k].value, [&](Index row, T value) {
                    if (const T old = y[row * in.outputs + k]; value != old && !std::isnan(old)) {
                        fail<GraphError>(
                            {"vmap: the code did not repeat itself in backward; something it "
                             "captures was changed or has died, or it draws random numbers"});
                    }
                });
            }
        });
    }

    /// On packs this adds the gradients, and on packs with tangents their tangents.
    template <class V>
    void add_gradients(const Backward<T>& c, const Tables& in) const {
        require_repeatable(in, c.output().data());
        const RowShares<T> shares{in.rows};
        PoolVector<double> sums(c.needs(1) ? shares.count * in.shared_count : 0);
        const Gradients gradients{c.output_grad().data(), c.saved(0).data(),
                                  c.needs(0) ? c.input_grad(0).data() : nullptr};
        shares.run([&](Index share, Index first, Index last) {
            sweep_rows<V>(in, gradients, first, last,
                          std::span(sums).subspan(share * sums.size() / shares.count,
                                                  sums.size() / shares.count));
        });
        T* const of_shared = sums.empty() ? nullptr : c.input_grad(1).data();
        for (Index j = 0; j < in.shared_count && of_shared != nullptr; ++j) {
            for (Index share = 1; share < shares.count; ++share) {
                sums[j] += sums[share * in.shared_count + j];
            }
            of_shared[j] += static_cast<T>(sums[j]);
        }
    }

    struct Gradients {
        const T* of_outputs;
        const T* paths;
        T* of_items;  // null if they need none
    };

    static P wanted_part(P adjoint) { return adjoint; }
    static P wanted_part(const Moving& adjoint) { return adjoint.tangent[0]; }

    /// The shared numbers stay on the tape, so a pack costs nothing for those that it does not use.
    /// Dropped lanes may hold NaNs, which the zero rule keeps out of their adjoints.
    template <class V>
    void sweep_rows(const Tables& in, const Gradients& gradients, Index first, Index last,
                    std::span<double> of_shared) const {
        using Rule = ScalarRule<Real<V>>;
        const Entries<V> tape;
        Numbers<Real<V>> numbers(in);
        for (std::size_t j = 0; j < of_shared.size(); ++j) {
            numbers.shared[j] = Rule::input(tape, Rule::value(numbers.shared[j]));
        }
        const std::size_t kept = 1 + of_shared.size();
        const std::size_t inputs = kept + (gradients.of_items != nullptr ? in.columns : 0);
        PoolVector<V> adjoints(kept);
        const auto set_aside = [&] {
            for (std::size_t j = 0; j < of_shared.size(); ++j) {
                const P lanes = wanted_part(std::exchange(adjoints[1 + j], V(0)));
                for (const T lane : std::bit_cast<std::array<T, P::width>>(lanes)) {
                    of_shared[j] += lane;
                }
            }
        };
        Index packs = 0;
        for_each_pack(first, last, gradients.paths, [&](const RowPack<T>& pack) {
            tape.state().rewind(kept);
            run(numbers, [&](Index j) {
                const V value = in.template item<V>(pack, j);
                return gradients.of_items != nullptr ? Rule::input(tape, value) : value;
            });
            std::size_t count = inputs;
            for (const Real<V>& y : numbers.out) {
                count = std::max(count, Rule::entry_on(tape, "vmap", y) + 1);
            }
            adjoints.resize(std::max(count, adjoints.size()));
            for (Index k = 0; k < in.outputs; ++k) {
                Rule::seed(adjoints.data(), numbers.out[k],
                           pack.of_finished(pack.gather(gradients.of_outputs, in.outputs, k)));
            }
            tape.template sweep_back<true, true>(adjoints.data(), inputs, count);
            for (std::size_t j = 0; j < inputs - kept; ++j) {
                pack.for_each_finished(
                    wanted_part(std::exchange(adjoints[kept + j], V(0))),
                    [&](Index row, T value) { gradients.of_items[row * in.columns + j] += value; });
            }
            if (sizeof(T) == 4 && ++packs % 256 == 0) {  // a long sum of floats would drift
                set_aside();
            }
        });
        set_aside();
    }

    Body code_;
    Shape row_;
};

template <class Body, class A, class B>
auto map_rows(Body code, A&& items, B&& shared, const Shape& row) {
    using Rows = RowCode<typename Common<A, B>::T, Body, HoldsVar<A> || HoldsVar<B>>;
    return xg::apply(make_pooled<Rows>(std::move(code), row),
                     scalar_code_input("vmap", std::forward<A>(items)), std::forward<B>(shared));
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// `[n, outputs]`, from `code(item, shared, out)` for each row of `items`. It gets spans of one
/// number type: the row, all of `shared`, and outputs that start at 0. It may run several times for
/// a row, on several threads, and again in backward. So it must have no other effects, and what it
/// captures by reference must live until then. It cannot be traced.
template <class Body, detail::ArrayLike A, detail::ArrayLike B>
auto vmap(Body code, A&& items, B&& shared, detail::Integer outputs) {
    return detail::map_rows(std::move(code), std::forward<A>(items), std::forward<B>(shared),
                            {outputs});
}

/// `[n]`, from `code(item, shared)`, which returns a number.
template <class Body, detail::ArrayLike A, detail::ArrayLike B>
auto vmap(Body code, A&& items, B&& shared) {
    return detail::map_rows(
        [body = std::move(code)](auto item, auto common, auto out) { out[0] = body(item, common); },
        std::forward<A>(items), std::forward<B>(shared), {});
}

}}  // namespace xg::XGRAD_ISA
