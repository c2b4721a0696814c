#include "mlp.hpp"

int main(int argc, char** argv) {
    return bench::run(argc, argv, "mlp", bench::Mlp::default_sizes, bench::time_model<bench::Mlp>);
}
