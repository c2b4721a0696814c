// Memory, transfers and the queue, above the platform, and the Recording that watches them.
#include "runtime.hpp"

#include <xgrad/backend/cuda/recording.hpp>

#include <atomic>
#include <map>

namespace xg::detail::cuda {

// The work runs first as usual, and is noted down. Only those notes are captured, so a capture
// meets no allocation, upload or wait, and no kernel that is not loaded yet.
struct Recording::Notes {
    std::vector<std::function<void()>> commands;
    bool spoiled = false;
    std::size_t bytes_taken = 0;
    std::map<void*, std::size_t> sizes;  // of what it has allocated
    /// What the commands use and no array holds. Later commands may take a block of known size.
    std::multimap<std::size_t, void*> spare;
    std::shared_ptr<void> graph;

    Notes() = default;
    Notes(const Notes&) = delete;
    Notes& operator=(const Notes&) = delete;
    ~Notes() {
        for (const auto& [bytes, memory] : spare) {
            platform::release(memory);
        }
    }
};

namespace {

/// A Recording holds its memory for good, and work on more than this is not bound by its launches.
constexpr std::size_t most_recorded_bytes = std::size_t{256} << 20;

constinit std::atomic<bool> graphs{true};
constinit std::atomic<Fault*> record{nullptr};
constinit thread_local Recording::Notes* notes = nullptr;

template <class Command>
void queue(Command command) {
    command();
    if (is_recording()) {
        notes->commands.emplace_back(std::move(command));
    }
}

[[noreturn]] void refuse(const Fault& fault) {
    const char* const when = "; the GPU met it before this read";
    if (fault.kind == Fault::cast) {
        fail<NumericError>({"cast: element ", fault.position, " is not a 64-bit integer", when});
    }
    if (fault.kind >= Fault::not_finite) {
        fail<NumericError>(
            {fault.kind == Fault::not_finite ? "a matrix to factor holds a NaN or an infinity"
             : fault.kind == Fault::singular ? "a matrix to solve with or invert is singular"
             : fault.kind == Fault::negative ? "logdet: the determinant is not positive"
                                             : "cholesky: the matrix is not positive definite",
             " (number ", fault.position, " of its batch)", when});
    }
    fail<IndexError>({fault.kind == Fault::take        ? "take: indices"
                      : fault.kind == Fault::label     ? "cross_entropy: labels"
                      : fault.kind == Fault::index_add ? "index_add: indices"
                                                       : "take_along_axis: indices",
                      " must be in [0, ", fault.extent, "), got ", fault.value, " at position ",
                      fault.position, when});
}

}  // namespace

void* allocate(std::size_t bytes) {
    bytes = std::max<std::size_t>(bytes, 1);
    if (!is_recording()) {
        return platform::allocate(bytes);
    }
    if (const auto spare = notes->spare.extract(bytes)) {
        return spare.mapped();
    }
    notes->bytes_taken += bytes;
    notes->spoiled = notes->bytes_taken > most_recorded_bytes;
    return notes->sizes.emplace(platform::allocate(bytes), bytes).first->first;
}

void release(void* memory) noexcept {
    if (!is_recording()) {
        platform::release(memory);
        return;
    }
    const auto size = notes->sizes.find(memory);
    notes->spare.emplace(size != notes->sizes.end() ? size->second : 0, memory);
}

bool is_on_device(const void* memory) {
    return platform::is_on_device(memory);
}

void upload(void* to, const void* host, std::size_t bytes) {
    if (bytes > 0 && !is_recording()) {
        platform::upload({to, host, bytes});
    } else if (bytes > 0) {
        void* const constant = notes->spare.emplace(0, platform::allocate(bytes))->second;
        platform::upload({constant, host, bytes});
        queue([=] { platform::copy({to, constant, bytes}); });
    }
}

void download(void* host, const void* from, std::size_t bytes) {
    spoil_recording();
    Fault* const on_device = record.load();
    Fault fault{};
    platform::download({host, from, bytes},
                       {&fault, on_device, on_device != nullptr ? sizeof(fault) : 0});
    if (fault.kind != Fault::none) {
        const Fault clear{};
        platform::upload({on_device, &clear, sizeof(clear)});
        refuse(fault);
    }
}

Fault* fault_record() {
    static Fault* const made = [] {
        const Fault clear{};
        auto* memory = static_cast<Fault*>(platform::allocate(sizeof(clear)));
        platform::upload({memory, &clear, sizeof(clear)});
        return record = memory;
    }();
    return made;
}

void launch(const void* kernel, unsigned blocks, std::span<const std::byte> parameter) {
    if (!is_recording()) {
        platform::launch(kernel, blocks, parameter.data());
        return;
    }
    queue([=, copy = std::vector(parameter.begin(), parameter.end())] {
        platform::launch(kernel, blocks, copy.data());
    });
}

template <class T>
void gemm(const platform::Gemm<T>& job) {
    queue([job] { platform::Libraries<T>::gemm(job); });
}

template void gemm(const platform::Gemm<float>&);
template void gemm(const platform::Gemm<double>&);

bool is_recording() {
    return notes != nullptr && !notes->spoiled;
}

void spoil_recording() {
    if (notes != nullptr) {
        notes->spoiled = true;
    }
}

bool Recording::is_allowed() {
    return graphs;
}

Recording::Recording(const std::function<void()>& work) {
    auto own = std::make_shared<Notes>();
    Notes* const outer = std::exchange(notes, own.get());
    try {
        work();
    } catch (...) {
        notes = outer;
        throw;
    }
    notes = outer;
    spoil_recording();  // an outer one has missed this work
    if (own->spoiled) {
        return;
    }
    try {
        own->graph = own->commands.empty() ? nullptr : platform::capture([&] {
            for (const auto& command : own->commands) {
                command();
            }
        });
    } catch (const DeviceError&) {
        return;  // as when another thread waits for the whole device; the work itself has run
    }
    own->commands = {};
    notes_ = std::move(own);
}

void Recording::replay() const {
    spoil_recording();
    if (notes_->graph) {
        platform::launch_graph(notes_->graph.get());
    }
}

}  // namespace xg::detail::cuda

void xg::set_cuda_graphs(bool allowed) {
    detail::cuda::graphs = allowed;
}
