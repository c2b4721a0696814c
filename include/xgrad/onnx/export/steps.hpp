// A Function's other steps as ONNX's nodes. Extents are read as it runs, since they may be dynamic.
#pragma once

#include <xgrad/function/graph.hpp>
#include <xgrad/onnx/export/writer.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

class StepNodes {
    using Names = std::vector<Name>;

public:
    StepNodes(const Step& step, Names inputs, std::vector<Shape> shapes, DataType type)
        : step_(step), x_(std::move(inputs)), shapes_(std::move(shapes)), type_(type) {}

    /// The outputs, or none if ONNX has no form of it.
    Names write() const {
        if (is({"gru", "gru_reset_after", "lstm"})) {
            return recurrence();
        }
        for (const auto family : {&StepNodes::view, &StepNodes::move, &StepNodes::computation}) {
            if (Name y = (this->*family)(); y.writer != nullptr) {
                return {std::move(y)};
            }
        }
        return {};
    }

private:
    static constexpr double hidden = -std::numeric_limits<double>::infinity();

    bool is(std::initializer_list<std::string_view> ops) const {
        return std::ranges::find(ops, step_.op) != ops.end();
    }

    Index integer(const char* name) const { return step_.state.get<Index>(name); }
    Shape integers(const char* name) const {
        return step_.state.contains(name) ? step_.state.get<std::vector<Index>>(name) : Shape();
    }
    Index rank(std::size_t input = 0) const { return std::ssize(shapes_[input]); }

    Name list(const Shape& values) const {
        return x_[0].writer->list({values.begin(), values.end()});
    }
    Name scalar(Index value) const { return x_[0].writer->constant(full<Index>({}, value)); }

    static Name shape_of(const Name& x) { return node("Shape", {x}, {}, DataType::int64); }
    Name extent(const Name& x, Index axis) const {
        return node("Gather", {shape_of(x), scalar(axis)});
    }
    Name counted(const Name& count) const { return node("Range", {scalar(0), count, scalar(1)}); }
    Name flat(const Name& x) const { return on_axes("Reshape", x, {-1}); }

    Name sliced(const Name& x, Index axis, Index begin, Index end, Index step = 1) const {
        return node("Slice", {x, list({begin}), list({end}), list({axis}), list({step})});
    }

    /// With two neighbours among its axes swapped.
    static Name swapped(const Name& x, Index rank, Index first) {
        Shape order = arange<Index>(rank).to_vector();
        std::swap(order[first], order[first + 1]);
        return node("Transpose", {x}, {{"perm", order}});
    }

    Name view() const {
        const Name& x = x_[0];
        Shape a = integers("arguments");
        if (is({"index"})) {
            return node("Gather", {x, scalar(a[0])});
        }
        if (is({"squeeze", "expand_dims", "broadcast_to"})) {
            return on_axes(is({"squeeze"})       ? "Squeeze"
                           : is({"expand_dims"}) ? "Unsqueeze"
                                                 : "Expand",
                           x, a);
        }
        if (is({"reshape"})) {
            return on_axes("Reshape", x, a, {{"allowzero", std::ranges::count(a, 0) > 0 ? 1 : 0}});
        }
        if (is({"slice"})) {
            if (a[3] > 0 || a[1] >= 0) {
                return sliced(x, a[0], a[1], a[2], a[3]);
            }
            // Backward from before the first element, ONNX starts at the first.
            const Name is_empty = compared("Less", extent(x, a[0]) + list({a[1]}), scalar(0));
            return node("Slice", {x, list({a[1]}), chosen(is_empty, list({0}), list({a[2]})),
                                  list({a[0]}), list({a[3]})});
        }
        if (is({"transpose"})) {
            for (std::size_t k = 0; k < a.rank(); ++k) {
                a[k] += a[k] < 0 ? rank() : 0;
            }
            return a.empty() ? node("Transpose", x_) : node("Transpose", x_, {{"perm", a}});
        }
        if (is({"zeros_like", "ones_like"})) {
            return node("Expand", {number_like(x, is({"ones_like"}) ? 1 : 0), shape_of(x)});
        }
        if (is({"argmax", "argmin"})) {
            return node(is({"argmax"}) ? "ArgMax" : "ArgMin", x_, {{"axis", a[0]}, {"keepdims", 0}},
                        type_);
        }
        if (is({"argsort", "topk"})) {
            const Name count = is({"topk"}) ? list({a[1]}) : flat(extent(x, a[0]));
            return x.writer->add("TopK", {x, count},
                                 {{"axis", a[0]}, {"largest", is({"topk"}) ? 1 : 0}},
                                 {x.type, type_})[1];
        }
        return is({"cast", "detach"}) ? converted(x, type_) : Name();
    }

    Name move() const {
        if (!step_.state.contains("axis")) {
            return {};
        }
        const Name& x = x_[0];
        const Index axis = integer("axis");
        if (is({"concat", "stack"})) {
            Names parts = x_;
            for (Name& part : parts) {
                part = is({"stack"}) ? on_axes("Unsqueeze", part, {axis}) : part;
            }
            return node("Concat", parts, {{"axis", axis}});
        }
        if (is({"take"})) {
            return node("Gather", x_, {{"axis", axis}});
        }
        if (is({"take_along_axis"})) {
            const Name is_axis =
                compared("Equal", counted(scalar(rank())), scalar((axis + rank()) % rank()));
            const auto spread = [&](const Name& own, const Name& other) {
                return node("Expand", {own, chosen(is_axis, scalar(1), shape_of(other))});
            };
            return node("GatherElements", {spread(x, x_[1]), spread(x_[1], x)}, {{"axis", axis}});
        }
        if (is({"pad"})) {
            return node("Pad",
                        {x, list({integer("before"), integer("after")}), x_[1], list({axis})});
        }
        if (is({"roll"})) {
            const Name size = extent(x, axis);
            return node("Gather",
                        {x, node("Mod", {counted(size) - scalar(integer("shift")), size})},
                        {{"axis", axis}});
        }
        if (is({"index_add", "with_slice"})) {
            const Name all =
                node("Reshape", {counted(node("Size", {x}, {}, DataType::int64)), shape_of(x)});
            const Name places = is({"index_add"})
                                    ? node("Gather", {all, x_[1]}, {{"axis", axis}})
                                    : sliced(all, axis, integer("begin"), integer("end"));
            const Name values = node("Expand", {x_.back(), shape_of(places)});
            const Name y = node("ScatterElements", {flat(x), flat(places), flat(values)},
                                {{"reduction", is({"index_add"}) ? "add" : "none"}});
            return node("Reshape", {y, shape_of(x)});
        }
        return is({"cumsum"}) ? node("CumSum", {x, scalar(axis)}) : Name();
    }

    Name computation() const {
        const Name& x = x_[0];
        if (is({"matmul", "det"})) {
            return node(is({"det"}) ? "Det" : "MatMul", x_);
        }
        if (is({"linear"})) {
            const Name y = rank() == 2 ? node("Gemm", x_, {{"transB", 1}})
                                       : node("MatMul", {x, swapped(x_[1], 2, 0)});
            return rank() != 2 && x_.size() > 2 ? y + x_[2] : y;
        }
        if (is({"tril"})) {
            return node("Trilu", {x, scalar(integer("diagonal"))}, {{"upper", 0}});
        }
        if (is({"softmax"})) {
            return node("Softmax", x_);
        }
        if (is({"layer_norm"})) {
            return node("LayerNormalization", x_, {{"epsilon", step_.state.get<double>("eps")}});
        }
        if (is({"cross_entropy"})) {
            const Name each =
                node("GatherElements", {node("LogSoftmax", {x}), on_axes("Unsqueeze", x_[1], {-1})},
                     {{"axis", -1}});
            return node("Neg", {node("ReduceMean", {each}, {{"keepdims", 0}})});
        }
        return is({"attention"})                  ? attention()
               : step_.state.contains("dilation") ? windows()
                                                  : Name();
    }

    Name windows() const {
        const Shape padding = integers("padding");
        std::vector<Setting> settings{{"strides", integers("stride")},
                                      {"pads", splice(padding, 0, 0, padding)},
                                      {"dilations", integers("dilation")}};
        for (const auto& [own, theirs] : {std::pair{"groups", "group"},
                                          {"ceil_mode", "ceil_mode"},
                                          {"count_include_pad", "count_include_pad"}}) {
            if (step_.state.contains(own)) {
                settings.emplace_back(theirs, integer(own));
            }
        }
        const char* op = step_.op.starts_with("max")   ? "MaxPool"
                         : step_.op.starts_with("avg") ? "AveragePool"
                                                       : "Conv";
        if (step_.state.contains("kernel")) {
            settings.emplace_back("kernel_shape", integers("kernel"));
        } else if (step_.state.contains("output_padding")) {
            op = "ConvTranspose";
            settings.emplace_back("output_padding", integers("output_padding"));
        }
        const bool has_batch = rank() == std::ssize(padding) + 2;
        Names inputs = x_;
        inputs[0] = has_batch ? x_[0] : on_axes("Unsqueeze", x_[0], {0});
        const Name y = node(op, inputs, settings);
        return has_batch ? y : on_axes("Squeeze", y, {0});
    }

    Name attention() const {
        const Index heads = integer("heads");
        const auto reshaped = [&](const Name& x, Index kept, const Shape& rest) {
            return on_axes("Reshape", x, splice(rest, 0, 0, zeros<Index>({kept}).to_vector()));
        };
        const auto split = [&](std::size_t i) {
            return heads == 0
                       ? x_[i]
                       : swapped(reshaped(x_[i], rank(i) - 1, {heads, shapes_[i][-1] / heads}),
                                 rank(i) + 1, rank(i) - 2);
        };
        const Name q = split(0);
        const Index keys_rank = rank(1) + (heads > 0 ? 1 : 0);
        Name scores = node("MatMul", {q, swapped(split(1), keys_rank, keys_rank - 2)});
        scores = step_.state.contains("scale")
                     ? scores * number_like(q, step_.state.get<double>("scale"))
                     : scores / node("Sqrt", {converted(extent(q, -1), q.type)});
        scores = x_.size() > 3 ? scores + x_[3] : scores;
        if (integer("causal") != 0) {
            const Name query = on_axes("Unsqueeze", counted(extent(x_[0], -2)), {1});
            scores = chosen(compared("Greater", counted(extent(x_[1], -2)), query),
                            number_like(q, hidden), scores);
        }
        Name weights = node("Softmax", {scores});
        if (x_.size() > 3) {
            weights = chosen(
                compared("Equal", on_axes("ReduceMax", scores, {-1}), number_like(q, hidden)),
                number_like(q, 0), weights);
        }
        const Name y = node("MatMul", {weights, split(2)});
        const Index own = std::max({rank(0), rank(1), rank(2)});
        return heads == 0 ? y : reshaped(swapped(y, own + 1, own - 2), own - 1, {shapes_[2][-1]});
    }

    Names recurrence() const {
        const bool is_lstm = is({"lstm"});
        const Index n = shapes_[2][0];
        if (x_.back().type == DataType::int64 || n < 0) {
            return {};
        }
        std::vector<Index> order;
        for (const Index gate : is_lstm ? Shape{0, 3, 1, 2} : Shape{1, 0, 2}) {
            std::ranges::copy(std::views::iota(gate * n, (gate + 1) * n),
                              std::back_inserter(order));
        }
        const auto gates = [&](const Name& x) {
            return node("Gather", {x, x.writer->list(order)});
        };
        const auto directed = [](const Name& x) { return on_axes("Unsqueeze", x, {0}); };
        const Name bh = is({"gru"}) ? x_[0].writer->constant(zeros<Index>({3 * n})) : gates(x_[4]);
        Names inputs{x_[0], directed(gates(swapped(x_[1], 2, 0))),
                     directed(gates(swapped(x_[2], 2, 0))),
                     directed(node("Concat", {gates(x_[3]), converted(bh, type_)}, {{"axis", 0}}))};
        for (Index k = 0; integer("h0") != 0 && k < (is_lstm ? 2 : 1); ++k) {
            inputs.resize(5 + k);
            inputs.push_back(directed(sliced(x_.back(), 1, k * n, (k + 1) * n)));
        }
        std::vector<Setting> settings{
            {"hidden_size", n}, {"direction", integer("reversed") != 0 ? "reverse" : "forward"}};
        if (is({"gru_reset_after"})) {
            settings.emplace_back("linear_before_reset", 1);
        }
        const Names y = x_[0].writer->add(is_lstm ? "LSTM" : "GRU", inputs, settings,
                                          std::vector(is_lstm ? 3 : 2, type_));
        const Name last = node("Concat", {y.begin() + 1, y.end()}, {{"axis", 2}});
        return {on_axes("Squeeze", y[0], {1}), on_axes("Squeeze", last, {0})};
    }

    const Step& step_;
    Names x_;
    std::vector<Shape> shapes_;
    DataType type_;
};

}}  // namespace xg::detail::onnx::XGRAD_ISA
