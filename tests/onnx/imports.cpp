// Loading and running ONNX models: PyTorch's exports, published ones, and faulty ones.
#include "models.hpp"
#include "support/system.hpp"

using namespace test;

namespace {

using proto::DataType;
using FloatModel = xg::onnx::Model<float>;

/// Beside ONNX Runtime's output and PyTorch's gradients, each to 1e-4 of its largest element.
void check_model(const std::string& name, const FloatModel& model,
                 const std::vector<xg::onnx::Value<float>>& inputs) {
    INFO(name);
    const xg::Safetensors want(reference_file("onnx/results.safetensors"));
    const auto check = [&](const std::string& key, const xg::Tensor<float>& got) {
        const xg::Tensor<float> wanted = want.get<float>(key);
        INFO(key);
        CHECK(xg::allclose(got, wanted, 0, 1e-4 * xg::max(xg::abs(wanted)).item()));
    };
    for (const auto& [own, var] : model.parameters()) {
        CHECK(!var.requires_grad());
        var.set_requires_grad(want.contains(name + ".grad." + own));
    }
    const xg::Var<float> y = first_output(model, inputs);
    check(name + ".y", y.value());
    xg::backward(xg::sum(xg::sin(y)));
    for (const std::string& key : want.names()) {
        if (key.starts_with(name + ".grad.")) {
            const std::string own = key.substr(name.size() + 6);
            check(key, (own == "x" ? std::get<0>(inputs[0]) : model.parameters()[own]).grad());
        }
    }
}

/// A vector of two doubles, "w", in another file.
proto::GraphProto with_external(const std::string& location, const std::string& offset = "0") {
    proto::Message more;
    for (const auto& [key, value] : {std::pair{"location", location}, {"offset", offset}}) {
        more.add(13, proto::Message().add(1, key).add(2, value).end());
    }
    return onnx_graph(
        {onnx_node("Mul", {"x", "w"}, {"y"})},
        {{"w", DataType::float64, {2}, "", more.add(14, xg::detail::Integer(1)).end()}});
}

proto::NodeProto branching(const std::string& holds, const proto::GraphProto& first,
                           const proto::GraphProto& second) {
    proto::NodeProto node = onnx_node("If", {holds}, {"y"});
    for (const auto& [name, graph] : {std::pair{"then_branch", first}, {"else_branch", second}}) {
        node.attributes.push_back({.name = name,
                                   .kind = proto::AttributeProto::graph,
                                   .graphs = {std::make_shared<proto::GraphProto>(graph)}});
    }
    return node;
}

proto::GraphProto branch(const std::vector<proto::NodeProto>& nodes) {
    return onnx_graph(nodes, {}, {});
}

xg::Indices index_of(std::int64_t value) {
    return xg::full<std::int64_t>({}, value);
}

std::size_t instructions_of(const proto::GraphProto& graph) {
    xg::Parameters<double> leaves;
    return proto::Importer<double>(proto::new_model(graph, 17)).import(leaves).block.code.size();
}

}  // namespace

TEST_CASE("PyTorch's exports give ONNX Runtime's results and PyTorch's gradients") {
    const xg::Safetensors results(reference_file("onnx/results.safetensors"));
    for (const std::string name : {"lstm", "transformer", "decoder"}) {
        const FloatModel model = FloatModel::load(reference_file("onnx/" + name + ".onnx"));
        const xg::Tensor<float> x = results.get<float>(name + ".x");
        CHECK(model.input_names() == std::vector<std::string>{"x"});
        CHECK(model.arguments()[0].shape[0] == xg::dynamic);
        check_model(name, FloatModel::load(model.to_bytes()), {xg::Var<float>(x)});
        check_model(name, model, {xg::Var<float>(x)});
    }
}

TEST_CASE("so do ResNet-18's export and MiniLM's published file", "[long]") {
    if (const auto models = data_file(".", "XGRAD_MODELS_DIR")) {
        const Folder folder;
        copy(reference_file("onnx/resnet18.onnx"), folder / "resnet18.onnx");
        copy(*models / "resnet18.a1_in1k/model.safetensors", folder / "model.safetensors");
        check_model("resnet18", FloatModel::load(folder / "resnet18.onnx"),
                    {xg::constant(xg::cast<float>(wave(1, {1, 3, 224, 224})))});
        const xg::Safetensors results(reference_file("onnx/results.safetensors"));
        const xg::Indices ids = results.get<std::int64_t>("minilm.ids");
        check_model("minilm", FloatModel::load(*models / "all-MiniLM-L6-v2/onnx/model.onnx"),
                    {ids, results.get<std::int64_t>("minilm.mask"), xg::zeros_like(ids)});
    }
}

TEST_CASE("a Model has higher derivatives, is traced, and serves threads") {
    const auto model = xg::onnx::Model<double>::load(reference_file("onnx/transformer.onnx"));
    const auto f = [&](const xg::Var<double>& x) { return first_output(model, {x}); };
    const xg::Tensor<double> x = wave(1, {1, 5, 16});
    const auto loss = [&](const xg::Var<double>& at) { return xg::sum(xg::sin(f(at))); };
    const auto slope = [&](double step) {
        return std::get<1>(xg::value_and_grad(loss, (x + step * x).eval()));
    };
    CHECK(xg::allclose(xg::hvp(loss, x, x), (slope(1e-5) - slope(-1e-5)) / 2e-5, 1e-5, 1e-7));
    const auto traced =
        xg::trace_function<double>(f, model.parameters(), xg::Input{"x", x.shape()});
    const xg::Var<double> y = f(xg::constant(x));
    CHECK(xg::allclose(xg::Function<double>::load(traced.to_bytes())(x), y, 1e-12));
    std::array<xg::Tensor<double>, 3> results;
    {
        Workers threads;
        for (xg::Tensor<double>& result : results) {
            threads.start([&] { result = f(xg::constant(x)).value(); });
        }
    }
    CHECK(
        std::ranges::all_of(results, [&](const auto& own) { return xg::allclose(own, y, 0, 0); }));
}

TEST_CASE("constants are folded at load, and runs of elementwise ops become one statement") {
    const auto gelu = onnx_graph(
        {onnx_node("Constant", {}, {"two"}, {{"value_float", 2.0}}),
         onnx_node("Sqrt", {"two"}, {"root"}), onnx_node("Add", {"x", "b"}, {"z"}),
         onnx_node("Div", {"z", "root"}, {"scaled"}), onnx_node("Erf", {"scaled"}, {"error"}),
         onnx_node("Mul", {"z", "error"}, {"y"})},
        {onnx_tensor("b", vec({0.5}))});
    CHECK(instructions_of(gelu) == 1);
    const auto model = onnx_model(gelu);
    CHECK_NEAR(first_output(model, {leaf({1})}), 1e-14, {1.5 * std::erf(1.5 / std::sqrt(2))});
    model.parameters()["b"].set_value(vec({-1}));
    CHECK_VALUES(first_output(model, {leaf({1})}), {0});

    std::vector<proto::NodeProto> chain{onnx_node("Identity", {"x"}, {"0"})};
    for (int i = 0; i < 50; ++i) {  // as one tree, it would have 2^50 ops
        chain.push_back(onnx_node("Add", {std::to_string(i), std::to_string(i)},
                                  {i < 49 ? std::to_string(i + 1) : "y"}));
    }
    CHECK_VALUES(first_output(onnx_model(onnx_graph(chain)), {leaf({1})}), {0x1p50});

    const xg::Indices huge = xg::tensor({1 << 20, 1 << 20});
    CHECK(instructions_of(onnx_graph({onnx_node("ConstantOfShape", {"shape"}, {"zeros"}),
                                      onnx_node("Exp", {"zeros"}, {"y"})},
                                     {onnx_tensor("shape", huge)})) == 1);
}

TEST_CASE("If runs one branch, which may use the values around it") {
    const auto graph =
        onnx_graph({branching("positive", branch({onnx_node("Mul", {"x", "sine"}, {"y"})}),
                              branch({onnx_node("Reshape", {"sine", "pair"}, {"y"})})),
                    onnx_node("Sin", {"x"}, {"sine"}), onnx_node("ReduceSum", {"x"}, {"sum"}),
                    onnx_node("Greater", {"sum", "zero"}, {"positive"})},
                   {onnx_tensor("zero", vec({0})), onnx_tensor("pair", xg::tensor({2}))});
    const auto model = onnx_model(graph);
    const xg::Var<double> x = leaf({2});
    CHECK_NEAR(xg::backward(first_output(model, {x})), 1e-14, {2 * std::sin(2)});
    CHECK_NEAR(x.grad(), 1e-14, {std::sin(2) + 2 * std::cos(2)});
    CHECK_NEAR(first_output(model, {leaf({-2, 1})}), 1e-14, {std::sin(-2), std::sin(1)});
    CHECK_ERROR(ShapeError, "If: Reshape: reshape: [1] does not fit [2]", model({leaf({-2})}));
}

TEST_CASE("a Model's integers are exact, and wrap as their types do") {
    const auto result = [](const char* op, DataType type, std::int64_t a, std::int64_t b) {
        const auto model =
            onnx_model(onnx_graph({onnx_node(op, {"a", "b"}, {"y"})}, {},
                                  {onnx_input("a", {}, type), onnx_input("b", {}, type)}));
        return std::get<xg::Indices>(model({index_of(a), index_of(b)})[0]).item();
    };
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
    CHECK(result("Sub", DataType::int64, most, 1) == most - 1);
    CHECK(result("Equal", DataType::int64, most, most - 1) == 0);
    CHECK(result("Div", DataType::int64, -most - 1, -1) == -most - 1);
    CHECK(result("Add", DataType::int32, (1U << 31) - 1, 1) == -(std::int64_t{1} << 31));
    CHECK(result("Sub", DataType::uint8, 0, 1) == 255);
    CHECK_ERROR(NumericError, "Div: an integer is divided by 0",
                result("Div", DataType::int32, 1, 0));
    CHECK_ERROR(NumericError, "'b' has 2, which bool cannot hold",
                result("Or", DataType::boolean, 1, 2));

    // T5 casts the logarithm of 0, and then does not use it.
    const auto cast =
        onnx_model(onnx_graph({onnx_node("Cast", {"x"}, {"y"}, {{"to", DataType::int64}})}));
    const auto whole = std::get<xg::Indices>(cast({leaf({-1.5, -inf, qnan})})[0]);
    CHECK((whole(0) == -1 && whole(1) < -(most / 2) && whole(2) == 0));
}

TEST_CASE("ops are right at the extremes that the standard's tests leave out") {
    const auto result = [](const char* op, std::vector<proto::TensorProto> inputs,
                           const std::vector<proto::Setting>& settings = {}) {
        std::vector<std::string> names;
        for (proto::TensorProto& input : inputs) {
            input.name = names.emplace_back(std::to_string(names.size()));
        }
        const std::string file =
            onnx_file(onnx_graph({onnx_node(op, names, {"y"}, settings)}, inputs, {}));
        return std::visit([](const auto& y) { return values_of(y); },
                          FloatModel::load(bytes(file))({})[0]);
    };
    const auto reals = [](const Values& values) { return onnx_tensor("", vec<float>(values)); };
    const auto whole = [](const Values& values) {
        return onnx_tensor("", vec<std::int64_t>(values));
    };
    const auto int32 = [](std::uint32_t bits) {
        return proto::TensorProto{"", DataType::int32, {}, xg::detail::little_endian_text(bits, 4)};
    };
    CHECK(result("Mod", {reals({1e8, -1e10}), reals({7, 3})}, {{"fmod", 1}}) == Values{2, -1});
    CHECK(result("Pow", {whole({3}), reals({20})}) == Values{3486784401});
    CHECK(result("Range", {int32(-2000000000), int32(2000000000), int32(1500000000)}) ==
          Values{-2e9, -5e8, 1e9});
    CHECK(result("TopK", {reals({1, qnan, 3, 2}), whole({2})}, {{"largest", 0}}) == Values{1, 2});
    CHECK(result("ScatterElements", {whole({16777215}), whole({0, 0}), whole({2, -5})},
                 {{"reduction", "add"}}) == Values{16777212});
    CHECK(result("ReduceMin", {{"", DataType::int8, {0}}}) == Values{127});
    CHECK_ERROR(NumericError, "up to 2^24", result("ArgMax", {whole({16777217, 16777216})}));
}

TEST_CASE("an input that is not as declared is named") {
    const auto model = onnx_model(
        onnx_graph({onnx_node("Gather", {"x", "at"}, {"y"})}, {},
                   {onnx_input("x", {xg::dynamic, 2}), onnx_input("at", {}, DataType::int32)}));
    const xg::Var<double> x(wave(1, {3, 2}));
    CHECK(xg::allclose(first_output(model, {x, index_of(-1)}), x[2]));
    CHECK_ERROR(ShapeError, "takes (x, at), got 1", model({x}));
    CHECK_ERROR(ShapeError, "'at' is of int32, so it must be Indices", model({x, x}));
    CHECK_ERROR(ShapeError, "'x' is of double, so it must be a Var",
                model({index_of(0), index_of(0)}));
    CHECK_ERROR(ShapeError, "'x' must be [-1, 2]", model({xg::transpose(x), index_of(0)}));
    CHECK_ERROR(IndexError, "Gather: indices: index 3", model({x, index_of(3)}));
}

TEST_CASE("load lists all that is not supported") {
    proto::NodeProto foreign = onnx_node("FusedConv", {"d"}, {"holds"});
    foreign.domain = "com.example";
    const auto graph = onnx_graph(
        {onnx_node("STFT", {"x"}, {"a"}),
         onnx_node("Resize", {"a", "", "x"}, {"b"}, {{"mode", "area"}, {"nearest_mode", "up"}}),
         onnx_node("Relu", {"b", "x"}, {"c"}, {{"slope", 1.0}}),
         onnx_node("MaxPool", {"c"}, {"d", "where"}, {{"kernel_shape", xg::Shape{2, 2, 2}}}),
         onnx_node("Cast", {"d"}, {"text"}, {{"to", DataType::string}}), foreign,
         branching("holds", branch({onnx_node("Unique", {"x"}, {"y"})}),
                   branch({onnx_node("Identity", {"x"}, {"y"})}))});
    for (const char* part :
         {"STFT (opset 17);", "Resize (opset 17) with mode=area", "with nearest_mode=up",
          "Relu (opset 17) with the attribute slope", "Relu (opset 17) with input 1",
          "MaxPool (opset 17) on more than two axes", "MaxPool (opset 17) with output 1",
          "Cast (opset 17) with to=string", "com.example.FusedConv", "Unique (opset 17)"}) {
        CHECK_ERROR(FormatError, part, onnx_model(graph));
    }
}

TEST_CASE("a damaged ONNX file, or one past a limit, is a FormatError") {
    const auto load = [](const std::string& file) { return FloatModel::load(bytes(file)); };
    const std::string whole = contents(reference_file("onnx/decoder.onnx"));
    for (std::size_t size = 0; size<whole.size(); size += size + 99> whole.size() ? 1 : 37) {
        CHECK_THROWS_AS(load(whole.substr(0, size)), xg::FormatError);
    }
    CHECK_ERROR(FormatError, "git lfs pull", load("version https://git-lfs.github.com/spec/v1\n"));
    CHECK_ERROR(FormatError, "gzip", load("\x1f\x8b\x08"));
    CHECK_ERROR(FormatError, "pickle", FloatModel::load(reference_file("weights.pt")));
    CHECK_ERROR(FormatError, "safetensors;", FloatModel::load(reference_file("model.safetensors")));

    const auto relu = onnx_node("Relu", {"x"}, {"y"});
    CHECK_ERROR(FormatError, "opset 99 is newer", onnx_model(onnx_graph({relu}), 99));
    CHECK_ERROR(FormatError, "cycle",
                onnx_model(onnx_graph(
                    {onnx_node("Add", {"x", "y"}, {"a"}), onnx_node("Relu", {"a"}, {"y"})})));
    CHECK_ERROR(FormatError, "'y' is defined twice", onnx_model(onnx_graph({relu, relu})));
    CHECK_ERROR(FormatError, "'y' is used, but never defined", onnx_model(onnx_graph({})));
    CHECK_ERROR(FormatError, "Add: it lacks its input 1",
                onnx_model(onnx_graph({onnx_node("Add", {"x"}, {"y"})})));
    CHECK_ERROR(FormatError, "axis has the wrong type",
                onnx_model(onnx_graph({onnx_node("Softmax", {"x"}, {"y"}, {{"axis", 1.0}})})));
    CHECK_ERROR(FormatError, "needs 8796093022208 bytes, but has 0",
                onnx_model(onnx_graph({relu}, {{"w", DataType::float64, {1 << 20, 1 << 20}}})));
    proto::GraphProto nested = branch({relu});
    for (int depth = 0; depth < 17; ++depth) {
        nested = branch({branching("x", nested, {})});
    }
    CHECK_ERROR(FormatError, "deeper than the limit of 16", onnx_model(nested));
    CHECK_ERROR(
        FormatError, "over the limit of 2097152",
        onnx_model(onnx_graph({onnx_node("Sum", std::vector<std::string>(1 << 21), {"y"})})));
}

TEST_CASE("external data is read from inside the model's folder only") {
    const Folder root;
    const std::string data = onnx_tensor("", vec({1, 2, 3})).data;
    create_directories(root / "model/parts");
    create_directories(root / "blobs");
    for (const char* name : {"model/parts/w", "secret", "blobs/2"}) {
        write_file(root / name, data);
    }
    const auto load = [&](const std::string& location, const std::string& offset = "0") {
        write_file(root / "model/m.onnx", onnx_file(with_external(location, offset)));
        return xg::onnx::Model<double>::load(root / "model/m.onnx").parameters()["w"];
    };
    CHECK_VALUES(load("parts/w", "8"), {2, 3});
    CHECK_VALUES(load("parts\\w"), {1, 2});
    CHECK_ERROR(FormatError, "truncated", load("parts/w", "16"));
    CHECK_ERROR(FormatError, "the offset '-8'", load("parts/w", "-8"));
    CHECK_ERROR(FormatError, "lost: cannot be opened", load("lost"));
    for (const std::string& outside : {std::string("../secret"), (root / "secret").string()}) {
        CHECK_ERROR(FormatError, "not inside the model's folder", load(outside));
    }
    CHECK_ERROR(FormatError, "loaded by its path", onnx_model(with_external("w")));

#ifndef _WIN32  // where MinGW's library cannot make a link
    create_symlink(root / "secret", root / "model/link");
    CHECK_ERROR(FormatError, "not inside the model's folder", load("link"));

    // As Hugging Face's cache has them.
    write_file(root / "blobs/1", onnx_file(with_external("cached")));
    create_symlink(root / "blobs/1", root / "model/cached.onnx");
    create_symlink(root / "blobs/2", root / "model/cached");
    CHECK_VALUES(xg::onnx::Model<double>::load(root / "model/cached.onnx").parameters()["w"],
                 {1, 2});
#endif
}

TEST_CASE("a Model is written back with its parameters, in their own types") {
    // NumPy's float16 of 1, -2.5, 65504 and 2^-24, and PyTorch's bfloat16 of 1 and -2.5.
    const std::string half("\x00\x3c\x00\xc1\xff\x7b\x01\x00", 8);
    const auto model = onnx_model(onnx_graph(
        {onnx_node("Mul", {"x", "h"}, {"y"})},
        {{"h", DataType::float16, {4}, half}, {"b", DataType::bfloat16, {2}, "\x80\x3f\x20\xc0"}}));
    CHECK_VALUES(first_output(model, {leaf({1})}), {1, -2.5, 65504, 0x1p-24});
    CHECK_VALUES(model.parameters()["b"], {1, -2.5});
    const auto copy = model.clone();
    copy.parameters()["h"].set_value(vec({1 + 0x1p-11, 1 + 0x3p-11, -0x3p-25, inf}));
    copy.parameters()["b"].set_value(vec({0, 1.999}));
    const Folder folder;
    xg::onnx::save(folder / "m.onnx", copy);
    const auto loaded = xg::onnx::Model<double>::load(folder / "m.onnx").parameters();
    CHECK_VALUES(loaded["h"], {1, 1 + 0x1p-9, -0x1p-23, inf});
    CHECK_VALUES(loaded["b"], {0, 2});
    CHECK_VALUES(model.parameters()["b"], {1, -2.5});
    const std::string before = contents(folder / "m.onnx");
    copy.parameters()["h"].set_value(65520);
    CHECK_ERROR(FormatError, "65520, which float16 cannot hold",
                xg::onnx::save(folder / "m.onnx", copy));
    CHECK(contents(folder / "m.onnx") == before);
}
