// ONNX's products and attention.
#pragma once

#include <xgrad/onnx/ops/einsum.hpp>
#include <xgrad/ops/attention.hpp>
#include <xgrad/ops/determinant.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// With the last two axes swapped, if there are two.
template <class T>
Wire<T> swapped(const Wire<T>& x) {
    return x.then({}, [](Items<T> in) {
        return in[0].rank() < 2 ? in[0] : Item<T>(detail::transposed(in[0].real()));
    });
}

template <class T>
Wire<T> product(const Wire<T>& a, const Wire<T>& b) {
    return a.then({b}, [](Items<T> in) { return Item<T>(xg::matmul(in[0].real(), in[1].real())); });
}

template <class T>
Wire<T> gemm(Node<T>& n) {
    n.without_effect("broadcast");  // which is needed only where C is not whole
    const auto factor = [&](std::size_t i, const char* transposes) {
        return n.flag(transposes) ? swapped(n.real(i)) : n.real(i);
    };
    const auto scaled = [](double by, const Wire<T>& x) { return by == 1 ? x : by * x; };
    const Wire<T> y =
        scaled(n.number("alpha", 1), product(factor(0, "transA"), factor(1, "transB")));
    const double beta = n.number("beta", 1);
    return n.optional(2) && beta != 0 ? y + scaled(beta, n[2]) : y;
}

/// `[batch, heads, time, features]`, from that or from `[batch, time, heads · features]`.
template <class T>
Wire<T> by_head(const Wire<T>& x, Index heads) {
    return x.then({}, [=](Items<T> in) {
        const Shape& shape = in[0].shape();
        if (shape.rank() != 4 && (shape.rank() != 3 || heads < 1)) {
            fail<ShapeError>({"an input needs four axes, or three and its heads, got ", shape});
        }
        return shape.rank() == 4 ? in[0]
                                 : in[0]
                                       .reshaped({shape[0], shape[1], heads, shape[2] / heads})
                                       .transposed({0, 2, 1, 3});
    });
}

/// Back again, if `model` has three axes.
template <class T>
Wire<T> with_heads_like(const Wire<T>& y, const Wire<T>& model) {
    return y.then({model}, [](Items<T> in) {
        const Shape& shape = in[0].shape();
        return in[1].rank() == 4 ? in[0]
                                 : in[0]
                                       .transposed({0, 2, 1, 3})
                                       .reshaped({shape[0], shape[2], shape[1] * shape[3]});
    });
}

template <class T>
Wire<T> attention_op(Node<T>& n) {
    n.without_effect("softmax_precision");
    n.without_effect("qk_matmul_output_mode");  // that output is refused
    n.only("left_window_size", -1);
    n.only("right_window_size", -1);
    if (n.number("softcap", 0) != 0) {
        n.refuse("with softcap");
    }
    const Wire<T> q = by_head(n.real(0), n.integer("q_num_heads", 0));
    const auto with_past = [&](std::size_t i) {
        const Wire<T> own = by_head(n.real(i), n.integer("kv_num_heads", 0));
        const Wire<T> all = n.optional(3 + i) ? joined<T>({n[3 + i], own}, 2) : own;
        n.give(i, all);
        return all;
    };
    const Wire<T> k = with_past(1);
    Wire<T> mask = n.optional(3);
    if (mask) {
        mask = mask.type == DataType::boolean ? where(mask, 0, -infinity) : as_real(mask);
        mask = mask.then({k}, [broadcasts = n.opset < 24](Items<T> in) {
            const Index given = in[0].shape(-1);
            const Index missing = given == 1 && broadcasts ? 0 : in[1].shape(2) - given;
            return in[0].padded(in[0].axis(-1), 0, std::max<Index>(missing, 0),
                                in[0].like(-infinity));
        });
    }
    AttentionOptions options{n.flag("is_causal")};
    if (n.has("scale")) {
        options.scale = n.number("scale", 0);
    }
    if (n.optional(4) && std::exchange(options.causal, false)) {
        mask = where(counted(extent(k, 2)) > positions(q, 2) + extent(n[4], 2), -infinity,
                     mask.or_else(0));
    }
    const auto rule = [=](Items<T> in) {
        const Index heads = in[0].shape(1);
        const auto for_each_head = [&](const Item<T>& x) {
            const Index own = x.shape(1);
            if (own == 0 || heads % own != 0) {
                fail<ShapeError>({own, " heads of keys or values do not divide ", heads});
            }
            const auto head = [&](Index h) { return h / (heads / own); };
            return (own == heads || own == 1 ? x : x.taken(make_indices({heads}, head), 1)).real();
        };
        const std::array x{in[0].real(), for_each_head(in[1]), for_each_head(in[2])};
        return Item<T>(in[3] ? xg::attention(x[0], x[1], x[2], in[3].real(), options)
                             : xg::attention(x[0], x[1], x[2], options));
    };
    return with_heads_like(q.then({k, with_past(2), mask}, rule), n[0]);
}

template <class T>
Wire<T> rotary_embedding(Node<T>& n) {
    const Wire<T> x = by_head(n.real(0), n.integer("num_heads", 0));
    const Index given = bounded("rotary_embedding_dim", n.integer("rotary_embedding_dim", 0), 0);
    const Index count = given > 0 ? given : open_end;
    const bool alternate = n.flag("interleaved");
    const auto half = [&](Index which) {
        return sliced(x, -1, 0, count).then({}, [=](Items<T> in) {
            const Index size = in[0].shape(-1) / 2;
            return alternate ? in[0].sliced(-1, which, open_end, 2)
                             : in[0].sliced(-1, which * size, which == 0 ? size : open_end);
        });
    };
    const auto table = [&](std::size_t i) {
        return unsqueezed(n.optional(3) ? taken(n[i], n[3], 0) : n[i], 1);
    };
    const Wire<T> cos = table(1);
    const Wire<T> sin = table(2);
    const Index axis = alternate ? -1 : -2;
    const Wire<T> both = joined<T>({unsqueezed(cos * half(0) - sin * half(1), axis),
                                    unsqueezed(sin * half(0) + cos * half(1), axis)},
                                   axis);
    return with_heads_like(
        joined<T>({shaped_like(both, sliced(x, -1, 0, count)), sliced(x, -1, count, open_end)}, -1),
        n[0]);
}

template <class T>
Family<T> product_ops() {
    using N = Node<T>&;
    return {"products",
            {
                {"Attention", attention_op<T>},
                {"Det",
                 [](N n) {
                     return n.real(0).then(
                         {}, [](Items<T> in) { return Item<T>(xg::det(in[0].real())); });
                 }},
                {"Einsum", einsum_op<T>},
                {"Gemm", gemm<T>},
                {"MatMul", [](N n) { return product(n.real(0), n.real(1)); }},
                {"RotaryEmbedding", rotary_embedding<T>},
            }};
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
