// safetensors files, against those that PyTorch wrote and read.
#include "support/allocator.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;

TEST_CASE("safetensors: every type that PyTorch writes") {
    std::string memory = contents(reference_file("types.safetensors"));
    const xg::Safetensors in_memory(bytes(memory));
    memory.assign(memory.size(), 'x');
    for (const xg::Safetensors& file :
         {in_memory, xg::Safetensors(reference_file("types.safetensors"))}) {
        for (const char* name :
             {"float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"}) {
            CHECK_VALUES(file.get<float>(name), {1.5, -2.5});
            CHECK_VALUES(file.get<double>(name), {1.5, -2.5});
            CHECK_ERROR(FormatError, "is 1.5, which int64 cannot hold",
                        file.get<std::int64_t>(name));
        }
        for (const char* name : {"int64", "int32", "int16", "int8"}) {
            CHECK_VALUES(file.get<std::int64_t>(name), {1, -2});
            CHECK_VALUES(file.get<float>(name), {1, -2});
        }
        for (const char* name : {"uint64", "uint32", "uint16", "uint8", "bool"}) {
            CHECK_VALUES(file.get<std::int64_t>(name), {1, 0});
        }
        CHECK_VALUES(file.get<float>("half_edges"), {0x1p-24, 65504, -inf, qnan});
        CHECK(file.get<std::int64_t>("scalar")() == 7);
        CHECK(file.get<float>("empty").shape() == xg::Shape{0, 3});
        CHECK(file.names().size() == 18);
        CHECK(file.dtype("bfloat16") == "BF16");
        CHECK(file.shape("int8") == xg::Shape{2});
        CHECK(file.metadata() == xg::Metadata{{"by", "torch"}});
        CHECK_FALSE(file.contains("absent"));
        CHECK_ERROR(FormatError, "no tensor 'absent'", file.get<float>("absent"));
    }
}

TEST_CASE("safetensors: what is written is the file that PyTorch read") {
    const Folder folder;
    const std::map<std::string, xg::Tensor<float>> tensors{
        {"w", xg::transpose(xg::Tensor<float>({2, 3}, {1, 2, 3, 4, 5, 6}))},
        {"scalar", xg::Tensor<float>(0.5)},
        {"empty", xg::zeros<float>({0, 3})}};
    xg::save(folder / "out", tensors, {{"by", "xgrad"}});
    CHECK(contents(folder / "out") == contents(reference_file("from_xgrad.safetensors")));
    CHECK_ERROR(FormatError, "UTF-8", xg::save(folder / "out", tensors, {{"by", "\xff"}}));
}

TEST_CASE("safetensors: damaged and foreign files") {
    const auto open = [](const std::string& file) { return xg::Safetensors(bytes(file)); };
    const std::string whole = safetensors_of(
        R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},"b":{"dtype":"U8","shape":[4],"data_offsets":[8,12]}})",
        std::string(12, '\0'));
    CHECK(open(whole).names() == std::vector<std::string>{"a", "b"});
    for (std::size_t size = 0; size < whole.size(); ++size) {
        CHECK_THROWS_AS(open(whole.substr(0, size)), xg::FormatError);
    }
    CHECK_ERROR(FormatError, "belong to no tensor", open(whole + "x"));
    for (const auto& [from, to, cause] : std::vector<std::array<std::string, 3>>{
             {"[8,12]", "[4,8]", "overlap"},
             {"[8,12]", "[12,16]", "outside the file"},
             {"[8,12]", "[12,8]", "must be an integer from 12"},
             {"[8,12]", "[8,18446744073709551615]", "must be an integer"},
             {"[8,12]", "[8]", "a begin and an end"},
             {"[2]", "[3]", "needs 12 bytes, but its offsets span 8"},
             {"[2]", "[-2]", "must be an integer"},
             {"[2]", "[2.0]", "must be an integer"},
             {"[2]", "[4294967296,4294967296]", "overflows"},
             {"[2]", "[1,1,1,1,1,1,1,1,2]", "over the limit of 8"},
             {"[2]", std::string(100000, '['), "nests deeper than the limit of 16"},
             {"\"dtype\"", "\"type\"", "lacks 'dtype'"},
             {"\"b\"", "\"a\"", "repeats the key 'a'"},
             {"},", "}", "not valid JSON"},
             {"{", R"({"__metadata__":{"n":1},)", "must be a string"}}) {
        const std::string damaged = with_header_edit(whole, from, to);
        check_contains(message_of<xg::FormatError>([&] { open(damaged); }), cause, __LINE__);
    }
    CHECK_ERROR(FormatError, "over the limit", open(std::string(whole).replace(5, 1, "\x01")));
    CHECK_ERROR(FormatError, "weights.pt: not a safetensors file: it is a pickle",
                xg::Safetensors(reference_file("weights.pt")));
    CHECK_ERROR(FormatError, "safetensors.torch.save_file",
                xg::Safetensors(reference_file("plain.pickle")));
    CHECK_ERROR(FormatError, "safetensors.numpy.save_file",
                xg::Safetensors(reference_file("archive.npz")));
    CHECK_ERROR(FormatError, "load_npy", xg::Safetensors(reference_file("bool.npy")));
}

TEST_CASE("safetensors: the header may start with white space") {
    const std::string header = R"({"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})";
    for (const std::string& space : {std::string("\n\t\r "), std::string(1000, ' ')}) {
        const std::string file = safetensors_of(space + header, "\x07");
        CHECK_VALUES(xg::Safetensors(bytes(file)).get<float>("a"), {7});
        CHECK_ERROR(FormatError, "it looks like safetensors", xg::load_npy<float>(bytes(file)));
        CHECK_THROWS_AS(xg::Safetensors(bytes(safetensors_of(space))), xg::FormatError);
        CHECK_THROWS_AS(xg::Safetensors(bytes(safetensors_of(space + "[]"))), xg::FormatError);
    }
}

TEST_CASE("safetensors: a type that is not read fails only when it is asked for") {
    const std::string whole = safetensors_of(
        R"({"0":{"dtype":"F4","shape":[6],"data_offsets":[0,3]},"1":{"dtype":"U8","shape":[1],"data_offsets":[3,4]}})",
        "abc\x07");
    for (const auto& [dtype, count] :
         {std::pair<std::string, int>{"F4", 6}, {"F6_E2M3", 4}, {"F6_E3M2", 4}, {"F33", 1}}) {
        const std::string text = with_header_edit(whole, R"(F4","shape":[6)",
                                                  dtype + R"(","shape":[)" + std::to_string(count));
        const xg::Safetensors file(bytes(text));
        CHECK(file.dtype("0") == dtype);
        CHECK(file.shape("0") == xg::Shape{count});
        CHECK_VALUES(file.get<float>("1"), {7});
        CHECK_ERROR(FormatError, "'0' has the unknown dtype F", file.get<float>("0"));
    }
    CHECK_ERROR(FormatError, "overlap",
                xg::Safetensors(bytes(with_header_edit(whole, "[0,3]", "[0,4]"))));
}

TEST_CASE("safetensors: a header takes memory in proportion to it") {
    std::string zeros;
    std::string keys;
    for (int i = 0; i < 100'000; ++i) {
        zeros += "0,";
        keys += '"' + std::to_string(i) + R"(":"",)";
    }
    for (const std::string& header :
         {R"({"w":{"dtype":"F32","shape":[0],"data_offsets":[0,0],"x":[)" + zeros + "0]}}",
          R"({"__metadata__":{)" + keys + R"("":""}})"}) {
        const std::string file = safetensors_of(header);
        const std::size_t before = allocated_bytes();
        const xg::Safetensors opened(bytes(file));
        CHECK(allocated_bytes() - before < 13 * file.size());  // even what it has freed again
    }
}
