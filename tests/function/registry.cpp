// Ops of one's own in saved functions.
#include "own_ops.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;

namespace {

/// (2.5·x)³ + x.
std::vector<std::byte> file_with_own_ops() {
    const auto model = [](const xg::Var<float>& x) {
        const auto [scaled, same] = xg::apply<2>(std::make_shared<Scale>(2.5F), x);
        return cube(scaled) + same;
    };
    return xg::trace_function<float>(model, xg::Input{"x", {xg::dynamic}}).to_bytes();
}

/// Takes the name of a built-in op.
struct FalseExp : Cube {
    static constexpr std::string_view name = "exp";
};

}  // namespace

TEST_CASE("own ops come back from a callback or a plug-in, and outlive the Registry") {
    const bool plugin = GENERATE(false, true);
    const xg::Var<float> x(xg::full<float>({37}, 2));
    const Folder folder;
    xg::Var<float> y;
    {
        xg::Registry<float> ops;
        if (plugin) {
            std::filesystem::copy(TEST_PLUGIN, folder / "plüg.in");
            ops.load_plugin(folder / "plüg.in");
        } else {
            ops.add("scale", [](const xg::State& state) { return std::make_shared<Scale>(state); });
            ops.add<Cube>();
        }
        y = xg::Function<float>::load(file_with_own_ops(), ops)(x);
    }
    xg::backward(xg::sum(y));
    CHECK(values_of(y) == Values(37, 127));
    CHECK(values_of(x.grad()) == Values(37, 188.5));
}

TEST_CASE("a missing op, a taken name and an unfit plug-in are errors") {
    const auto file = file_with_own_ops();
    xg::Registry<float> ops;
    CHECK_ERROR(FormatError, "the op 'scale' on float32 is unknown; add it to a Registry",
                xg::Function<float>::load(file));
    ops.add("scale", [](const xg::State& state) { return std::make_shared<Scale>(state); });
    CHECK_ERROR(GraphError, "'scale' is already registered", ops.load_plugin(TEST_PLUGIN));
    CHECK_ERROR(FormatError, "'cube/1'", xg::Function<float>::load(file, ops));
    const std::string starved =
        with_header_edit({reinterpret_cast<const char*>(file.data()), file.size()},
                         R"(inputs\":[0])", R"(inputs\":[])");
    CHECK_ERROR(FormatError, "(user:scale): it has no inputs",
                xg::Function<float>::load(bytes(starved), ops));
    CHECK_ERROR(FormatError, "ABI is \"xgrad 0.0.0\"", ops.load_plugin(FOREIGN_PLUGIN));
    CHECK_ERROR(FormatError, "cannot be loaded", ops.load_plugin(reference_file("bool.npy")));
    CHECK_ERROR(FormatError, "cannot be loaded", ops.load_plugin("libm.so.6"));
    CHECK_ERROR(FormatError, "cannot be loaded", ops.load_plugin("kernel32.dll"));
}

TEST_CASE("what a plug-in throws is caught by its type") {
    const auto file = file_with_own_ops();
    xg::Registry<float> ops;
    ops.load_plugin(TEST_PLUGIN);
    const std::string edited = with_header_edit(
        {reinterpret_cast<const char*>(file.data()), file.size()}, "factor", "weight");
    CHECK_ERROR(FormatError, "factor", xg::Function<float>::load(bytes(edited), ops));
}

TEST_CASE("an own op is never mistaken for a built-in of its name") {
    const auto file =
        xg::trace_function<float>(xg::Elementwise<FalseExp>{}, xg::Input{"x", {}}).to_bytes();
    CHECK_ERROR(FormatError, "'exp/1'", xg::Function<float>::load(file));
    xg::Registry<float> ops;
    ops.add<FalseExp>();
    CHECK(xg::Function<float>::load(file, ops)(2).item() == 8);
}

TEST_CASE("a State comes back whole") {
    struct Holder : Scale {
        xg::State held;
        explicit Holder(xg::State s) : Scale(1.0F), held(std::move(s)) {}
        xg::State state() const override { return held; }
    };
    xg::State state;
    state.set("third", 1.0 / 3)
        .set("whole", 2.0)
        .set("low", -inf)
        .set("big", INT64_MAX)
        .set("text", "\"é\\\n");
    state.set("reals", std::vector{1.0, inf})
        .set("counts", std::vector{1, -2})
        .set("words", std::vector<std::string>{"a", ""});
    const auto model = [&](const xg::Var<float>& x) {
        return xg::apply<2>(std::make_shared<Holder>(state), x)[0];
    };
    xg::State loaded;
    xg::Registry<float> ops;
    ops.add("scale", [&](const xg::State& s) { return std::make_shared<Holder>(loaded = s); });
    xg::Function<float>::load(xg::trace_function<float>(model, xg::Input{"x", {}}).to_bytes(), ops);
    CHECK((loaded == state));
}
