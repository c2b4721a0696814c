// Stream: a causal Function, a block of frames at a time, for real-time threads.
#pragma once

#include <xgrad/backend/cpu/frames.hpp>
#include <xgrad/function/function.hpp>
#include <xgrad/function/planned/executor.hpp>

namespace xg {

struct StreamOptions {
    /// The frames that run at once, of which more than 256 gain nothing. A longer block is cut.
    detail::Integer max_frames = 64;
};

}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

/// What its executor keeps is the stream's state. Source 0 is the input, and source 1 the output.
struct StreamPlan {
    Executor executor;
    Index inputs;
    Index outputs;
    Index block;
    Index lead;  // the frames that run before the first, and fill the histories with padding
};

template <class T>
StreamPlan plan_stream(const Graph& graph, const Parameters<T>& parameters, Index max_frames);

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// It gives what its Function gives on the whole signal, however that is cut into blocks. It has
/// the weights as they were when it was made. A copy has its own state.
template <class T>
class Stream {
    using Index = detail::Index;

public:
    /// The Function takes one array, whose one dynamic axis is time, and gives as many frames.
    /// `GraphError`, which names the op, if it is not causal or has an op that cannot be streamed.
    explicit Stream(const Function<T>& function, const StreamOptions& options = {})
        : plan_(std::make_shared<detail::StreamPlan>(detail::plan_stream<T>(
              detail::FunctionAccess::graph(function), function.parameters(), options.max_frames))),
          state_(static_cast<std::size_t>(plan_->executor.kept_bytes)),
          clock_(-plan_->lead) {
        bind();
        const std::vector<T> silence(plan_->block * plan_->inputs);
        std::vector<T> unused(plan_->block * plan_->outputs);
        while (clock_ < 0) {
            run(silence.data(), unused.data(), std::min(plan_->block, -clock_));
        }
        start_ = state_;
    }

    Stream(const Stream& other)
        : plan_(other.plan_), state_(other.state_), start_(other.start_), clock_(other.clock_) {
        bind();
    }
    Stream(Stream&&) noexcept = default;
    Stream& operator=(const Stream& other) { return *this = Stream(other); }
    Stream& operator=(Stream&&) noexcept = default;
    ~Stream() = default;

    /// The values in a frame: those of all other axes, in row-major order.
    std::int64_t inputs() const { return plan().inputs; }
    std::int64_t outputs() const { return plan().outputs; }

    /// Runs any number of frames, with no allocation, lock or BLAS call. `in` and `out` may be one
    /// span. `ShapeError`, with the state unchanged, unless both hold the same whole frames.
    void process(std::span<const T> in, std::span<T> out) {
        const Index frames =
            detail::count_frames("Stream", inputs(), outputs(), std::ssize(in), std::ssize(out));
        for (Index done = 0; done < frames; done += plan_->block) {
            run(in.data() + done * plan_->inputs, out.data() + done * plan_->outputs,
                std::min(plan_->block, frames - done));
        }
    }

    /// Goes back to before the first frame. It allocates nothing either.
    void reset() {
        std::ranges::copy(start_, state_.begin());
        clock_ = 0;
    }

private:
    const detail::StreamPlan& plan() const {
        if (plan_ == nullptr) {
            detail::fail<GraphError>({"a Stream was used after it was moved from"});
        }
        return *plan_;
    }

    void bind() {
        using detail::Executor;
        const Executor& executor = plan().executor;
        scratch_.resize(static_cast<std::size_t>(executor.forward_bytes));
        table_.resize(static_cast<std::size_t>(executor.pins));
        executor.bind(table_.data(), Executor::nowhere, nullptr);
        executor.bind(table_.data(), Executor::kept, state_.data());
        executor.bind(table_.data(), Executor::scratch, scratch_.data());
    }

    void run(const T* in, T* out, Index frames) {
        using detail::Executor;
        const Executor& executor = plan_->executor;
        const detail::platform::NoDenormals guard;
        executor.bind(table_.data(), Executor::value_of(0), in);
        executor.bind(table_.data(), Executor::value_of(1), out);
        Executor::run(executor.forward, {table_.data(), nullptr, nullptr, false, frames, clock_});
        clock_ += frames;
    }

    std::shared_ptr<const detail::StreamPlan> plan_;
    detail::PoolVector<std::byte> state_;
    detail::PoolVector<std::byte> start_;
    detail::PoolVector<std::byte> scratch_;
    std::vector<void*> table_;
    Index clock_;
};

}}  // namespace xg::XGRAD_ISA
