// Running a statement: choosing its kernel's form, launching it, and folding its partial results.
#include "compile.hpp"
#include "generate.hpp"
#include "runtime.hpp"

#include <bit>
#include <map>
#include <mutex>

namespace xg::detail::cuda {
namespace {

/// Compiled and loaded once for the process.
const void* kernel_for(const Statement& statement, const Form& form) {
    struct Loaded {
        std::string image;  // the driver may read it as late as the first launch
        const void* kernel = nullptr;
    };
    static auto& mutex = *new std::mutex;
    static auto& kernels = *new std::map<std::vector<std::uintptr_t>, Loaded>;
    std::vector<std::uintptr_t> key{statement.is_double ? 1U : 0U,
                                    static_cast<std::uintptr_t>(statement.folding),
                                    reinterpret_cast<std::uintptr_t>(statement.formula),
                                    form.row_axes,
                                    form.column_axes,
                                    static_cast<std::uintptr_t>(form.width),
                                    form.narrow ? 1U : 0U,
                                    form.inputs.size(),
                                    form.outputs.size()};
    for (const Reading reading : form.inputs) {
        key.push_back(static_cast<std::uintptr_t>(reading));
    }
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
    if (loaded.kernel == nullptr) {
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
        choose_access();
        choose_blocks();
    }

    void run() {
        std::vector<Pending> pending;
        for (std::size_t k = 0; k < form_.outputs.size(); ++k) {
            if (form_.outputs[k] != Writing::none && !writes_in_place(k)) {
                pending.push_back(partials_of(k));
            }
        }
        for (const Pending& partials : pending) {
            streams_[partials.stream] = {partials.memory.data(), dense_layout(shape_).strides, 0,
                                         true};
        }
        std::vector<Index> words{rows_, columns_, lanes_, row_steps_, column_steps_, across_};
        words.insert(words.end(), shape_.begin(), shape_.end());
        words.back() /= form_.width;
        for (const Flat& stream : streams_) {
            words.push_back(stream.data != nullptr ? reinterpret_cast<Index>(stream.data)
                                                   : std::bit_cast<Index>(stream.number));
            words.push_back(stream.overwrites ? 1 : 0);
            words.insert(words.end(), stream.strides.begin(),
                         stream.strides.begin() + std::ssize(shape_));
            words.back() *= form_.width;
        }
        for (const Pending& partials : pending) {
            Memory<T>::fill(partials.to, partials.overwrites ? size_of(shape_) : 0, 0);
        }
        launch(kernel_for(statement_, form_), static_cast<unsigned>(down_ * across_),
               std::as_bytes(std::span(words)));
        for (const Pending& partials : pending) {
            Math<T>::fold(
                partials.memory.data(), dense_layout(partials.target.shape), partials.to,
                partials.target,
                partials.stream + 1 == streams_.size() ? statement_.folding : Folding::sum);
        }
    }

private:
    static constexpr int pack_width = 16 / sizeof(T);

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
        for (std::size_t i = inputs_; i < streams_.size(); ++i) {
            form_.outputs.push_back(writing_of(streams_[i], form_.row_axes));
        }
    }

    /// Whether a stream's last axis comes in aligned packs.
    bool is_packed(const Flat& stream) const {
        const Index* const last = stream.strides.data() + shape_.rank() - 1;
        return *last == 1 && reinterpret_cast<std::uintptr_t>(stream.data) % 16 == 0 &&
               std::all_of(stream.strides.data(), last,
                           [](Index stride) { return stride % pack_width == 0; });
    }

    /// Takes 16 bytes at a step if all arrays allow it, and 32-bit indices if all offsets do. Each
    /// form is a kernel to compile, so small loops, which would gain nothing, all share one.
    void choose_access() {
        constexpr Index least_packed = Index{1} << 14;
        constexpr Index most_narrow = Index{1} << 30;
        bool packs = size_of(shape_) >= least_packed && shape_[-1] % pack_width == 0;
        form_.narrow = size_of(shape_) <= most_narrow;
        for (std::size_t i = 0; i < streams_.size(); ++i) {
            const Flat& stream = streams_[i];
            packs =
                packs && (is_packed(stream) || (i < inputs_ ? stream.strides[shape_.rank() - 1] == 0
                                                            : !writes_in_place(i - inputs_)));
            Index reach = 0;
            for (std::size_t axis = 0; axis < shape_.rank(); ++axis) {
                reach += (shape_[axis] - 1) * std::abs(stream.strides[axis]);
            }
            form_.narrow = form_.narrow && reach <= most_narrow;
        }
        form_.width = packs ? pack_width : 1;
        for (const Flat& input : std::span(streams_).first(inputs_)) {
            form_.inputs.push_back(input.data == nullptr         ? Reading::number
                                   : !packs || !is_packed(input) ? Reading::single
                                   : form_.row_axes > 0 && repeats_on_all(input, 0, form_.row_axes)
                                       ? Reading::pack_in_all
                                       : Reading::pack);
        }
    }

    /// Enough blocks to fill a large GPU, and beyond that up to 64 steps for each thread.
    void choose_blocks() {
        constexpr Index enough_threads = Index{2048} * platform::block_size;
        rows_ = size_of(splice(shape_, form_.row_axes, shape_.rank()));
        columns_ = size_of(splice(shape_, 0, form_.row_axes)) / form_.width;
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

    bool writes_in_place(std::size_t k) const {
        return form_.outputs[k] == Writing::direct && writes_alone(inputs_ + k);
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
