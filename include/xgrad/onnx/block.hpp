// Block: a graph as it runs, one instruction after another, each on the shapes that it then meets.
#pragma once

#include <xgrad/onnx/item.hpp>

#include <functional>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// The number of an input that is left out.
inline constexpr std::size_t absent = ~std::size_t{0};

template <class T>
using Run = std::function<void(Items<T> inputs, std::span<Item<T>> outputs)>;

template <class T>
struct Instruction {
    std::vector<std::size_t> inputs{};
    std::vector<std::size_t> outputs{};
    Run<T> run{};
    const OpInfo* op = nullptr;  // in place of `run`, until it is fused
    std::string node{};          // for messages
    std::vector<std::size_t> last_used{};
};

/// Throws the error that is being handled again, with `place` before its text.
[[noreturn]] inline void rethrow_in(const std::string& place) {
    try {
        throw;
    } catch (const ShapeError& error) {
        fail<ShapeError>({place, ": ", error.what()});
    } catch (const IndexError& error) {
        fail<IndexError>({place, ": ", error.what()});
    } catch (const NumericError& error) {
        fail<NumericError>({place, ": ", error.what()});
    } catch (const GraphError& error) {
        fail<GraphError>({place, ": ", error.what()});
    } catch (const FormatError& error) {
        fail<FormatError>({place, ": ", error.what()});
    }
}

template <class T>
struct Block {
    std::vector<Item<T>> constants;  // one for each value, and empty for the others
    std::vector<std::size_t> sources;
    std::vector<Instruction<T>> code;
    std::vector<std::size_t> results;

    std::vector<Item<T>> run(Items<T> given) const {
        std::vector<Item<T>> values = constants;
        for (std::size_t i = 0; i < sources.size(); ++i) {
            values[sources[i]] = given[i];
        }
        std::vector<Item<T>> in;
        std::vector<Item<T>> out;
        for (const Instruction<T>& instruction : code) {
            for (const std::size_t value : instruction.inputs) {
                in.push_back(value == absent ? Item<T>() : values[value]);
            }
            out.resize(instruction.outputs.size());
            try {
                instruction.run(in, out);
            } catch (const Error&) {
                rethrow_in(instruction.node);
            }
            for (std::size_t k = 0; k < out.size(); ++k) {
                values[instruction.outputs[k]] = std::move(out[k]);
            }
            for (const std::size_t value : instruction.last_used) {
                values[value] = {};
            }
            in.clear();
        }
        for (const std::size_t value : results) {
            in.push_back(values[value]);
        }
        return in;
    }
};

}}  // namespace xg::detail::onnx::XGRAD_ISA
