// Reading and saving one array as a NumPy .npy file.
#pragma once

#include <xgrad/io/bytes.hpp>
#include <xgrad/ops/shape.hpp>

namespace xg::detail { inline namespace XGRAD_ISA {

template <Element T>
Tensor<T> read_npy(const Bytes& bytes);

template <Element T>
void write_npy(const std::filesystem::path& path, const Tensor<T>& tensor);

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// The array in an .npy file, from a path or a span of bytes, converted to T. `FormatError` if the
/// file is damaged or T cannot hold a value.
template <detail::Element T, class Device = Cpu>
Tensor<T, Device> load_npy(const detail::Readable auto& source) {
    const detail::Bytes bytes(source);
    return bytes.naming_errors([&] { return detail::read_npy<T>(bytes); }).template to<Device>();
}

/// Writes the value of a Tensor, Var or expression, atomically. `FormatError` if that fails.
template <detail::ArrayLike A>
void save_npy(const std::filesystem::path& path, const A& array) {
    detail::write_npy(path, detail::Stored<const A&>(array).value().template to<Cpu>());
}

}}  // namespace xg::XGRAD_ISA
