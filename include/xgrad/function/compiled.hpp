// The members of Compiled.
#pragma once

#include <xgrad/function/compile.hpp>
#include <xgrad/function/planned/call.hpp>
#include <xgrad/function/recorder.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// All the memory of a value and its gradient, with the table filled in.
template <class T>
class CompiledCall {
public:
    explicit CompiledCall(const std::shared_ptr<const Executor>& plan)
        : call_(plan, allocate<T, Cpu>("compile", plan->shape)),
          table_(plan->pins),
          scratch_(std::max(plan->forward_bytes, plan->backward_bytes)),
          space_(call_.bind(table_.data(), scratch_.data())) {
        static constexpr bool blank = true;
        static constexpr T one = 1;
        space_.blank = &blank;
        space_.fuses = true;
        plan->bind(table_.data(), Executor::seed, &one);
    }

    const std::shared_ptr<const Executor>& plan() const { return call_.plan; }

    /// Set while a thread is in `run`.
    std::atomic_flag busy;

    T run(std::span<const T> x, std::span<T> gradient) {
        const Executor& plan = *call_.plan;
        if (std::exchange(x_, x.data()) != x.data()) {
            plan.bind(table_.data(), Executor::value_of(0), x_);
        }
        if (std::exchange(gradient_, gradient.data()) != gradient.data()) {
            plan.bind(table_.data(), Executor::gradient_of(0), gradient_);
        }
        Executor::run(plan.forward, space_);
        if (plan.cleared_bytes > 0) {
            std::memset(scratch_.data(), 0, static_cast<std::size_t>(plan.cleared_bytes));
        }
        Executor::run(plan.backward, space_);
        Executor::run(plan.closing, space_);
        if (!plan.reached[0]) {
            std::ranges::fill(gradient, 0);
        }
        return *call_.result->template data<T>();
    }

private:
    Call call_;
    Buffer<void*> table_;
    Buffer<std::byte> scratch_;
    Workspace space_;
    const T* x_ = this->template unbound<const T>();
    T* gradient_ = this->template unbound<T>();

    /// No caller's pointer, not even that of an empty span.
    template <class V>
    V* unbound() {
        return static_cast<V*>(static_cast<void*>(this));
    }
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

template <class T, class Device>
Compiled<T, Device>::Compiled(detail::Access /*key*/,
                              const std::function<detail::Handle(const Var<T, Device>&)>& f,
                              const Tensor<T, Device>& x) {
    using namespace detail;
    require_no_tracer("compile", "compile the inner function first; the outer may call it");
    const ArrayRef point = clone<T, Device>(Access::array(x));
    auto steps = std::make_shared<Graph>(Graph{dtype_of<T>, {{"x", x.shape(), false, {2, 3}}}});
    {
        Recorder<Device> recorder(*steps, Captures::are_constants);
        recorder.finish(f(wrap<Var<T, Device>>(recorder.source(point))));
    }
    steps->finish();
    graph_ = steps;
    if (IsCpu<Device> && steps->executors && output_shape().elements() == 1) {
        const std::array sources{Handle{point, Origin::of(*point)}};
        own_ = std::make_unique<CompiledCall<T>>(
            steps->executors->find(sources, [&] { return plan_graph<T>(*steps, sources); }));
        // This leaves in the pool what array ops take from it for their own use.
        const auto size = static_cast<std::size_t>(point->size());
        own_->run({point->data<T>(), size}, {Buffer<T>(point->size()).data(), size});
    }
}

template <class T, class Device>
Compiled<T, Device>::Compiled(const Compiled& other)
    : graph_(other.graph_),
      own_(other.own_ ? std::make_unique<detail::CompiledCall<T>>(other.own_->plan()) : nullptr) {}

template <class T, class Device>
Compiled<T, Device>::Compiled(Compiled&& other) noexcept = default;

template <class T, class Device>
Compiled<T, Device>& Compiled<T, Device>::operator=(Compiled other) noexcept {
    graph_ = std::move(other.graph_);
    own_ = std::move(other.own_);
    return *this;
}

template <class T, class Device>
Compiled<T, Device>::~Compiled() = default;

template <class T, class Device>
const std::shared_ptr<const detail::Graph>& Compiled<T, Device>::graph() const {
    if (graph_ == nullptr) {
        detail::fail<GraphError>({"a compiled function was used after it was moved from"});
    }
    return graph_;
}

template <class T, class Device>
const Shape& Compiled<T, Device>::input_shape() const {
    return graph()->types[0].shape;
}

template <class T, class Device>
const Shape& Compiled<T, Device>::output_shape() const {
    return graph()->types[graph_->output].shape;
}

template <class T, class Device>
Var<T, Device> Compiled<T, Device>::call(detail::Handle x) const {
    detail::require_shape("a compiled function", "x", input_shape(), x.value->shape());
    return detail::wrap<Var<T, Device>>(detail::call_graph<T, Device>(graph_, {std::move(x)}));
}

template <class T, class Device>
T Compiled<T, Device>::value_and_grad_into(std::span<const T> x, std::span<T> gradient) const {
    using namespace detail;
    const Index size = size_of(input_shape());
    if (std::ssize(x) != size || std::ssize(gradient) != size) {
        require_shape("value_and_grad_into", "x", {size}, {x.size()});
        require_shape("value_and_grad_into", "the gradient", {size}, {gradient.size()});
    }
    const bool apart = std::less_equal<>{}(x.data() + size, gradient.data()) ||
                       std::less_equal<>{}(gradient.data() + size, x.data());
    if (own_ && apart && !modes().detecting &&
        !own_->busy.test_and_set(std::memory_order_acquire)) {
        const auto release = [](std::atomic_flag* flag) { flag->clear(std::memory_order_release); };
        const std::unique_ptr<std::atomic_flag, decltype(release)> held(&own_->busy);
        return own_->run(x, gradient);
    }
    const auto [value, slopes] =
        xg::value_and_grad(*this, generate<T, Device>("value_and_grad_into", input_shape(),
                                                      [&](Index i) { return x.data()[i]; }));
    slopes.copy_to(gradient);
    return value.item();
}

XGRAD_CLASS_COMPILED_ONCE(FUNCTION, Compiled)

}}  // namespace xg::XGRAD_ISA
