// A Graph as text and as a Graphviz picture.
#pragma once

#include <xgrad/function/graph.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// `[?, 784]`.
inline std::string extents_text(const Shape& shape) {
    return "[" + join_all(shape, [](Index n) { return n == dynamic ? "?" : join({n}); }) + "]";
}

inline std::string text_of(const Type& type) {
    return join({dtype_name(type.dtype), extents_text(type.shape)});
}

template <class V>
std::string text_of_entry(const V& value) {
    if constexpr (std::is_arithmetic_v<V> || std::same_as<V, std::string>) {
        return join({value});
    } else {
        constexpr std::size_t shown = 8;
        const std::string text = join_all(std::span(value).first(std::min(value.size(), shown)));
        return "[" + text + (value.size() > shown ? ", ...]" : "]");
    }
}

/// Names the values of a graph, and spells its steps.
class Listing {
public:
    Listing(const Graph& graph, const std::vector<std::string>& parameters) : graph_(graph) {
        for (const Argument& argument : graph.arguments) {
            names_.push_back(argument.name);
            if (argument.is_ragged) {
                names_.push_back(argument.name + ".offsets");
            }
        }
        names_.insert(names_.end(), parameters.begin(), parameters.end());
        for (const Step& step : graph.steps) {
            firsts_.push_back(names_.size());
            for (std::size_t k = 0; k < step.outputs; ++k) {
                names_.push_back(join({"%", names_.size()}));
            }
        }
    }

    std::string formula(const Step& step) const {
        std::vector<std::string> parts;
        parts.reserve(step.inputs.size());
        for (const std::size_t input : step.inputs) {
            parts.push_back(names_[input]);
        }
        if (std::string own = step.action->formula(parts); !own.empty()) {
            return own;
        }
        if (step.constant) {
            return "a constant of shape " + to_string(step.constant->shape());
        }
        for (const auto& [name, entry] : step.state) {
            parts.push_back(
                name + "=" +
                std::visit([](const auto& value) { return text_of_entry(value); }, entry));
        }
        return step.op + "(" + join_all(parts) + ")";
    }

    std::string summary() const {
        std::string text = join({"Function(", declared(0, graph_.input_count()), ") -> ",
                                 text_of(graph_.types[graph_.output]), "\n"});
        for (std::size_t value = graph_.input_count(); value < graph_.sources(); ++value) {
            text += "  parameter " + declared(value, 1) + "\n";
        }
        for (std::size_t at = 0; at < graph_.steps.size(); ++at) {
            const Step& step = graph_.steps[at];
            text += "  " + declared(firsts_[at], step.outputs) + " = " + formula(step) + "\n";
        }
        return text + "  return " + names_[graph_.output] + "\n";
    }

    std::string dot() const {
        std::string text = "digraph function {\n";
        std::vector<std::size_t> boxes;  // for each value
        const auto add_box = [&](std::size_t count, const std::string& what, const char* look) {
            const std::size_t box = boxes.size();
            text += join({"  v", box, " [label=\"", escaped(declared(box, count)),
                          what.empty() ? "" : "\\n", escaped(what), "\", ", look, "];\n"});
            boxes.insert(boxes.end(), count, box);
            return box;
        };
        for (std::size_t value = 0; value < graph_.sources(); ++value) {
            add_box(1, "",
                    value < graph_.input_count() ? "shape=ellipse" : "shape=ellipse, style=filled");
        }
        for (const Step& step : graph_.steps) {
            const std::size_t box = add_box(step.outputs, formula(step), "shape=box");
            for (const std::size_t input : step.inputs) {
                text += join({"  v", boxes[input], " -> v", box, ";\n"});
            }
        }
        return join(
            {text, "  result [shape=plain];\n  v", boxes[graph_.output], " -> result;\n}\n"});
    }

private:
    std::string declared(std::size_t first, std::size_t count) const {
        std::vector<std::string> parts;
        for (std::size_t value = first; value < first + count; ++value) {
            parts.push_back(names_[value] + ": " + text_of(graph_.types[value]));
        }
        return join_all(parts);
    }

    /// Graphviz reads both backslashes and HTML entities in a label.
    static std::string escaped(const std::string& text) {
        std::string result;
        for (const char c : text) {
            if (c == '"' || c == '\\') {
                result += {'\\', c};
            } else if (c == '&') {
                result += "&amp;";
            } else {
                result += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
            }
        }
        return result;
    }

    const Graph& graph_;
    std::vector<std::string> names_;
    std::vector<std::size_t> firsts_;  // each step's first output
};

}}  // namespace xg::detail::XGRAD_ISA
