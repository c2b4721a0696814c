// Builder: collects a model's instructions as its nodes are read, and folds those on constants.
// A Wire stands for a value there, and has operators, so an ONNX op is written as its formula.
#pragma once

#include <xgrad/function/catalogue.hpp>
#include <xgrad/onnx/fusion.hpp>
#include <xgrad/onnx/integers.hpp>
#include <xgrad/onnx/same_ops.hpp>

#include <set>

namespace xg::detail::onnx { inline namespace XGRAD_ISA {

template <class T>
class Builder;

/// Folding must not let a small file take long to load. So an instruction whose result may be far
/// larger than its inputs, by their values or by its attributes, waits for a call.
enum class Folding : std::uint8_t { never, by_product, by_broadcast };

/// Or else a literal, which takes the type of the other operands, or an input that is left out.
template <class T>
class Wire {
public:
    using List = std::vector<Wire>;
    using Rule = std::function<Item<T>(Items<T>)>;

    Wire() = default;
    Wire(Builder<T>& builder, std::size_t value, DataType of)
        : type(of), builder_(&builder), value_(value) {}
    Wire(double literal) : literal_(literal) {}

    /// `unknown` after something that is not supported, so that the rest can still be checked.
    DataType type{};

    explicit operator bool() const { return builder_ != nullptr || literal_; }
    std::size_t value() const { return value_; }
    Builder<T>& builder() const { return *builder_; }

    /// Empty unless it is known at load.
    Item<T> constant() const {
        return builder_ != nullptr ? builder_->constant_of(*this) : Item<T>();
    }

    Wire or_else(const Wire& other) const { return *this ? *this : other; }

    /// What `rule` makes of this value and `more`.
    [[gnu::noinline]] Wire into(DataType result, List more, Rule rule,
                                Folding folding = Folding::by_product) const {
        more.insert(more.begin(), *this);
        const auto run = [rule = std::move(rule)](Items<T> in, std::span<Item<T>> out) {
            out[0] = rule(in);
        };
        return builder_->add(more, {result}, {.run = run}, folding)[0];
    }

    /// The same for a result of this one's type.
    Wire then(List more, Rule rule, Folding folding = Folding::by_product) const {
        return into(type, std::move(more), std::move(rule), folding);
    }

    /// Reals keep T's precision, whichever type they are said to have.
    [[gnu::noinline]] Wire as(DataType to) const {
        if (to == type || type == DataType::unknown || to == DataType::unknown) {
            return retyped(to);
        }
        Wire x = *this;
        if (is_integer(to) != is_integer(type)) {
            // Models cast infinities, and then discard the result, which ONNX leaves undefined.
            constexpr double most = 0x1p63 - 0x1p39;
            x = is_real(type) ? where(call("isnan", x), 0, call("clip", x, -most, most)) : x;
            x = x.into(is_integer(to) ? DataType::int64 : data_type_of<T>, {}, [](Items<T> in) {
                return in[0].is_integer() ? Item<T>(xg::cast<T>(in[0].indices()))
                                          : Item<T>(xg::cast<Index>(in[0].real()));
            });
        }
        return to == DataType::boolean                   ? logical_not(logical_not(x))
               : is_integer(to) && to != DataType::int64 ? x.retyped(to) + 0
                                                         : x.retyped(to);
    }

    /// An elementwise op by xgrad's name for it, on reals or on integers.
    friend Wire call(std::string_view op, const Wire& a, const Wire& b = {}, const Wire& c = {}) {
        return elementwise(op, {a, b, c});
    }

    friend Wire where(const Wire& holds, const Wire& a, const Wire& b) {
        const DataType own = a.literal_ ? b.literal_ ? data_type_of<T> : b.type : a.type;
        return call("where", is_integer(own) ? holds.as(DataType::int64) : holds, a, b)
            .retyped(own);
    }

    friend Wire operator+(const Wire& a, const Wire& b) { return call("add", a, b); }
    friend Wire operator-(const Wire& a, const Wire& b) { return call("subtract", a, b); }
    friend Wire operator*(const Wire& a, const Wire& b) { return call("multiply", a, b); }
    friend Wire operator/(const Wire& a, const Wire& b) { return call("divide", a, b); }
    friend Wire operator<(const Wire& a, const Wire& b) { return call("less", a, b); }
    friend Wire operator>(const Wire& a, const Wire& b) { return call("greater", a, b); }
    friend Wire equal(const Wire& a, const Wire& b) { return call("equal", a, b); }
    friend Wire logical_not(const Wire& a) { return call("logical_not", a); }
    Wire operator-() const { return call("negate", *this); }

private:
    Wire retyped(DataType to) const { return {*builder_, value_, to}; }

    [[gnu::noinline]] static Wire elementwise(std::string_view op, List operands) {
        std::erase_if(operands, [](const Wire& x) { return !x; });
        // The condition of `where` does not set the type, so the last that has one does.
        const Wire like = *std::find_if(operands.rbegin(), operands.rend(),
                                        [](const Wire& x) { return !x.literal_; });
        Builder<T>& builder = like.builder();
        const bool on_integers = is_integer(like.type);
        for (Wire& x : operands) {
            x = x.literal_ ? builder.literal(*x.literal_, like.type) : x;
            if (x.type == DataType::unknown) {
                return x;
            }
        }
        for (const Wire& x : operands) {
            if (is_integer(x.type) != on_integers) {
                fail<FormatError>({"its operands mix ", x.type, " and ", like.type});
            }
        }
        const DataType result = gives_bool(op) ? DataType::boolean : like.type;
        Instruction<T> instruction;
        if (!on_integers) {
            instruction.op = find_elementwise<T>(op);
        } else if (const IntegerOp own = find_integer_op(op)) {
            instruction.run = [=](Items<T> in, std::span<Item<T>> out) {
                out[0] = map_integers<T>(own, in, result);
            };
        }
        if (instruction.op == nullptr && !instruction.run) {
            builder.refuse(join({"on ", like.type}));
            return builder.source(DataType::unknown);
        }
        return builder.add(operands, {result}, std::move(instruction), Folding::by_broadcast)[0];
    }

    Builder<T>* builder_ = nullptr;
    std::size_t value_ = absent;
    std::optional<double> literal_;
};

template <class T>
class Builder {
    using List = std::vector<Wire<T>>;

public:
    /// The op that is being read, with its opset, and the same with its node's name.
    std::string op;
    std::string node;

    /// Notes what is not supported. Reading goes on, so that all of it can be listed.
    void refuse(std::string_view what) {
        refused_.insert(join({op, op.empty() || what.empty() ? "" : " ", what}));
    }
    const std::set<std::string>& refused() const { return refused_; }

    /// A value that comes with each call.
    Wire<T> source(DataType type) { return constant({}, type); }

    Wire<T> constant(Item<T> value, DataType type) {
        constants_.push_back(std::move(value));
        return {*this, constants_.size() - 1, type};
    }

    /// For integers, an infinity is the extreme one.
    Wire<T> literal(double number, DataType type) {
        const Index whole = std::abs(number) < 0x1p63 ? static_cast<Index>(number)
                            : number > 0              ? open_end
                                                      : -open_end - 1;
        return constant(
            is_integer(type) ? Item<T>(full<Index>({}, whole)) : Item<T>(full<T>({}, number)),
            type);
    }

    Wire<T> list(std::span<const Index> values) {
        return constant(list_of(values), DataType::int64);
    }

    Item<T> constant_of(const Wire<T>& wire) const { return constants_[wire.value()]; }

    [[gnu::noinline]] List add(const List& inputs, const std::vector<DataType>& types,
                               Instruction<T> instruction, Folding folding) {
        std::vector<Item<T>> known;
        for (const Wire<T>& input : inputs) {
            instruction.inputs.push_back(input.value());
            known.push_back(input.constant());
            folding = input && !known.back() ? Folding::never : folding;
        }
        std::vector<Item<T>> results(types.size());
        const bool is_folded =
            folding != Folding::never && fold(instruction, folding, known, results);
        List outputs;
        for (std::size_t k = 0; k < types.size(); ++k) {
            outputs.push_back(constant(is_folded ? results[k] : Item<T>(), types[k]));
            instruction.outputs.push_back(outputs.back().value());
        }
        if (!is_folded) {
            instruction.node = node;
            code_.push_back(std::move(instruction));
        }
        return outputs;
    }

    /// The block of the instructions that `read` adds. It returns the results.
    Block<T> block(const std::function<List()>& read, std::vector<std::size_t>& sources) {
        std::vector<Instruction<T>> outer = std::exchange(code_, {});
        std::vector<std::size_t> results;
        for (const Wire<T>& result : read()) {
            results.push_back(result.value());
        }
        return Fusion<T>(std::exchange(code_, std::move(outer)), constants_)
            .block(results, sources);
    }

private:
    /// An instruction that fails is left to fail in a call, which may never reach it.
    bool fold(const Instruction<T>& instruction, Folding folding, Items<T> inputs,
              std::span<Item<T>> outputs) try {
        double work = 1;
        Shape loop;
        for (const Item<T>& input : inputs) {
            if (folding == Folding::by_broadcast) {
                loop = broadcast_shapes("", loop, input.shape());
            }
            for (const Index extent : input&& loop.empty() ? input.shape() : Shape()) {
                work *= static_cast<double>(std::max<Index>(extent, 1));
            }
        }
        work =
            std::max(work * static_cast<double>(inputs.size()), static_cast<double>(size_of(loop)));
        if (work > budget_) {
            return false;
        }
        budget_ -= work;
        if (instruction.op == nullptr) {
            instruction.run(inputs, outputs);
            return true;
        }
        Recipe<T> recipe;
        recipe.operands.resize(inputs.size());
        recipe.program.resize(inputs.size());
        recipe.program.push_back(instruction.op);
        statement_of(recipe)(inputs, outputs);
        return true;
    } catch (const Error&) {
        return false;
    }

    std::vector<Item<T>> constants_;  // one for each value
    std::vector<Instruction<T>> code_;
    std::set<std::string> refused_;
    double budget_ = 1 << 24;  // the elements that folding may still compute
};

}}  // namespace xg::detail::onnx::XGRAD_ISA
