// What only the emulator can show: barriers, launches, waits and leaks. Also the cache of kernels.
#include "emulator/emulator.hpp"
#include "model.hpp"
#include "support/files.hpp"

#include <compile.hpp>

#include <sys/wait.h>
#include <unistd.h>

using namespace test;

TEST_CASE("cuda: removing any barrier gives a wrong sum in some thread order") {
    emulator::Controls& controls = emulator::controls();
    // A block has two rows of 128 threads here, and folds the two gradients one after the other.
    const xg::Var<double, xg::Cuda> a(xg::ones<double, xg::Cuda>({100}));
    const xg::Var<double, xg::Cuda> b(xg::ones<double, xg::Cuda>({100}));
    const auto x = xg::full<double, xg::Cuda>({10, 100}, 3);
    const auto seed = xg::ones_like(x);
    const auto sums = [&] {
        const auto [da, db] = xg::vjp(a * x + b, seed, a, b);
        return values_of(xg::concat({da, db}, 0));
    };
    Values right(100, 30);
    right.resize(200, 10);
    controls.barriers.clear();
    CHECK(sums() == right);
    const std::set<int> barriers = controls.barriers;
    CHECK(barriers.size() >= 2);
    for (const int line : barriers) {
        controls.removed_barrier = line;
        const bool wrong = sums() != right;
        controls.reversed = !controls.reversed;
        CAPTURE(line);
        CHECK((sums() != right || wrong));
        controls.reversed = !controls.reversed;
    }
    controls.removed_barrier = 0;
}

TEST_CASE("cuda: a statement is one kernel each way") {
    const xg::Var<double, xg::Cuda> x(on_gpu({1, 2, 3}));
    const auto seed = on_gpu({1, 1, 1});
    const std::size_t before = emulator::controls().launches;
    const xg::Var<double, xg::Cuda> y = xg::tanh(x * x + 1) * x;
    CHECK(emulator::controls().launches == before + 1);
    xg::backward(y, seed);
    CHECK(emulator::controls().launches == before + 2);
}

TEST_CASE("cuda: a training step never waits for the device, and leaks nothing") {
    Model<xg::Cuda> model;
    xg::optim::Adam<float, xg::Cuda> opt(model.params);
    model.step(opt);
    const emulator::Controls before = emulator::controls();
    model.step(opt);
    CHECK(emulator::controls().launches > before.launches);
    CHECK(emulator::controls().waits == before.waits);
    CHECK(emulator::controls().live_blocks == before.live_blocks);
}

// The emulated cuBLAS adds in the worst order, and this is more pieces than are in memory at once.
TEST_CASE("cuda: a product of over 2^24 terms") {
    const auto x = xg::full<float>({17'000'001}, 0.1F).to<xg::Cuda>();
    CHECK_NEAR(xg::dot(x, x), 1e-5, {170'000.01});
}

TEST_CASE("cuda: the cache on disk survives damage and concurrent processes") {
    const Folder folder;
    const char* chosen = std::getenv("XGRAD_CUDA_CACHE");
    const std::string usual = chosen != nullptr ? chosen : "";
    ::setenv("XGRAD_CUDA_CACHE", (folder / "").c_str(), 1);
    const auto compile = [] {
        return xg::detail::cuda::compile("__global__ void k(int* p) { *p = 1; }", 90);
    };
    const pid_t child = ::fork();
    const std::string image = compile();
    if (child == 0) {
        ::_exit(compile() == image ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
    REQUIRE(folder.file_count() == 1);

    const Path entry = *std::filesystem::directory_iterator(folder / "");
    const std::string whole = contents(entry);
    const auto long_ago = std::filesystem::last_write_time(entry) - std::chrono::hours(1);
    std::filesystem::last_write_time(entry, long_ago);
    CHECK(compile() == image);
    CHECK(std::filesystem::last_write_time(entry) == long_ago);
    for (const std::string& damaged :
         {std::string(), whole.substr(0, whole.size() - 1), "x" + whole.substr(1),
          whole.substr(0, whole.size() - 1) + "x"}) {
        write_file(entry, damaged);
        CHECK((compile() == image));
        CHECK((contents(entry) == whole));
    }
    ::setenv("XGRAD_CUDA_CACHE", (entry / "below_a_file").c_str(), 1);
    CHECK((compile() == image));
    CHECK_ERROR(DeviceError, "NVRTC_ERROR_COMPILATION", xg::detail::cuda::compile("nonsense", 90));
    ::setenv("XGRAD_CUDA_CACHE", usual.c_str(), 1);
}

TEST_CASE("cuda: a GPU that is newer than the toolkit gets PTX") {
    using xg::detail::cuda::compile;
    const std::string source = "__global__ void k(int* p) { *p = 2; }";
    CHECK(compile(source, 90).starts_with("\177ELF"));
    CHECK(compile(source, 95).find(".target sm_90") != std::string::npos);
    const std::string ptx = compile(source, 990);
    CHECK(ptx.find(".target sm_1") != std::string::npos);
    CHECK(ptx.back() == '\0');  // as the driver wants it
    CHECK_ERROR(DeviceError, "too new for a GPU of compute capability 2.0", compile(source, 20));
}
