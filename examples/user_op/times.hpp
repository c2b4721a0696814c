// A matrix product written as a user's op: x[batch, in] times w[out, in]ᵀ, times a scale.
#pragma once

#include <xgrad/graph.hpp>

class Times : public xg::Op<float> {
public:
    explicit Times(double scale = 1) : scale_(static_cast<float>(scale)) {}
    explicit Times(const xg::State& state) : Times(state.get<double>("scale")) {}

    std::string name() const override { return "times"; }
    xg::State state() const override { return xg::State().set("scale", scale_); }
    bool keeps_output(std::size_t /*k*/) const override { return false; }

    xg::Shape output_shape(std::span<const xg::Shape> inputs,
                           std::size_t /*output*/) const override {
        if (inputs.size() != 2 || inputs[0].rank() != 2 || inputs[1].rank() != 2 ||
            inputs[0][1] != inputs[1][1]) {
            throw xg::ShapeError("times: needs w[out, in] and x[batch, in]");
        }
        return {inputs[1][0], inputs[0][0]};
    }

    void forward(const xg::Forward<float>& c) const override {
        const float* w = c.input(0).data();
        const float* x = c.input(1).data();
        float* y = c.output().data();
        for_each_term(
            c, [&](auto at_w, auto at_x, auto at_y) { y[at_y] += scale_ * w[at_w] * x[at_x]; });
    }

    void backward(const xg::Backward<float>& c) const override {
        const float* w = c.input(0).data();
        const float* x = c.input(1).data();
        const float* dy = c.output_grad().data();
        float* dw = c.input_grad(0).data();
        float* dx = c.input_grad(1).data();
        for_each_term(c, [&](auto at_w, auto at_x, auto at_y) {
            dw[at_w] += scale_ * dy[at_y] * x[at_x];
            dx[at_x] += scale_ * dy[at_y] * w[at_w];
        });
    }

private:
    /// Calls `f` with the positions in w, x and y of every term of the product.
    template <class F>
    static void for_each_term(const xg::OpContext<float>& c, F f) {
        const std::int64_t outs = c.input_shape(0)[0];
        const std::int64_t ins = c.input_shape(0)[1];
        for (std::int64_t sample = 0; sample < c.input_shape(1)[0]; ++sample) {
            for (std::int64_t out = 0; out < outs; ++out) {
                for (std::int64_t in = 0; in < ins; ++in) {
                    f(out * ins + in, sample * ins + in, sample * outs + out);
                }
            }
        }
    }

    float scale_;
};
