// Stochastic gradient descent.
#pragma once

#include <xgrad/optim/optimizer.hpp>

namespace xg::optim {

struct SgdOptions {
    double lr = 1e-3;
    double momentum = 0;
    double weight_decay = 0;  ///< adds this times the value to the gradient
    bool nesterov = false;    ///< without momentum, it changes nothing
};

/// For `add_group`.
struct SgdGroupOptions {
    std::optional<double> lr = std::nullopt;
    std::optional<double> momentum = std::nullopt;
    std::optional<double> weight_decay = std::nullopt;
    std::optional<bool> nesterov = std::nullopt;
};

}  // namespace xg::optim

namespace xg::detail { inline namespace XGRAD_ISA {

template <>
struct Method<optim::SgdOptions> {
    static constexpr std::string_view name = "Sgd";
    static constexpr std::array moment_names{"momentum_buffer"};
    using Group = optim::SgdGroupOptions;

    static void for_each_option(auto f, auto&... o) {
        f("lr", o.lr...);
        f("weight_decay", o.weight_decay...);
        f("momentum", o.momentum...);
        f("nesterov", o.nesterov...);
    }
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::optim { inline namespace XGRAD_ISA {

/// As torch.optim.SGD. `NumericError` for a negative option.
template <class T, class Device = Cpu>
class Sgd : public detail::sealed::Optimizer<T, Device, SgdOptions> {
public:
    [[gnu::noinline]] explicit Sgd(Parameters<T, Device> parameters, const SgdOptions& options = {})
        : Sgd::Optimizer(std::move(parameters), options) {}

    /// Updates each leaf that is not frozen and has received a gradient since `zero_grad`.
    [[gnu::noinline]] void step() {
        using P = detail::Pack<T>;
        this->update([&](const SgdOptions o, detail::History& history, detail::Leaf& leaf,
                         T* values) {
            const auto decayed = [o](P g, P w) {
                return o.weight_decay == 0 ? g : g + o.weight_decay * w;
            };
            T* velocity = o.momentum != 0
                              ? detail::moment<T, Device>(history.moments[0], leaf.shape)
                              : nullptr;
            ++history.steps;
            if constexpr (detail::IsCuda<Device>) {
                detail::cuda::Math<T>::sgd({o.lr, o.momentum, o.weight_decay, o.nesterov},
                                           leaf.value->size(), leaf.gradient.array->data<const T>(),
                                           values, velocity);
                return;
            }
            if (o.momentum == 0) {
                detail::update_leaf(leaf, [=](P g, P& w) { w -= o.lr * decayed(g, w); }, values);
                return;
            }
            detail::update_leaf(
                leaf,
                [=](P g, P& w, P& v) {
                    g = decayed(g, w);
                    v = detail::flush_tiny(o.momentum * v + g);
                    w -= o.lr * (o.nesterov ? g + o.momentum * v : v);
                },
                values, velocity);
        });
    }
};

XGRAD_CLASS_COMPILED_ONCE(ENGINE, Sgd)

}}  // namespace xg::optim::XGRAD_ISA
