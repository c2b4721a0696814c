// A convolution and its two transposes, as matrix products on staged windows. Neighbouring windows
// lie in the SIMD lanes, so no window is copied out and the weights are read as they lie.
#pragma once

#include <xgrad/backend/cpu/panel.hpp>
#include <xgrad/backend/cpu/threads.hpp>
#include <xgrad/backend/cpu/windows.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// For x[images, groups·in, ...], w[groups·out, in, ...] and y[images, groups·out, ...], none
/// empty.
template <Floating T>
class ConvolutionKernels {
    using P = Pack<T>;
    using Phase = typename Windows<T>::Phase;
    static constexpr Index block_rows = Panel<T>::block_rows;
    static constexpr Index most_block = 10 * Panel<T>::most_cols;

public:
    /// If the products are `chained`, zero wins.
    ConvolutionKernels(const ConvSizes& sizes, const WindowAxis& rows, const WindowAxis& cols,
                       bool chained)
        : n_(sizes), at_(rows, cols), chained_(chained), places_(depth()) {
        for (Index k = 0; k < depth(); ++k) {
            places_[k] = k < taps() ? at_.taps[k] : places_[k - taps()] + at_.channel;
        }
    }

    /// Adds to y, or writes it with a bias that may be null.
    [[gnu::noinline]] void make_y(const T* x, const T* w, T* y, bool adds, const T* bias) const {
        share(n_.images * n_.groups, [&](Index /*share*/, Index first, Index end) {
            const Staged staged(checked_size("conv", {n_.in, at_.channel}));
            for (Index item = first; item < end; ++item) {
                const Index channel = item % n_.groups * n_.out;
                stage(x, item, staged.data());
                multiply({w + channel * depth(), n_.out, places_, staged.data()}, 0, at_.span,
                         [&](Index row, Index from, Index to, const T* sums) {
                             T* const plane = y + (item * n_.out + row) * at_.count();
                             const T offset = bias != nullptr ? bias[channel + row] : 0;
                             at_.for_each_run(from, to, [&](Index at, Index window, Index length) {
                                 put_run(sums + at - from, length, plane + window, adds, offset);
                             });
                         });
            }
        });
    }

    /// Each plane of the staged x is a product of its own taps with y, taken backward.
    [[gnu::noinline]] void add_to_x(const T* y, const T* w, T* x) const {
        const Index margin = round_up_to_packs<T>(at_.plane - at_.span);
        const Index spacing = (margin + at_.span) | P::width;
        const PoolVector<Transposed> planes = transposed(w, margin, spacing);
        share(n_.images * n_.groups, [&](Index /*share*/, Index first, Index end) {
            const Staged spread(n_.out * spacing + 2 * margin);
            for (Index item = first; item < end; ++item) {
                spread_out(y, item, spread.data() + margin, spacing);
                for (const Transposed& plane : planes) {
                    add_plane(plane, item, spread.data(), x);
                }
            }
        });
    }

    [[gnu::noinline]] void add_to_w(const T* y, const T* x, T* w) const {
        const Index size = n_.groups * n_.out * depth();
        const bool by_images = n_.images >= n_.groups;
        const Index copies = by_images ? shares(n_.images) : 1;
        const Staged sums(copies * size);
        share(by_images ? n_.images : n_.groups, [&](Index share, Index first, Index end) {
            by_images ? correlate(y, x, {first, end}, {0, n_.groups}, sums.data() + share * size)
                      : correlate(y, x, {0, n_.images}, {first, end}, sums.data());
        });
        for (Index copy = 1; copy < copies; ++copy) {
            put_run(sums.data() + copy * size, size, sums.data(), true);
        }
        mend(sums.data(), size, [&](Index i) { return chained_weight(y, x, i); });
        put_run(sums.data(), size, w, true);
    }

private:
    /// Zeros.
    struct Staged : Buffer<T> {
        explicit Staged(Index count) : Buffer<T>(count) { fill(this->data(), count, T{0}); }
    };

    /// Row k of the right factor starts at `b + places[k]`.
    struct Factors {
        const T* a;
        Index rows;
        std::span<const Index> places;
        const T* b;
    };

    struct Gathering {
        const T* a;
        const Index* places;
        const T* b;
        T* sums;
        Index depth;

        const T* left(Index row) const { return a + row * depth; }
        static Index in_left(Index k) { return k; }
        const T* right(Index k) const {
            XGRAD_PREFETCH(a + (depth + k) * block_rows, 0, 2);  // the next block's weights
            return b + places[k];
        }
        T* result(Index row) const { return sums + row * most_block; }
        static P finish(P sum, const T* /*at*/, Index /*col*/) { return sum; }
    };

    /// What makes one plane of x.
    struct Transposed {
        Phase down;
        Phase across;
        PoolVector<Index> places{};
        UnsetVector<T> weights{};  // [groups, in, places]
    };

    Index taps() const { return std::ssize(at_.taps); }
    Index depth() const { return n_.in * taps(); }

    static Index threads(double products, Index parts) {
        return threads_for(products / (0x1p23 / sizeof(T)), parts);
    }

    Index shares(Index items) const {
        return threads(static_cast<double>(n_.images * n_.groups * n_.out) *
                           static_cast<double>(at_.span) * static_cast<double>(depth() + 8),
                       items);
    }

    /// Calls `f(share, first, end)` for even parts of some items.
    template <class F>
    void share(Index items, F f) const {
        const Index count = shares(items);
        run_shares(count, [&](Index i) { f(i, items * i / count, items * (i + 1) / count); });
    }

    void stage(const T* x, Index item, T* staged) const {
        for (Index c = 0; c < n_.in; ++c) {
            at_.stage(x + (item * n_.in + c) * at_.image_size(), staged + c * at_.channel, 0);
        }
    }

    /// Puts each element of y at its window's position.
    void spread_out(const T* y, Index item, T* to, Index spacing) const {
        for (Index o = 0; o < n_.out; ++o) {
            const T* const plane = y + (item * n_.out + o) * at_.count();
            at_.for_each_run(0, at_.span, [&](Index at, Index window, Index length) {
                put_run(plane + window, length, to + o * spacing + at, false);
            });
        }
    }

    /// Only a NaN can be wrong, and is replaced by `exact(i)`.
    template <class Exact>
    void mend(T* sums, Index count, Exact exact) const {
        if (chained_ && std::isnan(fold_run<Adding>(sums, count).lanes)) [[unlikely]] {
            for (Index i = 0; i < count; ++i) {
                sums[i] = std::isnan(sums[i]) ? exact(i) : sums[i];
            }
        }
    }

    /// Calls `take(row, from, to, sums)` with each row of the product, a block of the positions at
    /// a time. The rows of the right factor that a block reads stay in the L2 cache.
    template <class Take>
    void multiply(const Factors& f, Index first, Index end, Take take) const {
        const Index depth = std::ssize(f.places);
        const Index most = std::clamp<Index>((Index{1} << 18) / sizeof(T) * taps() / depth,
                                             2 * Panel<T>::most_cols, most_block);
        const Index block = even_part(end - first, divided_up(end - first, most), P::width);
        const Index blocks = divided_up(f.rows, block_rows);
        const Index count =
            threads(static_cast<double>(f.rows * depth) * static_cast<double>(end - first), blocks);
        run_shares(count, [&](Index share) {
            alignas(64) std::array<T, block_rows * most_block> sums;
            for (Index from = first; from < end; from += block) {
                const Index length = round_up_to_packs<T>(std::min(block, end - from));
                for (Index row = blocks * share / count * block_rows;
                     row < blocks * (share + 1) / count * block_rows; row += block_rows) {
                    const Index rows = std::min(block_rows, f.rows - row);
                    Gathering job{f.a + row * depth, f.places.data(), nullptr, nullptr, depth};
                    for (Index col = 0, cols = 0; col < length; col += cols) {
                        cols = Panel<T>::next_cols(length - col);
                        job.b = f.b + from + col;
                        job.sums = sums.data() + col;
                        Panel<T>::multiply(job, rows, cols);
                    }
                    for (Index i = 0; i < rows; ++i) {
                        T* const own = sums.data() + i * most_block;
                        mend(own, length,
                             [&](Index at) { return chained_sum(f, row + i, from + at); });
                        take(row + i, from, std::min(end, from + length), own);
                    }
                }
            }
        });
    }

    [[gnu::cold]] static T chained_sum(const Factors& f, Index row, Index position) {
        T sum = 0;
        for (std::size_t k = 0; k < f.places.size() && !std::isnan(sum); ++k) {
            sum += chained(f.a[row * f.places.size() + k], f.b[f.places[k] + position]);
        }
        return sum;
    }

    PoolVector<Transposed> transposed(const T* w, Index margin, Index spacing) const {
        PoolVector<Transposed> planes;
        for (const Phase& down : at_.row_phases) {
            for (const Phase& across : at_.col_phases) {
                const Index start = std::ssize(planes) * at_.plane;
                Transposed& plane = planes.emplace_back(Transposed{down, across});
                PoolVector<Index> sources;
                for (Index o = 0; o < n_.out; ++o) {
                    for (Index tap = 0; tap < taps(); ++tap) {
                        if (const Index at = at_.taps[tap] - start; at >= 0 && at < at_.plane) {
                            plane.places.push_back(o * spacing + margin - at);
                            sources.push_back(o * depth() + tap);
                        }
                    }
                }
                plane.weights.resize(n_.groups * n_.in * sources.size());
                T* to = plane.weights.data();
                for (Index c = 0; c < n_.groups * n_.in; ++c) {
                    const T* const from = w + c / n_.in * n_.out * depth() + c % n_.in * taps();
                    to = std::transform(sources.begin(), sources.end(), to,
                                        [from](Index at) { return from[at]; });
                }
            }
        }
        return planes;
    }

    void add_plane(const Transposed& plane, Index item, const T* spread, T* x) const {
        const Phase& down = plane.down;
        const Phase& across = plane.across;
        if (down.first == down.end || across.first == across.end) {
            return;
        }
        const T* const weights =
            plane.weights.data() + item % n_.groups * n_.in * std::ssize(plane.places);
        const Index stride = at_.cols.stride;
        const auto add = [&](Index channel, Index from, Index to, const T* sums) {
            T* const image = x + (item * n_.in + channel) * at_.image_size() +
                             down.element * at_.cols.size + across.element;
            at_.for_each_run(down, across, from, to, [&](Index at, Index row, Index col, Index n) {
                fold_row(sums + at - from, n,
                         image + row * at_.rows.stride * at_.cols.size + col * stride, stride,
                         Plainly<Adding>{});
            });
        };
        multiply({weights, n_.in, plane.places, spread}, down.first * at_.pitch + across.first,
                 (down.end - 1) * at_.pitch + across.end, add);
    }

    /// Adds to w the products of y with the windows of x, for some images and groups. Here the
    /// output channels lie in the lanes, unless they are too few.
    void correlate(const T* y, const T* x, std::array<Index, 2> images, std::array<Index, 2> groups,
                   T* w) const {
        constexpr Index most_depth = 1024 / sizeof(T);
        const bool in_lanes = 4 * n_.out > P::width;
        const Index most = in_lanes ? most_depth : 2 * max_tile;
        const Index padded = round_up_to_packs<T>(n_.out);
        const Index spacing = at_.span | P::width;
        const Staged staged(checked_size("conv", {n_.in, at_.channel}));
        const Staged spread((in_lanes ? padded : n_.out) * spacing);
        const Staged sums(depth() * padded);
        const Buffer<T> panel(most_depth * Panel<T>::most_cols);
        PoolVector<const T*> from(depth());
        PoolVector<T*> to(depth());
        for (Index k = 0; k < depth(); ++k) {
            from[k] = staged.data() + places_[k];
            to[k] = sums.data() + k * padded;
        }
        const Index length = even_part(at_.span, divided_up(at_.span, most), P::width);
        // Summing in two levels keeps a long sum accurate in float.
        const auto level = static_cast<Index>(std::max(
            256.0, std::sqrt(static_cast<double>(n_.images * ((at_.span - 1) / length + 1)))));
        for (Index group = groups[0]; group < groups[1]; ++group) {
            T* const own = w + group * n_.out * depth();
            for (Index image = images[0], summed = 0; image < images[1]; ++image) {
                stage(x, image * n_.groups + group, staged.data());
                spread_out(y, image * n_.groups + group, spread.data(), spacing);
                for (Index at = 0; at < at_.span; at += length) {
                    const Index count = std::min(length, at_.span - at);
                    for (Index o = 0; !in_lanes && o < n_.out; ++o) {
                        for (Index k = 0; k < depth(); ++k) {
                            to[k][o] += dot(spread.data() + o * spacing + at, from[k] + at, count);
                        }
                    }
                    for (Index col = 0, cols = 0; in_lanes && col < padded; col += cols) {
                        cols = Panel<T>::next_cols(padded - col);
                        Panel<T>::pack(
                            {spread.data() + col * spacing + at, count, cols, 1, spacing},
                            panel.data(), cols);
                        Panel<T>::multiply(
                            {from.data(), at, 1, to.data(), col, panel.data(), cols, count},
                            depth(), cols);
                    }
                    if (++summed % level == 0 ||
                        (image + 1 == images[1] && at + count == at_.span)) {
                        move_transposed(sums.data(), padded, own, panel.data(), most_depth);
                    }
                }
            }
        }
    }

    /// Adds sums[depth, padded] to w[out, depth], and clears them.
    void move_transposed(T* sums, Index padded, T* w, T* strip, Index length) const {
        for (Index k = 0; k < depth(); k += length) {
            const Index count = std::min(length, depth() - k);
            for (Index o = 0; o < n_.out; o += P::width) {
                Panel<T>::pack({sums + k * padded + o, P::width, count, 1, padded}, strip, length);
                for (Index i = 0; i < std::min(P::width, n_.out - o); ++i) {
                    put_run(strip + i * length, count, w + (o + i) * depth() + k, true);
                }
            }
        }
        fill(sums, depth() * padded, T{0});
    }

    static T dot(const T* a, const T* b, Index count) {
        P even = 0;
        P odd = 0;
        for (Index i = 0; i < count; i += P::width) {
            even = std::exchange(odd, fma(P::load(a + i), P::load(b + i), even));
        }
        return fold_lanes<Adding>(even + odd);
    }

    [[gnu::cold]] T chained_weight(const T* y, const T* x, Index weight) const {
        const Index channel = weight / depth();
        const Index tap = weight % taps();
        double sum = 0;
        for (Index i = 0; i < n_.images * at_.count() && !std::isnan(sum); ++i) {
            const Index item = i / at_.count() * n_.groups + channel / n_.out;
            const Index window = i % at_.count();
            const Index row = at_.rows.element(window / at_.cols.windows, tap / at_.cols.taps);
            const Index col = at_.cols.element(window % at_.cols.windows, tap % at_.cols.taps);
            if (at_.rows.holds(row) && at_.cols.holds(col)) {
                sum += chained(y[(item * n_.out + channel % n_.out) * at_.count() + window],
                               x[(item * n_.in + weight % depth() / taps()) * at_.image_size() +
                                 row * at_.cols.size + col]);
            }
        }
        return static_cast<T>(sum);
    }

    ConvSizes n_;
    Windows<T> at_;
    bool chained_;
    PoolVector<Index> places_;  // of each channel's taps
};

}}  // namespace xg::detail::XGRAD_ISA
