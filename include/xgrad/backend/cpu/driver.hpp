// The driver: runs any statement's loops over any layouts, tile by tile.
#pragma once

#include <xgrad/backend/cpu/streams.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// Stack storage for up to a pass's worth of streams, of which only those used are constructed.
template <class Stream>
class Streams {
public:
    Streams() {}  // NOLINT(modernize-use-equals-default): the union must stay unconstructed
    Streams(const Streams&) = delete;
    Streams& operator=(const Streams&) = delete;
    ~Streams() = default;

    template <class... Args>
    void add(std::size_t operand, Args&&... args) {
        std::construct_at(end(), std::forward<Args>(args)...);
        operands_[count_++] = static_cast<std::uint8_t>(operand);
    }

    Stream* begin() { return streams_; }
    Stream* end() { return streams_ + count_; }
    std::size_t operand(const Stream& stream) const { return operands_[&stream - streams_]; }

private:
    union {
        Stream streams_[max_pass_operands];  // NOLINT(modernize-avoid-c-arrays)
    };
    std::array<std::uint8_t, max_pass_operands> operands_;
    std::size_t count_ = 0;
};

/// A tile is a whole number of packs and, where that fits, of repeating runs and of rows. A short
/// last axis then costs little: its row vectors are replicated into their tiles once. The long rows
/// of a slice are each a tile, and so need no copy.
template <class T>
Index tile_length(const Pass<T>& pass) {
    if (pass.size <= max_tile) {
        return round_up_to_packs<T>(pass.size);
    }
    Index unit = Pack<T>::width;
    Index row = max_elements;
    bool is_sliced = false;
    const auto consider = [&](const Layout* layout) {
        if (layout == nullptr || layout->size == 1 ||
            (layout->dense && layout->size == pass.size)) {
            return;
        }
        const Walk walk(*layout, *pass.shape);
        for (const Index period : {walk.period(), walk.extents[0]}) {
            if (period <= max_tile && std::lcm(unit, period) <= max_tile) {
                unit = std::lcm(unit, period);
            }
        }
        row = std::min(row, walk.extents[0]);
        is_sliced = is_sliced || (walk.strides[0] == 1 && walk.period() == pass.size);
    };
    for (const Source<T>& operand : pass.operands) {
        consider(operand.layout);
    }
    consider(pass.result.layout);
    consider(pass.adjoint.layout);
    return is_sliced && row >= 6 * Pack<T>::width && row <= max_tile
               ? row
               : std::max(unit, preferred_tile / unit * unit);
}

/// Whether a gradient starts within a pack of an earlier one, as those of `x[1:]` and `x[:-1]` do.
/// A loop that added to both in place would load what it has half stored, and stall.
template <class T>
bool is_staggered(std::span<const Target<T>> gradients, std::size_t i) {
    const auto address = [&](std::size_t k) {
        return reinterpret_cast<std::intptr_t>(gradients[k].data);
    };
    for (std::size_t j = 0; j < i; ++j) {
        if (const std::intptr_t distance = std::abs(address(i) - address(j));
            distance < std::intptr_t{sizeof(Pack<T>)} && gradients[j].data != nullptr &&
            gradients[j].layout->size > 1) {
            return distance > 0;
        }
    }
    return false;
}

/// Runs steps `[first, last)` of a pass, where `first` is a multiple of the tile `length`.
template <class T>
[[gnu::noinline]] void run_steps(const Pass<T>& pass, Index length, Index first, Index last) {
    Arena arena;
    const Loops<T>& loops = *pass.loops;
    const Tiling tiling{*pass.shape, pass.size,
                        length,      round_up_to_packs<T>(length),
                        arena,       last - first == pass.size};
    const bool backward = !pass.gradients.empty();
    const std::size_t adjoint = pass.operands.size();
    std::array<const T*, max_pass_operands> inputs;  // the operands, then the adjoint
    std::array<T*, max_pass_operands> gradients;
    Streams<Reader<T>> readers;
    Streams<Writer<T>> writers;

    for (std::size_t i = 0; i < pass.operands.size(); ++i) {
        inputs[i] = pass.operands[i].data;
        gradients[i] = nullptr;
        if ((loops.numbers >> i & 1) == 0) {
            readers.add(i, pass.operands[i], tiling, false);
        }
        if (backward && (loops.variables >> i & 1) != 0) {
            writers.add(i, pass.gradients[i], tiling, fold_of<Adding, T>,
                        is_staggered(pass.gradients, i));
        }
    }
    if (backward) {
        // A zero adjoint keeps the padding lanes out of every gradient.
        readers.add(adjoint, pass.adjoint, tiling, true);
    }
    std::optional<Writer<T>> reduced;
    if (pass.fold != nullptr) {
        reduced.emplace(pass.result, tiling, *pass.fold);
    }

    // A result may run on into the tiles that this call has yet to write, unless it is an operand.
    const Index writable = pass.result.data != pass.operands[0].data ? last : 0;
    alignas(64) std::array<T, max_tile> values;
    for (Index begin = first, number = first / length; begin < last; begin += length, ++number) {
        const Index count = std::min(length, last - begin);
        const Tile tile{begin, count, round_up_to_packs<T>(count), number};
        for (Reader<T>& reader : readers) {
            inputs[readers.operand(reader)] = reader.read(tile);
        }
        std::uint64_t blank = 0;
        for (Writer<T>& writer : writers) {
            const std::size_t i = writers.operand(writer);
            gradients[i] = writer.open(tile);
            blank |= std::uint64_t{writer.is_blank()} << i;
        }
        T* value = pass.result.data == nullptr                     ? nullptr
                   : reduced || !tile.lies_within(begin, writable) ? values.data()
                                                                   : pass.result.data + begin;
        if (backward) {
            loops.backward(loops, inputs.data(), gradients.data(), blank, inputs[adjoint], value,
                           tile.padded);
        } else if (loops.copies && reduced) {
            reduced->take(inputs[0], tile);
            continue;
        } else {
            loops.forward(loops, inputs.data(), value, tile.padded);
        }
        for (Writer<T>& writer : writers) {
            writer.commit(tile);
        }
        if (reduced) {
            reduced->take(value, tile);
        } else if (value == values.data()) {
            copy_run(value, count, pass.result.data + begin);
        }
    }
    for (Writer<T>& writer : writers) {
        writer.finish();
    }
    if (reduced) {
        reduced->finish();
    }
}

/// Adds a row-major array into a target of the same shape, which may be strided or broadcast.
template <class T, class Device = Cpu>
[[gnu::noinline]] void accumulate(const T* values, const Target<T>& target) {
    const Index size = target.layout->size;
    if (target.unset) {
        copy_out<T, Device>(values, *target.layout, target.data);
    } else if constexpr (IsCuda<Device>) {
        cuda::Math<T>::fold(values, dense_layout(target.layout->shape), target.data, *target.layout,
                            cuda::Folding::sum);
    } else if (target.layout->dense) {
        combine_into<Adding>(values, size, target.data);
    } else if (distinct_layout(*target.layout).size == size) {
        scatter<Adding>(values, Walk(*target.layout, target.layout->shape), 0, size, target.data);
    } else {
        Arena arena;
        const Tiling tiling{target.layout->shape, size, preferred_tile, preferred_tile, arena};
        Writer<T> writer(target, tiling, fold_of<Adding, T>);
        for (Index begin = 0; begin < size; begin += tiling.length) {
            const Index count = std::min(tiling.length, size - begin);
            writer.take(values + begin, {begin, count, round_up_to_packs<T>(count)});
        }
        writer.finish();
    }
}

XGRAD_REALS_COMPILED_ONCE(ENGINE, accumulate)

}}  // namespace xg::detail::XGRAD_ISA
