// A save either replaces the whole file or leaves the old one.
#include "support/expect.hpp"
#include "support/files.hpp"

#ifndef _WIN32
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#endif

using namespace test;

#ifndef _WIN32

namespace {

/// Saves in a child process that may write only 4 KiB to a file, and returns its wait status.
int save_with_little_room(const Path& path, void (*on_excess)(int)) {
    const xg::Tensor<float> large = xg::ones<float>({10000});
    const pid_t child = ::fork();
    if (child == 0) {
        const rlimit room{4096, 4096};
        ::setrlimit(RLIMIT_FSIZE, &room);
        std::signal(SIGXFSZ, on_excess);
        const std::string message = message_of<xg::FormatError>([&] { xg::save_npy(path, large); });
        ::_exit(message.find("x.npy: cannot be written") != std::string::npos ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    return status;
}

}  // namespace

TEST_CASE("a full disk or a killed process leaves the old file whole") {
    const Folder folder;
    const Path path = folder / "x.npy";
    xg::save_npy(path, vec({1, 2}));

    CHECK(save_with_little_room(path, SIG_IGN) == 0);
    CHECK_VALUES(xg::load_npy<double>(path), {1, 2});
    CHECK(folder.file_count() == 1);

    const int status = save_with_little_room(path, [](int /*signal*/) { std::raise(SIGKILL); });
    CHECK(WIFSIGNALED(status));
    CHECK_VALUES(xg::load_npy<double>(path), {1, 2});
}

TEST_CASE("a save keeps a file's mode, and writes through a link") {
    namespace fs = std::filesystem;
    const Folder folder;
    xg::save_npy(folder / "x.npy", vec({1}));
    const auto mode = fs::perms::owner_all | fs::perms::group_read;
    fs::permissions(folder / "x.npy", mode);
    fs::create_symlink("x.npy", folder / "link");
    xg::save_npy(folder / "link", vec({2}));
    CHECK(fs::is_symlink(folder / "link"));
    CHECK(fs::status(folder / "x.npy").permissions() == mode);
    CHECK_VALUES(xg::load_npy<double>(folder / "x.npy"), {2});
}

#endif

TEST_CASE("a save leaves an open reader its file, and errors name the path") {
    const Folder folder;
    const Path path = folder / "wëights.safetensors";
    const xg::Parameters<float> params{leaf<float>({1})};
    xg::save(path, params);
    {
        const xg::Safetensors reader(path);
        params[0].set_value(2);
        xg::save(path, params);
        CHECK_VALUES(reader.get<float>("0"), {1});
        CHECK_VALUES(xg::Safetensors(path).get<float>("0"), {2});
    }
    CHECK(folder.file_count() == 1);
    CHECK_ERROR(FormatError, "試験.npy: cannot be opened",
                xg::load_npy<float>(folder / "試験.npy"));
    CHECK_ERROR(FormatError, "not a regular file", xg::load_npy<float>(folder / "."));
    CHECK_ERROR(FormatError, "not a regular file", xg::save_npy(folder / ".", vec({1})));
    CHECK_ERROR(FormatError, "absent/x.npy: cannot be written",
                xg::save_npy(folder / "absent/x.npy", vec({1})));
}

TEST_CASE("a path with a NUL is refused, and not cut short") {
    const Folder folder;
    const Path path = folder / std::string("a\0b", 3);
    const xg::Parameters<float> params{leaf<float>({1})};
    const char* cause = "a\\0...: a path cannot contain a NUL";
    CHECK_ERROR(FormatError, cause, xg::save_npy(path, xg::ones<float>({1})));
    CHECK_ERROR(FormatError, cause, xg::save(path, params));
    CHECK(folder.file_count() == 0);

    xg::save(folder / "a", params);
    CHECK_ERROR(FormatError, cause, xg::load(path, params));
    CHECK_ERROR(FormatError, cause, xg::Safetensors(path));
    CHECK_ERROR(FormatError, cause, xg::load_npy<float>(path));
    CHECK_ERROR(FormatError, cause, xg::Function<float>::load(path));
    CHECK_ERROR(FormatError, "cannot contain a NUL",
                xg::Registry<float>().load_plugin(std::string(TEST_PLUGIN) + '\0' + ".txt"));
}
