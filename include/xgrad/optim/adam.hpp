// Adam, and AdamW with its decoupled weight decay.
#pragma once

#include <xgrad/optim/optimizer.hpp>

namespace xg::optim {

struct AdamOptions {
    double lr = 1e-3;
    double beta1 = 0.9;
    double beta2 = 0.999;
    double eps = 1e-8;
    double weight_decay = 0;  ///< adds this times the value to the gradient
};

struct AdamWOptions {
    double lr = 1e-3;
    double beta1 = 0.9;
    double beta2 = 0.999;
    double eps = 1e-8;
    double weight_decay = 0.01;  ///< each step shrinks the value by lr times this
};

/// For `add_group` of both.
struct AdamGroupOptions {
    std::optional<double> lr = std::nullopt;
    std::optional<double> beta1 = std::nullopt;
    std::optional<double> beta2 = std::nullopt;
    std::optional<double> eps = std::nullopt;
    std::optional<double> weight_decay = std::nullopt;
};

}  // namespace xg::optim

namespace xg::detail { inline namespace XGRAD_ISA {

template <class Options>
    requires std::same_as<Options, optim::AdamOptions> || std::same_as<Options, optim::AdamWOptions>
struct Method<Options> {
    static constexpr bool decoupled = std::same_as<Options, optim::AdamWOptions>;
    static constexpr std::string_view name = decoupled ? "AdamW" : "Adam";
    static constexpr std::array moment_names{"exp_avg", "exp_avg_sq"};
    using Group = optim::AdamGroupOptions;

    static void for_each_option(auto f, auto&... o) {
        f("lr", o.lr...);
        f("weight_decay", o.weight_decay...);
        f("beta1", o.beta1...);
        f("beta2", o.beta2...);
        f("eps", o.eps...);
    }
};

namespace sealed {

template <class T, class Device, class Options>
class BasicAdam : public Optimizer<T, Device, Options> {
    static constexpr bool decoupled = Method<Options>::decoupled;

public:
    [[gnu::noinline]] explicit BasicAdam(Parameters<T, Device> parameters,
                                         const Options& options = {})
        : BasicAdam::Optimizer(std::move(parameters), options) {}

    /// Updates each leaf that is not frozen and has received a gradient since `zero_grad`.
    [[gnu::noinline]] void step() {
        using P = Pack<T>;
        this->update([&](const Options o, History& history, Leaf& leaf, T* values) {
            T* mean = moment<T, Device>(history.moments[0], leaf.shape);
            T* mean_square = moment<T, Device>(history.moments[1], leaf.shape);
            const auto steps = static_cast<double>(++history.steps);
            const double rate = o.lr / (1 - std::pow(o.beta1, steps));
            const double unbias = 1 / std::sqrt(1 - std::pow(o.beta2, steps));
            if constexpr (IsCuda<Device>) {
                cuda::Math<T>::adam({o.beta1, o.beta2, o.eps, decoupled ? 0 : o.weight_decay,
                                     decoupled ? 1 - o.lr * o.weight_decay : 1, rate, unbias},
                                    leaf.value->size(), leaf.gradient.array->data<const T>(),
                                    values, mean, mean_square);
                return;
            }
            // SparseAdam adds eps before it corrects the bias, and Adam after.
            const double eps = leaf.sparse ? o.eps * unbias : o.eps;
            const auto rule = [=](P g, P& w, P& m, P& v) {
                if constexpr (decoupled) {
                    w *= 1 - o.lr * o.weight_decay;
                } else if (o.weight_decay != 0) {
                    g += o.weight_decay * w;
                }
                m = flush_tiny(o.beta1 * m + (1 - o.beta1) * g);
                v = flush_tiny(o.beta2 * v + (1 - o.beta2) * g * g);
                w -= rate * m / (math::sqrt(v) * unbias + eps);
            };
            update_leaf(leaf, rule, values, mean, mean_square);
        });
    }
};

XGRAD_CLASS_COMPILED_ONCE(ENGINE, Optimizer, optim::AdamOptions)
XGRAD_CLASS_COMPILED_ONCE(ENGINE, Optimizer, optim::AdamWOptions)
XGRAD_CLASS_COMPILED_ONCE(ENGINE, BasicAdam, optim::AdamOptions)
XGRAD_CLASS_COMPILED_ONCE(ENGINE, BasicAdam, optim::AdamWOptions)

}  // namespace sealed

}}  // namespace xg::detail::XGRAD_ISA

namespace xg::optim { inline namespace XGRAD_ISA {

/// As torch.optim.Adam. `NumericError` for a negative option or a beta of 1 or more.
template <class T, class Device = Cpu>
class Adam : public detail::sealed::BasicAdam<T, Device, AdamOptions> {
public:
    using detail::sealed::BasicAdam<T, Device, AdamOptions>::BasicAdam;
};

/// As torch.optim.AdamW.
template <class T, class Device = Cpu>
class AdamW : public detail::sealed::BasicAdam<T, Device, AdamWOptions> {
public:
    using detail::sealed::BasicAdam<T, Device, AdamWOptions>::BasicAdam;
};

}}  // namespace xg::optim::XGRAD_ISA
