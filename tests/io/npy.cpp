// npy files, against those that NumPy wrote.
#include "support/expect.hpp"
#include "support/files.hpp"

using namespace test;

namespace {

std::string npy_of(const std::string& header, const std::string& data = "") {
    return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
           data;
}

}  // namespace

TEST_CASE("npy: every type, byte order, layout and version that NumPy writes") {
    for (const std::string order : {"_little.npy", "_big.npy"}) {
        for (const std::string kind :
             {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}) {
            const Path path = reference_file(kind + order);
            CAPTURE(path);
            const double s = kind[0] == 'u' ? 1 : -1;
            const Values want{0, s, 2 * s, 3 * s, 40 * s, 100 * s};
            CHECK(xg::load_npy<float>(path).shape() == xg::Shape{2, 3});
            CHECK(values_of(xg::load_npy<float>(path)) == want);
            CHECK(values_of(xg::load_npy<double>(bytes(contents(path)))) == want);
            CHECK(values_of(xg::load_npy<std::int64_t>(path)) == want);
        }
    }
    const auto load = [](const char* name) { return xg::load_npy<double>(reference_file(name)); };
    CHECK_VALUES(load("version_2.npy"), {0, 1, 2, 3, 40, 100});
    CHECK_VALUES(load("version_3.npy"), {0, 1, 2, 3, 40, 100});
    CHECK_VALUES(load("bool.npy"), {0, 0, 0, 1, 1, 1});
    CHECK(load("fortran.npy").shape() == xg::Shape{2, 3, 4});
    CHECK(values_of(load("fortran.npy")) == values_of(xg::arange<double>(24)));
    CHECK(load("scalar.npy")() == 2.5);
    CHECK(load("empty.npy").shape() == xg::Shape{0, 3});
}

TEST_CASE("npy: files from xtensor's and NumPy's own tests") {
    const auto folder = data_file("npy");
    if (!folder) {
        return;
    }
    const auto load = [&](const char* name) { return xg::load_npy<double>(*folder / name); };
    CHECK_VALUES(load("win64python2.npy"), {1, 1});
    CHECK(values_of(load("double.le.npy")) == values_of(load("double_fortran.le.npy")));
    CHECK(load("double.le.npy")(0, 0, 1) == 0.04380156762013887);
    CHECK_NEAR(xg::sum(load("double.le.npy")), 1e-15, {12.530408222336815});
    CHECK(xg::sum(load("bool.le.npy")).item() == 13);
    CHECK(xg::sum(load("int.le.npy")).item() == 25);
}

TEST_CASE("npy: what is written has the bytes that NumPy writes") {
    const Folder folder;
    const auto same = [&](const auto& array, const char* name) {
        xg::save_npy(folder / name, array);
        return contents(folder / name) == contents(reference_file(name));
    };
    const xg::Indices grid({3, 2}, {0, -3, -1, -40, -2, -100});
    CHECK(same(xg::transpose(grid), "i8_little.npy"));
    CHECK(same(xg::cast<float>(xg::transpose(grid)), "f4_little.npy"));
    CHECK(same(xg::Var<double>(2) + 0.5, "scalar.npy"));
    CHECK(same(xg::zeros<float>({0, 3}), "empty.npy"));
    CHECK(same(xg::arange<std::int64_t>(3), "vector.npy"));
    CHECK(same(xt::arange(3), "vector.npy"));
}

TEST_CASE("npy: a view comes back as the same array") {
    const Folder folder;
    const xg::Tensor<double> base = xg::reshape(xg::arange<double>(60000), {200, 300});
    for (const auto& view : {xg::transpose(base), xg::slice(base, 1, 250, 3, -7),
                             xg::broadcast_to(base[1], {2, 300})}) {
        xg::save_npy(folder / "view.npy", view);
        CHECK(xg::allclose(xg::load_npy<double>(folder / "view.npy"), view, 0, 0));
    }
}

TEST_CASE("npy: a conversion that would lose a value is refused") {
    const Folder folder;
    const Path path = folder / "x.npy";
    for (const double value : {0.5, qnan, inf, 1e19}) {
        xg::save_npy(path, vec({1, value}));
        CHECK_ERROR(FormatError, "x.npy: element 1", xg::load_npy<std::int64_t>(path));
    }
    xg::save_npy(path, vec({1e300}));
    CHECK_ERROR(FormatError, "float32 cannot hold", xg::load_npy<float>(path));
    const std::string huge =
        npy_of("{'descr': '<u8', 'fortran_order': False, 'shape': ()}", std::string(8, '\xff'));
    CHECK_ERROR(FormatError, "int64 cannot hold", xg::load_npy<std::int64_t>(bytes(huge)));
}

TEST_CASE("npy: damaged and foreign files") {
    const auto load = [](const std::string& file) { return xg::load_npy<double>(bytes(file)); };
    const std::string whole = contents(reference_file("f4_little.npy"));
    for (std::size_t size = 0; size < whole.size(); ++size) {
        CHECK_THROWS_AS(load(whole.substr(0, size)), xg::FormatError);
    }
    CHECK_ERROR(FormatError, "1 bytes follow", load(whole + "x"));
    CHECK_ERROR(FormatError, "npy version 4", load(std::string(whole).replace(6, 1, "\x04")));
    CHECK_ERROR(FormatError, "over the limit",
                load(std::string("\x93NUMPY\x02\x00\xff\xff\xff\xff", 12)));

    const auto with = [&](const std::string& descr, const std::string& shape) {
        return load(
            npy_of("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}"));
    };
    const auto before = xg::memory_stats().system_allocations;
    CHECK_ERROR(FormatError, "truncated", with("'<f8'", "(1000000000000,)"));
    CHECK(xg::memory_stats().system_allocations == before);
    CHECK_ERROR(FormatError, "overflows", with("'<f8'", "(4294967296, 4294967296)"));
    CHECK_ERROR(FormatError, "negative", with("'<f8'", "(-1,)"));
    CHECK_ERROR(FormatError, "at most 8 axes", with("'<f8'", "(0,0,0,0,0,0,0,0,0)"));
    CHECK_ERROR(FormatError, "pickle", with("'|O'", "(0,)"));
    CHECK_ERROR(FormatError, "records", with("[('a', '<f8')]", "(0,)"));
    CHECK_ERROR(FormatError, "'<c16'", with("'<c16'", "(0,)"));

    CHECK_ERROR(FormatError, "archive.npz: not an npy file: it is a NumPy .npz",
                xg::load_npy<float>(reference_file("archive.npz")));
    CHECK_ERROR(FormatError, "xg::Safetensors",
                xg::load_npy<float>(reference_file("model.safetensors")));
    CHECK_ERROR(FormatError, "absent.npy: cannot be opened", xg::load_npy<float>("absent.npy"));
    CHECK_ERROR(FormatError, "not a regular file", xg::load_npy<float>(reference_file("")));
}
