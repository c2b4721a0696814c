// What a tape records, and its sweeps.
//
// An entry's derivative is `by_a` times that of entry `a`, plus `by_b` times that of entry `b`. An
// input has no operands, and keeps its value in `by_a`.
#pragma once

#include <xgrad/scalar/number.hpp>
#include <xgrad/scalar/tape_state.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Of its own type, so that no store of one is suspected of changing anything else.
enum class EntryNumber : std::uint32_t { none };

/// An entry of some recording.
struct EntryId {
    EntryNumber number{};
    RecordingNumber recording{};

    std::size_t index() const { return static_cast<std::size_t>(number); }
};

/// A pack without its alignment, which would pad an entry by a third.
template <class T>
struct StowedPack {
    std::array<T, Pack<T>::width> lanes;

    StowedPack(Pack<T> pack) { pack.store(lanes.data()); }
    operator Pack<T>() const { return Pack<T>::load(lanes.data()); }
};

/// A partial as an entry holds it.
template <class T>
struct Stowed : std::type_identity<T> {};

template <class T>
struct Stowed<Pack<T>> : std::type_identity<StowedPack<T>> {};

template <class T>
class Entries {
public:
    explicit Entries(std::uint64_t limit = max_tape_entries)
        : state_(TapeState::open(sizeof(Entry), limit)) {}

    TapeState& state() const { return *state_; }

    /// Whether the current tape has both operands, and room for one more entry.
    [[XGRAD_INLINE]] static bool is_ready(EntryId a, EntryId b) {
        const TapeCursor& cursor = *found_cursor;
        return a.recording == cursor.recording && b.recording == cursor.recording &&
               cursor.size != cursor.room;
    }

    [[XGRAD_INLINE]] static void make_ready(const char* op, EntryId a, EntryId b) {
        if (const Refusal why = TapeState::make_room(a.recording, b.recording);
            why != Refusal::none) {
            TapeState::refuse(op, why);
        }
    }

    /// Appends to the current tape, which is ready.
    [[XGRAD_INLINE]] static EntryId push(const T& by_a, EntryId a, const T& by_b, EntryId b) {
        TapeCursor& cursor = *found_cursor;
        const std::size_t index = cursor.size++;
        new (reinterpret_cast<Entry*>(cursor.origin + index * sizeof(Entry)))
            Entry{by_a, by_b, a.number, b.number};
        return {static_cast<EntryNumber>(index), cursor.recording};
    }

    EntryId push_input(const T& value) const {
        const EntryId none{{}, state_->recording()};
        if (!is_ready(none, none)) {
            state_->resume("input");
            make_ready("input", none, none);
        }
        return push(value, none, T(0), none);
    }

    /// The value of an input; null for any other entry.
    const T* input_value(std::size_t index) const {
        return entry(index).a == EntryNumber::none ? &entry(index).by_a : nullptr;
    }

    /// Passes the adjoints of entries `[first, last)` on to their operands. Unless it is `guarded`,
    /// zero times infinity is NaN, and `adjoints[0]` ends as a NaN if an input's is not finite.
    /// If it `clears`, it leaves zeros in place of those adjoints.
    template <bool guarded, bool clears = false>
    [[gnu::noinline]] void sweep_back(T* adjoints, std::size_t first, std::size_t last) const {
        const auto add = [adjoints](EntryNumber to, const T& partial, const T& adjoint) {
            T& sum = adjoints[static_cast<std::size_t>(to)];
            return sum += guarded ? chained(partial, adjoint) : partial * adjoint;
        };
        T adjoint = adjoints[last - 1];
        while (last > first) {
            const std::size_t stop = std::max(first, (last - 1) / block_entries * block_entries);
            for (const Entry* at = &entry(last - 1) + 1; last > stop; --last) {
                // Most entries use the one before them, whose adjoint then need not be loaded.
                const auto& [by_a, by_b, a, b] = *--at;
                const auto before = static_cast<EntryNumber>(last - 2);
                if constexpr (clears) {
                    adjoints[last - 1] = T(0);
                }
                if (b == before) {
                    add(a, by_a, adjoint);
                    adjoint = add(b, by_b, adjoint);
                } else if (a == before) {
                    add(b, by_b, adjoint);
                    adjoint = add(a, by_a, adjoint);
                } else {
                    add(a, by_a, adjoint);
                    add(b, by_b, adjoint);
                    adjoint = adjoints[last - 2];
                }
            }
        }
    }

    /// The adjoints of entries `[0, count)`, from those that `seed(adjoints)` adds. The zero
    /// rule slows the sweep, so it waits until a result has gone wrong. The entries before `first`
    /// are all inputs, which need no sweep.
    template <class Seed>
    void backward(T* adjoints, std::size_t first, std::size_t count, Seed seed) const {
        for (const bool guarded : {false, true}) {
            std::uninitialized_fill_n(adjoints, count, T(0));
            seed(adjoints);
            guarded ? sweep_back<true>(adjoints, first, count)
                    : sweep_back<false>(adjoints, first, count);
            if (std::none_of(adjoints, adjoints + first, has_nan<T>)) {
                return;
            }
        }
    }

    /// The tangents of entries `[first, last)`, none of which is an input, from those before them.
    void sweep_forward(T* tangents, std::size_t first, std::size_t last) const {
        for (std::size_t index = first; index < last; ++index) {
            const auto& [by_a, by_b, a, b] = entry(index);
            tangents[index] = chained(by_a, tangents[static_cast<std::size_t>(a)]) +
                              chained(by_b, tangents[static_cast<std::size_t>(b)]);
        }
    }

private:
    struct Entry {
        typename Stowed<T>::type by_a;
        typename Stowed<T>::type by_b;
        EntryNumber a;
        EntryNumber b;
    };

    const Entry& entry(std::size_t index) const {
        return static_cast<const Entry*>(
            state_->block(index / block_entries))[index % block_entries];
    }

    template <class N>
    static bool has_nan(const N& x) {
        if constexpr (IsDual<N>) {
            return has_nan(x.value) ||
                   std::any_of(x.tangent.begin(), x.tangent.end(), has_nan<decltype(x.value)>);
        } else {
            return std::isnan(x);
        }
    }

    TapeState::Owner state_;
};

}}  // namespace xg::detail::XGRAD_ISA
