// Tangents and curvature of statements and their reductions.
#pragma once

#include <xgrad/fit/rule.hpp>
#include <xgrad/fit/tangent_tape.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// A statement's node, as both rules see it.
template <class T>
class StatementParts {
public:
    explicit StatementParts(StatementNode<T, Cpu>& statement)
        : node(statement),
          reduction(statement.type().family == Node::Type::reduction
                        ? static_cast<ReductionNode<T, Cpu>*>(&statement)
                        : nullptr),
          loop(reduction != nullptr ? reduction->loop() : node.shape),
          kept(reduction != nullptr ? reduction->reduce().kept(loop) : dense_layout(loop)),
          sources_(node.inputs) {}

    StatementNode<T, Cpu>& node;
    ReductionNode<T, Cpu>* reduction;  // or null
    Shape loop;
    Layout kept;  // of the result, with the rank of the loop

    bool is_weighted() const {
        return reduction != nullptr && (reducer().averages || reducer().pull != nullptr);
    }
    const Reducer<T>& reducer() const { return *reduction->reduce().reducer; }

    /// The elements that are reduced.
    Tensor<T> body() const {
        ArrayRef values = allocate<T, Cpu>("jvp", loop);
        Backend<Cpu>::run(Pass<T>{&node.kernels().packs, &loop, values->size(), sources_.all(),
                                  target_of<T>(*values)});
        return Access::make<Tensor<T>>(std::move(values));
    }

    /// The result's derivative by each of those.
    Tensor<T> weights() const {
        if (!is_weighted()) {
            return Tensor<T>(1.0);
        }
        if (reducer().averages) {
            return Tensor<T>(static_cast<double>(kept.size) / static_cast<double>(size_of(loop)));
        }
        const T one = 1;
        const Tensor<T> values = body();
        Tensor<T> result = zeros<T>(loop);
        const std::array operands{source_of<T>(Access::array(values))};
        const std::array targets{target_of<T>(Access::array(result))};
        reducer().pull({&kernels_of<T, Operand<Kind::variable>>.packs,
                        &loop,
                        size_of(loop),
                        operands,
                        {},
                        nullptr,
                        {&one, &scalar_layout},
                        targets},
                       {reduction->result->template data<const T>(), &kept});
        return result;
    }

    static std::uint32_t moving(InputTangents inputs) {
        std::uint32_t bits = 0;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            bits |= inputs[i].empty() ? 0 : 1U << i;
        }
        return bits;
    }

    /// The operands, then their tangents in `count` directions from `first` on.
    PoolVector<Source<T>> operands(InputTangents inputs, std::size_t first,
                                   std::size_t count) const {
        PoolVector<Source<T>> all(sources_.all().begin(), sources_.all().end());
        for (std::size_t k = first; k < first + count; ++k) {
            for (const auto& tangents : inputs) {
                if (!tangents.empty()) {
                    all.push_back(source_of<T>(*tangents[k]));
                }
            }
        }
        return all;
    }

    /// Adds the body's tangents, times `weight`, into `results` of a `layout`. The values are
    /// computed once for as many directions as fit in a pass.
    void add_tangents(InputTangents inputs, const Tensor<T>& weight, const Layout& layout,
                      std::span<const ArrayRef> results) const {
        const Outline<T> outline(node.kernels().program);
        const TangentLoops<T> tangent_loops{outline, inputs.size(), moving(inputs)};
        const std::size_t most = (max_pass_operands - 1 - inputs.size()) /
                                 std::max(1, std::popcount(tangent_loops.moving));
        for (std::size_t first = 0; first < results.size() && tangent_loops.moving != 0;
             first += most) {
            const std::size_t count = std::min(most, results.size() - first);
            const PoolVector<Source<T>> all = operands(inputs, first, count);
            PoolVector<Target<T>> targets(all.size());
            for (std::size_t k = 0; k < count; ++k) {
                targets[k] = {results[first + k]->template data<T>(), &layout, false};
            }
            const Loops<T> loops = tangent_loops.for_tangents(count);
            Backend<Cpu>::run(Pass<T>{&loops,
                                      &loop,
                                      size_of(loop),
                                      all,
                                      {},
                                      nullptr,
                                      source_of<T>(Access::array(weight)),
                                      targets});
        }
    }

private:
    Sources<T> sources_;
};

template <class T>
class StatementTangents final : public TangentRule {
public:
    explicit StatementTangents(StatementNode<T, Cpu>& node)
        : parts_(node), weights_(parts_.weights()) {}

    void push(InputTangents inputs, std::span<ArrayRef> tangents) override {
        for (ArrayRef& tangent : tangents) {
            tangent = filled<T, Cpu>("jvp", parts_.node.shape, 0);
        }
        parts_.add_tangents(inputs, weights_, parts_.kept, tangents);
    }

private:
    StatementParts<T> parts_;
    Tensor<T> weights_;
};

template <class T>
class StatementCurvature final : public CurvatureRule {
public:
    explicit StatementCurvature(StatementNode<T, Cpu>& node)
        : parts_(node),
          outline_(node.kernels().program),
          multiplies_(parts_.reduction != nullptr &&
                      parts_.reducer().fold->identity == Multiplying::identity) {}

    bool reads_input(std::size_t i) const override {
        return multiplies_ || (outline_.bent >> i & 1) != 0;
    }
    bool reads_own() const override { return false; }

    void bend(Sweep& sweep, Array& gradient, InputTangents inputs,
              const ArrayRef& /*own*/) override {
        const auto adjoint = Access::make<Tensor<T>>(make_view<T>(gradient, parts_.kept));
        const auto pass = [&](const Tensor<T>& weighted, auto run) {
            parts_.node.backward_pass(sweep, parts_.loop, source_of<T>(Access::array(weighted)),
                                      run);
            sweep.settle<T, Cpu>(gradient);
        };
        if ((outline_.bent & parts_.moving(inputs)) != 0) {
            pass(parts_.is_weighted() ? times(adjoint, parts_.weights()) : adjoint,
                 [&](const Pass<T>& plain) { bend_body(plain, inputs); });
        }
        if (multiplies_) {
            pass(times(adjoint, product_weight_tangents(inputs)), Backend<Cpu>::run<T>);
        }
    }

private:
    static Tensor<T> times(const Tensor<T>& a, const Tensor<T>& b) {
        return xg::where(a && b, a * b, 0);
    }

    void bend_body(Pass<T> pass, InputTangents inputs) const {
        const PoolVector<Source<T>> operands = parts_.operands(inputs, 0, 1);
        PoolVector<Target<T>> targets(pass.gradients.begin(), pass.gradients.end());
        std::uint64_t needed = 0;
        for (std::size_t i = 0; i < targets.size(); ++i) {
            needed |= targets[i].data != nullptr ? std::uint64_t{1} << i : 0;
        }
        targets.resize(operands.size());
        const TangentLoops<T> tangent_loops{outline_, inputs.size(), parts_.moving(inputs)};
        const Loops<T> loops = tangent_loops.for_bending(needed);
        pass.loops = &loops;
        pass.operands = operands;
        pass.gradients = targets;
        Backend<Cpu>::run(pass);
    }

    /// For each factor, the tangent of the product of the others, which is right where some are 0.
    Tensor<T> product_weight_tangents(InputTangents inputs) const {
        const Tensor<T> factors = parts_.body();
        const ArrayRef moves = filled<T, Cpu>("hvp", parts_.loop, 0);
        parts_.add_tangents(inputs, Tensor<T>(1.0), moves->layout, {&moves, 1});
        struct Group {
            T zeros = 0;
            T product = 1;   // of the other factors
            T relative = 0;  // the sum of their tangents over their values
            T of_zeros = 0;  // the sum of the zeros' tangents

            Group with(T factor, T tangent, int count) const {
                return factor == 0
                           ? Group{zeros + count, product, relative, of_zeros + count * tangent}
                           : Group{zeros, count > 0 ? product * factor : product / factor,
                                   relative + count * tangent / factor, of_zeros};
            }
        };
        PoolVector<Group> groups(static_cast<std::size_t>(parts_.kept.size));
        const Indices owners = generate<Index, Cpu>("hvp", parts_.kept.shape, std::identity{});
        const ArrayRef owner =
            clone<Index, Cpu>(Access::array(xg::broadcast_to(owners, parts_.loop)));
        const auto group_of = [&](Index i) -> Group& { return groups[owner->data<Index>()[i]]; };
        const T* factor = Access::array(factors).template data<const T>();
        for (Index i = 0; i < moves->size(); ++i) {
            group_of(i) = group_of(i).with(factor[i], moves->data<T>()[i], 1);
        }
        return generate<T, Cpu>("hvp", parts_.loop, [&](Index i) {
            const Group others = group_of(i).with(factor[i], moves->data<T>()[i], -1);
            return others.zeros > 1
                       ? 0
                       : others.product * (others.zeros == 0 ? others.relative : others.of_zeros);
        });
    }

    StatementParts<T> parts_;
    BentOutline<T> outline_;
    bool multiplies_;
};

}  // namespace xg::detail::inline XGRAD_ISA
