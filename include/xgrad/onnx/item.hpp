// Item: a value of a running model, with the ops that are the same for reals and integers.
#pragma once

#include <xgrad/ops/cast.hpp>
#include <xgrad/ops/index.hpp>
#include <xgrad/ops/join.hpp>
#include <xgrad/ops/shape.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

inline constexpr Index open_end = std::numeric_limits<Index>::max();

/// A Var or Indices, or nothing for an input that is left out. A bool is a real 0 or 1, so that
/// comparisons and `Where` fuse with the arithmetic around them.
template <class T>
class Item {
public:
    Item() = default;
    explicit Item(Handle handle) : handle_(std::move(handle)) {}
    template <Native A>
    Item(const A& array) : handle_(capture<T, Cpu>(array)) {}

    explicit operator bool() const { return static_cast<bool>(handle_.value); }
    bool is_integer() const { return handle_.value->dtype == Dtype::int64; }
    bool is_traced() const { return handle_.value->traced; }

    const Shape& shape() const { return handle_.value->shape(); }
    Index shape(Integer axis) const { return shape()[axis]; }
    std::size_t rank() const { return shape().rank(); }
    Index size() const { return handle_.value->size(); }

    /// Counted from the front.
    std::size_t axis(Index signed_axis) const { return resolve_axis("input", signed_axis, rank()); }

    const Handle& handle(Dtype wanted) const {
        if (handle_.value->dtype != wanted) {
            fail<ShapeError>({"an input has ", is_integer() ? "integers" : "reals", " for ",
                              is_integer() ? "reals" : "integers"});
        }
        return handle_;
    }

    Var<T> real() const { return wrap<Var<T>>(handle(dtype_of<T>)); }
    Indices indices() const { return wrap<Indices>(handle(Dtype::int64)); }
    std::vector<Index> integers() const { return indices().to_vector(); }
    Index integer() const { return indices().item(); }
    double number() const { return is_integer() ? static_cast<double>(integer()) : real().item(); }

    /// `f` takes a Var and Indices alike.
    template <class F>
    Item visit(F f) const {
        return is_integer() ? Item(f(indices())) : Item(f(real()));
    }

    [[gnu::noinline]] Item reshaped(const Shape& to) const {
        return to == shape() ? *this : visit([&](const auto& x) { return xg::reshape(x, to); });
    }
    [[gnu::noinline]] Item transposed(const Shape& order) const {
        const Axes axes{std::span<const Index>(order)};
        return visit([&](const auto& x) { return xg::transpose(x, axes); });
    }
    [[gnu::noinline]] Item sliced(Index along, Index begin, Index end, Index step = 1) const {
        return visit([&](const auto& x) { return xg::slice(x, along, begin, end, step); });
    }
    [[gnu::noinline]] Item broadcast(const Shape& to) const {
        return to == shape() ? *this
                             : visit([&](const auto& x) { return xg::broadcast_to(x, to); });
    }
    [[gnu::noinline]] Item squeezed(Index along) const {
        return visit([&](const auto& x) { return xg::squeeze(x, along); });
    }
    [[gnu::noinline]] Item unsqueezed(Index along) const {
        return visit([&](const auto& x) { return xg::expand_dims(x, along); });
    }
    [[gnu::noinline]] Item taken(const Indices& positions, Index along) const {
        return visit([&](const auto& x) { return xg::take(x, positions, along); });
    }

    Item flat() const { return reshaped({size()}); }
    Item flipped(Index along) const { return sliced(along, open_end, -open_end, -1); }
    Item operator[](Index i) const { return sliced(0, i, i + 1).squeezed(0); }

    [[gnu::noinline]] static Item joined(std::span<const Item> parts, Index along) {
        return parts[0].visit([&]<class A>(const A& /*first*/) {
            std::vector<A> arrays;
            for (const Item& part : parts) {
                arrays.push_back(wrap<A>(part.handle(dtype_of<typename A::value_type>)));
            }
            return xg::concat(arrays, along);
        });
    }

    /// A scalar of this one's type.
    [[gnu::noinline]] Item like(double value) const {
        return is_integer() ? Item(full<Index>({}, value)) : Item(full<T>({}, value));
    }

    /// With a scalar at both ends of an axis. A negative count takes elements off.
    [[gnu::noinline]] Item padded(std::size_t along, Index before, Index after,
                                  const Item& value) const {
        std::vector<Item> parts{*this};
        const auto filler = [&](Index count) {
            return value.reshaped({}).broadcast(splice(shape(), along, along + 1, {count}));
        };
        if (before > 0) {
            parts.insert(parts.begin(), filler(before));
        }
        if (after > 0) {
            parts.push_back(filler(after));
        }
        const auto at = static_cast<Index>(along);
        const Item whole = parts.size() > 1 ? joined(parts, at) : *this;
        return std::min(before, after) >= 0
                   ? whole
                   : whole.sliced(at, -std::min<Index>(before, 0), after < 0 ? after : open_end);
    }

private:
    Handle handle_;
};

template <class T>
using Items = std::span<const Item<T>>;

/// Indices whose element i, in row-major order, is `next(i)`.
inline Indices make_indices(const Shape& shape, const std::function<Index(Index)>& next) {
    return generate<Index, Cpu>("indices", shape, next);
}

inline Indices list_of(std::span<const Index> values) {
    return make_indices({values.size()}, [&](Index i) { return values[i]; });
}

/// A count or a position that a file gives, which is then safe to compute with.
inline Index bounded(std::string_view what, Index value, Index least = -(Index{1} << 30)) {
    if (value < least || value > Index{1} << 30) {
        fail<ShapeError>({what, " must be from ", least, " to 2^30, got ", value});
    }
    return value;
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
