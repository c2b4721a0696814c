// The sampler against posteriordb's reference draws.
#include "../../bench/posteriors.hpp"

#include "means.hpp"
#include "support/files.hpp"

using namespace test;

TEST_CASE("nuts reaches the published means of six posteriors", "[long]") {
    posteriors::for_each([]<class Model>(Model /*model*/) {
        if (const auto path =
                data_file(std::string("posteriors/") + Model::name + ".safetensors")) {
            INFO(Model::name);
            const posteriors::Data data(*path);
            xg::Rng rng(1);
            const auto s = xg::prob::nuts(Model::density(data), Model::start(), rng,
                                          {.draws = 2500, .target_acceptance = 0.9});
            check_means(xg::prob::summarize(Model::quantities(data, s.draws)),
                        values_of(data.get<double>("reference.mean")),
                        values_of(data.get<double>("reference.mcse")));
        }
    });
}
