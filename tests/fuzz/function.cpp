// Any bytes as a saved Function: they are a FormatError, or give one that prints, saves and, if it
// is small, runs forward and backward with no worse than an xg::Error.
#include "harness.hpp"

#include <xgrad/xgrad.hpp>

#include <sstream>

namespace {

using Function = xg::Function<float>;

/// Judging by each shape in its listing, which is cut short where a shape is not known.
bool is_small(const std::string& listing) {
    double elements = 1;
    for (const char* at = listing.c_str(); *at != 0; ++at) {
        char* end = nullptr;
        if (*at == '[') {
            elements = 1;
        } else if (*at == '?' || (*at >= '0' && *at <= '9')) {
            elements *=
                *at == '?' ? 30 : std::max(1.0, static_cast<double>(std::strtoull(at, &end, 10)));
            at = end != nullptr ? end - 1 : at;
        } else if (*at == ']' && elements > 1e5) {
            return false;
        }
    }
    return true;
}

void run(const Function& f) {
    if (f.arguments().size() != 1) {
        xg::backward(xg::sum(f()));
        return;
    }
    const auto argument = f.arguments()[0];
    xg::Shape shape;
    for (const std::int64_t extent : argument.shape) {
        shape.push_back(extent == xg::dynamic ? 3 : extent);
    }
    const xg::Var<float> x(xg::ones<float>(shape));
    const xg::Indices ids = xg::ones<std::int64_t>(shape);
    const xg::Offsets offsets({0, 1, 1, 3});
    xg::backward(xg::sum(argument.is_ragged ? (argument.is_indices ? f(xg::Ragged(ids, offsets))
                                                                   : f(xg::Ragged(x, offsets)))
                                            : (argument.is_indices ? f(ids) : f(x))));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string file = fuzz::with_mended_length(data, size);
    std::optional<Function> f;
    fuzz::unless<xg::FormatError>([&] { f = Function::load(std::as_bytes(std::span(file))); });
    if (f) {
        std::ostringstream listing;
        listing << *f;
        f->to_dot();
        fuzz::unless<xg::FormatError>([&] { f->to_bytes(); });
        if (is_small(listing.str())) {
            fuzz::unless<xg::Error>([&] { run(*f); });
        }
    }
    return 0;
}
