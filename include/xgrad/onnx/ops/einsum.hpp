// Einsum, as one matrix product for each further operand.
#pragma once

#include <xgrad/onnx/ops/parts.hpp>
#include <xgrad/ops/product.hpp>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

/// An array with a letter for each axis. The axes of an ellipsis are digits, which end at 7.
template <class T>
class Lettered {
public:
    /// A letter that is repeated takes the diagonal.
    Lettered(Item<T> array, std::string term) : x(std::move(array)), letters(std::move(term)) {
        if (const std::size_t at = letters.find('.');
            at != std::string::npos && x.rank() + 1 >= letters.size()) {
            letters.replace(at, 1, std::string("01234567").substr(7 + letters.size() - x.rank()));
        }
        if (letters.size() != x.rank()) {
            fail<ShapeError>({"the letters '", letters, "' do not fit ", x.shape()});
        }
        for (std::size_t at = letters.size(); at-- > 0;) {
            if (const std::size_t first = letters.find(letters[at]); first < at) {
                take_diagonal(first, at);
            }
        }
    }

    Item<T> x;
    std::string letters;

    /// Sums over the axes that are not among `kept`.
    void keep(const std::string& kept) {
        Over over{0, false};
        for (std::size_t axis = 0; axis < letters.size(); ++axis) {
            over.axes |= has(kept, letters[axis]) ? 0 : 1U << axis;
        }
        x = over.axes != 0 ? folded(Fold::sum, x, over, data_type_of<T>) : x;
        letters = among(letters, kept, true);
    }

    Item<T> in_order(const std::string& order) const {
        Shape axes;
        for (const char letter : order) {
            axes.push_back(letters.find(letter));
        }
        return x.transposed(axes);
    }

    /// Multiplies by `other`, and sums over all but the `kept` letters.
    void multiply(Lettered other, const std::string& kept) {
        keep(other.letters + kept);
        other.keep(letters + kept);
        const std::string shared = among(letters, other.letters, true);
        const std::string batch = among(shared, kept, true);
        const std::string summed = among(shared, kept, false);
        const std::string rows = among(letters, shared, false);
        const std::string cols = among(other.letters, shared, false);
        const auto shape_of = [&](const std::string& some) {
            Shape shape;
            for (const char letter : some) {
                shape.push_back(extent(letter) != 1 ? extent(letter) : other.extent(letter));
            }
            return shape;
        };
        const auto matrices = [&](const Lettered& factor, const std::string& a,
                                  const std::string& b) {
            const Item<T> whole = factor.in_order(batch + a + b).broadcast(shape_of(batch + a + b));
            return whole
                .reshaped({size_of(shape_of(batch)), size_of(shape_of(a)), size_of(shape_of(b))})
                .real();
        };
        x = Item<T>(xg::matmul(matrices(*this, rows, summed), matrices(other, summed, cols)))
                .reshaped(shape_of(batch + rows + cols));
        letters = batch + rows + cols;
    }

    static bool has(const std::string& set, char letter) {
        return set.find(letter) != std::string::npos;
    }

private:
    static std::string among(std::string some, const std::string& set, bool inside) {
        std::erase_if(some, [&](char letter) { return has(set, letter) != inside; });
        return some;
    }

    Index extent(char letter) const {
        return has(letters, letter) ? x.shape(letters.find(letter)) : 1;
    }

    /// The diagonal takes the place of the first of the two axes.
    void take_diagonal(std::size_t first, std::size_t second) {
        const Index size = x.shape(first);
        require_shape("a repeated letter", "its extents", {size, size}, {size, x.shape(second)});
        const Shape rest = splice(arange<Index>(x.rank()).to_vector(), second, second + 1);
        x = x.transposed(splice(rest, first + 1, first + 1, {second}));
        x = x.reshaped(splice(x.shape(), first, first + 2, {size * size}))
                .sliced(static_cast<Index>(first), 0, open_end, size + 1);
        letters.erase(second, 1);
    }
};

/// The terms of the operands and then of the result, with a dot for an ellipsis. Without an arrow,
/// the result has the letters that occur once.
inline std::vector<std::string> terms_of(const std::string& equation, std::size_t operands) {
    std::vector<std::string> terms(1);
    std::map<char, std::size_t> counts;
    bool has_result = false;
    bool is_valid = true;
    for (std::size_t at = 0; at < equation.size() && is_valid; ++at) {
        const std::string_view rest = std::string_view(equation).substr(at);
        const char lower = static_cast<char>(rest[0] | 0x20);
        if (!has_result && (rest[0] == ',' || rest.starts_with("->"))) {
            has_result = rest[0] == '-';
            at += has_result ? 1 : 0;
            terms.emplace_back();
        } else if (rest.starts_with("...") || (lower >= 'a' && lower <= 'z')) {
            const bool is_new = terms.back().find(rest[0]) == std::string::npos;
            is_valid = rest[0] == '.' ? is_new : !has_result || (is_new && counts[rest[0]] > 0);
            at += rest[0] == '.' ? 2 : 0;
            terms.back() += rest[0];
            ++counts[rest[0]];
        } else {
            is_valid = rest[0] == ' ';
        }
    }
    if (!has_result) {
        terms.emplace_back(".");
        for (const auto& [letter, count] : counts) {
            terms.back().append(count == 1 && letter != '.' ? 1 : 0, letter);
        }
    }
    if (!is_valid || terms.size() != operands + 1 || operands > max_statement_operands) {
        fail<FormatError>({"'", equation, "' is no equation for its ", operands, " inputs"});
    }
    return terms;
}

template <class T>
Wire<T> einsum_op(Node<T>& n) {
    const std::vector<Wire<T>> operands = n.all();
    const auto rule = [terms = terms_of(n.text("equation"), operands.size())](Items<T> in) {
        std::vector<Lettered<T>> all;
        std::set<char> digits;
        for (std::size_t i = 0; i < in.size(); ++i) {
            for (const char letter : all.emplace_back(in[i], terms[i]).letters) {
                letter <= '7' ? void(digits.insert(letter)) : void();
            }
        }
        std::string result = terms.back();
        if (const std::size_t at = result.find('.'); at != std::string::npos) {
            result.replace(at, 1, std::string(digits.begin(), digits.end()));
        }
        for (std::size_t i = 1; i < all.size(); ++i) {
            std::string kept = result;
            for (std::size_t later = i + 1; later < all.size(); ++later) {
                kept += all[later].letters;
            }
            all[0].multiply(all[i], kept);
        }
        all[0].keep(result);
        return all[0].in_order(result);
    };
    return n.real(0).then({operands.begin() + 1, operands.end()}, rule);
}

}}  // namespace xg::detail::onnx::XGRAD_ISA
