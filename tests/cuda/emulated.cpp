// What only the emulator can show: barriers, waits, leaks and what it refuses. Also the cache of
// kernels.
#include "emulator/emulator.hpp"
#include "model.hpp"
#include "support/files.hpp"

#include <compile.hpp>
#include <platform.hpp>

#include <cuda_runtime_api.h>

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

using namespace test;

namespace {

void expect_barriers_needed(const std::function<Values()>& f, const Values& right) {
    emulator::Controls& controls = emulator::controls();
    controls.barriers.clear();
    CHECK(f() == right);
    const std::set<int> barriers = controls.barriers;
    CHECK(barriers.size() >= 2);
    for (const int line : barriers) {
        controls.removed_barrier = line;
        const bool wrong = f() != right;
        controls.reversed = !controls.reversed;
        CAPTURE(line);
        CHECK((f() != right || wrong));
        controls.reversed = !controls.reversed;
    }
    controls.removed_barrier = 0;
}

bool is_fatal(const std::function<void()>& f) {
    const pid_t child = ::fork();
    if (child == 0) {
        std::signal(SIGABRT, [](int /*signal*/) { ::_exit(7); });
        f();
        ::_exit(0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    return WIFEXITED(status) && WEXITSTATUS(status) == 7;
}

}  // namespace

TEST_CASE("cuda: the emulator refuses what CUDA does") {
    namespace platform = xg::detail::cuda::platform;
    const auto x = on_gpu({1, 2});
    auto* const data = const_cast<double*>(xg::cuda_data(x));
    const auto captured = [](const std::function<void()>& work) {
        return is_fatal([&] { platform::capture(work); });
    };
    CHECK_FALSE(captured([&] { platform::copy({data, data + 1, 8}); }));
    CHECK(captured([&] { x(0); }));
    CHECK(captured([] { xg::zeros<float, xg::Cuda>({1}); }));
    CHECK(captured([&] { cudaMemcpyAsync(data, data + 1, 8, cudaMemcpyDeviceToDevice, nullptr); }));
    CHECK(is_fatal([] { cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeThreadLocal); }));
    CHECK(is_fatal([&] {  // a stream that has not waited for the other's work
        cudaStream_t stream = nullptr;
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
        cudaMemcpyAsync(data, data + 1, 8, cudaMemcpyDeviceToDevice, stream);
    }));
}

TEST_CASE("cuda: removing any barrier gives a wrong sum in some thread order") {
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
    expect_barriers_needed(sums, right);

    const auto row = xg::log(xg::arange<double, xg::Cuda>(1100) + 1).eval();
    const auto shares = [&] { return values_of(xg::floor(xg::softmax(row, 0) * 605550 + 0.5)); };
    expect_barriers_needed(shares, values_of(xg::arange<double>(1100) + 1));
}

TEST_CASE("cuda: a training step never waits for the device, and leaks nothing") {
    Model<xg::Cuda> model;
    xg::optim::Adam<float, xg::Cuda> opt(model.params);
    model.step(opt);
    model.step(opt);  // the recurrences' steps have now recurred, and keep their memory
    const emulator::Controls before = emulator::controls();
    model.step(opt);
    CHECK(emulator::controls().counts.launches > before.counts.launches);
    CHECK(emulator::controls().counts.waits == before.counts.waits);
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
