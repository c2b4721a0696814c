// The check that all ranks make the same call on the same parameters. Without it, collectives of
// different sizes would hang or mix up their elements.
#pragma once

#include <xgrad/graph/parameters.hpp>
#include <xgrad/mpi/group.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

/// What the ranks must agree on, as items of text that each end in a null.
class CallText {
public:
    template <class T, class Device>
    CallText(const Group& group, const Parameters<T, Device>& parameters, Index root) {
        *this << group.op() << " of " << dtype_name(dtype_of<T>);
        if (root != no_root) {
            *this << " from rank " << root;
        }
        text_.push_back('\0');
        for_each_leaf(parameters, [&](std::size_t position, const Leaf& leaf) {
            *this << "'" << parameters.begin()[static_cast<Index>(position)].name << "' [";
            for (std::size_t axis = 0; axis < leaf.shape.rank(); ++axis) {
                *this << (axis > 0 ? ", " : "") << leaf.shape[axis];
            }
            *this << (leaf.sparse ? "], sparse" : "]") << (leaf.requires_grad ? "" : ", frozen");
            text_.push_back('\0');
        });
    }

    static constexpr Index no_root = std::numeric_limits<Index>::min();

    /// Throws the same `ShapeError` on every rank unless all have the same text.
    void require_agreement(const Group& group) const {
        std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
        for (const char byte : text_) {
            hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
        }
        std::array<Index, 2> most{static_cast<Index>(hash), static_cast<Index>(~hash)};
        group.reduce(std::span<Index>(most), MPI_MAX);
        if (most[0] != ~most[1]) {
            report_difference(group);
        }
    }

private:
    CallText& operator<<(std::string_view part) {
        text_.insert(text_.end(), part.begin(), part.end());
        return *this;
    }

    CallText& operator<<(Index number) {
        std::array<char, 20> digits{};
        const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
        return *this << std::string_view(digits.data(), end);
    }

    [[noreturn, gnu::cold]] void report_difference(const Group& group) const {
        const std::string own(text_.begin(), text_.end());
        const std::string first = group.broadcast(own, 0);
        Index rank = own == first ? group.size() : group.rank();
        group.reduce(std::span(&rank, 1), MPI_MIN);
        const std::string other = group.broadcast(own, static_cast<int>(rank));
        std::size_t start = 0;
        for (std::size_t i = 0; i < std::min(first.size(), other.size()) && first[i] == other[i];
             ++i) {
            start = first[i] == '\0' ? i + 1 : start;
        }
        const auto item = [start](const std::string& text) {
            return start < text.size() ? text.c_str() + start : "no further parameter";
        };
        fail<ShapeError>(
            {group.op(), ": rank 0 has ", item(first), ", but rank ", rank, " has ", item(other)});
    }

    PoolVector<char> text_;
};

}}  // namespace xg::detail::XGRAD_ISA
