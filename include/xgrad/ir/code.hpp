// Code: a statement's Program, and all that has been derived from it so far.
#pragma once

#include <xgrad/ir/transform.hpp>

#include <atomic>
#include <memory>

namespace xg::detail {

/// A compiled statement's is a constant that costs nothing until it is asked for something. What
/// it then derives is kept, so a training loop transforms each program once. Threads may share it.
class Code {
public:
    enum class Use : std::uint8_t { program, forward, backward, reads, partial, part };

    struct Key {
        Use use;
        std::uint64_t bits = 0;
        std::uint64_t number = 0;

        bool operator==(const Key&) const = default;
    };

    /// Empty for a derived program, which need not be a tree.
    Postfix tree;

    constexpr explicit Code(Postfix ops = {}) : tree(ops) {}

    /// That of its last op, for messages.
    std::string_view name() const {
        const OpInfo* op = tree.empty() ? program().root().op : tree.back();
        return op != nullptr ? op->name : "expression";
    }

    [[gnu::noinline]] const Program& program() const {
        return cached<Program>({Use::program}, [&] { return Program(tree); });
    }

    /// What `make` returned when it was first called with this key.
    template <class V, class Make>
    const V& cached(const Key& key, Make make) const {
        const void* value = find(key);
        if (value == nullptr) [[unlikely]] {
            value = insert(key, {new V(make()), [](void* dead) { delete static_cast<V*>(dead); }});
        }
        return *static_cast<const V*>(value);
    }

protected:
    /// A compiled statement's is never cleared, so that it outlives `main`.
    void clear() {
        for (const Entry* entry = first_; entry != nullptr;) {
            delete std::exchange(entry, entry->next);
        }
    }

private:
    using Value = std::unique_ptr<void, void (*)(void*)>;

    struct Entry {
        Key key;
        Value value;
        const Entry* next;
    };

    [[gnu::noinline]] const void* find(const Key& key) const {
        const Entry* entry = first_.load(std::memory_order_acquire);
        while (entry != nullptr && entry->key != key) {
            entry = entry->next;
        }
        return entry != nullptr ? entry->value.get() : nullptr;
    }

    /// Threads that race each add an entry, and the two are equal.
    [[gnu::cold, gnu::noinline]] const void* insert(const Key& key, Value value) const {
        auto* entry = new Entry{key, std::move(value), first_.load()};
        while (!first_.compare_exchange_weak(entry->next, entry)) {
        }
        return entry->value.get();
    }

    mutable std::atomic<const Entry*> first_{nullptr};
};

/// The code of a statement that was loaded or derived.
class OwnedCode : public Code {
public:
    /// For a derived program, the number that each of its operands has in the one it came from.
    std::vector<std::uint32_t> origins;

    explicit OwnedCode(Postfix ops) : ops_(ops.begin(), ops.end()) { tree = ops_; }

    [[gnu::cold]] explicit OwnedCode(Program derived) : origins(close_gaps(derived)) {
        cached<Program>({Use::program}, [&] { return std::move(derived); });
    }

    OwnedCode(const OwnedCode&) = delete;
    OwnedCode& operator=(const OwnedCode&) = delete;
    ~OwnedCode() { clear(); }

private:
    std::vector<const OpInfo*> ops_;
};

/// Keeps alive whatever owns the code.
using CodeRef = std::shared_ptr<const Code>;

/// A bit for each operand whose value the gradients of some `variables` depend on.
[[gnu::noinline]] inline std::uint64_t read_by_backward(const Code& f, std::uint64_t variables) {
    return f.cached<std::uint64_t>({Code::Use::reads, variables}, [&] {
        std::uint64_t bits = 0;
        for (const Program::Instruction& step : vjp_program(f.program(), variables, false).code) {
            bits |= step.operand >= 0 ? std::uint64_t{1} << step.operand : 0;
        }
        return bits;
    });
}

/// As `partial_program`.
[[gnu::noinline]] inline const OwnedCode& partial_of(const Code& f, std::uint64_t same) {
    return f.cached<OwnedCode>({Code::Use::partial, same},
                               [&] { return OwnedCode(partial_program(f.program(), same)); });
}

/// As `part_program`.
[[gnu::noinline]] inline const OwnedCode& part_of(const Code& f, std::uint32_t root,
                                                  std::uint64_t given) {
    return f.cached<OwnedCode>({Code::Use::part, given, root},
                               [&] { return OwnedCode(part_program(f.program(), root, given)); });
}

}  // namespace xg::detail
