// RecordedSweep: a backward sweep whose every step is an op, so that its results have a graph too.
//
// The plain Sweep adds into buffers. This one visits the same nodes in the same order, and each
// gives its inputs a term that it has computed with ops. Every higher derivative follows from that.
#pragma once

#include <xgrad/derivative/kernel_vjp.hpp>
#include <xgrad/derivative/statement_vjp.hpp>
#include <xgrad/graph/checkpoint.hpp>
#include <xgrad/ops/cast.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The rules are no virtual functions of nodes, so that only programs which need them compile them.
template <class Device>
class RecordedSweep : Plan {
public:
    /// The gradient of each of `targets`, or null where it is zero. The nodes of scopes before
    /// `scope` count as constants. With `RunMode::value_only`, only the dependence on the seed is
    /// sure to be recorded.
    [[gnu::noinline]] static PoolVector<Handle> run(std::string_view op, const Handle& root,
                                                    Handle seed, std::span<Node* const> targets,
                                                    std::uint64_t scope, RunMode mode) {
        PoolVector<Handle> results(targets.size());
        if (!root.node) {
            return results;
        }
        const Override<bool> recording(modes().recording, true);
        RecordedSweep sweep(op, *root.node, {Goal::Kind::targets, targets, scope}, mode);
        sweep.terms_[0].push_back({std::move(seed), nullptr});
        for (std::size_t left = sweep.order.size(); left-- > 0;) {
            sweep.visit(sweep.order[left]);
        }
        for (std::size_t i = 0; i < targets.size(); ++i) {
            const std::uint32_t entry = targets[i] != nullptr ? sweep.find(*targets[i]) : none;
            results[i] = entry != none ? sweep.total(entry) : Handle{};
        }
        return results;
    }

private:
    /// One term of a node's gradient: of all of it, or of the elements at a `place`.
    struct Addend {
        Handle value;
        const Layout* place;
    };

    RecordedSweep(std::string_view op, Node& root, const Goal& goal, RunMode mode)
        : Plan(op, root, goal), op_(op), mode_(mode), terms_(entries.size()) {}

    void give(std::size_t position, Handle term) {
        if (needs(position) && term.value) {
            give(locate(position), std::move(term));
        }
    }

    void give(const Place& place, Handle term) {
        terms_[place.entry].push_back({std::move(term), place.layout});
    }

    /// Replaces an entry's terms by their sum.
    Handle total(std::uint32_t entry) {
        PoolVector<Addend>& terms = terms_[entry];
        if (terms.size() > 1 || (!terms.empty() && terms[0].place != nullptr)) {
            const Shape& shape = entries[entry].node->shape;
            const auto sum = [&]<class T>(T /*type*/) { return add_up<T>(terms, shape); };
            terms = {{with_real(terms[0].value.value->dtype, sum), nullptr}};
        }
        return terms.empty() ? Handle{} : terms[0].value;
    }

    template <class T>
    static Handle add_up(PoolVector<Addend>& terms, const Shape& shape) {
        const Layout whole = dense_layout(shape);
        if (terms.size() == 1 && terms[0].place->dense && terms[0].place->size == whole.size) {
            return part_at<T, Device>(terms[0].value, whole);
        }
        PoolVector<Handle> values;
        PoolVector<Layout> places;
        for (Addend& term : terms) {
            values.push_back(std::move(term.value));
            places.push_back(term.place != nullptr ? *term.place : whole);
        }
        return placed_sum<T, Device>(values, std::move(places), shape);
    }

    void visit(std::uint32_t entry) {
        running_ = entry;
        Node& node = *entries[entry].node;
        Handle gradient = leads_on() ? total(entry) : Handle{};
        if (!entries[entry].wanted) {
            terms_[entry] = {};
        }
        if (gradient.value) {
            node.type().dtype == Dtype::float64 ? pass<double, float>(node, std::move(gradient))
                                                : pass<float, double>(node, std::move(gradient));
        }
    }

    template <class T, class Other>
    void pass(Node& node, Handle gradient) {
        switch (node.type().family) {
            case Node::Type::view:
                give(place_of_view(running_), std::move(gradient));
                break;
            case Node::Type::cast:
                give(0, cast_handle<Other, T, Device>(gradient));
                break;
            case Node::Type::op:
                pass_op(static_cast<OpNode<T, Device>&>(node), gradient);
                break;
            case Node::Type::rerun: {
                const Override<std::uint64_t> scope(modes().scope, new_scope());
                pass_through(node, static_cast<RerunNode&>(node).rebuilt(), gradient);
                break;
            }
            default:
                pass_statement(static_cast<StatementNode<T, Device>&>(node), std::move(gradient));
        }
    }

    template <class T>
    void pass_statement(const StatementNode<T, Device>& node, Handle gradient) {
        const StatementVjp<T, Device> rule(node, std::move(gradient), mode_);
        const std::span<const Slot> operands = node.inputs;
        std::uint32_t done = 0;
        for (std::size_t i = 0; i < operands.size(); ++i) {
            if (!needs(i) || (done >> i & 1) != 0) {
                continue;
            }
            std::uint32_t same = 0;
            for (std::size_t j = i; j < operands.size(); ++j) {
                const bool equal =
                    operands[j].node == operands[i].node && operands[j].value == operands[i].value;
                same |= equal ? 1U << j : 0;
            }
            done |= same;
            give(i, rule.of(same));
        }
    }

    /// Differentiates a graph that computes a node's value again, and was made in the current
    /// scope.
    void pass_through(const Node& node, const Handle& again, const Handle& gradient) {
        PoolVector<Node*> targets;
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            Node* const input = node.inputs[i].node;
            const bool is_new = std::find(targets.begin(), targets.end(), input) == targets.end();
            targets.push_back(needs(i) && is_new ? input : nullptr);
        }
        PoolVector<Handle> terms = run(op_, again, gradient, targets, modes().scope, mode_);
        for (std::size_t i = 0; i < terms.size(); ++i) {
            give(i, std::move(terms[i]));
        }
    }

    template <class T>
    void pass_op(OpNode<T, Device>& node, const Handle& gradient) {
        const OpCall<T, Device>& call = node.call();
        const std::span<const Layout> places = node.outputs();
        VjpCall rule{.op = call.op->name(), .shapes = call.shapes, .saved = call.saved};
        for (std::size_t i = 0; i < call.inputs.size(); ++i) {
            rule.inputs.push_back({call.inputs[i], NodeRef::share(node.inputs[i].node)});
            rule.needed.push_back(needs(i));
        }
        for (std::size_t k = 0; k < call.outputs.size(); ++k) {
            NodeRef self = NodeRef::share(&node);
            rule.outputs.push_back(
                {call.outputs[k],
                 places.empty() ? self : record_view<T, Device>("output", places[k], self)});
            rule.output_grads.push_back(places.empty() ? gradient
                                                       : part_at<T, Device>(gradient, places[k]));
        }
        const Override<std::uint64_t> scope(modes().scope, new_scope());
        const Vjp<T, Device> context({}, &rule);
        call.op->vjp(context);
        if (context.declined) {
            pass_kernels(node, gradient, std::move(rule.inputs));
        } else if (!rule.composed.empty()) {
            rule.composed.resize(call.outputs.size());
            pass_through(node,
                         places.empty()
                             ? rule.composed[0]
                             : placed_sum<T, Device>(rule.composed, {places.begin(), places.end()},
                                                     node.shape),
                         gradient);
        }
        for (auto& [i, term] : rule.terms) {
            give(i, std::move(term));
        }
    }

    template <class T>
    void pass_kernels(OpNode<T, Device>& node, const Handle& gradient, PoolVector<Handle> inputs) {
        PoolVector<std::size_t> wanted;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (needs(i)) {
                wanted.push_back(i);
            }
        }
        inputs.resize(node.call().op->is_linear() ? 0 : inputs.size());
        for (std::size_t i = 0; i < inputs.size(); ++i) {  // only their nodes matter
            inputs[i].value = inputs[i].value ? inputs[i].value
                                              : filled<T, Device>("grad", node.call().shapes[i], 0);
        }
        inputs.insert(inputs.begin(), gradient);
        PoolVector<Handle> terms(wanted.size());
        run_op<T, Device>(make_pooled<KernelVjp<T, Device>>(node, wanted), inputs, terms);
        for (std::size_t k = 0; k < wanted.size(); ++k) {
            give(wanted[k], std::move(terms[k]));
        }
    }

    std::string_view op_;
    RunMode mode_;
    PoolVector<PoolVector<Addend>> terms_;
};

}}  // namespace xg::detail::XGRAD_ISA
