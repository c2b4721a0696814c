// Function: a traced computation with parameters, which runs, trains and saves without its source.
#pragma once

#include <xgrad/function/argument.hpp>
#include <xgrad/function/registry.hpp>
#include <xgrad/graph/parameters.hpp>
#include <xgrad/io/safetensors.hpp>
#include <xgrad/seq/ragged.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

struct Graph;

struct FunctionAccess {
    static const Graph& graph(const auto& function) { return function.graph(); }
};

/// What a Function was given for one argument.
struct Given {
    Handle values;
    ArrayRef offsets{};     // null unless it is ragged
    bool converts = false;  // integers from xtensor also serve a real argument
};

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// Made by `trace_function` or `load`. Copies share their parameters. Threads may call one at once.
template <class T, class Device = Cpu>
class Function {
    static_assert(detail::Floating<T>, "a Function computes in float or double");

public:
    /// An argument by name: `f({{"x", batch}, {"labels", labels}})`.
    class Named {
    public:
        template <class A>
        Named(std::string name, A&& value)
            : name_(std::move(name)), value_(bind(std::forward<A>(value))) {}

    private:
        friend Function;
        std::string name_;
        detail::Given value_;
    };

    /// Runs the function on Tensors, Vars, expressions, Indices or Raggeds. Gradients reach the
    /// arguments and the parameters. `ShapeError` if the arguments are not as declared, or do not
    /// fit together.
    template <class... A>
        requires((detail::ArrayLike<A> || detail::IsRagged<A> || detail::Arithmetic<A>) && ...)
    Var<T, Device> operator()(A&&... values) const {
        std::array<detail::Given, sizeof...(A)> given{bind(std::forward<A>(values))...};
        return call(given);
    }

    /// As above, by name. `IndexError` for a name that is unknown, repeated or missing.
    Var<T, Device> operator()(const std::vector<Named>& values) const;

    /// The leaves, by name and position.
    Parameters<T, Device> parameters() const { return parameters_; }

    /// Their names and shapes, in the order of a call.
    std::vector<Argument> arguments() const;

    /// The result's shape, with `xg::dynamic` for the extents that depend on the arguments'.
    Shape output_shape() const;

    /// The result's shape for arguments of these shapes, without running anything. A ragged one's
    /// is `[sequences, features...]`, and the extents that depend on lengths come back `dynamic`.
    Shape output_shape(const std::vector<Shape>& shapes) const;

    /// The same function with leaves of its own, which start at these values.
    Function clone() const;

    /// A picture, for Graphviz's `dot`.
    std::string to_dot() const;

    /// Prints the arguments, the parameters and each step, with their shapes.
    friend std::ostream& operator<<(std::ostream& out, const Function& function) {
        return out << function.summary();
    }

    /// Writes one safetensors file, atomically. `FormatError` if that fails.
    void save(const std::filesystem::path& path, const Metadata& metadata = {}) const;

    /// What `save` writes.
    std::vector<std::byte> to_bytes(const Metadata& metadata = {}) const;

    /// From a path or a span of bytes. `ops` has the ops of your own that it uses; the file itself
    /// loads no code. `FormatError` if it is damaged, newer than this release, or of another T.
    template <detail::Readable S>
    static Function load(const S& source, const Registry<T, Device>& ops = {}) {
        return read(detail::Bytes(source), ops);
    }

private:
    friend detail::Access;
    friend detail::FunctionAccess;

    Function(detail::Access /*key*/, std::shared_ptr<const detail::Graph> steps,
             Parameters<T, Device> leaves)
        : graph_(std::move(steps)), parameters_(std::move(leaves)) {}

    const detail::Graph& graph() const {
        if (graph_ == nullptr) {
            detail::fail<GraphError>({"a Function was used after it was moved from"});
        }
        return *graph_;
    }

    std::string summary() const;
    static Function read(detail::Bytes bytes, const Registry<T, Device>& ops);

    template <detail::IsRagged A>
    static detail::Given bind(A&& value) {
        return {bind(value.values()).values, detail::handle_of(value.offsets().indices()).value};
    }

    template <class A>
    static detail::Given bind(A&& value) {
        static_assert(detail::OfType<A, T> || detail::OfType<A, std::int64_t>,
                      "an argument differs from the Function in element type: convert it with "
                      "xg::cast<T>(x)");
        static_assert(
            detail::OnDevice<A, Device>,
            "an argument is on another device than the Function: move it with x.to<Device>()");
        if constexpr (requires {
                          requires std::integral<typename std::remove_cvref_t<A>::value_type>;
                      }) {
            return {detail::capture<std::int64_t, Device>(std::forward<A>(value)),
                    {},
                    !detail::Native<A>};
        } else {
            return {detail::capture<T, Device>(std::forward<A>(value))};
        }
    }

    Var<T, Device> call(std::span<detail::Given> given) const;

    std::shared_ptr<const detail::Graph> graph_;
    Parameters<T, Device> parameters_;
};

}}  // namespace xg::XGRAD_ISA
