// Measures the accuracy of a network that `fashion_mnist --save` wrote, with none of its code.
#include "dataset.hpp"

#include <xgrad/xgrad.hpp>

#include <iostream>

int main(int argc, char** argv) try {
    if (argc != 2 && argc != 3) {
        std::cerr << "usage: fashion_evaluate MODEL [DATA_DIR]\n";
        return 2;
    }
    const auto network = xg::Function<float>::load(argv[1]);
    const fashion::Split test = fashion::load(argc == 3 ? argv[2] : fashion::debian_folder, "t10k");
    const xg::NoGrad guard;
    std::cout << network;
    fashion::print_accuracy(xg::argmax(network(test.images), 1), test.labels);
} catch (const xg::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
