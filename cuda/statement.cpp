// Running a statement: choosing its kernel's form, launching it, and folding its partial results.
#include "compile.hpp"
#include "generate.hpp"
#include "platform.hpp"
#include "runtime.hpp"

#include <bit>
#include <map>
#include <mutex>

namespace xg::detail::cuda {
namespace {

/// Compiled and loaded once for the process.
platform::Kernel kernel_for(const Statement& statement, const Form& form) {
    struct Loaded {
        std::string image;  // the driver may read it as late as the first launch
        platform::Kernel kernel{};
    };
    static auto& mutex = *new std::mutex;
    static auto& kernels = *new std::map<std::vector<std::uintptr_t>, Loaded>;
    std::vector<std::uintptr_t> key{statement.is_double ? 1U : 0U,
                                    static_cast<std::uintptr_t>(statement.folding),
                                    reinterpret_cast<std::uintptr_t>(statement.formula),
                                    form.row_axes,
                                    form.column_axes,
                                    form.is_number.size(),
                                    form.outputs.size()};
    key.insert(key.end(), form.is_number.begin(), form.is_number.end());
    for (const Writing writing : form.outputs) {
        key.push_back(static_cast<std::uintptr_t>(writing));
    }
    for (const Program::Instruction& step : statement.program.code) {
        key.push_back(reinterpret_cast<std::uintptr_t>(step.op));
        key.push_back(step.operand);
        key.push_back(std::bit_cast<std::uint64_t>(step.number));
        key.insert(key.end(), step.arguments.begin(), step.arguments.end());
    }
    key.push_back(statement.program.outputs[0]);
    const std::lock_guard lock(mutex);
    Loaded& loaded = kernels[key];
    if (loaded.kernel.entry == nullptr) {
        const std::string source = generate(statement, form);
        loaded.image = compile(source, platform::architecture());
        loaded.kernel = platform::load(loaded.image, source);
    }
    return loaded.kernel;
}

template <class T>
class Launch {
public:
    explicit Launch(const Statement& statement) : statement_(statement) {
        for (const Stream& operand : statement.operands) {
            add(operand);
        }
        if (!statement.gradients.empty()) {
            add(statement.adjoint);
        }
        inputs_ = streams_.size();
        for (const Stream& gradient : statement.gradients) {
            add(gradient);
        }
        add(statement.result);
        merge_axes();
        choose_form();
        choose_blocks();
    }

    void run() {
        std::vector<Pending> pending;
        for (std::size_t k = 0; k < form_.outputs.size(); ++k) {
            if (form_.outputs[k] != Writing::none &&
                (form_.outputs[k] != Writing::direct || !writes_alone(inputs_ + k))) {
                pending.push_back(partials_of(k));
            }
        }
        for (const Pending& partials : pending) {
            streams_[partials.stream] = {partials.memory.data(), dense_layout(shape_).strides, 0,
                                         true};
        }
        std::vector<Index> words{rows_, columns_, lanes_, row_steps_, column_steps_, across_};
        words.insert(words.end(), shape_.begin(), shape_.end());
        for (const Flat& stream : streams_) {
            words.push_back(stream.data != nullptr ? reinterpret_cast<Index>(stream.data)
                                                   : std::bit_cast<Index>(stream.number));
            words.push_back(stream.overwrites ? 1 : 0);
            words.insert(words.end(), stream.strides.begin(),
                         stream.strides.begin() + std::ssize(shape_));
        }
        for (const Pending& partials : pending) {
            Memory<T>::fill(partials.to, partials.overwrites ? size_of(shape_) : 0, 0);
        }
        platform::launch(kernel_for(statement_, form_), static_cast<unsigned>(down_ * across_),
                         words.data());
        for (const Pending& partials : pending) {
            Math<T>::fold(
                partials.memory.data(), dense_layout(partials.target.shape), partials.to,
                partials.target,
                partials.stream + 1 == streams_.size() ? statement_.folding : Folding::sum);
        }
    }

private:
    /// A stream over the loop's merged axes.
    struct Flat {
        T* data;
        Strides strides;
        double number;
        bool overwrites;
    };

    /// Row-major results that are still to be folded into an output.
    struct Pending {
        std::size_t stream;
        T* to;
        bool overwrites;
        Layout target;
        Scratch<T> memory;
    };

    void add(const Stream& stream) {
        streams_.push_back({static_cast<T*>(stream.data),
                            stream.data != nullptr
                                ? broadcast_layout(*stream.layout, statement_.shape).strides
                                : Strides{},
                            stream.number, stream.overwrites});
    }

    void merge_axes() {
        for (std::size_t axis = 0; axis < statement_.shape.rank(); ++axis) {
            const Index extent = statement_.shape[axis];
            if (extent == 1) {
                continue;
            }
            const auto continues = [&](const Flat& stream) {
                return stream.strides[shape_.rank() - 1] == stream.strides[axis] * extent;
            };
            if (!shape_.empty() && std::all_of(streams_.begin(), streams_.end(), continues)) {
                shape_[-1] *= extent;
            } else {
                shape_.push_back(extent);
            }
            for (Flat& stream : streams_) {
                stream.strides[shape_.rank() - 1] = stream.strides[axis];
            }
        }
    }

    bool repeats_on_all(const Flat& stream, std::size_t first, std::size_t end) const {
        return std::all_of(stream.strides.data() + first, stream.strides.data() + end,
                           [](Index stride) { return stride == 0; });
    }

    bool repeats(const Flat& stream) const {
        return std::count(stream.strides.begin(), stream.strides.begin() + std::ssize(shape_), 0) >
               0;
    }

    Writing writing_of(const Flat& output, std::size_t row_axes) const {
        const bool down = row_axes > 0 && repeats_on_all(output, 0, row_axes);
        const bool across = repeats_on_all(output, row_axes, shape_.rank());
        return output.data == nullptr                     ? Writing::none
               : !repeats(output)                         ? Writing::direct
               : repeats_on_all(output, 0, shape_.rank()) ? Writing::by_block
               : down                                     ? Writing::by_column
               : across                                   ? Writing::by_row
                                                          : Writing::direct;
    }

    /// Splits the axes so that the fewest reduced outputs need an element for every step.
    void choose_form() {
        std::size_t fewest = streams_.size();
        for (std::size_t row_axes = shape_.rank(); row_axes-- > 0;) {
            const auto unfit = static_cast<std::size_t>(std::count_if(
                streams_.begin() + static_cast<Index>(inputs_), streams_.end(),
                [&](const Flat& output) {
                    return writing_of(output, row_axes) == Writing::direct && repeats(output);
                }));
            form_.row_axes = unfit < fewest ? row_axes : form_.row_axes;
            fewest = std::min(fewest, unfit);
        }
        form_.column_axes = shape_.rank() - form_.row_axes;
        for (std::size_t i = 0; i < streams_.size(); ++i) {
            i < inputs_ ? form_.is_number.push_back(streams_[i].data == nullptr)
                        : form_.outputs.push_back(writing_of(streams_[i], form_.row_axes));
        }
    }

    /// Enough blocks to fill a large GPU, and beyond that up to 64 steps for each thread.
    void choose_blocks() {
        constexpr Index enough_threads = Index{2048} * platform::block_size;
        rows_ = size_of(splice(shape_, form_.row_axes, shape_.rank()));
        columns_ = size_of(splice(shape_, 0, form_.row_axes));
        lanes_ = static_cast<Index>(std::bit_ceil(
            static_cast<std::uint64_t>(std::min<Index>(columns_, platform::block_size))));
        const Index height = platform::block_size / lanes_;
        const bool folds_down =
            std::count(form_.outputs.begin(), form_.outputs.end(), Writing::by_column) > 0;
        const Index steps =
            std::clamp<Index>(rows_ * columns_ / enough_threads, folds_down ? 8 : 1, 64);
        row_steps_ = std::min(steps, divided_up(rows_, height));
        column_steps_ = std::min(steps / row_steps_, divided_up(columns_, lanes_));
        down_ = divided_up(rows_, height * row_steps_);
        across_ = divided_up(columns_, lanes_ * column_steps_);
        if (down_ * across_ > std::numeric_limits<int>::max()) {
            fail<DeviceError>(
                {"a statement of shape ", statement_.shape, " needs more than 2^31 blocks"});
        }
    }

    /// Whether no two threads write one element through this output, or through it and an earlier
    /// one, as they would for `x * transpose(x)`.
    bool writes_alone(std::size_t stream) const {
        const Flat& own = streams_[stream];
        const auto bound = [&](const Flat& output, bool upper) {
            const T* at = output.data;
            for (std::size_t axis = 0; axis < shape_.rank(); ++axis) {
                at += (output.strides[axis] > 0) == upper
                          ? (shape_[axis] - 1) * output.strides[axis]
                          : 0;
            }
            return reinterpret_cast<std::uintptr_t>(at);
        };
        const auto collides = [&](const Flat& other) {
            const bool same =
                other.data == own.data &&
                std::equal(own.strides.begin(), own.strides.begin() + std::ssize(shape_),
                           other.strides.begin());
            return other.data != nullptr && !same && !repeats(other) &&
                   bound(own, true) >= bound(other, false) &&
                   bound(other, true) >= bound(own, false);
        };
        return !repeats(own) &&
               std::none_of(streams_.data() + inputs_, streams_.data() + stream, collides);
    }

    Pending partials_of(std::size_t k) const {
        const Flat& output = streams_[inputs_ + k];
        const Writing writing = form_.outputs[k];
        Layout target;
        if (writing == Writing::by_column || writing == Writing::by_block) {
            target.append(writing == Writing::by_column ? down_ : down_ * across_, 0);
        }
        for (std::size_t axis = 0; axis < shape_.rank(); ++axis) {
            if (writing == Writing::direct ||
                writing == (axis < form_.row_axes ? Writing::by_row : Writing::by_column)) {
                target.append(shape_[axis], output.strides[axis]);
            }
        }
        if (writing == Writing::by_row) {
            target.append(divided_up(columns_, std::min<Index>(lanes_, 32)), 0);
        }
        return {inputs_ + k, output.data, output.overwrites, target,
                Scratch<T>(size_of(target.shape))};
    }

    const Statement& statement_;
    std::vector<Flat> streams_;  // the inputs, then the outputs
    std::size_t inputs_ = 0;
    Shape shape_;
    Form form_;
    Index rows_ = 0;
    Index columns_ = 0;
    Index lanes_ = 0;  // the columns of a block
    Index row_steps_ = 0;
    Index column_steps_ = 0;
    Index down_ = 0;  // blocks
    Index across_ = 0;
};

}  // namespace

void run(const Statement& statement) {
    statement.is_double ? Launch<double>(statement).run() : Launch<float>(statement).run();
}

}  // namespace xg::detail::cuda
