// Vjp: what an op's rule on Vars reads and writes.
#pragma once

#include <xgrad/graph/op.hpp>
#include <xgrad/graph/operand_traits.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// One use of a rule. A value that the op did not keep is null.
struct VjpCall {
    std::string op;
    std::span<const Shape> shapes;
    PoolVector<Handle> inputs{};
    PoolVector<Handle> outputs{};
    PoolVector<Handle> output_grads{};
    PoolVector<bool> needed{};
    std::span<const ArrayRef> saved{};  // under `create_graph`; they carry no derivative

    // What the rule gives: terms of the inputs' gradients, or else its outputs computed again from
    // other ops, which the caller differentiates.
    PoolVector<std::pair<std::size_t, Handle>> terms{};
    PoolVector<Handle> composed{};

    void require(std::size_t i, std::size_t count, const char* what) const {
        if (i >= count) {
            fail<IndexError>({op, ": there is no ", what, " ", i, ", only ", count});
        }
    }

    [[gnu::noinline]] const Handle& at(const PoolVector<Handle>& items, std::size_t i,
                                       const char* what, bool indices = false) const {
        require(i, items.size(), what);
        if (!items[i].value) {
            fail<GraphError>({op, ": ", what, " ", i, " was not kept for backward"});
        }
        if (indices != (items[i].value->dtype == Dtype::int64)) {
            fail<GraphError>(
                {op, ": ", what, " ", i, indices ? " must be" : " must not be", " Indices"});
        }
        return items[i];
    }

    [[gnu::noinline]] void add(std::size_t i, Handle term) {
        require(i, shapes.size(), "input");
        if (term.value->shape() != shapes[i]) {
            require_shape(op, join({"the gradient of input ", i}), shapes[i], term.value->shape());
        }
        if (needed[i]) {
            terms.emplace_back(i, std::move(term));
        }
    }
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg {

/// What `Op::vjp` works with. A position that does not exist is an `IndexError`.
///
/// Plug-ins share this type with a host of another instruction set. So each function has a last
/// template parameter that names the caller's, and the linker does not merge them.
template <class T, class Device>
class Vjp {
public:
    Vjp(detail::BuiltIn /*key*/, void* call) : call_(call) {}

    template <class Call = detail::VjpCall>
    std::size_t input_count() const {
        return call<Call>().shapes.size();
    }

    template <class Call = detail::VjpCall>
    const Shape& input_shape(std::size_t i) const {
        call<Call>().require(i, input_count<Call>(), "input");
        return call<Call>().shapes[i];
    }

    /// Whether an input's gradient is wanted.
    template <class Call = detail::VjpCall>
    bool needs(std::size_t i) const {
        input_shape<Call>(i);
        return call<Call>().needed[i];
    }

    /// `GraphError` if it is `Indices`, or was not kept.
    template <class Call = detail::VjpCall>
    Var<T, Device> input(std::size_t i) const {
        return detail::wrap<Var<T, Device>>(call<Call>().at(call<Call>().inputs, i, "input"));
    }

    template <class Call = detail::VjpCall>
    Tensor<std::int64_t, Device> indices(std::size_t i) const {
        const detail::Handle& held = call<Call>().at(call<Call>().inputs, i, "input", true);
        return detail::wrap<Tensor<std::int64_t, Device>>(
            {detail::on_device<std::int64_t, Device>(*held.value)});
    }

    /// `GraphError` if it was not kept.
    template <class Call = detail::VjpCall>
    Var<T, Device> output(std::size_t k = 0) const {
        return detail::wrap<Var<T, Device>>(call<Call>().at(call<Call>().outputs, k, "output"));
    }

    /// Zeros if the output was not used.
    template <class Call = detail::VjpCall>
    Var<T, Device> output_grad(std::size_t k = 0) const {
        return detail::wrap<Var<T, Device>>(
            call<Call>().at(call<Call>().output_grads, k, "output"));
    }

    /// Adds a Var, a Tensor or an expression to an input's gradient. `ShapeError` unless it has
    /// that input's shape.
    template <class A, class Call = detail::VjpCall>
    void add_to_grad(std::size_t i, A&& term) const {
        static_assert(detail::agreement_checked<T, Device, A>);
        call<Call>().add(i, detail::capture<T, Device>(std::forward<A>(term)));
    }

    /// For the library.
    template <class Call = detail::VjpCall>
    Call& call() const {
        return *static_cast<Call*>(call_);
    }

    /// For the library: set by an op that has no such rule.
    mutable bool declined = false;

private:
    void* call_;
};

}  // namespace xg
