// `chain` and `mlp` after they are traced, saved and loaded.
#include "chain.hpp"
#include "mlp.hpp"

namespace {

template <class Model>
struct Loaded {
    xg::Function<float> function;
    xg::Parameters<float> leaves = function.parameters();

    explicit Loaded(const bench::Sizes& sizes) : function(reload(Model(sizes))) {}

    static xg::Function<float> reload(const Model& model) {
        return xg::Function<float>::load(
            xg::trace_function<float>([&] { return model.loss(); }, model.leaves).to_bytes());
    }

    auto loss() const { return function(); }
};

const bench::Offer loaded{
    {"loaded_chain", bench::Chain::default_sizes, bench::time_model<Loaded<bench::Chain>>},
    {"loaded_mlp", bench::Mlp::default_sizes, bench::time_model<Loaded<bench::Mlp>>}};

}  // namespace
