// The tasks of a stream that compute. Their signals are in step, and their constants are Tensors.
#pragma once

#include <xgrad/backend/cpu/frames.hpp>
#include <xgrad/backend/cpu/normalize.hpp>
#include <xgrad/expr/kernels.hpp>
#include <xgrad/function/stream/signals.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <class T>
class StreamTasks : public Signals<T> {
public:
    using Signals<T>::Signals;

    /// A statement's loop runs over a whole block as one array, so its constants are repeated.
    Signal elementwise(KernelsRef<T> kernels, std::vector<Signal> operands, const Shape& shape,
                       const Timing& timing) {
        for (Signal& x : operands) {
            x = this->dense(x, shape);
        }
        const Signal y = this->make(shape, timing);
        this->begin();
        std::vector<Place> in;
        for (const Signal& x : operands) {
            in.push_back(this->place(x));
        }
        this->add([kernels = std::move(kernels), in = std::move(in),
                   out = this->place(y)](const Workspace& space) {
            const Index size = round_up_to_packs<T>(space.frames * out.pitch);
            std::array<const T*, max_statement_operands> arrays;
            for (Index done = 0; done < size; done += max_tile) {
                for (std::size_t i = 0; i < in.size(); ++i) {
                    arrays[i] = in[i].in<const T>(space) + done;
                }
                kernels->packs.forward(kernels->packs, arrays.data(),
                                       out.template in<T>(space) + done,
                                       std::min(max_tile, size - done));
            }
        });
        return y;
    }

    /// A constant as a signal with that frame.
    Signal repeated(const Tensor<T>& value, const Shape& shape) {
        const std::vector<T> frame = xg::broadcast_to(value, shape).to_vector();
        const Index size = std::ssize(frame);
        Signal x = this->constant(generate<T, Cpu>("Stream", {this->block() * size + this->spare},
                                                   [&](Index i) { return frame[i % size]; }));
        x.frame.layout = dense_layout(shape);
        x.pitch = size;
        return x;
    }

    /// Folds each run of a dense frame into one element, which it then divides.
    Signal folded(const Signal& x, const Fold<T>& fold, std::vector<T> divisors,
                  const Shape& shape) {
        const Signal y = this->make(shape, x.timing);
        this->begin();
        this->add([in = this->place(x), out = this->place(y), &fold, length = x.size() / y.size(),
                   divisors = std::move(divisors)](const Workspace& space) {
            const T* from = in.template in<const T>(space);
            T* to = out.template in<T>(space);
            for (Index frame = 0; frame < space.frames; ++frame) {
                for (const T divisor : divisors) {
                    *to = fold.identity;
                    fold.total(std::exchange(from, from + length), length, to);
                    *to++ /= divisor;
                }
            }
        });
        return y;
    }

    /// At each of the `starts` in a frame, the next of the products in turn makes `cols` elements.
    Signal multiplied(const Signal& x, std::vector<Index> starts,
                      std::vector<FrameProduct<T>> products, Index cols, const Shape& shape,
                      const Timing& timing) {
        const bool overruns = starts.size() > 1 && cols % Pack<T>::width != 0;
        const Signal y =
            this->make(shape, timing, size_of(shape) + (overruns ? Pack<T>::width : 0));
        this->begin();
        this->add([in = this->place(x), out = this->place(y), starts = std::move(starts),
                   products = std::move(products), cols](const Workspace& space) {
            T* to = out.template in<T>(space);
            for (auto start = starts.begin(); start != starts.end();) {
                for (const FrameProduct<T>& product : products) {
                    product.run(in.template in<const T>(space) + *start++, in.pitch,
                                std::exchange(to, to + cols), out.pitch, space.frames);
                }
            }
        });
        return y;
    }

    /// For frames `[1, batch, in]`. `h0` is empty for zeros.
    Signal recurrent(const Signal& x, CellKind kind, const RecurrentArrays<const T>& w,
                     std::vector<T> h0) {
        const FrameRecurrence<T> cell(kind, w);
        const Index batch = x.shape()[1];
        const Index n = w.wh.rows;
        const Signal rows = multiplied(x, offsets_of(select_layout(x.frame.layout, 2, 0)),
                                       {cell.input_product(w, x.frame.layout.strides[2])},
                                       cell.row_size(), {batch, cell.row_size()}, x.timing);
        const Signal y =
            this->make({1, batch, n}, x.timing, batch * n + (batch > 1 ? this->spare : 0));
        const Signal states = this->state(batch * cell.state_size());
        this->begin();
        this->add([cell, in = this->place(rows), out = this->place(y), kept = this->place(states),
                   h0 = std::move(h0), batch, n, lead = x.timing.lead](const Workspace& space) {
            const Index step = space.clock + lead;
            const Index early = std::clamp<Index>(-step, 0, space.frames);
            for (Index i = 0; i < batch; ++i) {
                T* const state = kept.template in<T>(space) + i * cell.state_size();
                if (step <= 0) {
                    cell.start(state, h0.empty() ? nullptr : &h0[h0.size() / batch * i]);
                }
                cell.run({in.template in<const T>(space) + early * in.pitch + i * cell.row_size(),
                          in.pitch, out.template in<T>(space) + early * out.pitch + i * n,
                          out.pitch, space.frames - early},
                         state, step + early);
            }
        });
        return y;
    }

    /// h = a·h + b over time, for dense signals of one shape. As in the op, h is a double.
    Signal scanned(const Signal& a, const Signal& b, const Timing& timing) {
        const Signal y = this->make(b.shape(), timing);
        const Signal last = this->state(b.size() * Index{sizeof(double) / sizeof(T)});
        this->begin();
        this->add(
            [places = std::array{this->place(a), this->place(b), this->place(y), this->place(last)},
             size = b.size(), lead = timing.lead](const Workspace& space) {
                const auto at = [&](std::size_t i) { return places[i].template in<T>(space); };
                const std::array<T*, 4> arrays{at(0), at(1), at(2), at(3)};
                const auto [factors, terms, out, h] = arrays;
                for (Index frame = 0, i = 0; frame < space.frames; ++frame) {
                    const bool starts = space.clock + lead + frame <= 0;
                    for (Index j = 0; j < size; ++j, ++i) {
                        T* const kept = h + j * (sizeof(double) / sizeof(T));
                        double state = 0;
                        std::memcpy(&state, kept, sizeof(state));
                        state = starts ? terms[i] : factors[i] * state + terms[i];
                        std::memcpy(kept, &state, sizeof(state));
                        out[i] = static_cast<T>(state);
                    }
                }
            });
        return y;
    }

    /// `softmax` over the last axis or, with a weight and a bias, `layer_norm`.
    Signal normalized(const Signal& given, std::vector<T> weight, std::vector<T> bias, T eps) {
        const Signal x = this->dense(given, given.shape());
        const Signal y = this->make(x.shape(), x.timing);
        const Index length = x.shape()[-1];
        const Signal moments = this->make({x.size() / length, 2}, x.timing);
        this->begin();
        this->add([in = this->place(x), out = this->place(y), unused = this->place(moments), length,
                   weight = std::move(weight), bias = std::move(bias),
                   eps](const Workspace& space) {
            const RowKernels<T> kernels(space.frames * in.pitch, length, 1);
            const T* const from = in.template in<const T>(space);
            weight.empty()
                ? kernels.softmax(from, out.template in<T>(space))
                : kernels.layer_norm(from, weight.data(), bias.data(), eps,
                                     out.template in<T>(space), unused.template in<T>(space));
        });
        return y;
    }
};

}}  // namespace xg::detail::XGRAD_ISA
