// The graph nodes of fused statements. They keep operands and recompute the rest, unless a costly
// result is small enough to keep too.
#pragma once

#include <xgrad/expr/anomaly.hpp>
#include <xgrad/expr/kernels.hpp>
#include <xgrad/graph/operands.hpp>
#include <xgrad/graph/sweep.hpp>

#include <mutex>
#include <optional>

namespace xg::detail { inline namespace XGRAD_ISA {

/// One kind of reduction.
template <class T>
struct Reducer {
    std::string_view name;
    const Fold<T>* fold;
    bool averages = false;
    /// Runs a backward pass whose adjoint is still the result's. Null for sums, where every
    /// element's adjoint is just that.
    void (*vjp)(const Pass<T>& pass, const Source<T>& result) = nullptr;
};

/// A reduction of a statement over some of its axes.
template <class T>
struct Reduce {
    const Reducer<T>* reducer;
    std::uint32_t axes;  // a bit for each
    Shape shape;         // of the result

    /// The result as a row-major array with extent 1 on the reduced axes of `loop`.
    Layout kept(const Shape& loop) const {
        Shape extents;
        for (std::size_t axis = 0; axis < loop.rank(); ++axis) {
            extents.push_back((axes >> axis & 1) != 0 ? 1 : loop.data()[axis]);
        }
        return dense_layout(extents);
    }

    /// Turns the sums in a row-major array of the result's size into means, if they should be.
    template <class Device>
    void average(Array& sums, Index loop_size) const {
        if (reducer->averages && sums.size() > 0) {
            Backend<Device>::template divide<T>(sums, loop_size / sums.size());
        }
    }

    /// Runs a pass, forward or backward, and reduces its value into `result`.
    template <class Device>
    void compute(Pass<T> pass, Array& result) const {
        const Layout layout = kept(*pass.shape);
        fill_on<Device>(result.data<T>(), result.size(), reducer->fold->identity);
        pass.result = {result.data<T>(), &layout, false};
        pass.fold = reducer->fold;
        Backend<Device>::run(pass);
        average<Device>(result, pass.size);
    }
};

/// Computes a node's pending value once, though threads may race for that.
class Completion {
public:
    /// Returns whether it was still pending, and so `compute` has run.
    template <class F>
    bool run(Node& node, F compute) {
        if (!node.pending.load(std::memory_order_acquire)) {
            return false;
        }
        const std::lock_guard lock(mutex_);
        if (!node.pending.load(std::memory_order_relaxed)) {
            return false;
        }
        compute();
        node.pending.store(false, std::memory_order_release);
        return true;
    }

private:
    std::mutex mutex_;
};

template <class T, class Device>
class StatementNode : public Node {
public:
    /// The elementwise result, if backward is to read it and not compute it again.
    ArrayRef mapped;

    StatementNode(KernelsRef<T> kernels, const Shape& result)
        : Node(Role::computed, result), kernels_(std::move(kernels)) {}

    std::string name() const override { return std::string(kernels_->code().name()); }
    Type type() const override { return {Type::statement, dtype_of<T>}; }

    void backward(Sweep& sweep, const Array& gradient) override {
        if (!IsCuda<Device> && shape.rank() == 0 && kernels_->scalar.backward != nullptr) {
            backward_scalar(sweep, gradient);
        } else {
            backward_pass(sweep, shape, source_of<T>(gradient),
                          [](const Pass<T>& pass) { Backend<Device>::run(pass); });
        }
        sweep.settle<T, Device>(gradient);
    }

    void blame_nan(const Array& gradient) const override {
        blame_body(shape, source_of<T>(gradient));
        Node::blame_nan(gradient);
    }

    void free() override {
        mapped = {};
        Node::free();
    }

    const Kernels<T>& kernels() const { return *kernels_; }

    /// Shares the ownership of what its code has derived.
    CodeRef share(const Code& derived) const { return {kernels_, &derived}; }

    /// Sets up the backward pass over `loop`, and has `run` run it.
    template <class Run>
    void backward_pass(Sweep& sweep, const Shape& loop, const Source<T>& adjoint, Run run) const {
        const Sources<T> sources(inputs, mapped.get());
        std::optional<Loops<T>> recalling;
        if (mapped) {
            recalling.emplace(kernels_->packs).recalls = true;
        }
        const Index size = size_of(loop);
        std::array<Target<T>, max_pass_operands> storage;
        const std::span<Target<T>> targets(storage.data(), inputs.size());
        std::fill(targets.begin(), targets.end(), Target<T>{});
        try {
            sweep.sinks<T, Device>(size, targets);
            run(Pass<T>{.loops = mapped ? &*recalling : &kernels_->packs,
                        .shape = &loop,
                        .size = size,
                        .operands = sources.all(),
                        .adjoint = adjoint,
                        .gradients = targets});
        } catch (...) {
            clear_unset<T, Device>(targets);
            throw;
        }
    }

protected:
    void blame_body(const Shape& loop, const Source<T>& adjoint) const {
        if constexpr (!IsCuda<Device>) {
            blame_nan_in(kernels_->packs, loop, Sources<T>(inputs).all(), &adjoint,
                         variables_among(inputs));
        }
    }

private:
    void backward_scalar(Sweep& sweep, const Array& gradient) const {
        std::array<T*, max_pass_operands> gradients;
        T discarded = 0;
        sweep.scalar_sinks<T, Device>({gradients.data(), inputs.size()}, &discarded);
        kernels_->scalar.backward(kernels_->scalar, ScalarSources<T>(inputs).all(),
                                  gradients.data(), 0, gradient.data<T>(), nullptr, 1);
    }

    KernelsRef<T> kernels_;
};

template <class T, class Device>
class ReductionNode final : public StatementNode<T, Device> {
public:
    /// The node's value, if that is `pending` or the reducer needs it.
    ArrayRef result;

    ReductionNode(KernelsRef<T> kernels, const Shape& loop, const Reduce<T>& reduce)
        : StatementNode<T, Device>(std::move(kernels), reduce.shape),
          loop_(loop),
          reduce_(reduce) {}

    std::string name() const override { return std::string(reduce_.reducer->name); }
    Node::Type type() const override { return {Node::Type::reduction, dtype_of<T>}; }

    void backward(Sweep& sweep, const Array& gradient) override {
        const Reducer<T>& reducer = *reduce_.reducer;
        const Layout kept = reduce_.kept(loop_);
        ArrayRef shares;
        if (reducer.averages) {
            shares = clone<T, Device>(gradient);
            reduce_.template average<Device>(*shares, size_of(loop_));
        }
        const Source<T> adjoint{(shares ? *shares : gradient).template data<const T>(), &kept};
        this->backward_pass(sweep, loop_, adjoint, [&](const Pass<T>& pass) {
            if (reducer.vjp != nullptr) {
                reducer.vjp(pass, {result->data<const T>(), &kept});
            } else if (!complete_by(pass)) {
                Backend<Device>::run(pass);
            }
        });
        sweep.settle<T, Device>(gradient);
    }

    void blame_nan(const Array& gradient) const override {
        const Layout kept = reduce_.kept(loop_);
        this->blame_body(loop_, {gradient.data<const T>(), &kept});
        fail<NumericError>({name(), ": made a NaN in backward"});
    }

    void complete() override {
        const Sources<T> sources(this->inputs);
        complete_by({&this->kernels().packs, &loop_, size_of(loop_), sources.all()});
    }

    void free() override {
        result = {};
        StatementNode<T, Device>::free();
    }

    const Shape& loop() const { return loop_; }
    const Reduce<T>& reduce() const { return reduce_; }

private:
    /// Runs the pass and returns true if the value is still pending.
    bool complete_by(const Pass<T>& pass) {
        return completion_.run(*this, [&] { reduce_.template compute<Device>(pass, *result); });
    }

    Completion completion_;
    Shape loop_;
    Reduce<T> reduce_;
};

}}  // namespace xg::detail::XGRAD_ISA
