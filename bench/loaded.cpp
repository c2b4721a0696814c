// `chain` and `mlp` after they are traced, saved and loaded. The first argument says which.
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

template <class Model>
int run(int argc, char** argv) {
    return bench::run(argc - 1, argv + 1, argv[1], Model::default_sizes,
                      bench::time_model<Loaded<Model>>);
}

}  // namespace

int main(int argc, char** argv) {
    const std::string_view name = argc > 1 ? argv[1] : "";
    if (name != "chain" && name != "mlp") {
        std::cerr << "usage: bench_loaded chain|mlp [SIZES] [Google Benchmark's flags]\n";
        return 2;
    }
    return name == "chain" ? run<bench::Chain>(argc, argv) : run<bench::Mlp>(argc, argv);
}
