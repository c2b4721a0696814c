// The exceptions that xgrad throws, and the cold path that builds their messages.
#pragma once

#include <xgrad/core/config.hpp>

#include <array>
#include <charconv>
#include <concepts>
#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace xg {

// They are visible so that one module catches another's: libc++ compares types by address.

/// The base of every error below.
struct XGRAD_VISIBLE Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Shapes that do not fit together, or a size that cannot be represented.
struct XGRAD_VISIBLE ShapeError : Error {
    using Error::Error;
};

/// An axis, index, label or name that is out of range.
struct XGRAD_VISIBLE IndexError : Error {
    using Error::Error;
};

/// A misuse of the graph, such as a second backward through it.
struct XGRAD_VISIBLE GraphError : Error {
    using Error::Error;
};

/// A value that an operation cannot take, or a NaN under `DetectAnomaly`.
struct XGRAD_VISIBLE NumericError : Error {
    using Error::Error;
};

/// A file that cannot be read as what it claims to be.
struct XGRAD_VISIBLE FormatError : Error {
    using Error::Error;
};

/// A failure of the device or its driver.
struct XGRAD_VISIBLE DeviceError : Error {
    using Error::Error;
};

namespace detail {

/// A reference to one part of a message. It is formatted only when the error is thrown.
class Piece {
public:
    Piece(const char* text) : object_(text), append_(append_text) {}

    template <class V>
        requires(!std::is_array_v<V> && !std::is_pointer_v<V>)
    Piece(const V& value) : object_(&value), append_(append_value<V>) {}

    void append_to(std::string& message) const { append_(message, object_); }

private:
    static void append_text(std::string& message, const void* text) {
        message += static_cast<const char*>(text);
    }

    template <class V>
    static void append_value(std::string& message, const void* object) {
        const V& value = *static_cast<const V*>(object);
        if constexpr (std::is_arithmetic_v<V>) {
            std::array<char, 32> digits{};
            message.append(digits.data(),
                           std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
        } else if constexpr (std::convertible_to<V, std::string_view>) {
            message += value;
        } else {
            message += to_string(value);
        }
    }

    const void* object_;
    void (*append_)(std::string&, const void*);
};

[[gnu::cold, gnu::noinline]] inline std::string join(std::initializer_list<Piece> pieces) {
    std::string message;
    for (const Piece& piece : pieces) {
        piece.append_to(message);
    }
    return message;
}

/// `a, b, c`, of each item or of its `part`.
template <class Items, class Part = std::identity>
[[gnu::cold]] std::string join_all(const Items& items, Part part = {}, const char* between = ", ") {
    std::string text;
    const char* before = "";
    for (const auto& item : items) {
        text += join({std::exchange(before, between), std::invoke(part, item)});
    }
    return text;
}

template <class E>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::initializer_list<Piece> pieces) {
    throw E(join(pieces));
}

}  // namespace detail
}  // namespace xg
