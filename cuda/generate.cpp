#include "generate.hpp"

#include <map>

namespace xg::detail::cuda {
namespace {

using symbolic::Symbol;
using symbolic::TermRef;

constexpr const char* device_functions =
#include "device_text.inc"
    ;

class Generator {
public:
    Generator(const Statement& statement, const Form& form)
        : statement_(statement),
          form_(form),
          rank_(form.row_axes + form.column_axes),
          inputs_(form.is_number.size()),
          streams_(inputs_ + form.outputs.size()) {}

    std::string source() && {
        line({"typedef ", statement_.is_double ? "double" : "float", " T;"});
        line({"typedef long long Index;"});
        line({"union Word { Index whole; double real; T* data; };"});
        line({"struct Parameter { Word words[", stream_word(streams_), "]; };"});
        line(
            {R"(extern "C" __global__ void __launch_bounds__(256) statement(const Parameter p) {)"});
        for (const auto& [name, word] : {std::pair{"rows", rows_word},
                                         {"columns", columns_word},
                                         {"lanes", lanes_word},
                                         {"row_steps", row_steps_word},
                                         {"column_steps", column_steps_word},
                                         {"across", blocks_across_word}}) {
            line({"const Index ", std::string(name), " = ", whole(word), ";"});
        }
        line({"const Index thread = threadIdx.x, block = blockIdx.x, height = 256 / lanes;"});
        line({"const int group = lanes < 32 ? int(lanes) : 32;"});
        start_sums(Writing::by_block);
        line({"for (Index column_step = 0; column_step < column_steps; ++column_step) {"});
        line(
            {"const Index column = (block % across * column_steps + column_step) * lanes + thread "
             "% lanes;"});
        split("column", form_.row_axes, rank_);
        start_sums(Writing::by_column);
        line({"#pragma unroll 4"});
        line({"for (Index row_step = 0; row_step < row_steps; ++row_step) {"});
        line(
            {"const Index row = (block / across * row_steps + row_step) * height + thread / "
             "lanes;"});
        split("row", 0, form_.row_axes);
        start_sums(Writing::by_row);
        line({"if (row < rows && column < columns) {"});
        element();
        line({"}"});
        end_sums(Writing::by_row, "fold_in_warp", "group",
                 "row < rows && column < columns && thread % group == 0",
                 "row * ((columns + group - 1) / group) + column / group");
        line({"}"});
        end_sums(Writing::by_column, "fold_in_block", "int(lanes)",
                 "column < columns && thread < lanes", "block / across * columns + column");
        line({"}"});
        end_sums(Writing::by_block, "fold_in_block", "1", "thread == 0", "block");
        line({"}"});
        return device_functions + text_;
    }

private:
    struct Node {
        std::vector<std::size_t> children;
        std::vector<Symbol> pulled;
        Symbol value;
        std::size_t operand;
        bool wanted;  // it leads to a gradient
    };

    void line(std::initializer_list<Piece> pieces) { text_ += join(pieces) + '\n'; }

    static std::string whole(std::size_t word) { return join({"p.words[", word, "].whole"}); }
    std::size_t stream_word(std::size_t stream) const {
        return first_extent_word + rank_ + stream * (2 + rank_);
    }
    std::string fold_of(std::size_t output) const {
        return join({"Fold(",
                     output + 1 == form_.outputs.size() ? static_cast<int>(statement_.folding) : 0,
                     ")"});
    }

    /// Takes an index apart into its positions on some axes.
    void split(const char* index, std::size_t first, std::size_t end) {
        std::string rest = index;
        for (std::size_t axis = end; axis-- > first;) {
            const std::string extent = whole(first_extent_word + axis);
            line({"const Index i", axis, " = ", rest, axis > first ? " % " + extent : "", ";"});
            rest += " / " + extent;
        }
    }

    std::string place(std::size_t stream) const {
        std::string address = join({"p.words[", stream_word(stream), "].data"});
        for (std::size_t axis = 0; axis < rank_; ++axis) {
            address += join({" + i", axis, " * ", whole(stream_word(stream) + 2 + axis)});
        }
        return address;
    }

    void start_sums(Writing writing) {
        for (std::size_t k = 0; k < form_.outputs.size(); ++k) {
            if (form_.outputs[k] == writing) {
                line({"Running<T> running", k, "(", fold_of(k), ");"});
            }
        }
    }

    void end_sums(Writing writing, const char* fold, const char* lanes, const char* writer,
                  const char* at) {
        for (std::size_t k = 0; k < form_.outputs.size(); ++k) {
            if (form_.outputs[k] == writing) {
                line({"const T sum", k, " = ", fold, "(", fold_of(k), ", running", k, ".total(), ",
                      lanes, ");"});
                line({"if (", writer, ") p.words[", stream_word(inputs_ + k), "].data[", at,
                      "] = sum", k, ";"});
            }
        }
    }

    /// The variable that holds a term, which is computed here unless it has been.
    std::string name_of(const TermRef& term) {
        if (const auto found = names_.find(term); found != names_.end()) {
            return found->second;
        }
        std::string code;
        auto argument = term->arguments.begin();
        for (const char c : term->form) {
            code += c == '$' ? name_of(*argument++) : std::string(1, c);
        }
        const std::string name = join({"t", names_.size()});
        line({"const auto ", name, " = ", code, ";"});
        return names_[term] = name;
    }

    Symbol input(std::size_t stream) const {
        return Symbol::of(form_.is_number[stream]
                              ? join({"T(p.words[", stream_word(stream), "].real)"})
                              : "__ldg(" + place(stream) + ")");
    }

    void write(std::size_t k, const std::string& value) {
        if (form_.outputs[k] == Writing::direct) {
            line({"{ T* at = ", place(inputs_ + k), "; *at = ", whole(stream_word(inputs_ + k) + 1),
                  " ? ", value, " : combine(", fold_of(k), ", *at, ", value, "); }"});
        } else if (form_.outputs[k] != Writing::none) {
            line({"running", k, ".add(", value, ");"});
        }
    }

    /// The nodes, whose `pulled` terms refer to their adjoints as a0, a1 and so on.
    std::vector<Node> describe(std::size_t& operands) const {
        std::vector<Node> nodes;
        std::vector<std::size_t> stack;
        for (const auto& [description, arity] : statement_.program) {
            Node node{{stack.end() - static_cast<Index>(arity), stack.end()},
                      std::vector<Symbol>(arity),
                      {},
                      operands,
                      false};
            std::vector<Symbol> arguments;
            for (const std::size_t child : node.children) {
                arguments.push_back(nodes[child].value);
                node.wanted = node.wanted || nodes[child].wanted;
            }
            if (description != nullptr) {
                node.value = description(arguments.data(), Symbol::of(join({"a", nodes.size()})),
                                         node.pulled.data());
            } else {
                node.wanted =
                    !statement_.gradients.empty() && form_.outputs[operands] != Writing::none;
                node.value = input(operands++);
            }
            stack.resize(stack.size() - arity);
            stack.push_back(nodes.size());
            nodes.push_back(std::move(node));
        }
        return nodes;
    }

    /// All that happens at one step.
    void element() {
        std::size_t operands = 0;
        const std::vector<Node> nodes = describe(operands);
        Symbol value = nodes.back().value;
        if (statement_.formula != nullptr) {
            std::vector<Symbol> arguments{value};
            while (operands < statement_.operands.size()) {
                arguments.push_back(input(operands++));
            }
            value = statement_.formula(arguments.data(), {}, nullptr);
        }
        if (!statement_.gradients.empty()) {
            const Symbol seed = input(inputs_ - 1);
            pull(nodes, statement_.formula != nullptr
                            ? select(seed != 0 && value != 0, seed * value, 0)
                            : seed);
        }
        if (form_.outputs.back() != Writing::none) {
            write(form_.outputs.size() - 1, name_of(value.term));
        }
    }

    void pull(const std::vector<Node>& nodes, const Symbol& seed) {
        std::vector<Symbol> adjoints(nodes.size());
        adjoints.back() = seed;
        for (std::size_t at = nodes.size(); at-- > 0;) {
            const bool reached = adjoints[at].term != nullptr;
            line({"const T a", at, " = ",
                  reached && nodes[at].wanted ? name_of(adjoints[at].term) : "0", ";"});
            for (std::size_t i = 0; reached && i < nodes[at].children.size(); ++i) {
                adjoints[nodes[at].children[i]] = nodes[at].pulled[i];
            }
        }
        // In the operands' order: of several writes to one gradient, the first may overwrite.
        for (std::size_t at = 0; at < nodes.size(); ++at) {
            if (nodes[at].children.empty()) {
                write(nodes[at].operand, join({"a", at}));
            }
        }
    }

    const Statement& statement_;
    const Form& form_;
    std::size_t rank_;
    std::size_t inputs_;
    std::size_t streams_;
    std::string text_;
    std::map<TermRef, std::string> names_;
};

}  // namespace

std::string generate(const Statement& statement, const Form& form) {
    return Generator(statement, form).source();
}

}  // namespace xg::detail::cuda
