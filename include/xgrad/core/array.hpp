// Array: the shared, untyped header behind Tensors, Vars and gradients.
#pragma once

#include <xgrad/core/device.hpp>
#include <xgrad/core/layout.hpp>
#include <xgrad/core/pooled.hpp>

namespace xg::detail {

/// Where an array's elements are. A view has its owner's.
enum class Residence : std::uint8_t { pool, borrowed, device, borrowed_on_device };

/// A layout and the memory it describes. Neither changes while the array has two owners, so a
/// handle is one pointer and a snapshot is one count.
struct Array : Counted {
    Dtype dtype = Dtype::float32;
    Residence residence = Residence::pool;
    bool traced = false;  // a running trace_function computed it from its inputs
    pool::Lifetime lifetime : 7 = pool::Lifetime::passing;
    bool updated : 1 = false;  // `with_slice` or the like made it
    std::size_t bytes = sizeof(Array);
    Array* owner = nullptr;  // of the memory, if this is a view
    void* memory = nullptr;  // the first element
    Layout layout;

    template <class T>
    T* data() const {
        return static_cast<T*>(memory);
    }

    const Shape& shape() const { return layout.shape; }
    Index size() const { return layout.size; }

    bool is_borrowed() const {
        return residence == Residence::borrowed || residence == Residence::borrowed_on_device;
    }
    bool is_on_device() const { return residence >= Residence::device; }

    /// Whether a write can be seen by nobody else, but for that many `others`.
    bool writable(int others = 0) const {
        return owners() == 1 + others && owner == nullptr && !is_borrowed();
    }

    /// Follows the header of device memory, so that other programs need not link its library.
    using Release = void (*)(void*) noexcept;
    Release& device_release() { return *static_cast<Release*>(static_cast<void*>(this + 1)); }

    [[gnu::noinline]] static void release(Array* array) noexcept {
        if (array != nullptr && array->drop()) {
            destroy(array);
        }
    }

    /// For an array that has lost its last owner.
    [[gnu::noinline]] static void destroy(Array* array) noexcept {
        if (array->owner != nullptr) {
            release(array->owner);
        } else if (array->residence == Residence::device) {
            array->device_release()(array->memory);
        }
        pool::deallocate(array, array->bytes, array->lifetime);
    }
};

using ArrayRef = Ref<Array>;

/// Elements follow the header in the same block, at the pool's alignment.
inline constexpr std::size_t array_header_bytes = (sizeof(Array) + 63) / 64 * 64;

/// A header alone, for memory that lies elsewhere.
inline ArrayRef make_header(const Layout& layout, void* memory, Dtype dtype) {
    return ArrayRef::adopt(new (pool::allocate(sizeof(Array))) Array{
        {}, dtype, Residence::pool, false, {}, false, sizeof(Array), nullptr, memory, layout});
}

/// The same for memory that nothing keeps alive.
inline ArrayRef borrowed_array(const Layout& layout, const void* memory, Dtype dtype) {
    ArrayRef array = make_header(layout, const_cast<void*>(memory), dtype);
    array->residence = Residence::borrowed;
    return array;
}

/// An uninitialised row-major array. `op` names the caller if the size is refused.
template <Element T, class Device>
[[gnu::noinline]] ArrayRef allocate(std::string_view op, const Shape& shape,
                                    pool::Lifetime lifetime = pool::Lifetime::passing) {
    const auto size = static_cast<std::size_t>(shape.empty() ? 1 : checked_size(op, shape));
    const std::size_t bytes =
        array_header_bytes + (IsCpu<Device> ? size * sizeof(T) : sizeof(Array::Release));
    auto* block = static_cast<std::byte*>(pool::allocate(bytes, lifetime));
    ArrayRef array = ArrayRef::adopt(new (block) Array{{},
                                                       dtype_of<T>,
                                                       Residence::pool,
                                                       false,
                                                       lifetime,
                                                       false,
                                                       bytes,
                                                       nullptr,
                                                       block + array_header_bytes,
                                                       scalar_layout});
    if (!shape.empty()) {
        array->layout.make_dense(shape);
    }
    if constexpr (!IsCpu<Device>) {
        array->memory = DeviceMemory<Device>::allocate(size * sizeof(T));
        array->device_release() = DeviceMemory<Device>::release;
        array->residence = Residence::device;
    }
    return array;
}

/// A view that keeps `base`'s memory alive.
template <Element T>
ArrayRef make_view(Array& base, const Layout& layout) {
    ArrayRef view = make_header(layout, base.data<T>() + layout.offset, base.dtype);
    view->layout.offset = 0;
    view->residence = base.residence;
    view->owner = ArrayRef::share(base.owner != nullptr ? base.owner : &base).leak();
    return view;
}

/// What a default-constructed or moved-from handle holds: shape `[0]`.
template <Element T>
[[gnu::noinline]] Array& empty_array() {
    static T element{};
    static Array array{{},      dtype_of<T>, Residence::borrowed, false, {}, false, 0,
                       nullptr, &element,    dense_layout({0})};
    return array;
}

/// Whether this is an `empty_array`, of any module.
inline bool is_unassigned(const Array& array) {
    return array.bytes == 0;
}

[[noreturn]] inline void refuse_unassigned(std::string_view op) {
    fail<ShapeError>({op,
                      ": an operand was never assigned, or was moved from, and so is an empty "
                      "array; start a sum from a value, as in `xg::Var<double> s = "
                      "xg::constant(0.0);` or `xg::Tensor<double> t(0.0);`"});
}

}  // namespace xg::detail
