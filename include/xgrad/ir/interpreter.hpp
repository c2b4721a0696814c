// The interpreter, which runs every program that has no compiled loop: those that were loaded from
// a file, derived from another, or left over after hoisting.
#pragma once

#include <xgrad/core/pooled.hpp>
#include <xgrad/ir/schedule.hpp>
#include <xgrad/math/functions.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The length at which a statement's tiles stay in the L1 cache.
inline constexpr Index preferred_tile = 512;

template <class T>
void prefetch_next_tile(const T* at) {
    XGRAD_PREFETCH(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(at) +
                                                 preferred_tile * sizeof(T)));
}

template <class T>
class Interpreter {
public:
    /// As for `Schedule`.
    [[gnu::cold, gnu::noinline]] Interpreter(const Program& program, std::size_t operands,
                                             std::size_t written)
        : schedule_(program, operands, written), literals_(schedule_.literals.size() * strip) {
        for (std::size_t i = 0; i < literals_.size(); ++i) {
            literals_[i] = static_cast<T>(schedule_.literals[i / strip]);
        }
    }

    /// `arrays` are the operands and then the outputs. Each has `count` elements, in whole packs.
    /// Those with a bit in `streamed` go on in memory, and so are worth prefetching.
    [[gnu::noinline]] void run(const T* const* arrays, std::uint64_t streamed, Index count) const {
        const std::size_t given = schedule_.operands + schedule_.outputs;
        const std::size_t known = given + schedule_.literals.size();
        Arena arena;
        T** const slots = arena.take<T*>(static_cast<Index>(known + schedule_.temporaries));
        T* const temporaries = arena.take<T>(static_cast<Index>(schedule_.temporaries * strip));
        const auto** const arguments = arena.take<const void*>(std::ssize(schedule_.arguments));
        for (std::size_t i = 0; i < known + schedule_.temporaries; ++i) {
            slots[i] = i < given   ? const_cast<T*>(arrays[i])
                       : i < known ? const_cast<T*>(&literals_[(i - given) * strip])
                                   : temporaries + (i - known) * strip;
        }
        while (count > 0) {
            const Index done =
                count >= Index{strip}
                    ? run_steps(slots, arguments, streamed, std::make_index_sequence<packs>{})
                : count >= 2 * P::width
                    ? run_steps(slots, arguments, streamed, std::make_index_sequence<2>{})
                    : run_steps(slots, arguments, streamed, std::make_index_sequence<1>{});
            for (std::size_t i = 0; i < given; ++i) {
                slots[i] += done;
            }
            count -= done;
        }
    }

private:
    using P = Pack<T>;
    // Twice as many would fit in 32 registers, but their slots not in the L1 cache.
    static constexpr std::size_t packs = 8;
    static constexpr std::size_t strip = packs * P::width;

    [[gnu::noinline]] void call(const Schedule::Step& step, T* const* slots, const void** arguments,
                                Index count) const {
        const OpInfo& op = *step.op;
        for (std::size_t i = 0; i < op.arity; ++i) {
            arguments[i] = slots[schedule_.arguments[step.first_argument + i]];
        }
        count >= op.width ? op.loop(arguments, slots[step.slot], count)
                          : op.run_short(arguments, slots[step.slot], count);
    }

    [[gnu::flatten, gnu::noinline]] static void chain_slowly(std::span<P> factors,
                                                             const T* others) {
        for (P& factor : factors) {
            factor = chained(factor, P::load(std::exchange(others, others + P::width)));
        }
    }

    static void prefetch(const T* at, std::size_t count) {
#pragma GCC unroll 8
        for (std::size_t line = 0; line < count * sizeof(P) / 64; ++line) {
            prefetch_next_tile(at + line * 64 / sizeof(T));
        }
    }

    /// Returns how many elements it has done.
    template <std::size_t... i>
    [[gnu::flatten, gnu::noinline]] Index run_steps(T* const* slots, const void** arguments,
                                                    std::uint64_t streamed,
                                                    std::index_sequence<i...> /*packs*/) const {
        using enum Schedule::Action;
        constexpr Index count = sizeof...(i) * P::width;
        std::array<P, sizeof...(i)> sum{};
        for (const Schedule::Step& step : schedule_.steps) {
            T* const a = slots[step.slot];
            const auto at = [a](std::size_t pack) { return P::load(a + pack * P::width); };
            if ((step.prefetches & streamed) != 0) {
                prefetch(a, sizeof...(i));
            }
            if (step.loads != Program::none) {
                const T* const from = slots[step.loads];
                ((sum[i] = P::load(from + i * P::width)), ...);
            }
            switch (step.action) {
                case Schedule::Action::call:
                    this->call(step, slots, arguments, count);
                    [[fallthrough]];
                case load:
                    ((sum[i] = at(i)), ...);
                    break;
                case add:
                    ((sum[i] += at(i)), ...);
                    break;
                case subtract:
                    ((sum[i] -= at(i)), ...);
                    break;
                case subtract_from:
                    ((sum[i] = at(i) - sum[i]), ...);
                    break;
                case chain: {  // a plain product, unless one of them is a NaN
                    std::array<P, 2> probe{0, 0};
                    ((probe[i % 2] = fma(sum[i], at(i), probe[i % 2])), ...);
                    if (any(math::isnan(probe[0] + probe[1]))) [[unlikely]] {
                        std::array<P, sizeof...(i)> factors{sum[i]...};
                        chain_slowly(factors, a);
                        ((sum[i] = factors[i]), ...);
                        break;
                    }
                    [[fallthrough]];
                }
                case multiply:
                    ((sum[i] *= at(i)), ...);
                    break;
                case square:
                    ((sum[i] *= sum[i]), ...);
                    break;
                case twice:
                    ((sum[i] += sum[i]), ...);
                    break;
                case negate:
                    ((sum[i] = -sum[i]), ...);
                    break;
                case write:
                    (sum[i].store(a + i * P::width), ...);
                    break;
                case nothing:
                    break;
            }
            if (step.added_to != Program::none) {
                T* const to = slots[step.added_to];
                if ((streamed >> step.added_to & 1) != 0) {
                    prefetch(to, sizeof...(i));
                }
                ((P::load(to + i * P::width) + sum[i]).store(to + i * P::width), ...);
            }
            if (step.kept_in != Program::none) {
                T* const kept = slots[step.kept_in];
                (sum[i].store(kept + i * P::width), ...);
            }
        }
        return count;
    }

    Schedule schedule_;
    std::vector<T> literals_;  // a strip of each
};

}}  // namespace xg::detail::XGRAD_ISA
