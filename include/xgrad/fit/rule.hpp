// What forward mode and Hessians ask of each kind of graph node.
#pragma once

#include <xgrad/graph/sweep.hpp>

namespace xg::detail::inline XGRAD_ISA {

/// For each of a node's inputs, its tangent in every direction; empty where it does not move.
using InputTangents = std::span<const std::span<const ArrayRef>>;

/// These are no virtual functions of nodes, so that only programs which need them compile them.
class TangentRule {
public:
    TangentRule() = default;
    TangentRule(const TangentRule&) = delete;
    TangentRule& operator=(const TangentRule&) = delete;
    virtual ~TangentRule() = default;

    /// The node's tangent in each direction.
    virtual void push(InputTangents inputs, std::span<ArrayRef> tangents) = 0;
};

class CurvatureRule {
public:
    CurvatureRule() = default;
    CurvatureRule(const CurvatureRule&) = delete;
    CurvatureRule& operator=(const CurvatureRule&) = delete;
    virtual ~CurvatureRule() = default;

    /// Whether `bend` reads the tangent of an input, or the node's own.
    virtual bool reads_input(std::size_t i) const = 0;
    virtual bool reads_own() const = 0;

    /// Adds into the sweep's sinks the tangent of what backward adds for a fixed `gradient`.
    virtual void bend(Sweep& sweep, Array& gradient, InputTangents inputs, const ArrayRef& own) = 0;
};

}  // namespace xg::detail::inline XGRAD_ISA
