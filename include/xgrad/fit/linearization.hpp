// The recorded graph of one call, swept forward for tangents and back again for Hessians.
#pragma once

#include <xgrad/fit/op_rules.hpp>
#include <xgrad/fit/statement_rules.hpp>
#include <xgrad/graph/backward.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// The rule for a node whose value is of type T, or null.
template <class T>
std::shared_ptr<TangentRule> tangent_rule(Node& node) {
    using Other = std::conditional_t<std::same_as<T, float>, double, float>;
    if (node.type().dtype != dtype_of<T>) {
        return nullptr;
    }
    switch (node.type().family) {
        case Node::Type::statement:
        case Node::Type::reduction:
            return make_pooled<StatementTangents<T>>(static_cast<StatementNode<T, Cpu>&>(node));
        case Node::Type::view:
            return make_pooled<ViewTangents<T>>(static_cast<View&>(node));
        case Node::Type::op:
            return make_pooled<OpTangents<T>>(static_cast<OpNode<T, Cpu>&>(node));
        case Node::Type::cast:
            return make_pooled<CastTangents<T, Other>>();
        default:
            return nullptr;
    }
}

/// Null also for a node that is linear.
template <class T>
std::shared_ptr<CurvatureRule> curvature_rule(Node& node) {
    const auto [family, dtype] = node.type();
    if (dtype != dtype_of<T>) {
        return nullptr;
    }
    if (family == Node::Type::statement || family == Node::Type::reduction) {
        return make_pooled<StatementCurvature<T>>(static_cast<StatementNode<T, Cpu>&>(node));
    }
    auto* op = family == Node::Type::op ? static_cast<OpNode<T, Cpu>*>(&node) : nullptr;
    return op != nullptr && !op->call().op->is_linear() ? make_pooled<OpCurvature<T>>(*op)
                                                        : nullptr;
}

/// A call of f on a new leaf. The nodes that f only captured lie outside its scope.
template <class T>
class Recording {
public:
    /// `order` is that of the derivatives that will be taken.
    template <class F>
    Recording(std::string_view op, F& f, const Tensor<T>& x, int order) : op_(op) {
        require_no_tracer(op, "trace the function alone, and differentiate the Function");
        const Override<Modes> recording(modes(), {true, modes().detecting, scope_});
        leaf_ = Var<T>(x);
        target_ = Access::parts(leaf_).node.get();
        target_->lineage.order = static_cast<std::uint32_t>(order);
        using Result = std::invoke_result_t<F&, const Var<T>&>;
        static_assert(OfType<Result, T>,
                      "f must return the element type that it takes: use xg::cast<T>(x)");
        root_ = as_var<Common<Var<T>>>(f(std::as_const(leaf_)));
    }
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording() = default;

    const Shape& input_shape() const { return leaf_.shape(); }
    const Shape& output_shape() const { return root_.shape(); }
    Tensor<T> value() const { return root_.value(); }

    /// Nothing if the output does not depend on the input.
    std::optional<Sweep> sweep(bool keeps = false) const {
        std::optional<Sweep> result;
        if (root_.requires_grad()) {
            result.emplace(op_, *Access::parts(root_).node,
                           Goal{Goal::Kind::targets, {&target_, 1}, scope_, keeps});
        }
        return result && result->reaches_goal() ? std::move(result) : std::nullopt;
    }

    Tensor<T> gradient_in(const Sweep& done) const {
        return Access::make<Tensor<T>>(done.gradient_of<T, Cpu>(*target_));
    }

    Tensor<T> vjp(const Tensor<T>& seed) const {
        std::optional<Sweep> back = sweep();
        if (!back) {
            return zeros<T>(input_shape());
        }
        back->run<T, Cpu>(Access::array(seed));
        return gradient_in(*back);
    }

    /// The gradient of a scalar.
    Tensor<T> gradient() const { return vjp(seed()); }

    Tensor<T> seed() const {
        return Access::make<Tensor<T>>(unit_seed<T, Cpu>(op_, output_shape(), "use jacobian"));
    }

private:
    std::string_view op_;
    std::uint64_t scope_ = new_scope();
    Var<T> leaf_;
    Node* target_ = nullptr;
    Var<T> root_;
};

/// The tangents of a plan's nodes, in several directions at once.
class Tangents {
public:
    explicit Tangents(const Plan& plan) : plan_(plan), slots_(plan.entries.size()) {
        for (const std::uint32_t entry : plan.order) {
            for_each_input(entry, [&](std::size_t /*i*/, Slot& input) { input.last_user = entry; });
        }
    }

    /// Keeps an entry's tangents after `push`. Only they and what they need are computed.
    void keep(std::uint32_t entry) { slots_[entry].kept = slots_[entry].needed = true; }

    /// Sweeps forward from the tangents of the plan's target.
    template <class T>
    void push(std::span<const ArrayRef> seeds) {
        for (std::size_t left = plan_.order.size(); left-- > 0;) {
            const std::uint32_t entry = plan_.order[left];
            for_each_input(entry, [&](std::size_t /*i*/, Slot& input) {
                input.needed = input.needed || slots_[entry].needed;
            });
        }
        for (std::size_t entry = 0; entry < slots_.size(); ++entry) {
            if (plan_.entries[entry].wanted) {
                slots_[entry].tangents.assign(seeds.begin(), seeds.end());
            }
        }
        for (const std::uint32_t entry : plan_.order) {
            if (slots_[entry].needed) {
                compute<T>(entry, seeds.size());
            }
            for_each_input(entry, [&](std::size_t /*i*/, Slot& input) {
                if (input.last_user == entry && !input.kept) {
                    input.tangents.clear();
                }
            });
        }
    }

    std::span<const ArrayRef> of(std::uint32_t entry) const { return slots_[entry].tangents; }

    /// Valid until the next call.
    InputTangents inputs_of(std::uint32_t entry) {
        inputs_.assign(plan_.entries[entry].node->inputs.size(), {});
        for_each_input(entry,
                       [&](std::size_t i, const Slot& input) { inputs_[i] = input.tangents; });
        return inputs_;
    }

private:
    struct Slot {
        PoolVector<ArrayRef> tangents;
        std::uint32_t last_user = 0;
        bool needed = false;
        bool kept = false;
    };

    template <class F>
    void for_each_input(std::uint32_t entry, F f) {
        for (std::size_t i = 0; i < plan_.entries[entry].node->inputs.size(); ++i) {
            if (const std::uint32_t input = plan_.input(entry, i); input != Plan::none) {
                f(i, slots_[input]);
            }
        }
    }

    template <class T>
    void compute(std::uint32_t entry, std::size_t directions) {
        Node& node = *plan_.entries[entry].node;
        std::shared_ptr<TangentRule> rule = tangent_rule<T>(node);
        rule = rule != nullptr
                   ? rule
                   : tangent_rule<std::conditional_t<std::same_as<T, float>, double, float>>(node);
        if (rule == nullptr) {
            fail<MissingRule>({node.name(), ": has no jvp rule"});
        }
        if (node.role == Node::Role::view) {
            for (ArrayRef& base : slots_[plan_.input(entry, 0)].tangents) {
                if (compose(base->layout, static_cast<View&>(node).map)) {
                    continue;
                }
                base = base->dtype == Dtype::float32 ? contiguous<float, Cpu>(*base)
                                                     : contiguous<double, Cpu>(*base);
            }
        }
        slots_[entry].tangents.resize(directions);
        rule->push(inputs_of(entry), slots_[entry].tangents);
    }

    const Plan& plan_;
    PoolVector<Slot> slots_;
    PoolVector<std::span<const ArrayRef>> inputs_;
};

/// Products with the Hessian of a recorded scalar. The gradient's tangent flows back by the
/// ordinary rules, and each node that is not linear adds to it as it passes.
template <class T>
class HessianProducts {
public:
    explicit HessianProducts(const Recording<T>& call) : call_(call), adjoints_(call.sweep(true)) {
        const Tensor<T> seed = call.seed();
        if (!adjoints_) {
            return;
        }
        adjoints_->run<T, Cpu>(Access::array(seed));
        tangents_.emplace(*adjoints_);
        rules_.resize(adjoints_->entries.size());
        for (const std::uint32_t entry : adjoints_->order) {
            add_rule(entry, *adjoints_->entries[entry].node);
        }
    }
    HessianProducts(const HessianProducts&) = delete;
    HessianProducts& operator=(const HessianProducts&) = delete;
    ~HessianProducts() = default;

    Tensor<T> operator()(const Tensor<T>& v) {
        std::optional<Sweep> back = call_.sweep();
        if (!back || !adjoints_ || !tangents_) {
            return zeros<T>(v.shape());
        }
        const ArrayRef seed = handle_of(v).value;
        tangents_->template push<T>({&seed, 1});
        back->visit_all([&](std::uint32_t entry) {
            if (rules_[entry] != nullptr) {
                const std::span<const ArrayRef> own = tangents_->of(entry);
                rules_[entry]->bend(*back, *adjoints_->entries[entry].gradient.array,
                                    tangents_->inputs_of(entry), own.empty() ? ArrayRef() : own[0]);
            }
        });
        return call_.gradient_in(*back);
    }

private:
    void add_rule(std::uint32_t entry, Node& node) {
        std::shared_ptr<CurvatureRule>& rule = rules_[entry];
        if (adjoints_->entries[entry].gradient.set) {
            rule = curvature_rule<float>(node);
            rule = rule != nullptr ? rule : curvature_rule<double>(node);
        }
        for (std::size_t i = 0; rule != nullptr && i < node.inputs.size(); ++i) {
            if (const std::uint32_t input = adjoints_->input(entry, i);
                input != Plan::none && rule->reads_input(i)) {
                tangents_->keep(input);
            }
        }
        if (rule != nullptr && rule->reads_own()) {
            tangents_->keep(entry);
        }
    }

    const Recording<T>& call_;
    std::optional<Sweep> adjoints_;
    std::optional<Tangents> tangents_;
    PoolVector<std::shared_ptr<CurvatureRule>> rules_;
};

}  // namespace xg::detail::inline XGRAD_ISA
