// Function: a traced computation with parameters, which runs, trains and saves without its source.
#pragma once

#include <xgrad/function/format.hpp>
#include <xgrad/function/print.hpp>
#include <xgrad/seq/ragged.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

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
    static_assert(detail::Real<T>, "a Function computes in float or double");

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
    Var<T, Device> operator()(const std::vector<Named>& values) const {
        detail::PoolVector<detail::Given> handles;
        for (const Argument& argument : graph().arguments) {
            const auto found = std::find_if(values.begin(), values.end(), [&](const Named& value) {
                return value.name_ == argument.name;
            });
            if (found != values.end()) {
                handles.push_back(found->value_);
            }
        }
        if (handles.size() != graph().arguments.size() || handles.size() != values.size()) {
            detail::fail<IndexError>({"Function: takes (",
                                      names(graph().arguments, &Argument::name), "), got (",
                                      names(values, &Named::name_), ")"});
        }
        return call(handles);
    }

    /// The leaves, by name and position.
    Parameters<T, Device> parameters() const { return parameters_; }

    std::vector<Argument> arguments() const { return graph().arguments; }

    /// The result's shape, with `xg::dynamic` for the extents that depend on the arguments'.
    Shape output_shape() const { return graph().types[graph().output].shape; }

    /// The result's shape for arguments of these shapes, without running anything. A ragged one's
    /// is `[sequences, features...]`, and the extents that depend on lengths come back `dynamic`.
    Shape output_shape(const std::vector<Shape>& shapes) const {
        require_count(shapes.size());
        std::vector<std::int64_t> sizes;
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            const Argument& argument = graph().arguments[i];
            require_fit(argument, {graph().dtype_of(argument), shapes[i]});
            detail::checked_size(argument.name, shapes[i]);
            for (std::size_t axis = 0; axis < shapes[i].rank(); ++axis) {
                if (argument.shape[axis] == dynamic) {
                    sizes.push_back(shapes[i][axis]);
                }
            }
        }
        const auto at_length = [&](detail::Index length) {
            const auto size = [&](const Argument& /*a*/, std::size_t n) { return sizes[n]; };
            return graph().infer(graph().example_with(size, length))[graph().output].shape;
        };
        return detail::varying(at_length(3), at_length(4));
    }

    /// The same function with leaves of its own, which start at these values.
    Function clone() const {
        const std::vector<std::size_t>& firsts = detail::first_positions(parameters_);
        Parameters<T, Device> copies;
        for (const auto& [name, var] : parameters_) {
            const std::size_t first = firsts[copies.size()];
            copies.add(name, first < copies.size() ? copies[first] : Var<T, Device>(var.value()));
            copies[-1].set_requires_grad(var.requires_grad());
            if (detail::leaf_of(var).sparse) {
                detail::leaf_of(copies[-1]).make_sparse();
            }
        }
        return {detail::Access{}, graph_, std::move(copies)};
    }

    /// A picture, for Graphviz's `dot`.
    std::string to_dot() const { return listing().dot(); }

    /// Prints the arguments, the parameters and each step, with their shapes.
    friend std::ostream& operator<<(std::ostream& out, const Function& function) {
        return out << function.listing().summary();
    }

    /// Writes one safetensors file, atomically. `FormatError` if that fails.
    void save(const std::filesystem::path& path, const Metadata& metadata = {}) const {
        detail::replace_file(path, [&](const detail::Sink& sink) { write(sink, metadata); });
    }

    /// What `save` writes.
    std::vector<std::byte> to_bytes(const Metadata& metadata = {}) const {
        std::vector<std::byte> file;
        write(
            [&](std::span<const std::byte> more) {
                file.insert(file.end(), more.begin(), more.end());
            },
            metadata);
        return file;
    }

    /// From a path or a span of bytes. `ops` has the ops of your own that it uses; the file itself
    /// loads no code. `FormatError` if it is damaged, newer than this release, or of another T.
    template <detail::Readable S>
    static Function load(const S& source, const Registry<T, Device>& ops = {}) {
        auto [steps, leaves] = detail::read_function<T, Device>(detail::Bytes(source),
                                                                detail::RegistryAccess::ops(ops));
        return {detail::Access{}, std::make_shared<detail::Graph>(std::move(steps)),
                std::move(leaves)};
    }

private:
    friend detail::Access;

    Function(detail::Access /*key*/, std::shared_ptr<const detail::Graph> steps,
             Parameters<T, Device> leaves)
        : graph_(std::move(steps)), parameters_(std::move(leaves)) {}

    const detail::Graph& graph() const {
        if (graph_ == nullptr) {
            detail::fail<GraphError>({"a Function was used after it was moved from"});
        }
        return *graph_;
    }

    detail::Listing listing() const { return {graph(), parameters_.names()}; }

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

    template <class Item>
    static std::string names(const std::vector<Item>& items, std::string Item::* name) {
        std::string text;
        for (const Item& item : items) {
            text += (text.empty() ? "" : ", ") + item.*name;
        }
        return text;
    }

    void require_count(std::size_t count) const {
        if (count != graph().arguments.size()) {
            detail::fail<ShapeError>({"Function: takes (",
                                      names(graph().arguments, &Argument::name), "), got ", count,
                                      " arguments"});
        }
    }

    void require_fit(const Argument& argument, const detail::Type& got) const {
        const detail::Type want{graph().dtype_of(argument), argument.shape};
        if (want.dtype != got.dtype ||
            !std::equal(want.shape.begin(), want.shape.end(), got.shape.begin(), got.shape.end(),
                        [](detail::Index a, detail::Index b) { return a == dynamic || a == b; })) {
            detail::fail<ShapeError>(
                {"Function: ", argument.name, " must be ", text_of(want), ", got ", text_of(got)});
        }
    }

    Var<T, Device> call(std::span<detail::Given> given) const {
        require_count(given.size());
        detail::PoolVector<detail::Handle> values;
        values.reserve(graph().types.size());
        for (std::size_t i = 0; i < given.size(); ++i) {
            const Argument& argument = graph().arguments[i];
            auto& [array, offsets, converts] = given[i];
            if (converts && !argument.is_indices) {
                array = detail::cast_handle<T, std::int64_t, Device>(array);
            }
            if (argument.is_ragged != static_cast<bool>(offsets)) {
                detail::fail<ShapeError>({"Function: ", argument.name,
                                          offsets ? " must not be" : " must be", " a Ragged"});
            }
            require_fit(argument, {array.value->dtype, array.value->shape()});
            values.push_back(std::move(array));
            if (offsets) {
                values.push_back({std::move(offsets)});
            }
        }
        for (const auto& entry : parameters_) {
            values.push_back(detail::handle_of(entry.var));
        }
        detail::Handle result = graph().run(std::move(values), true);
        return detail::wrap<Var<T, Device>>(
            detail::modes().recording ? std::move(result) : detail::Handle{result.value});
    }

    void write(const detail::Sink& sink, const Metadata& metadata) const {
        detail::write_function(sink, graph(), parameters_, metadata);
    }

    std::shared_ptr<const detail::Graph> graph_;
    Parameters<T, Device> parameters_;
};

}}  // namespace xg::XGRAD_ISA
