// The kernels of streams, which take a few frames that lie one after another. They allocate
// nothing. Rows are written in whole packs, in rising order, so an output needs a pack to spare at
// its end.
#pragma once

#include <xgrad/backend/cpu/fold.hpp>
#include <xgrad/backend/cpu/panel.hpp>
#include <xgrad/backend/recurrent_arrays.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// The frames in a call of a stream's `process`.
inline Index count_frames(std::string_view op, Index inputs, Index outputs, Index in, Index out) {
    const Index frames = outputs == 1 ? out : out / outputs;
    if (frames * outputs != out || frames * inputs != in) {
        fail<ShapeError>({op, ": in and out must hold equally many frames of ", inputs, " and ",
                          outputs, " values, got ", in, " and ", out, " values"});
    }
    return frames;
}

/// x·w + b for each frame, where x is gathered from given distances.
template <Floating T>
class FrameProduct {
    using P = Pack<T>;
    static constexpr Index panel_cols = Panel<T>::most_cols;

public:
    /// `weight(k, col)` multiplies the element at `places[k]`. Row `places.size()` is the bias.
    template <class Weight>
    FrameProduct(PoolVector<Index> places, Index cols, Weight weight)
        : places_(std::move(places)), cols_(cols), padded_(round_up_to_packs<T>(cols)) {
        const Index depth = std::ssize(places_);
        if (depth >= 8 * cols && 4 * cols <= P::width + 2 && places_ == spaced(depth)) {
            dot_length_ = round_up_to_packs<T>(depth);
        }
        weights_.resize(dot_length_ > 0 ? cols * (dot_length_ + P::width) : padded_ * (depth + 1));
        for (Index col = 0; col < cols; ++col) {
            const Index first = col - col % panel_cols;
            for (Index k = 0; k <= depth; ++k) {
                weights_[dot_length_ > 0
                             ? col * (dot_length_ + P::width) + (k < depth ? k : dot_length_)
                             : first * (depth + 1) + k * std::min(panel_cols, padded_ - first) +
                                   col - first] = weight(k, col);
            }
        }
    }

    /// The places of `count` elements that are `step` apart.
    static PoolVector<Index> spaced(Index count, Index step = 1) {
        PoolVector<Index> places;
        for (Index k = 0; k < count; ++k) {
            places.push_back(k * step);
        }
        return places;
    }

    [[XGRAD_INLINE]] void run(const T* in, Index in_pitch, T* out, Index out_pitch,
                              Index frames) const {
        if (dot_length_ > 0) {
            run_dots(in, in_pitch, out, out_pitch, frames);
        } else if (places_.size() == 1) {
            run_scalings(in + places_[0], in_pitch, out, out_pitch, frames);
        } else {
            run_panels(in, in_pitch, out, out_pitch, frames);
        }
    }

private:
    struct Job {
        const T* in;
        Index in_pitch;
        const Index* places;
        const T* panel;
        Index cols;
        T* out;
        Index out_pitch;
        Index depth;

        const T* left(Index row) const { return in + row * in_pitch; }
        Index in_left(Index k) const { return places[k]; }
        const T* right(Index k) const { return panel + k * cols; }
        T* result(Index row) const { return out + row * out_pitch; }
        P finish(P sum, const T* /*at*/, Index col) const {
            return sum + P::load(right(depth) + col);
        }
    };

    /// The last goes first, since it may write into the next frame.
    [[gnu::noinline]] void run_panels(const T* in, Index in_pitch, T* out, Index out_pitch,
                                      Index frames) const {
        const Index depth = std::ssize(places_);
        for (Index end = padded_, first = 0; end > 0; end = first) {
            first = (end - 1) / panel_cols * panel_cols;
            Panel<T>::multiply(
                Job{in, in_pitch, places_.data(), weights_.data() + first * (depth + 1),
                    end - first, out + first, out_pitch, depth},
                frames, end - first);
        }
    }

    /// For a signal of one channel.
    void run_scalings(const T* in, Index in_pitch, T* out, Index out_pitch, Index frames) const {
        const Index padded = padded_;
        const T* const weights = weights_.data();
        for (; frames > 0; --frames, in += in_pitch, out += out_pitch) {
            const P x = *in;
            for (Index first = 0; first < padded; first += panel_cols) {
                const Index cols = std::min(panel_cols, padded - first);
                const T* const w = weights + 2 * first;
                for (Index col = 0; col < cols; col += P::width) {
                    fma(x, P::load(w + col), P::load(w + cols + col)).store(out + first + col);
                }
            }
        }
    }

    /// For so few results that most lanes would be idle. Each has its weights and then its bias.
    [[gnu::flatten]] void run_dots(const T* in, Index in_pitch, T* out, Index out_pitch,
                                   Index frames) const {
        const Index last = dot_length_ - P::width;
        const FirstLanes<T> tail(std::ssize(places_) - last);
        for (; frames > 0; --frames, in += in_pitch, out += out_pitch) {
            const T* w = weights_.data();
            for (Index col = 0; col < cols_; ++col, w += last + 2 * P::width) {
                P sum = fma(tail.load(in + last), P::load(w + last), P::load(w + last + P::width));
                for (Index k = 0; k < last; k += P::width) {
                    sum = fma(P::load(in + k), P::load(w + k), sum);
                }
                out[col] = fold_lanes<Adding>(sum);
            }
        }
    }

    PoolVector<Index> places_;
    Index cols_;
    Index padded_;
    Index dot_length_ = 0;  // unless the weights lie in panels
    PoolVector<T> weights_;
};

/// Cuts off values whose cubes could be denormal, which is slow.
template <class N>
N flush_small(N x) {
    return math::where(math::abs(x) < (sizeof(typename N::value_type) == 4 ? 1e-11 : 1e-90), 0, x);
}

/// A GRU or an LSTM on one sequence. Every frame waits for the one before, so all between a state
/// and the next stays in registers.
template <Floating T>
class FrameRecurrence {
    using P = Pack<T>;
    static constexpr Index chains = 4;  // of each sum, which hide the latency of an fma

public:
    FrameRecurrence(CellKind kind, const RecurrentArrays<const T>& w)
        : kind_(kind),
          n_(w.wh.rows),
          depth_(rounded_up(n_, chains)),
          padded_(round_up_to_packs<T>(std::max(n_, depth_))),
          weights_(static_cast<std::size_t>(padded_ * depth_ * gates_of(kind))),
          inner_bias_(static_cast<std::size_t>(padded_)) {
        const Index gates = gates_of(kind);
        for (Index col = 0; col < gates * n_; ++col) {
            const Index gate = col / n_;
            const Index lane = col % n_ % P::width;
            const T factor = has_inner(gate) ? T{0.5} : halving(gate);
            for (Index k = 0; k < n_; ++k) {
                weights_[((col % n_ - lane) * depth_ + k * P::width) * gates + gate * P::width +
                         lane] = factor * *w.wh.at(k, col);
            }
            if (has_inner(gate)) {
                inner_bias_[col % n_] = factor * w.bh[col];
            }
        }
    }

    /// What makes the rows that `run` takes, from frames whose elements are `step` apart.
    FrameProduct<T> input_product(const RecurrentArrays<const T>& w, Index step = 1) const {
        return {FrameProduct<T>::spaced(w.wx.rows, step), row_size(), [&](Index k, Index place) {
                    const Index gate = place / padded_;
                    const Index col = gate * n_ + place % padded_;
                    if (place % padded_ >= n_) {
                        return T{0};
                    }
                    const bool has_both = w.bh != nullptr && !has_inner(gate);
                    return halving(gate) * (k < w.wx.rows ? *w.wx.at(k, col)
                                                          : w.bx[col] + (has_both ? w.bh[col] : 0));
                }};
    }

    Index row_size() const { return gates_of(kind_) * padded_; }

    /// Two copies of h, which the steps write in turn; then c, or two arrays of a GRU's gates.
    Index state_size() const { return 4 * padded_; }

    /// Sets the state before step 0. `h0` may be null.
    void start(T* state, const T* h0) const {
        fill(state, state_size(), T{0});
        for (Index part = 0; h0 != nullptr && part < states_of(kind_); ++part) {
            std::copy_n(h0 + part * n_, n_, state + 2 * part * padded_);
        }
    }

    struct Frames {
        const T* rows;
        Index row_pitch;
        T* out;
        Index out_pitch;
        Index count;
    };

    /// `step` is the number of the first of these frames.
    void run(const Frames& frames, T* state, Index step) const {
        using enum CellKind;
        kind_ == gru_reset_after ? run_as<gru_reset_after>(frames, state, step)
        : kind_ == lstm          ? run_as<lstm>(frames, state, step)
                                 : run_as<gru>(frames, state, step);
    }

private:
    bool has_inner(Index gate) const { return kind_ == CellKind::gru_reset_after && gate == 2; }

    /// A sigmoid is (1 + tanh(x / 2)) / 2, and the weights do the halving.
    static T halving(Index gate) { return gate == 2 ? 1 : T{0.5}; }

    /// tanh(x) as a product. The factor is known early, so whatever else multiplies it, and the
    /// flushing, need not wait for the ratio.
    struct Squashed {
        P factor;
        P ratio;

        P times_plus(P scale, P term) const {
            return fma(ratio, flush_small(factor * scale), term);
        }
        P sigmoid() const { return fma(ratio, 0.5 * factor, 0.5); }

        /// At most 1 whatever the rounding, or a state that is kept could grow.
        P keeping() const { return select(sigmoid() > 1, 1, sigmoid()); }
    };

    /// To a few ulp. In float it is a quotient of polynomials, whose chain of dependent steps is
    /// half as long as `math::tanh`'s. The small term keeps the powers of z from underflowing.
    static Squashed squash(P x) {
        if constexpr (sizeof(T) == 8) {
            return {1, math::tanh(flush_small(x))};
        } else {
            const P z = fma(x, x, 1e-9);
            const P zz = z * z;
            const auto quartic = [&](P a, P b, P c, P d) {
                return fma(zz, fma(zz, d, fma(z, c, b)), fma(z, a, 1));
            };
            const P ratio = quartic(0.13409506969437085, 0.0035291388836021335,
                                    2.1147588373598973e-05, 1.4069994391344969e-08) /
                            quartic(0.46742833401376205, 0.02600536415009082, 0.0003339950517142277,
                                    8.076139857939976e-07);
            const auto saturates = z > 81;
            return {select(saturates, simd::flip_sign(P(1), x), x), select(saturates, 1, ratio)};
        }
    }

    /// Adds h times the weights of some of the `all` gates, for the pack of units from j.
    template <Index all, Index first, std::size_t count>
    std::array<P, count> with_products(const std::array<P, count>& start, const T* h,
                                       Index j) const {
        return [&]<std::size_t... i, std::size_t... g>(std::index_sequence<i...>,
                                                       std::index_sequence<g...>) {
            const T* w = weights_.data() + j * depth_ * all + first * P::width;
            const auto weight = [&](std::size_t sum) {
                return P::load(w + (sum / count * all + sum % count) * P::width);
            };
            std::array<P, sizeof...(i)> sums{(i < count ? fma(P(h[0]), weight(i), start[i % count])
                                                        : P(h[i / count]) * weight(i))...};
            for (Index k = chains; k < depth_; k += chains) {
                w += chains * all * P::width;
                ((sums[i] = fma(P(h[k + i / count]), weight(i), sums[i])), ...);
            }
            return std::array<P, count>{
                ((sums[g] + sums[count + g]) + (sums[2 * count + g] + sums[3 * count + g]))...};
        }(std::make_index_sequence<chains * count>{}, std::make_index_sequence<count>{});
    }

    template <CellKind kind>
    [[gnu::noinline, gnu::flatten]] void run_as(const Frames& frames, T* state, Index step) const {
        const Index part = padded_;
        const T* row = frames.rows;
        T* out = frames.out;
        T* const more = state + 2 * part;
        for (const Index end = step + frames.count; step < end; ++step) {
            const T* const h = state + (step & 1) * part;
            T* const next = state + (~step & 1) * part;
            const auto given = [&](Index number, Index j) {
                return P::load(row + number * part + j);
            };
            for (Index j = 0; kind == CellKind::gru && j < part; j += P::width) {
                const auto [r, u] = with_products<3, 0, 2>({given(0, j), given(1, j)}, h, j);
                (squash(r).sigmoid() * P::load(h + j)).store(more + j);
                squash(u).keeping().store(more + part + j);
            }
            // Weights that overflow the L1 cache are still partly there if the order alternates.
            for (Index done = 0; done < part; done += P::width) {
                const Index j = (step & 1) != 0 ? part - P::width - done : done;
                const auto blend = [&](P u, P c) {
                    return squash(c).times_plus(1 - u, flush_small(u * P::load(h + j)));
                };
                P y;
                if constexpr (kind == CellKind::gru) {
                    y = blend(P::load(more + part + j),
                              with_products<3, 2, 1>({given(2, j)}, more, j)[0]);
                } else if constexpr (kind == CellKind::gru_reset_after) {
                    const auto [r, u, half] = with_products<3, 0, 3>(
                        {given(0, j), given(1, j), P::load(inner_bias_.data() + j)}, h, j);
                    const Squashed reset = squash(r);
                    y = blend(squash(u).keeping(),
                              fma(reset.ratio, reset.factor * half, half + given(2, j)));
                } else {
                    const auto [i, f, g, o] = with_products<4, 0, 4>(
                        {given(0, j), given(1, j), given(2, j), given(3, j)}, h, j);
                    const Squashed news = squash(g);
                    const P c = fma(squash(f).keeping(), P::load(more + j),
                                    squash(i).sigmoid() * (news.factor * news.ratio));
                    flush_small(c).store(more + j);
                    y = squash(c).times_plus(squash(o).sigmoid(), 0);
                }
                y.store(next + j);
                y.store(out + j);
            }
            row += frames.row_pitch;
            out += frames.out_pitch;
        }
    }

    CellKind kind_;
    Index n_;
    Index depth_;
    Index padded_;
    PoolVector<T> weights_;  // [pack of units, depth, gate, lane]
    PoolVector<T> inner_bias_;
};

}}  // namespace xg::detail::XGRAD_ISA
