// What tests need of the operating system, and the standard library lacks.
#pragma once

#include <cstddef>
#include <future>
#include <vector>

namespace test {

/// Zeros that take no memory until they are written, and that end at a page which cannot be read.
class Pages {
public:
    explicit Pages(std::size_t bytes);
    Pages(const Pages&) = delete;
    Pages& operator=(const Pages&) = delete;
    ~Pages();

    template <class T>
    T* end() const {
        return static_cast<T*>(static_cast<void*>(first_ + bytes_));
    }

private:
    std::size_t bytes_;
    char* first_;
};

/// Threads that are joined when it ends, as `std::jthread`s would be, which libc++ lacks.
class Workers {
public:
    template <class... A>
    void start(A... call) {
        running_.push_back(std::async(std::launch::async, std::move(call)...));
    }

    Workers() = default;
    Workers(const Workers&) = delete;
    Workers& operator=(const Workers&) = delete;
    ~Workers() {  // NOLINT(bugprone-exception-escape): as a thread's exception does, it must end
                  // the run
        for (std::future<void>& thread : running_) {
            thread.get();
        }
    }

private:
    std::vector<std::future<void>> running_;
};

}  // namespace test
