// ONNX's If.
#pragma once

#include <xgrad/onnx/node.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// The branches take what they use of the graphs around them as further inputs.
template <class T>
Wire<T> if_op(Node<T>& n) {
    const Wire<T> holds = n[0];
    const Item<T> known = holds.constant();
    std::vector<std::size_t> sources;
    std::array<Block<T>, 2> blocks;
    std::array<std::vector<Wire<T>>, 2> results;
    for (std::size_t k = 0; k < 2; ++k) {
        const auto read = [&] {
            return results.at(k) = n.graph(k == 0 ? "then_branch" : "else_branch");
        };
        known ? void(read()) : void(blocks.at(k) = n.builder.block(read, sources));
    }
    std::vector<DataType> types;
    for (const Wire<T>& result : results[0]) {
        types.push_back(result.type);
    }
    if (types.empty() || !std::ranges::equal(types, results[1], {}, is_integer,
                                             [](const Wire<T>& x) { return is_integer(x.type); })) {
        fail<FormatError>({"its branches must give the same types"});
    }
    std::vector<Wire<T>> inputs{holds};
    for (const std::size_t source : sources) {
        inputs.emplace_back(n.builder, source, DataType::unknown);
    }
    const auto both = std::make_shared<const std::array<Block<T>, 2>>(std::move(blocks));
    const auto run = [both](Items<T> in, std::span<Item<T>> out) {
        const bool first = in[0].number() != 0;
        std::ranges::move(
            (*both)[first ? 0 : 1].run(in.subspan(first ? 1 : 1 + (*both)[0].sources.size())),
            out.begin());
    };
    return n.give(known ? results.at(known.number() != 0 ? 0 : 1)
                        : n.builder.add(inputs, types, {.run = run}, Folding::never));
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
