#include "generate.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace xg::detail::cuda {
namespace {

constexpr const char* device_functions =
#include "device_text.inc"
    ;

std::string literal(double value) {
    return std::isnan(value)                   ? "not_a_number()"
           : std::isinf(value)                 ? join({value < 0 ? "-" : "", "infinity()"})
           : value == 0 && std::signbit(value) ? "-0.0"
           : std::abs(value) < 1e9
               ? join({value})
               : join({std::ldexp(value, -std::ilogb(value)), " * 0x1p", std::ilogb(value)});
}

class Generator {
public:
    Generator(const Statement& statement, const Form& form)
        : statement_(statement),
          form_(form),
          rank_(form.row_axes + form.column_axes),
          inputs_(form.inputs.size()),
          streams_(inputs_ + form.outputs.size()) {}

    std::string source() && {
        line({"typedef ", statement_.is_double ? "double" : "float", " T;"});
        line({"typedef ", form_.narrow ? "int" : "long long", " Index;"});
        line({"const int width = ", form_.width, ";"});
        line({"struct alignas(width * sizeof(T)) Pack { T at[width]; };"});
        line({"union Word { long long whole; double real; T* data; };"});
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
        read_once();
        line({"#pragma unroll ", form_.width > 1 ? 2 : 4});
        line({"for (Index row_step = 0; row_step < row_steps; ++row_step) {"});
        line(
            {"const Index row = (block / across * row_steps + row_step) * height + thread / "
             "lanes;"});
        split("row", 0, form_.row_axes);
        start_sums(Writing::by_row);
        line({"if (row < rows && column < columns) {"});
        step();
        line({"}"});
        end_sums(Writing::by_row, "fold_in_warp", "group",
                 "row < rows && column < columns && thread % group == 0",
                 "row * ((columns + group - 1) / group) + column / group");
        line({"}"});
        end_sums(Writing::by_column, "fold_in_block", "int(lanes)",
                 "column < columns && thread < lanes",
                 "(block / across * columns + column) * width + lane");
        line({"}"});
        end_sums(Writing::by_block, "fold_in_block", "1", "thread == 0", "block");
        line({"}"});
        return device_functions + text_;
    }

private:
    void line(std::initializer_list<Piece> pieces) { text_ += join(pieces) + '\n'; }

    static std::string whole(std::size_t word) {
        return join({"Index(p.words[", word, "].whole)"});
    }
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

    std::string place(std::size_t stream, std::size_t first_axis = 0) const {
        std::string address = join({"(p.words[", stream_word(stream), "].data + (0"});
        for (std::size_t axis = first_axis; axis < rank_; ++axis) {
            address += join({" + i", axis, " * ", whole(stream_word(stream) + 2 + axis)});
        }
        return address + "))";
    }

    /// A column's sums are as many as its lanes.
    int sums_of(Writing writing) const { return writing == Writing::by_column ? form_.width : 1; }

    void start_sums(Writing writing) {
        for (std::size_t k = 0; k < form_.outputs.size(); ++k) {
            if (form_.outputs[k] == writing) {
                std::string sums;
                for (int lane = 0; lane < sums_of(writing); ++lane) {
                    sums += join({"Running<T>(", fold_of(k), "), "});
                }
                line({"Running<T> running", k, "[] = {", sums, "};"});
            }
        }
    }

    void end_sums(Writing writing, const char* fold, const char* lanes, const char* writer,
                  const char* at) {
        for (std::size_t k = 0; k < form_.outputs.size(); ++k) {
            if (form_.outputs[k] == writing) {
                line({"#pragma unroll\nfor (int lane = 0; lane < ", sums_of(writing),
                      "; ++lane) {"});
                line({"const T sum = ", fold, "(", fold_of(k), ", running", k, "[lane].total(), ",
                      lanes, ");"});
                line({"if (", writer, ") p.words[", stream_word(inputs_ + k), "].data[", at,
                      "] = sum;\n}"});
            }
        }
    }

    bool reads(std::size_t stream, Reading reading) const {
        return form_.inputs[stream] == reading &&
               std::ranges::any_of(program_.code, [&](const Program::Instruction& step) {
                   return std::cmp_equal(step.operand, stream);
               });
    }

    void read_once() {
        for (std::size_t i = 0; i < inputs_; ++i) {
            if (reads(i, Reading::pack_in_all)) {
                line({"const Pack x", i, " = column < columns ? *(const Pack*)",
                      place(i, form_.row_axes), " : Pack{};"});
            }
        }
    }

    std::string input(std::size_t stream) const {
        return form_.inputs[stream] == Reading::number
                   ? join({"p.words[", stream_word(stream), "].real"})
                   : join(
                         {"x", stream, form_.inputs[stream] == Reading::single ? "" : ".at[lane]"});
    }

    void step() {
        for (std::size_t i = 0; i < inputs_; ++i) {
            if (reads(i, Reading::single)) {
                line({"const T x", i, " = __ldg", place(i), ";"});
            } else if (reads(i, Reading::pack)) {
                line({"const Pack x", i, " = *(const Pack*)", place(i), ";"});
            }
        }
        const char* const each_lane = "#pragma unroll\nfor (int lane = 0; lane < width; ++lane)";
        line({"Pack y[", form_.outputs.size(), "];"});
        line({each_lane, " {"});
        element();
        line({"}"});
        // In the operands' order: of several writes to one gradient, the first may overwrite.
        for (std::size_t k = 0; k < form_.outputs.size(); ++k) {
            if (form_.outputs[k] == Writing::direct) {
                line({"if (!", whole(stream_word(inputs_ + k) + 1), ") {"});
                line({"const Pack old = *(const Pack*)", place(inputs_ + k), ";"});
                line({each_lane, " y[", k, "].at[lane] = combine(", fold_of(k),
                      ", old.at[lane], y[", k, "].at[lane]);\n}"});
                line({"*(Pack*)", place(inputs_ + k), " = y[", k, "];"});
            }
        }
    }

    /// The pass as one program of primitives, with an output for each of the form's.
    Program lowered() const {
        const Program& f = statement_.program;
        Program pass;
        const std::vector<Term> inputs = operands_of(pass, inputs_);
        const std::vector<Term> values = f.values(inputs);
        Term value = values[f.outputs[0]];
        if (statement_.formula != nullptr) {
            std::vector<Term> x{value};
            x.insert(x.end(), inputs.begin() + static_cast<Index>(operand_count(f)), inputs.end());
            value = statement_.formula(x.data());
        }
        std::vector<Term> outputs(form_.outputs.size(), Term{});
        if (!statement_.gradients.empty()) {
            const std::array factors{inputs.back(), value};
            const std::vector<Term> adjoints =
                f.adjoints(values, statement_.formula != nullptr
                                       ? Program::apply(statement_.chain, factors.data())
                                       : inputs.back());
            for (std::size_t i = 0; i < operand_count(f); ++i) {
                outputs[i] = adjoints[f.find_operand(i)];
            }
        }
        outputs.back() = value;
        for (std::size_t k = 0; k < outputs.size(); ++k) {
            pass.output(form_.outputs[k] != Writing::none ? outputs[k] : Term{});
        }

        Program result;
        const std::vector<Term> primitives = pass.values(operands_of(result, inputs_), true);
        for (const std::uint32_t output : pass.outputs) {
            result.output(primitives[output]);
        }
        return result.pruned();
    }

    /// What happens in one lane of a step.
    void element() {
        const Program& program = program_;
        for (std::size_t at = 0; at < program.code.size(); ++at) {
            const Program::Instruction& step = program.code[at];
            if (step.op != nullptr && step.op->source.empty()) {
                fail<DeviceError>({step.op->name, ": has no CUDA kernel; it runs on the CPU"});
            }
            std::string text = step.op != nullptr  ? std::string(step.op->source)
                               : step.operand >= 0 ? input(step.operand)
                                                   : literal(step.number);
            for (std::size_t mark = 0; (mark = text.find('$')) != std::string::npos;) {
                text.replace(mark, 2, join({"t", step.arguments[text[mark + 1] - '0']}));
            }
            line({"const T t", at, " = T(", text, ");"});
        }
        for (std::size_t k = 0; k < program.outputs.size(); ++k) {
            if (form_.outputs[k] == Writing::direct) {
                line({"y[", k, "].at[lane] = t", program.outputs[k], ";"});
            } else if (form_.outputs[k] != Writing::none) {
                line({"running", k, "[lane % ", sums_of(form_.outputs[k]), "].add(t",
                      program.outputs[k], ");"});
            }
        }
    }

    const Statement& statement_;
    const Form& form_;
    std::size_t rank_;
    std::size_t inputs_;
    std::size_t streams_;
    Program program_ = lowered();
    std::string text_;
};

}  // namespace

std::string generate(const Statement& statement, const Form& form) {
    return Generator(statement, form).source();
}

}  // namespace xg::detail::cuda
