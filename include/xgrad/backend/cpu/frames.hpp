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
        : places_(std::move(places)),
          padded_(round_up_to_packs<T>(cols)),
          panels_(static_cast<std::size_t>(padded_) * (places_.size() + 1)) {
        const Index rows = std::ssize(places_) + 1;
        for (Index col = 0; col < cols; ++col) {
            const Index first = col - col % panel_cols;
            for (Index k = 0; k < rows; ++k) {
                panels_[first * rows + k * std::min(panel_cols, padded_ - first) + col - first] =
                    weight(k, col);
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

    /// The last panel goes first, since it may write into the next frame.
    void run(const T* in, Index in_pitch, T* out, Index out_pitch, Index frames) const {
        const Index depth = std::ssize(places_);
        for (Index end = padded_, first = 0; end > 0; end = first) {
            first = (end - 1) / panel_cols * panel_cols;
            const T* const panel = panels_.data() + first * (depth + 1);
            if (frames == 1) {
                run_one(in, panel, end - first, out + first);
            } else {
                Panel<T>::multiply(Job{in, in_pitch, places_.data(), panel, end - first,
                                       out + first, out_pitch, depth},
                                   frames, end - first);
            }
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

    /// One frame takes less time than the calls that would lead to a panel's loop.
    void run_one(const T* in, const T* panel, Index cols, T* out) const {
        const Index depth = std::ssize(places_);
        const Index* const places = places_.data();
        for (Index col = 0; col < cols; col += P::width) {
            const auto term = [&](Index k, P sum) {
                return fma(P(in[places[k]]), P::load(panel + k * cols + col), sum);
            };
            std::array<P, 4> sums{P::load(panel + depth * cols + col), 0, 0, 0};
            Index k = 0;
            for (; k + 4 <= depth; k += 4) {
                sums = {term(k, sums[0]), term(k + 1, sums[1]), term(k + 2, sums[2]),
                        term(k + 3, sums[3])};
            }
            P sum = k > 0 ? (sums[0] + sums[1]) + (sums[2] + sums[3]) : sums[0];
            for (; k < depth; ++k) {
                sum = term(k, sum);
            }
            sum.store(out + col);
        }
    }

    PoolVector<Index> places_;
    Index padded_;
    PoolVector<T> panels_;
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
          depth_((n_ + chains - 1) / chains * chains),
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

    /// tanh to a few ulp. In float it is a quotient of polynomials, whose chain of dependent steps
    /// is half as long. The small term keeps the powers of z from underflowing.
    static P squash(P a) {
        if constexpr (sizeof(T) == 8) {
            return math::tanh(flush_small(a));
        } else {
            const P x = at_most(at_least(a, -10), 10);
            const P z = fma(x, x, 1e-9);
            const P zz = z * z;
            const P top = fma(x * zz,
                              fma(zz, 1.4069994391344969e-08,
                                  fma(z, 2.1147588373598973e-05, 0.0035291388836021335)),
                              x * fma(z, 0.13409506969437085, 1));
            return top / fma(zz,
                             fma(zz, 8.076139857939976e-07,
                                 fma(z, 0.0003339950517142277, 0.02600536415009082)),
                             fma(z, 0.46742833401376205, 1));
        }
    }

    // These keep a NaN.
    static P at_most(P x, P limit) {
        return xsimd::batch<T>(limit.raw() < x.raw() ? limit.raw() : x.raw());
    }
    static P at_least(P x, P limit) {
        return xsimd::batch<T>(limit.raw() > x.raw() ? limit.raw() : x.raw());
    }

    /// Within [0, 1] whatever the rounding, so that a state which is kept neither grows nor leaks.
    static P gate(P half) { return at_least(at_most(fma(squash(half), 0.5, 0.5), 1), 0); }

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
                (gate(r) * P::load(h + j)).store(more + j);
                gate(u).store(more + part + j);
            }
            for (Index j = 0; j < part; j += P::width) {
                const auto blend = [&](P u, P c) {
                    return fma(squash(c), 1 - u, u * P::load(h + j));
                };
                P y;
                if constexpr (kind == CellKind::gru) {
                    y = blend(P::load(more + part + j),
                              with_products<3, 2, 1>({given(2, j)}, more, j)[0]);
                } else if constexpr (kind == CellKind::gru_reset_after) {
                    const auto [r, u, half] = with_products<3, 0, 3>(
                        {given(0, j), given(1, j), P::load(inner_bias_.data() + j)}, h, j);
                    y = blend(gate(u), fma(squash(r), half, half + given(2, j)));
                } else {
                    const auto [i, f, g, o] = with_products<4, 0, 4>(
                        {given(0, j), given(1, j), given(2, j), given(3, j)}, h, j);
                    const P c = fma(gate(f), P::load(more + j), gate(i) * squash(g));
                    flush_small(c).store(more + j);
                    y = gate(o) * squash(c);
                }
                y = flush_small(y);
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
