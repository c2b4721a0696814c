// The tasks of a statement.
#pragma once

#include <xgrad/function/planned/planner.hpp>
#include <xgrad/graph/formula.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// A pass, but for its pointers.
template <class T>
struct PlannedPass {
    KernelsRef<T> kernels;
    Loops<T> loops;
    Shape loop;
    Index size;
    std::optional<Reduce<T>> reduce;
    Layout result;  // with the reduced axes kept
    std::vector<Layout> operands{};
    std::vector<Layout> gradients{};
    std::vector<Blank> blanks{};
    std::uint32_t wanted = 0;  // a bit for each operand that gets a gradient

    /// Its pins are the operands and the result.
    void forward(const Workspace& space, Pin first) const {
        std::array<Source<T>, max_pass_operands> sources;
        Pass<T> pass{&loops, &loop, size, read(space, first, sources)};
        T* const value = space.at<T>(first + static_cast<Pin>(operands.size()));
        if (reduce) {
            fold_into(pass, value);
        } else {
            pass.result = {value, &result, false};
            run_pass(pass);
        }
    }

    /// Its pins are the operands, their gradients, the result's gradient, and the result.
    void backward(const Workspace& space, Pin first, bool closes) const {
        std::array<Source<T>, max_pass_operands> sources;
        std::array<Target<T>, max_pass_operands> targets;
        Pass<T> pass{&loops, &loop, size, read(space, first, sources)};
        T* const* const sinks = space.from<T>(first + static_cast<Pin>(operands.size()));
        const std::size_t count = gradients.size();
        for (std::size_t i = 0; i < count; ++i) {
            targets[i] = (wanted >> i & 1) != 0
                             ? Target<T>{sinks[i], &gradients[i], blanks[i].in(space)}
                             : Target<T>{};
        }
        pass.gradients = {targets.data(), count};
        pass.adjoint = {sinks[count], &result};
        if (reduce && reduce->reducer->vjp != nullptr) {
            reduce->reducer->vjp(pass, {sinks[count + 1], &result});
        } else if (closes && space.fuses) {
            fold_into(pass, sinks[count + 1]);
        } else {
            run_pass(pass);
        }
    }

private:
    std::span<const Source<T>> read(const Workspace& space, Pin first,
                                    std::span<Source<T>> sources) const {
        for (std::size_t i = 0; i < operands.size(); ++i) {
            sources[i] = {space.from<const T>(first)[i], &operands[i]};
        }
        return sources.first(operands.size());
    }

    void fold_into(Pass<T>& pass, T* value) const {
        const Fold<T>& fold = *reduce->reducer->fold;
        result.size == 1 ? void(*value = fold.identity) : fill(value, result.size, fold.identity);
        pass.result = {value, &result, false};
        pass.fold = &fold;
        run_pass(pass);
        if (reduce->reducer->averages && result.size > 0) {
            divide_into(value, result.size, size / result.size, value);
        }
    }
};

template <class T>
class StatementPlanner {
public:
    /// Without `compiled` kernels, the code is interpreted. A number is a constant of rank 0.
    StatementPlanner(Planner& planner, const Kernels<T>* compiled, CodeRef code,
                     std::vector<Planned> operands, const Reduce<T>* reduce)
        : planner_(&planner), compiled_(compiled), code_(std::move(code)), x_(std::move(operands)) {
        for (const Planned& x : x_) {
            loop_ = broadcast_shapes("Function", loop_, x.shape());
        }
        size_ = checked_size("Function", loop_);
        if (reduce != nullptr) {
            reduce_ = *reduce;
        }
    }

    /// Plans the statement, after those of its parts that are better computed first.
    Planned plan() {
        std::array<std::uint8_t, max_statement_operands> axes{};
        std::uint32_t constants = 0;
        for (std::size_t i = 0; i < x_.size(); ++i) {
            axes[i] = varying_axes(x_[i].shape(), loop_);
            constants |= planner_->constant_of(x_[i]) ? 1U << i : 0;
        }
        const Program& program = code_->program();
        const std::uint64_t chosen = size_ >= min_planned_hoisting_size
                                         ? choose_hoists(program, loop_, axes.data(), constants)
                                         : 0;
        return chosen != 0 ? part(program.outputs[0], chosen, reduce_ ? &*reduce_ : nullptr)
                           : plan_whole();
    }

private:
    static constexpr Index min_planned_hoisting_size = 16;

    static StatementPlanner identity(Planner& planner, const Planned& x, const Reduce<T>* reduce) {
        const Kernels<T>& kernels = kernels_of<T, Operand<Kind::variable>>;
        return {planner, &kernels, CodeRef(CodeRef(), &kernels.code()), {x}, reduce};
    }

    /// As `Statement::run_part`.
    // NOLINTNEXTLINE(misc-no-recursion): the parts of a part are not split
    Planned part(std::uint32_t root, std::uint64_t chosen, const Reduce<T>* reduce) const {
        const OwnedCode& code = part_of(*code_, root, chosen);
        std::vector<Planned> operands;
        for (const std::uint32_t origin : code.origins) {
            const auto count = static_cast<std::uint32_t>(x_.size());
            operands.push_back(origin < count ? x_[origin] : part(origin - count, 0, nullptr));
        }
        return StatementPlanner(*planner_, nullptr, {code_, &code}, std::move(operands), reduce)
            .plan_whole();
    }

    Planned plan_whole() {
        Operands<max_statement_operands> constants;
        for (const Planned& x : x_) {
            ArrayRef constant = planner_->constant_of(x);
            if (!constant) {
                return keeps_powers() ? schedule_apart() : schedule();
            }
            constants.push("", Handle{std::move(constant)});
        }
        return planner_->constant(
            interpret<T, Cpu>(code_, constants, reduce_ ? &*reduce_ : nullptr, RunMode::value_only)
                .value);
    }

    std::uint32_t variables() const {
        std::uint32_t bits = 0;
        for (std::size_t i = 0; i < x_.size(); ++i) {
            bits |= x_[i].gradient ? 1U << i : 0;
        }
        return bits;
    }

    /// Whether backward is to read the elementwise result, and not compute it again.
    bool recalls() const {
        return compiled_ != nullptr && compiled_->packs.can_recall && !loop_.empty() &&
               size_ <= most_kept<T> && variables() != 0;
    }

    /// A total is left alone, since it may close the plan, and is then computed only once anyway.
    bool keeps_powers() const {
        return reduce_ && reduce_->reducer->vjp == nullptr && size_ >= least_kept &&
               size_of(reduce_->shape) > 1 && recalls();
    }

    Planned schedule_apart() {
        const Reduce<T> reduce = *std::exchange(reduce_, std::nullopt);
        return identity(*planner_, schedule(), &reduce).schedule();
    }

    Planned schedule() {
        y_ = planner_->make(dtype_of<T>, reduce_ ? reduce_->shape : loop_, variables() != 0);
        time_ = planner_->next_forward();
        const Planned y = y_;
        Planner& planner = *planner_;
        planner.on_return([self = std::move(*this)] { self.add_tasks(); });
        return y;
    }

    bool is_scalar() const { return compiled_ != nullptr && loop_.empty() && !reduce_; }

    void add_tasks() const {
        Planner& planner = *planner_;
        const bool reached = planner.is_reached(y_.gradient);
        const bool is_sum =
            reduce_ && reduce_->reducer->vjp == nullptr && y_.value.layout.size == 1;
        const bool closes = planner.has_loss() && reached && !planner.is_early(y_.value) &&
                            (is_sum || (loop_.empty() && !reduce_));
        const auto first = static_cast<Pin>(planner.pin(x_[0].value, time_));
        for (std::size_t i = 0; i < x_.size(); ++i) {
            if (i > 0) {
                planner.pin(x_[i].value, time_);
            }
            closes ? planner.keep(x_[i].value) : planner.need_early(x_[i].value);
        }
        planner.pin(y_.value, time_);
        if (closes) {
            planner.keep(y_.value);
        }
        Task task;
        if (is_scalar()) {
            task = [loops = &compiled_->scalar, first,
                    last = first + static_cast<Pin>(x_.size())](const Workspace& space) {
                loops->forward(*loops, space.from<const T>(first), space.at<T>(last), 1);
            };
        } else {
            task = [pass = pass(), first, fuses = closes && is_sum](const Workspace& space) {
                if (!(fuses && space.fuses)) {
                    pass.forward(space, first);
                }
            };
        }
        planner.set_forward(time_, std::move(task), closes);
        if (reached) {
            add_backward(closes && is_sum, closes && !is_sum);
        }
    }

    PlannedPass<T> pass() const {
        std::uint64_t streamed = 0;
        std::vector<Layout> layouts;
        for (const Planned& x : x_) {
            streamed |= size_ > max_tile && x.value.layout.size == size_ ? 1U << layouts.size() : 0;
            layouts.push_back(x.value.layout);
        }
        const KernelsRef<T> kernels =
            compiled_ != nullptr
                ? static_kernels(*compiled_)
                : std::make_shared<Interpreted<T>>(code_, x_.size(), variables(), streamed);
        return {kernels,
                kernels->packs,
                loop_,
                size_,
                reduce_,
                reduce_ ? reduce_->kept(loop_) : y_.value.layout,
                std::move(layouts)};
    }

    /// The gradient of each element of the loop.
    Region adjoint() const {
        Planner& planner = *planner_;
        planner.close(y_.gradient);
        const Index count = y_.value.layout.size;
        if (!reduce_ || !reduce_->reducer->averages || count == 0) {
            return y_.gradient;
        }
        const Region shares = planner.gradient(dtype_of<T>, y_.shape());
        const Pin first = planner.pin(y_.gradient, planner.now());
        planner.pin(shares, planner.now());
        planner.add_backward([first, count, divisor = size_ / count](const Workspace& space) {
            divide_into(space.at<const T>(first), count, divisor, space.at<T>(first + 1));
        });
        return shares;
    }

    /// The operands that no gradient reads are not kept. If the statement is `late`, they may not
    /// even exist yet.
    void add_backward(bool fuses, bool late) const {
        Planner& planner = *planner_;
        const Region seed = adjoint();
        // As in `Sweep::sinks`, those that cannot write all of their gradient go first.
        std::vector<Blank> blanks(x_.size());
        for (const bool writes : {false, true}) {
            for (std::size_t i = 0; i < x_.size(); ++i) {
                const Region& sink = x_[i].gradient;
                if (sink && writes == (!is_scalar() && size_ > 0 && sink.layout.size == size_ &&
                                       planner.is_whole(sink))) {
                    blanks[i] = planner.open(sink, writes);
                }
            }
        }
        const Region unused = planner.gradient(dtype_of<T>, {});
        const bool computes_again = fuses || (reduce_ && reduce_->reducer->vjp != nullptr);
        const std::uint64_t read = late || (size_ > max_tile && !computes_again)
                                       ? read_by_backward(*code_, variables())
                                       : ~std::uint64_t{0};
        const Planner::Time now = planner.now();
        const Pin first = planner.pin((read & 1) != 0 ? x_[0].value : unused, now);
        for (std::size_t i = 1; i < x_.size(); ++i) {
            planner.pin((read >> i & 1) != 0 ? x_[i].value : unused, now);
        }
        const bool recalling = !reduce_ && recalls();
        if (recalling) {
            planner.pin(y_.value, now);
        }
        for (const Planned& x : x_) {
            planner.pin(x.gradient ? x.gradient : unused, now);
        }
        planner.pin(seed, now);
        if (is_scalar()) {
            planner.add_backward([loops = &compiled_->scalar, first,
                                  count = static_cast<Pin>(x_.size())](const Workspace& space) {
                loops->backward(*loops, space.from<const T>(first), space.from<T>(first + count), 0,
                                space.at<const T>(first + 2 * count), nullptr, 1);
            });
            return;
        }
        if (computes_again) {
            planner.pin(y_.value, fuses ? time_ : now);
        }
        PlannedPass<T> planned = pass();
        if (recalling) {
            planned.loops.recalls = true;
            planned.operands.push_back(y_.value.layout);
        }
        for (std::size_t i = 0; i < x_.size(); ++i) {
            planned.operands[i] = (read >> i & 1) != 0 ? planned.operands[i] : unused.layout;
            planned.gradients.push_back(x_[i].gradient.layout);
        }
        planned.blanks = std::move(blanks);
        planned.wanted = variables();
        planner.add_backward([pass = std::move(planned), first, fuses](const Workspace& space) {
            pass.backward(space, first, fuses);
        });
    }

    Planner* planner_;
    const Kernels<T>* compiled_;
    CodeRef code_;
    std::vector<Planned> x_;
    std::optional<Reduce<T>> reduce_;
    Shape loop_;
    Index size_ = 0;
    Planned y_;
    Planner::Time time_ = 0;
};

}}  // namespace xg::detail::XGRAD_ISA
