// Reading and saving named arrays as safetensors files.
#pragma once

#include <xgrad/io/elements.hpp>
#include <xgrad/io/json.hpp>

#include <map>

namespace xg {

/// The free text of a safetensors file.
using Metadata = std::map<std::string, std::string>;

namespace detail {

/// A checked header. Its errors do not name the file: call it within `bytes.naming_errors`.
struct TensorTable {
    struct Entry {
        std::string dtype;
        std::optional<Encoding> encoding;
        Shape shape;
        std::uint64_t begin;  // in the file
        std::uint64_t end;
        std::shared_ptr<const Bytes> shard{};  // null unless `bytes` is an index
    };

    Bytes bytes;
    std::map<std::string, Entry> entries{};
    /// Each header that has metadata, as it was read. A map of it could take ten times as much.
    std::vector<std::shared_ptr<const JsonDocument>> headers{};

    static JsonField metadata_in(const JsonDocument& header) {
        return JsonField(header, "header")["__metadata__"];
    }

    /// Of several shards that have the key, the first gives it.
    std::optional<std::string_view> metadata(std::string_view key) const {
        for (const auto& header : headers) {
            if (metadata_in(*header).has(key)) {
                return metadata_in(*header)[key].view();
            }
        }
        return std::nullopt;
    }

    const Entry& operator[](const std::string& name) const {
        const auto found = entries.find(name);
        if (found == entries.end()) {
            fail<FormatError>({"there is no tensor '", name, "'"});
        }
        return found->second;
    }

    /// An entry whose elements can be read. Only then is the file known to hold its whole shape.
    const Entry& readable(const std::string& name) const {
        const Entry& entry = (*this)[name];
        if (!entry.encoding) {
            fail<FormatError>({"'", name, "' has the unknown dtype ", entry.dtype,
                               "; convert it to a type such as F32"});
        }
        return entry;
    }
};

template <class Json>
void read_header(TensorTable& table);

template <class Json>
void read_index(TensorTable& table, const std::filesystem::path& folder);

/// A path that ends in .json is the index of a sharded checkpoint, unless it holds safetensors.
template <Readable S>
TensorTable open_table(const S& source) {
    TensorTable table{Bytes(source)};
    table.bytes.naming_errors([&] {
        if constexpr (std::convertible_to<const S&, std::filesystem::path>) {
            if (const std::filesystem::path path(source);
                path.extension() == ".json" &&
                table.bytes.start(8).find('\0') == std::string::npos) {
                return read_index<JsonFor<S>>(table, path.parent_path());
            }
        }
        read_header<JsonFor<S>>(table);
    });
    return table;
}

}  // namespace detail
}  // namespace xg

namespace xg::detail { inline namespace XGRAD_ISA {

template <Element T>
Tensor<T> read_tensor(const TensorTable& table, const std::string& name) {
    const TensorTable::Entry& entry = table.readable(name);
    return read_array<T>(entry.shard ? *entry.shard : table.bytes, entry.begin, *entry.encoding,
                         entry.shape, join({"'", name, "'"}));
}

XGRAD_COMPILED_ONCE(FUNCTION, read_tensor<float>)
XGRAD_COMPILED_ONCE(FUNCTION, read_tensor<double>)
XGRAD_COMPILED_ONCE(FUNCTION, read_tensor<Index>)

/// What a file is to hold.
struct Contents {
    std::vector<std::pair<std::string, ArrayRef>> arrays;
    Metadata metadata;
};

template <class Json>
void write_safetensors(const Sink& sink, Contents contents);

}}  // namespace xg::detail::XGRAD_ISA

namespace xg { inline namespace XGRAD_ISA {

/// An open safetensors file, whose tensors are read when asked for. Threads may share it.
class Safetensors {
public:
    /// From a path, that of a sharded checkpoint's index, or a span of bytes, which is copied.
    /// `FormatError` if it is damaged.
    template <detail::Readable S>
    explicit Safetensors(const S& source) {
        auto table = std::make_shared<detail::TensorTable>(detail::open_table(source));
        table->bytes.own();
        table_ = std::move(table);
    }

    /// The tensors' names, sorted.
    std::vector<std::string> names() const {
        std::vector<std::string> result;
        result.reserve(table_->entries.size());
        for (const auto& entry : table_->entries) {
            result.push_back(entry.first);
        }
        return result;
    }

    bool contains(const std::string& name) const { return table_->entries.contains(name); }

    Metadata metadata() const {
        Metadata all;
        for (const auto& header : table_->headers) {
            detail::TensorTable::metadata_in(*header).for_each_member(
                [&](const std::string& key, const auto& value) { all.emplace(key, value.view()); });
        }
        return all;
    }

    /// A tensor's shape, and its type as the file spells it, such as "BF16". `FormatError` if there
    /// is no such tensor.
    Shape shape(const std::string& name) const { return entry(name).shape; }
    std::string dtype(const std::string& name) const { return entry(name).dtype; }

    /// A tensor, converted to T. `FormatError` if there is none, if its type is one that xgrad
    /// does not read, or if T cannot hold a value.
    template <detail::Element T, class Device = Cpu>
    Tensor<T, Device> get(const std::string& name) const {
        return table_->bytes.naming_errors([&] { return detail::read_tensor<T>(*table_, name); })
            .template to<Device>();
    }

private:
    detail::TensorTable::Entry entry(const std::string& name) const {
        return table_->bytes.naming_errors([&] { return (*table_)[name]; });
    }

    std::shared_ptr<const detail::TensorTable> table_;
};

/// Writes named Tensors or Indices as a safetensors file, atomically. `FormatError` if that fails.
template <class T, class Device>
void save(const std::filesystem::path& path,
          const std::map<std::string, Tensor<T, Device>>& tensors, const Metadata& metadata = {}) {
    detail::Contents contents{{}, metadata};
    for (const auto& [name, tensor] : tensors) {
        contents.arrays.emplace_back(
            name, detail::ArrayRef::share(&detail::Access::array(tensor.template to<Cpu>())));
    }
    detail::replace_file(path, [&](const detail::Sink& sink) {
        detail::write_safetensors<detail::JsonFor<T>>(sink, std::move(contents));
    });
}

}}  // namespace xg::XGRAD_ISA
