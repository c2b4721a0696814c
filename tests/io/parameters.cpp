// Saving and loading parameters and optimisers.
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;

namespace {

template <class Optimizer>
void expect_exact_resume(Optimizer straight, Optimizer resumed) {
    const auto step = [](Optimizer& opt) {
        opt.zero_grad();
        xg::backward(xg::sum(xg::square(opt.parameters()[0] - 3)));
        opt.step();
    };
    const Folder folder;
    step(straight);
    straight.set_lr(0.03);
    step(straight);
    xg::save(folder / "run", straight);
    xg::load(folder / "run", resumed);
    for (int i = 0; i < 3; ++i) {
        step(straight);
        step(resumed);
    }
    CHECK(values_of(resumed.parameters()[0]) == values_of(straight.parameters()[0]));
    CHECK(values_of(resumed.parameters()[1]) == values_of(straight.parameters()[1]));
}

}  // namespace

TEST_CASE("weights from PyTorch give PyTorch's output") {
    xg::Rng rng;
    const xg::nn::Linear<float> linear(3, 4, rng);
    const xg::nn::LayerNorm<float> norm(4);
    xg::Parameters<float> params;
    params.add("0", linear.parameters());
    params.add("1", norm.parameters());
    xg::load(reference_file("model.safetensors"), params);
    const xg::Safetensors io(reference_file("model_io.safetensors"));
    CHECK(xg::allclose(norm(linear(io.get<float>("x"))), io.get<float>("y"), 1e-5, 1e-6));
}

TEST_CASE("parameters come back exactly, and a failed load changes none") {
    const Folder folder;
    const Path path = folder / "p.safetensors";
    xg::save(path, xg::Parameters<double>{leaf({0.1, qnan}), leaf({1e300})}, {{"epoch", "3"}});
    CHECK(xg::Safetensors(path).metadata().at("epoch") == "3");

    const xg::Var<double> a = leaf({5, 6});
    const xg::Var<double> b = leaf({7});
    using Doubles = xg::Parameters<double>;
    CHECK_ERROR(FormatError, "p.safetensors: its names differ from the parameters'; extra: '1'",
                xg::load(path, Doubles{a}));
    CHECK_ERROR(FormatError, "missing: '2'", xg::load(path, Doubles{a, b, leaf({1})}));
    CHECK_ERROR(FormatError, "'1' must be [2], got [1]", xg::load(path, Doubles{a, leaf({1, 2})}));
    const xg::Var<float> narrow = leaf<float>({5, 6});
    CHECK_ERROR(FormatError, "cannot hold",
                xg::load(path, xg::Parameters<float>{narrow, leaf<float>({7})}));
    CHECK_VALUES(a, {5, 6});
    CHECK_VALUES(b, {7});
    CHECK_VALUES(narrow, {5, 6});

    xg::load(bytes(contents(path)), Doubles{a, b});
    CHECK_VALUES(a, {0.1, qnan});
    CHECK_VALUES(b, {1e300});

    xg::save(path, Doubles{leaf({1}), leaf({2})});
    CHECK_ERROR(FormatError, "are one leaf, but differ", xg::load(path, Doubles{b, b}));
    CHECK_ERROR(FormatError, "reserved", xg::save(path, Doubles{b}, {{"xgrad.function", ""}}));
}

TEST_CASE("Adam resumes from a file") {
    const Folder folder;
    const auto step = [](xg::optim::Adam<double>& opt, double gradient) {
        opt.parameters()[0].set_grad(gradient);
        opt.step();
    };
    xg::optim::Adam<double> first({xg::Var<double>(1)}, {.lr = 0.1});
    step(first, 2);
    step(first, -1);
    xg::save(folder / "adam", first);

    const xg::Var<double> p(0);
    xg::optim::Sgd<double> other({p});
    CHECK_ERROR(FormatError, "state of Adam, not of Sgd", xg::load(folder / "adam", other));
    xg::optim::Adam<double> second({p});
    const std::string file = contents(folder / "adam");
    CHECK_ERROR(
        FormatError, "format version 3",
        xg::load(bytes(with_header_edit(file, R"(version\":1)", R"(version\":3)")), second));
    CHECK_ERROR(FormatError, "lr must be",
                xg::load(bytes(with_header_edit(file, R"(lr\":)", R"(lr\":-)")), second));
    CHECK(p.item() == 0);
    xg::load(folder / "adam", second);
    step(second, 0.5);
    CHECK_NEAR(p, 1e-10, {0.8393233821});

    xg::save(folder / "weights", second.parameters());
    CHECK_ERROR(FormatError, "holds no optimiser", xg::load(folder / "weights", second));
    xg::load(folder / "adam", second.parameters());
    CHECK(p.item() == first.parameters()[0].item());
}

TEST_CASE("every optimiser resumes bit for bit") {
    const auto leaves = [](double v) {
        return xg::Parameters<float>{leaf<float>({v, -v}), leaf<float>({v})};
    };
    using xg::optim::AdamW;
    using xg::optim::Sgd;
    expect_exact_resume(AdamW<float>(leaves(1), {.beta1 = 0.8}), AdamW<float>(leaves(2)));
    expect_exact_resume(Sgd<float>(leaves(1), {.momentum = 0.9, .nesterov = true}),
                        Sgd<float>(leaves(2)));
}

TEST_CASE("tied weights load from a file that has only one of their names") {
    const Folder folder;
    const auto named = [](const std::vector<std::string>& names, const xg::Var<double>& w) {
        xg::Parameters<double> params;
        for (const std::string& name : names) {
            params.add(name, w);
        }
        return params;
    };
    for (const std::string kept : {"embed", "head", "tail"}) {
        xg::optim::Adam<double> saved(named({kept}, leaf({1, 2})));
        saved.parameters()[0].set_grad(vec({1, -3}));
        saved.step();
        xg::save(folder / "run", saved);

        const xg::Var<double> w = leaf({0, 0});
        const xg::Parameters<double> tied = named({"embed", "head", "tail"}, w);
        xg::load(folder / "run", tied);
        CHECK(values_of(w) == values_of(saved.parameters()[0]));

        xg::optim::Adam<double> resumed(tied);
        xg::load(folder / "run", resumed);
        for (auto* opt : {&saved, &resumed}) {
            opt->parameters()[0].set_grad(vec({5, 5}));
            opt->step();
        }
        CHECK(values_of(w) == values_of(saved.parameters()[0]));
        CHECK_ERROR(FormatError, "missing: 'a', 'b'",
                    xg::load(folder / "run", named({"a", "b"}, w)));
    }
}

TEST_CASE("a Function's tied parameters need only one tensor") {
    const Folder folder;
    const xg::Var<float> w = leaf<float>({2, 3});
    xg::trace_function<float>([&](const xg::Var<float>& x) { return xg::Var<float>(x * w); },
                              xg::Parameters<float>{w, w, w}, xg::Input{"x", {2}})
        .save(folder / "whole");
    for (const std::string kept : {"0", "1", "2"}) {
        xg::save(folder / "lean", std::map<std::string, xg::Tensor<float>>{{kept, w.value()}},
                 xg::Safetensors(folder / "whole").metadata());
        CHECK_VALUES(xg::Function<float>::load(folder / "lean")(w.value()), {4, 9});
    }
}
