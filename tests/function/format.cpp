// The file of a Function.
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;

TEST_CASE("a version 1 function loads, and gives PyTorch's value and gradient") {
    const auto f = xg::Function<float>::load(reference_file("function_v1.safetensors"));
    const auto y = f(xg::Tensor<float>({2, 3}, {1, -2, 0.5, 0, 3, -1}), xg::Indices({2}, {2, 0}));
    xg::backward(y[0]);
    CHECK_NEAR(y, 1e-6, {-2.02844524, -0.56115586, -3.11430407, -1.86229479});
    CHECK_NEAR(f.parameters()["w"].grad(), 1e-5,
               {-0.46387962, -1.06772387, 0.12666541, 0.30770555, 0.71091151, -0.07721522});
    CHECK_FALSE(f.parameters()["table"].requires_grad());
}

TEST_CASE("a damaged function is a FormatError that names the file and the cause") {
    const Folder folder;
    const std::string whole = contents(reference_file("function_v1.safetensors"));
    // The graph is a string within the header's JSON; a backtick stands for its quote.
    const auto quoted = [](std::string text) {
        for (std::size_t at = text.find('`'); at != std::string::npos; at = text.find('`')) {
            text.replace(at, 1, "\\\"");
        }
        return text;
    };
    std::string many_nodes = "`nodes`:[";
    for (int i = 0; i < 1 << 18; ++i) {
        many_nodes += "0,";
    }
    for (const auto& [from, to, cause] : std::vector<std::array<std::string, 3>>{
             {"`version`:1", "`version`:2", "format version 2, newer than the 1"},
             {"`inputs`:[2,1]", "`inputs`:[6,1]", "cyclic"},
             {"`inputs`:[2,1]", "`inputs`:[4,1]", "cyclic"},
             {"`inputs`:[2,1]", "`inputs`:[2]", "wrong number or types"},
             {"`inputs`:[2,1]", "`inputs`:[2,0]", "wrong number or types"},
             {"`inputs`:[6,3]", "`inputs`:[6,5]", "linear: w must be"},
             {"`inputs`:[0,4,5]", "`inputs`:[0,4]", "takes 3 inputs"},
             {"`inputs`:[0,4,5]", "`inputs`:[0,4,1]", "must be float32, got int64"},
             {"`linear`", "`conv`", "node 3 (conv): the op 'conv' is unknown"},
             {"`tanh`", "`tank`", "the op 'tank' is unknown"},
             {"`tanh`", "`add`", "do not form one expression"},
             {"`tanh`", "`user:./lib.so/1`", "add it to a Registry"},
             {"`mean`", "`median`", "'median' is unknown"},
             {"`axes`:[0]", "`axes`:[5]", "out of range"},
             {"`axis`:1", "`axes`:1", "no entry 'axis'"},
             {"`output`:16", "`output`:17", "output must be"},
             {"`name`:`w`", "`name`:`v`", "no tensor 'v'"},
             {"[-1,3]", "[-1,4]", "do not broadcast"},
             {"`nodes`:[", many_nodes, "over the limit of 262144"},
             {"`nodes`:[", "`nodes`:" + std::string(50, '['), "nests deeper"},
             {"xgrad.constant.1", "xgrad.constant.2", "no tensor 'xgrad.constant.1'"},
             {"xgrad.function", "notes", "tensors but no function"}}) {
        write_file(folder / "f", with_header_edit(whole, quoted(from), quoted(to)));
        const auto message =
            message_of<xg::FormatError>([&] { xg::Function<float>::load(folder / "f"); });
        check_contains(message, cause, __LINE__);
        CHECK(message.starts_with((folder / "f").string()));
    }
    CHECK_ERROR(FormatError, "truncated",
                xg::Function<float>::load(bytes(whole.substr(0, whole.size() - 1))));
    CHECK_ERROR(FormatError, "of float32, not of float64",
                xg::Function<double>::load(bytes(whole)));
}
