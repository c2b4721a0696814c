// Ops of one's own, for the tests of tracing and for their plug-in.
#pragma once

#include <xgrad/graph.hpp>

namespace test {

struct Cube {
    static constexpr std::string_view name = "cube";
    static auto value(auto x) { return x * x * x; }
    static auto partials(auto /*y*/, auto x) { return std::tuple{3 * x * x}; }
};
inline constexpr xg::Elementwise<Cube> cube;

/// Two outputs: x times a factor, and x itself.
class Scale : public xg::Op<float> {
public:
    explicit Scale(float factor) : factor_(factor) {}
    explicit Scale(const xg::State& state) : factor_(state.get<float>("factor")) {}

    std::string name() const override { return "scale"; }
    xg::State state() const override { return xg::State().set("factor", factor_); }
    xg::Shape output_shape(std::span<const xg::Shape> inputs,
                           std::size_t /*output*/) const override {
        return inputs[0];
    }
    void forward(const xg::Forward<float>& c) const override {
        for (std::size_t i = 0; i < c.input(0).size(); ++i) {
            c.output(0).data()[i] = factor_ * c.input(0).data()[i];
            c.output(1).data()[i] = c.input(0).data()[i];
        }
    }
    void backward(const xg::Backward<float>& c) const override {
        for (std::size_t i = 0; i < c.input(0).size(); ++i) {
            c.input_grad(0).data()[i] +=
                factor_ * c.output_grad(0).data()[i] + c.output_grad(1).data()[i];
        }
    }

private:
    float factor_;
};

}  // namespace test
