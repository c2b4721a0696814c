// Registry: how a user's ops come back when a Function is loaded, from callbacks or plug-ins.
#pragma once

#include <xgrad/graph/vjp.hpp>
#include <xgrad/io/bytes.hpp>
#include <xgrad/ir/symbol.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

// What a plug-in and its host must agree on. The instruction set is not part of it.
#define XGRAD_PLUGIN_ABI XGRAD_INTERFACE " with " XGRAD_STANDARD_LIBRARY XGRAD_C_LIBRARY

/// Opens the function that registers a shared library's ops: `XGRAD_PLUGIN(registry) { ... }`.
#define XGRAD_PLUGIN(registry)                                   \
    extern "C" [[XGRAD_EXPORT]] const char* xgrad_plugin_abi() { \
        return XGRAD_PLUGIN_ABI;                                 \
    }                                                            \
    extern "C" [[XGRAD_EXPORT]] void xgrad_plugin_register(::xg::Registry<float>&(registry))

namespace xg::detail { inline namespace XGRAD_ISA {

inline constexpr std::size_t max_deduced_arity = 8;

/// The fewest operands that an elementwise op's `value` takes, or 0.
template <class Op, class... N>
constexpr std::size_t arity_of() {
    if constexpr (sizeof...(N) == max_deduced_arity) {
        return 0;
    } else if constexpr (requires(Pack<float> x, N... more) { Op::value(x, more...); }) {
        return sizeof...(N) + 1;
    } else {
        return arity_of<Op, Pack<float>, N...>();
    }
}

}}  // namespace xg::detail::XGRAD_ISA

namespace xg {
namespace detail {

template <class T, class Device>
using OpFactory = std::function<std::shared_ptr<const Op<T, Device>>(const State&)>;

/// A user's ops on one element type. An elementwise op's key is "name/arity".
template <class T, class Device>
struct OpsOn {
    std::map<std::string, OpFactory<T, Device>> arrays;
    std::map<std::string, const OpInfo*> elementwise;
};

/// A function may cast, so these are of both types.
template <class Device>
class UserOps {
public:
    template <class T>
    const OpsOn<T, Device>& on() const {
        return std::get<OpsOn<T, Device>>(ops_);
    }

    template <class T>
    OpsOn<T, Device>& on() {
        return std::get<OpsOn<T, Device>>(ops_);
    }

    /// Adds all of `others`, or none if a name is taken.
    void merge(UserOps others) {
        const auto for_each_table = [&](auto f) {
            f(on<float>().arrays, others.on<float>().arrays);
            f(on<double>().arrays, others.on<double>().arrays);
            f(on<float>().elementwise, others.on<float>().elementwise);
            f(on<double>().elementwise, others.on<double>().elementwise);
        };
        for_each_table([](const auto& own, const auto& more) {
            for (const auto& entry : more) {
                if (own.contains(entry.first)) {
                    fail<GraphError>(
                        {"Registry: the op '", entry.first, "' is already registered"});
                }
            }
        });
        for_each_table([](auto& own, auto& more) { own.merge(more); });
    }

private:
    std::tuple<OpsOn<float, Device>, OpsOn<double, Device>> ops_;
};

/// A plug-in's registering function. Its library is never unloaded, since its code may be needed by
/// any op, graph or exception that it made.
inline void* open_plugin(const std::filesystem::path& path) {
    require_no_nul(path);
    platform::Handle library;
    try {
        library = platform::open_library(path);
    } catch (const std::runtime_error& error) {
        fail<FormatError>(
            {path_text(path), ": cannot be loaded as a plug-in: ", std::string(error.what())});
    }
    const auto abi =
        reinterpret_cast<const char* (*)()>(platform::symbol_of(library, "xgrad_plugin_abi"));
    if (abi == nullptr) {
        fail<FormatError>({path_text(path), ": is no plug-in: it lacks XGRAD_PLUGIN"});
    }
    void* entry = platform::symbol_of(library, "xgrad_plugin_register");
    if (std::string_view(abi()) != XGRAD_PLUGIN_ABI || entry == nullptr) {
        fail<FormatError>({path_text(path), ": the plug-in's ABI is \"", std::string(abi()),
                           "\" and this program's is \"" XGRAD_PLUGIN_ABI
                           "\"; rebuild the plug-in"});
    }
    static std::mutex& mutex = *new std::mutex;
    static auto& kept = *new std::vector<platform::Handle>;
    const std::lock_guard lock(mutex);
    kept.push_back(std::move(library));
    return entry;
}

struct RegistryAccess {
    template <class Registry>
    static auto& ops(Registry& registry) {
        return registry.ops_;
    }
};

}  // namespace detail

/// The ops of your own that a saved Function may use. It holds ops on float and on double, whatever
/// T is, and is not needed once `load` has returned. A name that is taken is a `GraphError`.
template <class T, class Device = Cpu>
class Registry {
public:
    /// An array op, by its `name()`. `factory` makes a shared pointer to it from its `State`.
    template <std::invocable<const State&> F>
    void add(const std::string& name, F factory) {
        using Made = typename std::invoke_result_t<F&, const State&>::element_type;
        detail::UserOps<Device> one;
        one.template on<typename Made::value_type>().arrays.emplace(name, std::move(factory));
        ops_.merge(std::move(one));
    }

    /// An elementwise op. Give the number of operands if its `value` takes several. The last
    /// parameter keeps the linker from merging this function across instruction sets.
    template <class Op, std::size_t arity = detail::arity_of<Op>(), class = detail::Pack<float>>
    void add() {
        static_assert(arity > 0, "an elementwise op needs a static value() of 1 to 8 operands");
        const std::string key = detail::join({Op::name, "/", arity});
        detail::UserOps<Device> one;
        one.template on<float>().elementwise.emplace(
            key, detail::op_info<float, detail::Custom<Op>, arity>);
        one.template on<double>().elementwise.emplace(
            key, detail::op_info<double, detail::Custom<Op>, arity>);
        ops_.merge(std::move(one));
    }

    /// Runs the `XGRAD_PLUGIN` of a shared library, which stays loaded until the process ends. That
    /// is running its code: load only what you trust. `FormatError` if it cannot be loaded or was
    /// built for another version of xgrad or another standard library.
    void load_plugin(const std::filesystem::path& path) {
        static_assert(!detail::IsCuda<Device>,
                      "load_plugin brings ops for the CPU; add those for the GPU with add");
        Registry<float> plugin;
        reinterpret_cast<void (*)(Registry<float>&)>(detail::open_plugin(path))(plugin);
        ops_.merge(std::move(detail::RegistryAccess::ops(plugin)));
    }

private:
    friend detail::RegistryAccess;

    detail::UserOps<Device> ops_;
};

}  // namespace xg
