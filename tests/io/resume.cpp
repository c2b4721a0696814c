// Fine-tuning and resuming: partial and sharded loads, parameter groups, and the generator's state.
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;

namespace {

using Names = std::vector<std::string>;
using Named = std::map<std::string, xg::Tensor<double>>;

/// A small network in training, with a group for its head.
struct Training {
    xg::Rng rng;
    xg::nn::Conv1d<float> conv{2, 3, 2, rng};
    xg::nn::BatchNorm<float> norm{3};
    xg::nn::Linear<float> head{3, 2, rng};
    xg::optim::AdamW<float> opt{body(), {.lr = 0.01}};

    explicit Training(std::uint64_t seed) : rng(seed) {
        opt.add_group(head.parameters(), {.lr = 0.1});
    }

    xg::Parameters<float> body() const {
        xg::Parameters<float> all = conv.parameters();
        all.add("norm", norm.parameters());
        return all;
    }

    Values steps(int count) {
        for (int step = 0; step < count; ++step) {
            const xg::Var<float> y = norm(conv(xg::normal<float>({4, 2, 5}, 0, 1, rng)), true);
            opt.zero_grad();
            xg::backward(xg::sum(head(xg::max(xg::nn::dropout(y, 0.3, rng), -1))));
            opt.step();
            opt.set_lr(1, 0.9 * opt.lr(1));
        }
        Values all;
        for (const auto& entry : opt.parameters()) {
            std::ranges::copy(values_of(entry.var), std::back_inserter(all));
        }
        return all;
    }
};

}  // namespace

TEST_CASE("a partial load reports what it left, and one that fails changes nothing") {
    const Folder folder;
    xg::save(folder / "file",
             Named{{"encoder.a", vec({1})}, {"encoder.more", vec({2})}, {"b", vec({3, 3})}});
    xg::Parameters<double> params;
    params.add("a", leaf({0}));
    params.add("b", leaf({0}));
    CHECK_ERROR(FormatError,
                "after 'encoder.' differ from the parameters'; missing: 'b'; extra: 'more'",
                xg::load(folder / "file", params, {.prefix = "encoder."}));
    xg::save(folder / "misshapen", Named{{"a", vec({1})}, {"b", vec({3, 3})}});
    CHECK_ERROR(FormatError, "'b' must be [1], got [2]",
                xg::load(folder / "misshapen", params, {.strict = false}));
    CHECK_VALUES(params["a"], {0});

    const xg::LoadReport report =
        xg::load(folder / "file", params, {.prefix = "encoder.", .strict = false});
    CHECK(report.missing == Names{"b"});
    CHECK(report.unexpected == Names{"more"});
    CHECK_VALUES(params["a"], {1});
    CHECK_VALUES(params["b"], {0});
}

TEST_CASE("a sharded checkpoint loads through its index") {
    const Folder folder;
    xg::save(folder / "model-1.safetensors", Named{{"0", vec({1})}}, {{"format", "pt"}});
    xg::save(folder / "model-2.safetensors", Named{{"1", vec({2})}});
    const Path path = folder / "model.safetensors.index.json";
    const auto index = [&](const std::string& second) {
        write_file(path,
                   "\xef\xbb\xbf{\"metadata\": {\"total_size\": 16},\r\n \"weight_map\": "
                   "{\"0\": \"model-1.safetensors\", \"1\": \"" +
                       second + "\"}}\r\n");
        return path;
    };
    const xg::Parameters<double> params{leaf({0}), leaf({0})};
    CHECK_ERROR(FormatError, "model-3.safetensors: cannot be opened",
                xg::load(index("model-3.safetensors"), params));
    CHECK_ERROR(FormatError, "model-1.safetensors: there is no tensor '1'",
                xg::load(index("model-1.safetensors"), params));
    CHECK_ERROR(FormatError, "a file in the index's folder",
                xg::load(index("../model-2.safetensors"), params));
    CHECK_ERROR(FormatError, "not a safetensors file",
                xg::load(index(path.filename().string()), params));
    CHECK_VALUES(params[0], {0});
    xg::load(index("model-2.safetensors"), params);
    CHECK_VALUES(params[0], {1});
    CHECK_VALUES(params[1], {2});
    CHECK(xg::Safetensors(path).metadata().at("format") == "pt");

    write_file(path, "{}");
    CHECK_ERROR(FormatError, "lacks 'weight_map'", xg::load(path, params));
    xg::save(path, params);
    CHECK(xg::Safetensors(path).names() == Names{"0", "1"});
}

TEST_CASE("a group steps as an optimiser of its own would") {
    const xg::Var<double> a = leaf({1, 2});
    const xg::Var<double> b = leaf({3});
    const xg::Var<double> twin = leaf({3});
    xg::optim::Sgd<double> opt({a}, {.lr = 0.5, .momentum = 0.25});
    xg::optim::Sgd<double> alone({twin}, {.lr = 0.125, .momentum = 0.25, .nesterov = true});
    CHECK_ERROR(NumericError, "lr must be", opt.add_group({b}, {.lr = -1}));
    CHECK_ERROR(GraphError, "already has the leaf '0'", opt.add_group({b, a}));
    CHECK_ERROR(IndexError, "no group 1", opt.set_lr(1, 0.1));
    CHECK(opt.add_group({b}, {.lr = 0.125, .nesterov = true}) == 1);
    CHECK(opt.parameters().names() == Names{"0", "group1.0"});
    for (int step = 0; step < 2; ++step) {
        opt.zero_grad();
        alone.zero_grad();
        xg::backward(xg::sum(a) + xg::sum(b * b + twin * twin));
        opt.step();
        alone.step();
    }
    CHECK_VALUES(a, {-0.125, 0.875});
    CHECK(values_of(b) == values_of(twin));
}

TEST_CASE("a run with dropout, batch norm and groups resumes bit for bit") {
    const Folder folder;
    Training first(1);
    first.steps(3);
    xg::save(folder / "run", first.opt, {{"rng", first.rng.state()}});
    const Values want = first.steps(4);

    Training second(2);
    CHECK(second.steps(1) != want);
    xg::load(folder / "run", second.opt);
    second.rng = xg::Rng::from_state(xg::Safetensors(folder / "run").metadata().at("rng"));
    CHECK(second.steps(4) == want);
    CHECK_VALUES(second.norm.parameters()["num_batches_tracked"], {7});

    xg::optim::AdamW<float> plain(second.opt.parameters());
    CHECK_ERROR(FormatError, "it has 2 groups, and the optimiser 1",
                xg::load(folder / "run", plain));
    CHECK(second.steps(0) == want);
    for (const std::string& text :
         {std::string("12"), std::string(64, '0'), std::string(64, 'x')}) {
        CHECK_ERROR(FormatError, "64 digits", xg::Rng::from_state(text));
    }
}
